//! The Agent Card of a published agent, which is made from its settings (section 4.4).

use alloc::vec::Vec;

use serde_json::{Value, json};

use super::card::advertise_credentials;
use crate::config::{A2aVersion, Publication, Skill};
use crate::json::object;
use crate::policy::Policy;

const DEFAULT_MODES: [&str; 2] = ["text/plain", "application/json"];

/// The card has the fields of each version that is served at `url`.
pub(crate) fn generate_card(policy: &Policy, agent: &Publication, url: &str) -> Value {
    let served = [A2aVersion::V1_0, A2aVersion::V0_3].into_iter().filter(|it| agent.a2a_versions.contains(it));
    let interface = |it: A2aVersion| json!({"url": url, "protocolBinding": "JSONRPC", "protocolVersion": it.as_str()});
    let mut card = object(
        [
            ("name", json!(agent.name)),
            // The field is required, and to a protobuf reader an empty one is absent.
            ("description", json!(if agent.description.is_empty() { &agent.name } else { &agent.description })),
            ("version", json!(agent.agent_version)),
            ("supportedInterfaces", served.map(interface).collect()),
            ("capabilities", json!({"streaming": true})),
            ("defaultInputModes", json!(DEFAULT_MODES)),
            ("defaultOutputModes", json!(DEFAULT_MODES)),
            ("skills", agent.skills.iter().map(skill).collect()),
        ]
        .map(|(key, value)| (key.into(), value)),
    );
    if agent.a2a_versions.contains(&A2aVersion::V0_3) {
        let fields = [("url", url), ("preferredTransport", "JSONRPC"), ("protocolVersion", "0.3.0")];
        card.extend(fields.map(|(key, value)| (key.into(), value.into())));
    }
    advertise_credentials(policy, &mut card);
    card.into()
}

fn skill(skill: &Skill) -> Value {
    let required = [("id", &skill.id), ("name", &skill.name), ("description", &skill.description)];
    let lists =
        [("examples", &skill.examples), ("inputModes", &skill.input_modes), ("outputModes", &skill.output_modes)];
    // An empty list of modes would override the card's defaults.
    let lists = lists.into_iter().filter(|(_, list)| !list.is_empty()).chain([("tags", &skill.tags)]);
    let texts = required.into_iter().map(|(key, text)| (key, json!(text)));
    let members = texts.chain(lists.map(|(key, list)| (key, Vec::clone(list).into())));
    object(members.map(|(key, value)| (key.into(), value))).into()
}
