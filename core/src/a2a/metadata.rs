//! Metadata in Envoy's layout: a copy of the call with only the chosen paths in it.

use alloc::borrow::Cow;
use alloc::collections::BTreeMap;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use serde_json::Value;

use super::operations::{Dialect, OPERATIONS, Operation};
use super::secrets::Secrets;
use crate::config::{self, ConfigError, MethodMetadata, Place};
use crate::decision::{Decision, MessageKind};
use crate::json::{ANY_SCOPE, Document, Path, Segment};
use crate::labels;
use crate::policy::Policy;
use crate::role::Role;

const ENVELOPE: [&str; 5] = ["jsonrpc", "id", "method", "result", "error"];

/// The paths under `params` that are copied unless the config says otherwise: Envoy's for 0.3, and their equivalents.
fn default_paths(operation: &Operation, dialect: Dialect) -> &'static [&'static str] {
    let is_current = dialect == Dialect::Current;
    match operation.name {
        "SendMessage" | "SendStreamingMessage" => &[
            "taskId",
            "configuration",
            "metadata",
            "message.taskId",
            "message.contextId",
            "message.messageId",
            "message.role",
            "message.kind",
            "message.metadata",
            "message.parts",
        ],
        "GetTask" | "SubscribeToTask" => &["id", "historyLength", "metadata"],
        "CancelTask" => &["id", "metadata"],
        "ListTasks" => &[
            "tenant",
            "contextId",
            "status",
            "pageSize",
            "pageToken",
            "historyLength",
            "lastUpdatedAfter",
            "statusTimestampAfter",
            "includeArtifacts",
        ],
        "CreateTaskPushNotificationConfig" if is_current => &["taskId", "id", "url", "token", "authentication"],
        "CreateTaskPushNotificationConfig" => &[
            "taskId",
            "pushNotificationConfig.id",
            "pushNotificationConfig.url",
            "pushNotificationConfig.token",
            "pushNotificationConfig.authentication",
        ],
        "GetExtendedAgentCard" => &[],
        _ if is_current => &["taskId", "id"],
        "DeleteTaskPushNotificationConfig" => &["id", "pushNotificationConfigId"],
        _ => &["id", "metadata", "pushNotificationConfigId"],
    }
}

#[derive(Debug)]
pub(crate) struct Extraction {
    /// Every path that some method copies. The schema has each as an attribute, from `first_attribute` on.
    pub paths: Vec<Path>,
    first_attribute: u16,
    group_key: Option<String>,
    methods: BTreeMap<String, Plan>,
    unknown: Plan,
}

#[derive(Debug)]
struct Plan {
    group: String,
    /// Places in `paths`.
    copied: Vec<u16>,
    secrets: Secrets,
}

impl Extraction {
    pub fn compile(place: &Place, settings: &config::Metadata, first_attribute: u16) -> Result<Self, ConfigError> {
        let always = Path::parse_each(place, "always", &settings.always)?;
        let mut paths: Vec<Path> = Vec::new();
        let mut plan = |name: &str, own: Option<&MethodMetadata>, defaults: &[&str]| {
            let named = Path::parse_each(&place.key("methods").key(name), "paths", own.map_or(&[], |own| &own.paths))?;
            let defaults = defaults.iter().filter(|_| named.is_empty()).map(|path| ["params.", path].concat());
            let implied = ENVELOPE.map(String::from).into_iter().chain(defaults).filter_map(|path| path.parse().ok());
            let named: Vec<Path> = always.iter().chain(&named).cloned().collect();
            let copied = implied.chain(named.iter().cloned()).map(|path| {
                paths.iter().position(|known| *known == path).unwrap_or_else(|| {
                    paths.push(path);
                    paths.len() - 1
                }) as u16
            });
            let prefix = name.split_once('/').map_or("unknown", |(prefix, _)| prefix);
            let group =
                own.and_then(|own| own.group.clone()).filter(|group| !group.is_empty()).unwrap_or(prefix.into());
            Ok(Plan { group, copied: copied.collect(), secrets: Secrets::except(&named) })
        };

        let mut methods = BTreeMap::new();
        for operation in &OPERATIONS {
            // Envoy knows a 0.3 name for ListTasks, though 0.3 does not.
            let legacy = operation.legacy_name.unwrap_or("tasks/list");
            for (name, twin, dialect) in
                [(operation.name, legacy, Dialect::Current), (legacy, operation.name, Dialect::LegacyRpc)]
            {
                let own = settings.methods.get(name).or(settings.methods.get(twin));
                methods.insert(name.into(), plan(legacy, own, default_paths(operation, dialect))?);
            }
        }
        for (name, own) in &settings.methods {
            if !methods.contains_key(name) {
                methods.insert(name.clone(), plan(name, Some(own), &[])?);
            }
        }
        let unknown = plan("", None, &[])?;
        Ok(Self { paths, first_attribute, group_key: settings.group_key.clone(), methods, unknown })
    }

    /// Fills the decision's outputs.
    pub fn write(&self, policy: &Policy, document: &Document<'_, '_, Role>, decision: &mut Decision<'_>) {
        let named = |name: Option<&str>| self.methods.get(name?);
        let plan = named(decision.original_method()).or(named(decision.method())).unwrap_or(&self.unknown);
        let mut tree = Tree::default();
        for (&index, path) in plan.copied.iter().filter_map(|index| Some((index, self.paths.get(usize::from(*index))?)))
        {
            if let Some(value) = document.last(ANY_SCOPE, Role::Attribute(self.first_attribute.saturating_add(index))) {
                tree.insert(path.segments(), plan.secrets.redacted(path, value.raw));
            }
        }
        if let Some(key) = self.group_key.as_deref().filter(|_| decision.kind != Some(MessageKind::Response)) {
            tree.members.entry(key).or_default().text = Some(Value::from(&*plan.group).to_string().into());
        }
        labels::set_outputs(policy, decision, |_| tree.to_json());
    }
}

/// A value that is copied whole, or the members that are copied from it.
#[derive(Default)]
struct Tree<'a> {
    text: Option<Cow<'a, str>>,
    members: BTreeMap<&'a str, Self>,
}

impl<'a> Tree<'a> {
    fn insert(&mut self, path: &'a [Segment], text: Cow<'a, str>) {
        match path.split_first() {
            Some((Segment::Key(key), rest)) => self.members.entry(key).or_default().insert(rest, text),
            _ => self.text = Some(text),
        }
    }

    fn to_json(&self) -> String {
        let member = |(key, value): (&&str, &Self)| [Value::from(*key).to_string(), value.to_json()].join(":");
        let object = || ["{", &self.members.iter().map(member).collect::<Vec<_>>().join(","), "}"].concat();
        self.text.as_deref().map_or_else(object, String::from)
    }
}
