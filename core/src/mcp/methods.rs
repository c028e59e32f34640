//! The table of methods that a client may send: which revisions have them, and where they name things.

use crate::decision::Family;
use crate::json::{ANY_SCOPE, Field, Kinds, Need, Path, PathTooLarge, Schema, Scope};
use crate::jsonrpc;
use crate::role::Role;

/// A revision of the protocol. They order by date.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Revision(pub &'static str);

impl Revision {
    pub const STATELESS: Self = Self("2026-07-28");
    /// What a request means when it states none.
    pub const DEFAULT: Self = Self("2025-03-26");
    /// The oldest predates this transport, but the SDKs still agree on it over Streamable HTTP.
    pub const ALL: [Self; 5] =
        [Self::STATELESS, Self("2025-11-25"), Self("2025-06-18"), Self::DEFAULT, Self("2024-11-05")];

    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|revision| revision.0 == text)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Era {
    Sessions,
    Stateless,
    Both,
}

#[derive(Debug)]
pub(crate) struct Method {
    pub name: &'static str,
    pub(super) era: Era,
    pub(super) family: Family,
    params: Fields,
}

type Fields = &'static [Field<Role>];

pub(crate) const INITIALIZE: &str = "initialize";
pub(crate) const LISTEN: &str = "subscriptions/listen";

const fn named(name: &'static str, role: Role) -> Field<Role> {
    Field::string(name).read(role).need(Need::Filled)
}

const ARGUMENTS: Field<Role> = Field::object("arguments", &[]);
const TOOL: Fields = &[named("name", Role::Tool), ARGUMENTS, Field::any("task")];
const PROMPT: Fields = &[named("name", Role::Prompt), ARGUMENTS];
const URI: Fields = &[named("uri", Role::Uri)];
const TASK: Fields = &[named("taskId", Role::Task)];
const PAGE: Fields = &[Field::any("cursor")];
/// Both members are checked whatever `type` says, so that nothing hangs on how a server reads that.
const REFERENCE: Fields =
    &[Field::string("type"), Field::string("name").read(Role::Prompt), Field::string("uri").read(Role::Uri)];
const SUBSCRIPTIONS: Fields = &[
    Field::array("resourceSubscriptions", &[Field::string("[]").read(Role::OtherUri)]),
    Field::array("taskIds", &[Field::string("[]").read(Role::OtherTask)]),
];

const fn method(name: &'static str, era: Era, family: Family, params: Fields) -> Method {
    Method { name, era, family, params }
}

pub(super) static METHODS: [Method; 25] = [
    method("tools/call", Era::Both, Family::Tool, TOOL),
    method("tools/list", Era::Both, Family::Tool, PAGE),
    method("prompts/get", Era::Both, Family::Prompt, PROMPT),
    method("prompts/list", Era::Both, Family::Prompt, PAGE),
    method("resources/read", Era::Both, Family::Resource, URI),
    method("resources/list", Era::Both, Family::Resource, PAGE),
    method("resources/templates/list", Era::Both, Family::Resource, PAGE),
    method("resources/subscribe", Era::Sessions, Family::Resource, URI),
    method("resources/unsubscribe", Era::Sessions, Family::Resource, URI),
    method(
        "completion/complete",
        Era::Both,
        Family::Completion,
        &[Field::object("ref", REFERENCE).need(Need::Present)],
    ),
    method(INITIALIZE, Era::Sessions, Family::Lifecycle, &[Field::any("protocolVersion").read(Role::Revision)]),
    method("ping", Era::Sessions, Family::Lifecycle, &[]),
    method("server/discover", Era::Stateless, Family::Lifecycle, &[]),
    method("logging/setLevel", Era::Sessions, Family::Logging, &[]),
    method(LISTEN, Era::Stateless, Family::Notification, &[Field::object("notifications", SUBSCRIPTIONS)]),
    method("tasks/get", Era::Both, Family::Task, TASK),
    method("tasks/cancel", Era::Both, Family::Task, TASK),
    method("tasks/result", Era::Sessions, Family::Task, TASK),
    method("tasks/update", Era::Stateless, Family::Task, TASK),
    method("tasks/list", Era::Sessions, Family::Task, &[Field::string("cursor").read(Role::PageToken)]),
    method("notifications/initialized", Era::Sessions, Family::Notification, &[]),
    method("notifications/progress", Era::Sessions, Family::Notification, &[]),
    method("notifications/roots/list_changed", Era::Sessions, Family::Notification, &[]),
    // The stateless revision defines this one for stdio alone, but its clients send it over HTTP too.
    method("notifications/cancelled", Era::Both, Family::Notification, &[]),
    // The task in this one is the client's own.
    method("notifications/tasks/status", Era::Sessions, Family::Notification, &[]),
];

/// The scope of a client's answer to the server, and that of a method from `extra_methods`.
pub(super) const ANSWER: Scope = 1 << 61;
pub(super) const EXTENSION: Scope = 1 << 62;

/// What any request may carry.
const COMMON: Fields = &[
    Field::object(
        "_meta",
        &[
            Field::string("io.modelcontextprotocol/protocolVersion").read(Role::StatedRevision),
            Field::any("io.modelcontextprotocol/clientCapabilities").mark(Role::Capabilities),
            Field::any("io.modelcontextprotocol/clientInfo"),
            Field::object("io.modelcontextprotocol/related-task", &[Field::string("taskId").read(Role::RelatedTask)]),
            Field::any("progressToken"),
        ],
    ),
    Field::new("inputResponses", Kinds::ANY).read(Role::Answers),
    Field::string("requestState").read(Role::RequestState),
];

impl Method {
    pub fn named(name: &str) -> Option<(&'static Self, Scope)> {
        METHODS.iter().zip(0..).find(|(method, _)| method.name == name).map(|(method, index)| (method, 1 << index))
    }

    pub(super) fn is_notification(&self) -> bool {
        self.name.starts_with("notifications/")
    }

    pub fn opens_session(&self) -> bool {
        self.name == INITIALIZE
    }

    /// Whether `Mcp-Name` must repeat what it names.
    pub(super) fn has_name_header(&self) -> bool {
        matches!(
            self.name,
            "tools/call" | "prompts/get" | "resources/read" | "tasks/get" | "tasks/update" | "tasks/cancel"
        )
    }
}

pub(super) fn schema(attributes: &[Path], reads_arguments: bool) -> Result<Schema<Role>, PathTooLarge> {
    let (mut schema, root) = (jsonrpc::request_schema()?, Path::default());
    let params = root.join("params");
    for (method, index) in METHODS.iter().zip(0..) {
        let is_needed = method.params.iter().any(|field| field.need != Need::Optional);
        let need = if is_needed { Need::Present } else { Need::Optional };
        schema.add(1 << index, &root, &[Field::object("params", method.params).need(need)])?;
        schema.add(1 << index, &params, COMMON)?;
    }
    if let Some((_, scope)) = Method::named("tools/call").filter(|_| reads_arguments) {
        schema.add(scope, &params, &[ARGUMENTS.read(Role::Arguments)])?;
    }
    schema.add(EXTENSION, &params, COMMON)?;
    schema.add(EXTENSION, &params, &[Field::string("taskId").read(Role::Task)])?;
    schema.add(ANSWER, &root, &[Field::any("result").read(Role::Answer)])?;
    for (index, path) in (0..).zip(attributes) {
        schema.extract(ANY_SCOPE, path, Role::Attribute(index))?;
    }
    Ok(schema)
}
