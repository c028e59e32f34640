//! Facts about a request as short text, for headers and for metadata in Praxis's layout.

use alloc::collections::BTreeMap;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use serde_json::{Map, json};

use crate::config::{ConfigError, Label, MetadataFormat, Output, Place};
use crate::decision::{Decision, Family, MessageKind};
use crate::ledger::Kind;
use crate::policy::Policy;

const MAX_LABEL_BYTES: usize = 256;

/// What the ledger was asked about to route a request, and the replica if it knew one.
#[derive(Clone, Copy)]
pub(crate) struct Routing<'a> {
    pub source: Kind,
    pub replica: Option<&'a str>,
}

/// A label's value. One that is long, or could not stand in a header as it is, is left out rather than changed.
pub(crate) fn value<'a>(label: Label, decision: &'a Decision<'_>, routing: Option<Routing<'a>>) -> Option<&'a str> {
    decision.kind.filter(|kind| matches!(kind, MessageKind::Request | MessageKind::Notification))?;
    match label {
        Label::Method => decision.method().or(decision.original_method()),
        Label::Family => Some(decision.family.map_or("unknown", Family::as_str)),
        Label::Kind => decision.kind.map(MessageKind::as_str),
        Label::Streaming => Some(if decision.streaming { "true" } else { "false" }),
        Label::TaskId => decision.task_id(),
        Label::ContextId => decision.context_id(),
        Label::Version => decision.rare().requested_version.as_deref().or(decision.version),
        Label::Replica => routing?.replica,
    }
    .filter(|text| is_plain(text))
}

fn is_plain(text: &str) -> bool {
    (1..=MAX_LABEL_BYTES).contains(&text.len())
        && text.trim() == text
        && !text.contains(|it: char| it.is_control() && it != '\t')
}

/// Fills the decision's outputs, if they are wanted in Praxis's layout.
pub(crate) fn write_metadata(policy: &Policy, decision: &mut Decision<'_>, routing: Option<Routing<'_>>) {
    if !policy.settings.metadata.as_ref().is_some_and(|it| it.format == MetadataFormat::Praxis)
        || value(Label::Kind, decision, None).is_none()
    {
        return;
    }
    let labels = Label::ALL.iter().filter_map(|&label| Some((label, value(label, decision, None)?)));
    let results: BTreeMap<Label, &str> = labels.collect();
    let mut metadata = Map::new();
    let mut put = |key: [&str; 2], text: Option<&str>| metadata.extend(text.map(|text| (key.concat(), text.into())));
    for (label, text) in &results {
        put([if *label == Label::Kind { "json_rpc." } else { "a2a." }, label.as_str()], Some(text));
    }
    let original = decision.original_method().filter(|text| is_plain(text));
    put(["json_rpc.", "method"], original);
    put(["a2a.", "original_method"], original);
    if let Some(Routing { source, replica }) = routing {
        put(
            ["a2a.", "route_decision"],
            Some(&[source.as_str(), if replica.is_some() { "_route_hit" } else { "_route_miss" }].concat()),
        );
        put(["a2a.", "route_source"], Some(source.as_str()));
        put(["a2a.", "route_cluster"], replica);
    }
    let filter_state = json!({"a2a": results}).to_string();
    set_outputs(policy, decision, json!(metadata).to_string(), filter_state);
}

pub(crate) fn set_outputs(policy: &Policy, decision: &mut Decision<'_>, metadata: String, filter_state: String) {
    let wants = |output| policy.settings.metadata.as_ref().is_some_and(|settings| settings.outputs.contains(&output));
    decision.rare_mut().metadata = wants(Output::Metadata).then_some(metadata);
    decision.rare_mut().filter_state = wants(Output::FilterState).then_some(filter_state);
}

/// A promoted header replaces the client's, so it must not be one that HTTP, a credential or the protocol needs.
pub(crate) fn check_header_names(place: &Place, headers: &BTreeMap<Label, String>) -> Result<(), ConfigError> {
    const RESERVED: [&str; 21] = [
        "accept",
        "accept-encoding",
        "api-key",
        "authorization",
        "connection",
        "cookie",
        "expect",
        "host",
        "keep-alive",
        "origin",
        "set-cookie",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
        "www-authenticate",
        "x-api-key",
        "x-goog-api-key",
        "x-agentwicket-tenant",
        "x-agentwicket-principal",
        "x-agentwicket-on-behalf-of",
    ];
    const RESERVED_PREFIXES: [&str; 5] = ["content-", "proxy-", "a2a-", "mcp-", "x-praxis-"];
    let mut taken = Vec::new();
    for (label, name) in headers {
        let (place, name) = (place.key(label.as_str()), name.to_ascii_lowercase());
        let is_token = !name.is_empty()
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte));
        place.require(is_token, "expected a header name, such as x-a2a-method")?;
        let is_reserved = RESERVED.contains(&&*name) || RESERVED_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
        place.require(
            !is_reserved || name.starts_with("x-praxis-a2a-"),
            "this header is reserved; choose another name",
        )?;
        place.require(!taken.contains(&name), "another label has this header; choose another name")?;
        taken.push(name);
    }
    Ok(())
}
