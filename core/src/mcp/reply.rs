//! What the scanner reads from a server's messages. It only notices where a name may be; `filter` does the rest.

use alloc::borrow::Cow;
use alloc::vec::Vec;

use serde_json::Value as Json;

use super::methods::Revision;
use crate::json::{ANY_SCOPE, Document, Field, Kind, Path, PathTooLarge, Schema, Value};
use crate::ledger::MAX_ID_BYTES;
use crate::role::Role;
use crate::usage;

const fn names(name: &'static str) -> Field<Role> {
    Field::any(name).mark(Role::Names)
}

const BLOCK: &[Field<Role>] = &[
    Field::any("type"),
    Field::any("text"),
    Field::any("data"),
    Field::any("mimeType"),
    names("uri"),
    names("resource"),
];
const RESULT: &[Field<Role>] = &[
    // A block may also stand alone, as it does in a sampling result.
    Field::any("content").with(&[Field::any("[]").with(BLOCK), names("uri"), names("resource")]),
    Field::any("structuredContent"),
    Field::any("isError"),
    Field::any("_meta"),
    names("tools"),
    names("prompts"),
    names("resources"),
    names("resourceTemplates"),
    names("contents"),
    names("messages"),
    names("result"),
    names("inputRequests"),
    names("cacheScope"),
    names("supportedVersions"),
    Field::any("protocolVersion").read(Role::Revision),
    Field::any("resultType").read(Role::ResultType),
    Field::string("taskId").read(Role::OtherTask),
    Field::any("task").with(&[Field::string("taskId").read(Role::Task)]),
    Field::any("tasks")
        .mark(Role::Item)
        .with(&[Field::any("[]").with(&[Field::string("taskId").read(Role::RelatedTask)])]),
    Field::any("nextCursor").read(Role::PageToken),
    Field::any("requestState").read(Role::RequestState),
];
const PARAMS: &[Field<Role>] = &[
    Field::any("progressToken"),
    Field::any("progress"),
    Field::any("total"),
    Field::any("message"),
    names("uri"),
    names("notifications"),
    names("tools"),
    names("messages"),
    names("result"),
    names("inputRequests"),
];
const MESSAGE: &[Field<Role>] = &[
    Field::any("jsonrpc").read(Role::Version),
    Field::any("id").read(Role::Id),
    Field::string("method").mark(Role::Method),
    Field::any("params").with(PARAMS),
    Field::object("result", RESULT).mark(Role::Result),
    Field::object("error", &[Field::any("code").read(Role::ErrorCode), Field::any("message")]).mark(Role::Error),
];

pub(super) fn schema() -> Result<Schema<Role>, PathTooLarge> {
    let mut schema = Schema::new();
    schema.add(ANY_SCOPE, &Path::default(), MESSAGE)?;
    usage::capture(&mut schema, &Path::default().join("result"), &[&[], &["_meta"]])?;
    Ok(schema)
}

/// One message from a server.
#[derive(Debug, Default)]
pub(crate) struct Message<'t> {
    is_jsonrpc: bool,
    id: Option<&'t [u8]>,
    is_call: bool,
    is_result: bool,
    pub usage: Option<&'t [u8]>,
    pub is_error: bool,
    pub error_code: Option<i32>,
    /// Whether it has anything for the filter to look at.
    pub has_names: bool,
    /// What `initialize` agreed on, if that is a revision that we know.
    pub revision: Option<Option<Revision>>,
    /// The task that it starts.
    pub new_task: Option<Cow<'t, str>>,
    /// If it is a list of tasks, their IDs.
    pub listed_tasks: Option<Vec<Cow<'t, str>>>,
    pub next_cursor: Option<Cow<'t, str>>,
    /// What the client must send back with its next round trip.
    pub request_state: Option<Cow<'t, str>>,
    is_doubtful: bool,
}

impl<'t> Message<'t> {
    pub fn read(document: &Document<'_, 't, Role>) -> Self {
        let mut message = Self { is_doubtful: document.flaw(ANY_SCOPE).is_some(), ..Self::default() };
        let (mut bare_task, mut is_task_handle) = (None, false);
        document.each(ANY_SCOPE, |role, value| match role {
            _ if value.kind == Kind::Null => {}
            Role::Version => message.is_jsonrpc = value.as_str().as_deref() == Some("2.0"),
            Role::Id => message.id = Some(value.raw),
            Role::Method => message.is_call = true,
            Role::Result => message.is_result = true,
            Role::Error => message.is_error = true,
            Role::ErrorCode => message.error_code = serde_json::from_slice(value.raw).ok(),
            Role::Usage => message.usage = Some(value.raw),
            Role::Names => message.has_names = true,
            Role::Revision => message.revision = Some(value.as_str().and_then(|text| Revision::parse(&text))),
            Role::ResultType => is_task_handle = value.as_str().as_deref() == Some("task"),
            Role::OtherTask => bare_task = message.task_id(value),
            Role::Task => message.new_task = message.task_id(value),
            Role::Item => message.listed_tasks = Some(Vec::new()),
            Role::RelatedTask => {
                let id = message.task_id(value);
                message.listed_tasks.get_or_insert_default().extend(id);
            }
            Role::PageToken => message.next_cursor = value.as_str(),
            Role::RequestState => message.request_state = value.as_str(),
            _ => {}
        });
        message.new_task = message.new_task.or(bare_task.filter(|_| is_task_handle));
        message
    }

    /// Whether it is one JSON-RPC message that a client can read in only one way.
    pub fn is_sound(&self) -> bool {
        let kinds = u8::from(self.is_call) + u8::from(self.is_result) + u8::from(self.is_error);
        self.is_jsonrpc && !self.is_doubtful && kinds == 1 && (self.id.is_some() || !self.is_result)
    }

    pub fn is_call(&self) -> bool {
        self.is_call
    }

    /// Whether it is a response to the request with this `id`. An error may have no `id` of its own.
    pub fn answers(&self, id: &[u8]) -> bool {
        let same = |own: &[u8]| match (serde_json::from_slice(own), serde_json::from_slice(id)) {
            // JavaScript gives a number back as the nearest float.
            (Ok(Json::Number(own)), Ok(Json::Number(id))) => own.as_f64() == id.as_f64(),
            (Ok(own), Ok(id)) => own == id,
            _ => false,
        };
        !self.is_call && self.id.is_none_or(|own| own == id || same(own))
    }

    fn task_id(&mut self, value: Value<'t>) -> Option<Cow<'t, str>> {
        let id = value.as_str().filter(|id| id.len() <= MAX_ID_BYTES);
        self.is_doubtful |= id.is_none();
        id
    }
}
