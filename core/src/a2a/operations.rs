//! The table of operations (section 5.3): their names in each version and binding, and what goes in and comes out.

use alloc::collections::BTreeMap;
use alloc::string::String;

use super::params::{self, Fields};
use super::reply::Shape;
use crate::config::{A2aVersion, ConfigError, Place};
use crate::decision::{Action, Family};
use crate::json::Scope;

/// The three ways in which A2A is written as JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// 1.0, in both bindings.
    #[default]
    Current,
    LegacyRpc,
    LegacyRest,
}

impl Dialect {
    pub fn version(self) -> A2aVersion {
        if self == Self::Current { A2aVersion::V1_0 } else { A2aVersion::V0_3 }
    }
}

#[derive(Debug)]
pub(crate) struct Operation {
    /// Its place in the scopes.
    index: u32,
    pub name: &'static str,
    pub legacy_name: Option<&'static str>,
    /// HTTP methods and the 1.0 path, where `*` is an ID and the first one the task's. 0.3 puts `/v1` in front.
    pub rest: (&'static [&'static str], &'static str),
    pub family: Family,
    pub action: Action,
    pub streaming: bool,
    /// By dialect.
    pub params: [Fields; 3],
    pub reply: Shape,
}

impl Operation {
    pub const fn scope(&self, dialect: Dialect) -> Scope {
        1 << (self.index * 3 + dialect as u32)
    }

    pub fn params(&self, dialect: Dialect) -> Fields {
        self.params.get(dialect as usize).copied().unwrap_or_default()
    }

    pub fn names(&self) -> [Option<&'static str>; 2] {
        [Some(self.name), self.legacy_name]
    }

    /// The operation with this JSON-RPC name, and the dialect that the name belongs to.
    #[inline(always)]
    pub fn named(name: &[u8]) -> Option<(&'static Self, Dialect, &'static str)> {
        for operation in &OPERATIONS {
            if operation.name.as_bytes() == name {
                return Some((operation, Dialect::Current, operation.name));
            }
            if let Some(legacy) = operation.legacy_name.filter(|legacy| legacy.as_bytes() == name) {
                return Some((operation, Dialect::LegacyRpc, legacy));
            }
        }
        None
    }
}

const GET: &[&str] = &["GET"];
const POST: &[&str] = &["POST"];
const SEND: [Fields; 3] = [params::SEND, params::LEGACY_SEND, params::LEGACY_REST_SEND];
const ONE_TASK: [Fields; 3] = [params::ONE_TASK, params::ONE_TASK, params::LEGACY_REST_ONE_TASK];

pub(super) const GET_TASK: Operation = Operation {
    index: 2,
    name: "GetTask",
    legacy_name: Some("tasks/get"),
    rest: (GET, "/tasks/*"),
    family: Family::Task,
    action: Action::Read,
    streaming: false,
    params: ONE_TASK,
    reply: Shape::Event,
};

pub(super) const LIST_TASKS: Operation = Operation {
    index: 3,
    name: "ListTasks",
    legacy_name: None,
    rest: (GET, "/tasks"),
    family: Family::Task,
    action: Action::List,
    streaming: false,
    params: [params::LIST, &[], &[]],
    reply: Shape::Tasks,
};

pub(super) static OPERATIONS: [Operation; 11] = [
    Operation {
        index: 0,
        name: "SendMessage",
        legacy_name: Some("message/send"),
        rest: (POST, "/message:send"),
        family: Family::Message,
        action: Action::Send,
        streaming: false,
        params: SEND,
        reply: Shape::Event,
    },
    Operation {
        index: 1,
        name: "SendStreamingMessage",
        legacy_name: Some("message/stream"),
        rest: (POST, "/message:stream"),
        family: Family::Message,
        action: Action::Send,
        streaming: true,
        params: SEND,
        reply: Shape::Event,
    },
    GET_TASK,
    LIST_TASKS,
    Operation {
        index: 4,
        name: "CancelTask",
        legacy_name: Some("tasks/cancel"),
        rest: (POST, "/tasks/*:cancel"),
        family: Family::Task,
        action: Action::Other,
        streaming: false,
        params: ONE_TASK,
        reply: Shape::Event,
    },
    Operation {
        index: 5,
        name: "SubscribeToTask",
        legacy_name: Some("tasks/resubscribe"),
        // The prose says POST and the proto says GET. The SDKs serve both.
        rest: (&["GET", "POST"], "/tasks/*:subscribe"),
        family: Family::Task,
        action: Action::Listen,
        streaming: true,
        params: ONE_TASK,
        reply: Shape::Event,
    },
    Operation {
        index: 6,
        name: "CreateTaskPushNotificationConfig",
        legacy_name: Some("tasks/pushNotificationConfig/set"),
        rest: (POST, "/tasks/*/pushNotificationConfigs"),
        family: Family::PushNotification,
        action: Action::Other,
        streaming: false,
        params: [params::CREATE_CONFIG, params::LEGACY_CREATE_CONFIG, params::LEGACY_REST_CREATE_CONFIG],
        reply: Shape::Configs,
    },
    Operation {
        index: 7,
        name: "GetTaskPushNotificationConfig",
        legacy_name: Some("tasks/pushNotificationConfig/get"),
        rest: (GET, "/tasks/*/pushNotificationConfigs/*"),
        family: Family::PushNotification,
        action: Action::Other,
        streaming: false,
        params: [params::GET_CONFIG, params::LEGACY_GET_CONFIG, params::LEGACY_REST_CONFIG],
        reply: Shape::Configs,
    },
    Operation {
        index: 8,
        name: "ListTaskPushNotificationConfigs",
        legacy_name: Some("tasks/pushNotificationConfig/list"),
        rest: (GET, "/tasks/*/pushNotificationConfigs"),
        family: Family::PushNotification,
        action: Action::Other,
        streaming: false,
        params: [params::LIST_CONFIGS, params::LEGACY_GET_CONFIG, params::LEGACY_REST_CONFIG],
        reply: Shape::Configs,
    },
    Operation {
        index: 9,
        name: "DeleteTaskPushNotificationConfig",
        legacy_name: Some("tasks/pushNotificationConfig/delete"),
        rest: (&["DELETE"], "/tasks/*/pushNotificationConfigs/*"),
        family: Family::PushNotification,
        action: Action::Other,
        streaming: false,
        params: [params::DELETE_CONFIG, params::LEGACY_DELETE_CONFIG, params::LEGACY_REST_CONFIG],
        reply: Shape::Nothing,
    },
    Operation {
        index: 10,
        name: "GetExtendedAgentCard",
        legacy_name: Some("agent/getAuthenticatedExtendedCard"),
        rest: (GET, "/extendedAgentCard"),
        family: Family::AgentCard,
        action: Action::Other,
        streaming: false,
        params: [params::CARD; 3],
        reply: Shape::Card,
    },
];

/// Stands for every method in `extra_methods`.
pub(super) static EXTENSION: Operation = Operation {
    index: 11,
    name: "",
    legacy_name: None,
    rest: (&[], ""),
    family: Family::Extension,
    action: Action::Send,
    streaming: false,
    params: [params::EXTENSION; 3],
    reply: Shape::Extension,
};

/// An alias only labels a call, and the backend still gets the name that was sent.
pub(crate) fn check_aliases(place: &Place, aliases: &BTreeMap<String, String>) -> Result<(), ConfigError> {
    aliases.iter().try_for_each(|(alias, target)| {
        let place = place.key(alias);
        let is_target = OPERATIONS.iter().any(|operation| operation.name == target);
        place.require(is_target && !alias.is_empty(), "map a name to a 1.0 method, such as SendMessage")?;
        let is_another = Operation::named(alias.as_bytes()).is_some_and(|(operation, ..)| operation.name != target);
        place.require(!is_another, "this is the name of another method, which is what the backend would run")
    })
}
