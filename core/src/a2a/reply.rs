//! Where replies and events name tasks and contexts (sections 3.1, 3.2.3 and 4).
//!
//! IDs also recur in `history`, `status.message` and error details, but those may only echo the client, so they
//! teach nothing.

use alloc::borrow::Cow;

use smallvec::SmallVec;

use super::params::Fields;
use super::request::task_of_name;
use super::schemas::Schemas;
use crate::decision::Binding;
use crate::json::{Document, Field, Kind, Schema, Scope, Value};
use crate::ledger::MAX_ID_BYTES;
use crate::role::Role;

/// What an operation answers with. Each shape is read in every dialect at once, as backends mix them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    /// A task, a message, a status update or an artifact update, bare or in its wrapper.
    Event,
    Tasks,
    /// A push config, or a list of them.
    Configs,
    Card,
    Extension,
    Nothing,
}

const TASK_ID: Field<Role> = Field::string("taskId").read(Role::Task);
const OWN_ID: Field<Role> = Field::string("id").read(Role::Task);
const CONTEXT_ID: Field<Role> = Field::string("contextId").read(Role::Context);
const STATUS: Field<Role> =
    Field::any("status").with(&[Field::any("state").read(Role::State), Field::any("message"), Field::any("timestamp")]);

/// Common fields are listed though nothing is read from them, because known keys are quicker to pass than unknown ones.
const TASK: Fields =
    &[OWN_ID, CONTEXT_ID, STATUS, Field::any("artifacts"), Field::any("history"), Field::any("metadata")];
const UPDATE: Fields = &[
    TASK_ID,
    CONTEXT_ID,
    STATUS,
    Field::any("artifact"),
    Field::any("append"),
    Field::any("lastChunk"),
    Field::any("final"),
    Field::any("messageId"),
    Field::any("role"),
    Field::any("parts"),
    Field::any("metadata"),
];
const WRAPPERS: Fields = &[
    Field::any("task").with(TASK),
    Field::any("message").alias("msg").with(UPDATE),
    Field::any("statusUpdate").with(UPDATE),
    Field::any("artifactUpdate").with(UPDATE),
    Field::any("kind"),
];
const CONFIG: Fields = &[TASK_ID, Field::string("name").read(Role::TaskName)];
const CONFIG_ITEM: Field<Role> = Field::any("[]").mark(Role::Item).with(CONFIG);

impl Shape {
    pub(super) const ALL: [Self; 4] = [Self::Event, Self::Tasks, Self::Configs, Self::Extension];

    pub fn scope(self) -> Scope {
        1 << self as u32
    }

    pub(super) fn fields(self) -> impl Iterator<Item = Fields> {
        const TASKS: Fields = &[Field::any("tasks").with(&[Field::any("[]").mark(Role::Item).with(TASK)])];
        const CONFIGS: Fields = &[Field::any("configs").with(&[CONFIG_ITEM]), CONFIG_ITEM];
        let groups: &[Fields] = match self {
            Self::Event => &[WRAPPERS, TASK, UPDATE],
            Self::Extension => &[WRAPPERS, &[TASK_ID, CONTEXT_ID]],
            Self::Tasks => &[TASKS],
            Self::Configs => &[CONFIG, CONFIGS],
            Self::Card | Self::Nothing => &[],
        };
        groups.iter().copied()
    }
}

impl Schemas {
    pub fn reply(&self, binding: Option<Binding>) -> &Schema<Role> {
        if binding == Some(Binding::JsonRpc) { &self.rpc_reply } else { &self.rest_reply }
    }
}

/// A task and its context, as one object of a reply names them.
#[derive(Debug, Default)]
pub(crate) struct Lesson<'t> {
    pub task: Option<Cow<'t, str>>,
    pub context: Option<Cow<'t, str>>,
}

/// What one reply or event says.
#[derive(Debug, Default)]
pub(crate) struct Reading<'t> {
    pub lessons: SmallVec<[Lesson<'t>; 1]>,
    pub state: Option<&'static str>,
    pub result: Option<Value<'t>>,
    pub usage: Option<&'t [u8]>,
    pub is_error: bool,
    pub error_code: Option<i32>,
    /// Whether an ID was unusable, or the keys around one were ambiguous.
    pub is_doubtful: bool,
}

impl<'t> Reading<'t> {
    /// Reads the values that end after offset `from`.
    pub fn new(document: &Document<'_, 't, Role>, shape: Shape, from: usize) -> Self {
        let mut reading = Self { is_doubtful: document.flaw(shape.scope()).is_some(), ..Self::default() };
        document.each(shape.scope(), |role, value| match role {
            _ if value.span().end <= from => {}
            Role::Result => reading.result = Some(value),
            Role::Error => reading.is_error = value.kind != Kind::Null,
            Role::ErrorCode => reading.error_code = serde_json::from_slice(value.raw).ok(),
            Role::State => reading.state = state_named(value.unquoted().unwrap_or(value.raw)),
            Role::Usage => reading.usage = Some(value.raw),
            Role::Item => reading.lessons.push(Lesson::default()),
            Role::Task | Role::TaskName | Role::Context if value.kind == Kind::String => reading.take_id(role, value),
            _ => {}
        });
        reading
    }

    fn take_id(&mut self, role: Role, value: Value<'t>) {
        let Some(text) = value.as_str().filter(|text| text.len() <= MAX_ID_BYTES) else {
            self.is_doubtful = true;
            return;
        };
        let id =
            if role == Role::TaskName { task_of_name(&text).map(|task| Cow::Owned(task.into())) } else { Some(text) };
        let Some(id) = id.filter(|id| !id.is_empty()) else { return };
        let is_free =
            |lesson: &Lesson<'_>| if role == Role::Context { lesson.context.is_none() } else { lesson.task.is_none() };
        if !self.lessons.last().is_some_and(is_free) {
            self.lessons.push(Lesson::default());
        }
        if let Some(lesson) = self.lessons.last_mut() {
            *if role == Role::Context { &mut lesson.context } else { &mut lesson.task } = Some(id);
        }
    }
}

pub(crate) fn is_terminal(state: &str) -> bool {
    matches!(state, "completed" | "failed" | "canceled" | "rejected")
}

/// A task state as it is reported, from its name or number in any dialect.
pub(super) fn state_named(text: &[u8]) -> Option<&'static str> {
    const STATES: [&str; 9] = [
        "unknown",
        "submitted",
        "working",
        "completed",
        "failed",
        "canceled",
        "input-required",
        "rejected",
        "auth-required",
    ];
    let name = match text.strip_prefix(b"TASK_STATE_").unwrap_or(text) {
        [digit @ b'0'..=b'8'] => return STATES.get(usize::from(digit - b'0')).copied(),
        b"UNSPECIFIED" => b"unknown",
        b"CANCELLED" | b"cancelled" => b"canceled".as_slice(),
        name => name,
    };
    let plain = |byte: &u8| if *byte == b'_' { b'-' } else { byte.to_ascii_lowercase() };
    STATES.into_iter().find(|state| state.len() == name.len() && state.bytes().eq(name.iter().map(plain)))
}
