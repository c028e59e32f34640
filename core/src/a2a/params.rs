//! The parameters of each operation, in each dialect. For HTTP+JSON they are the body and the query.

use crate::json::{Field, Kinds, Need};
use crate::role::Role;

pub(super) type Fields = &'static [Field<Role>];

const fn string(name: &'static str) -> Field<Role> {
    Field::string(name)
}

/// ProtoJSON takes an enum by name or number, and an integer as a number or a string.
const fn proto_number(name: &'static str) -> Field<Role> {
    Field::new(name, Kinds::NUMBER_OR_STRING)
}

const fn task(name: &'static str) -> Field<Role> {
    string(name).read(Role::Task).need(Need::Filled)
}

const fn task_name(name: &'static str) -> Field<Role> {
    string(name).read(Role::TaskName)
}

const STRINGS: &[Field<Role>; 1] = &[string("[]")];
const METADATA: Field<Role> = Field::object("metadata", &[]);
const TENANT: Field<Role> = string("tenant").read(Role::Tenant);
const CONTEXT: Field<Role> = string("contextId").read(Role::Context);
const MESSAGE_ID: Field<Role> = string("messageId").read(Role::MessageId);
const EXTENSIONS: Field<Role> = Field::array("extensions", STRINGS);
const REFERENCES: Field<Role> = Field::array("referenceTaskIds", &[string("[]").read(Role::OtherTask)]);
const URL: Field<Role> = string("url").read(Role::Webhook);
/// A task that may be named. Where a dialect does not define the field, a backend that speaks several may read it.
const OPTIONAL_TASK: Field<Role> = string("taskId").read(Role::Task);
const OTHER_TASK: Field<Role> = string("taskId").read(Role::OtherTask);

const AUTHENTICATION: Field<Role> =
    Field::object("authentication", &[string("scheme"), Field::array("schemes", STRINGS), string("credentials")]);
const WEBHOOK: Fields = &[URL, string("id"), string("token"), AUTHENTICATION, OTHER_TASK, TENANT];

const CONFIGURATION: Field<Role> = Field::object(
    "configuration",
    &[
        Field::array("acceptedOutputModes", STRINGS),
        proto_number("historyLength"),
        Field::boolean("returnImmediately"),
        Field::boolean("blocking"),
        Field::object("taskPushNotificationConfig", WEBHOOK),
        Field::object("pushNotificationConfig", WEBHOOK),
        Field::object("pushNotification", WEBHOOK),
    ],
);

const PART: Fields = &[
    string("text").need(Need::Exclusive),
    string("raw").need(Need::Exclusive),
    string("url").need(Need::Exclusive),
    Field::any("data").need(Need::Exclusive),
    string("filename"),
    string("mediaType"),
    METADATA,
];
const MESSAGE: Fields = &[
    MESSAGE_ID.need(Need::Filled),
    proto_number("role").need(Need::Filled),
    Field::array("parts", &[Field::object("[]", PART)]).need(Need::Filled),
    OPTIONAL_TASK,
    CONTEXT,
    REFERENCES,
    EXTENSIONS,
    METADATA,
];
pub(super) const SEND: Fields =
    &[Field::object("message", MESSAGE).need(Need::Present), CONFIGURATION, METADATA, TENANT, OTHER_TASK];

const LEGACY_FILE: Fields = &[string("bytes"), string("uri"), string("name"), string("mimeType")];
const LEGACY_PART: Fields =
    &[string("kind"), string("text"), Field::object("file", LEGACY_FILE), Field::object("data", &[]), METADATA];
const LEGACY_MESSAGE: Fields = &[
    MESSAGE_ID.need(Need::Present),
    string("role").need(Need::Present),
    Field::array("parts", &[Field::object("[]", LEGACY_PART)]).need(Need::Present),
    string("kind"),
    OPTIONAL_TASK,
    CONTEXT,
    REFERENCES,
    EXTENSIONS,
    METADATA,
];
pub(super) const LEGACY_SEND: Fields =
    &[Field::object("message", LEGACY_MESSAGE).need(Need::Present), CONFIGURATION, METADATA, TENANT, OTHER_TASK];

const LEGACY_REST_PART: Fields = &[string("text"), Field::object("file", &[]), Field::object("data", &[]), METADATA];
const LEGACY_REST_MESSAGE: Fields = &[
    MESSAGE_ID,
    proto_number("role"),
    Field::array("content", &[Field::object("[]", LEGACY_REST_PART)]),
    OPTIONAL_TASK,
    CONTEXT,
    REFERENCES,
    EXTENSIONS,
    METADATA,
];
pub(super) const LEGACY_REST_SEND: Fields = &[
    Field::object("message", LEGACY_REST_MESSAGE).alias("request").need(Need::Present),
    CONFIGURATION,
    METADATA,
    TENANT,
    OTHER_TASK,
];

pub(super) const ONE_TASK: Fields = &[task("id"), OPTIONAL_TASK, proto_number("historyLength"), METADATA, TENANT];
pub(super) const LEGACY_REST_ONE_TASK: Fields =
    &[task_name("name"), task_name("parent"), string("id").read(Role::Task), OPTIONAL_TASK, TENANT];

/// `ListParameters` has a slot for each of these, in this order.
pub(super) const LIST_PARAMETERS: [&str; 6] =
    ["status", "pageSize", "pageToken", "historyLength", "statusTimestampAfter", "includeArtifacts"];
pub(super) const LIST: Fields = &[
    proto_number(LIST_PARAMETERS[0]).read(Role::ListParameter(0)),
    proto_number(LIST_PARAMETERS[1]).read(Role::ListParameter(1)),
    string(LIST_PARAMETERS[2]).read(Role::ListParameter(2)),
    proto_number(LIST_PARAMETERS[3]).read(Role::ListParameter(3)),
    string(LIST_PARAMETERS[4]).read(Role::ListParameter(4)),
    Field::boolean(LIST_PARAMETERS[5]).read(Role::ListParameter(5)),
    CONTEXT,
    TENANT,
];

const NESTED_WEBHOOK: Field<Role> = Field::object("pushNotificationConfig", WEBHOOK);
pub(super) const CREATE_CONFIG: Fields =
    &[task("taskId"), URL.need(Need::Filled), string("id"), string("token"), AUTHENTICATION, NESTED_WEBHOOK, TENANT];
pub(super) const LEGACY_CREATE_CONFIG: Fields = &[
    task("taskId"),
    NESTED_WEBHOOK
        .with(&[URL.need(Need::Filled), string("id"), string("token"), AUTHENTICATION, OTHER_TASK, TENANT])
        .need(Need::Present),
    URL,
    TENANT,
];
/// One SDK reads the whole request from the body, and the other only its `config`.
pub(super) const LEGACY_REST_CREATE_CONFIG: Fields = &[
    task_name("parent"),
    string("configId"),
    Field::object("config", &[task_name("name"), NESTED_WEBHOOK, OPTIONAL_TASK]),
    task_name("name"),
    NESTED_WEBHOOK,
    OPTIONAL_TASK,
    URL,
    TENANT,
];

/// In 1.0, `id` is the config's.
pub(super) const GET_CONFIG: Fields = &[task("taskId"), string("id"), TENANT];
pub(super) const DELETE_CONFIG: Fields = &[task("taskId"), string("id").need(Need::Filled), TENANT];
pub(super) const LIST_CONFIGS: Fields = &[task("taskId"), proto_number("pageSize"), string("pageToken"), TENANT];
pub(super) const LEGACY_GET_CONFIG: Fields =
    &[task("id"), OPTIONAL_TASK, string("pushNotificationConfigId"), METADATA, TENANT];
pub(super) const LEGACY_DELETE_CONFIG: Fields =
    &[task("id"), OPTIONAL_TASK, string("pushNotificationConfigId").need(Need::Present), METADATA, TENANT];
pub(super) const LEGACY_REST_CONFIG: Fields = &[task_name("name"), task_name("parent"), OPTIONAL_TASK, TENANT];

pub(super) const CARD: Fields = &[TENANT];

/// An extension's parameters are its own, but where it uses A2A's names for tasks and contexts they are checked.
pub(super) const EXTENSION: Fields =
    &[OPTIONAL_TASK, CONTEXT, REFERENCES, TENANT, Field::any("message").with(&[OPTIONAL_TASK, CONTEXT, REFERENCES])];
