//! Facts about a request as short text, for headers and for metadata in Praxis's layout.

use alloc::collections::BTreeMap;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use serde_json::{Map, Value, json};

use crate::config::{ConfigError, Label, MetadataFormat, Output, Place};
use crate::decision::{Decision, Family, MessageKind};
use crate::exchange::{OVERRIDE_HEADERS, TENANT_HEADERS};
use crate::json::object;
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
    if policy.settings.metadata.as_ref().is_none_or(|it| it.format != MetadataFormat::Praxis)
        || value(Label::Kind, decision, None).is_none()
    {
        return;
    }
    let labels = Label::ALL.iter().filter_map(|&label| Some((label, value(label, decision, None)?)));
    let results: Vec<(Label, &str)> = labels.collect();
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
    let results = object(results.into_iter().map(|(label, text)| (label.as_str().into(), text.into())));
    let (metadata, filter_state) = (Value::Object(metadata), json!({"a2a": results}));
    set_outputs(policy, decision, |output| {
        if output == Output::Metadata { &metadata } else { &filter_state }.to_string()
    });
}

pub(crate) fn set_outputs(policy: &Policy, decision: &mut Decision<'_>, text: impl Fn(Output) -> String) {
    let wants = |output| policy.settings.metadata.as_ref().is_some_and(|settings| settings.outputs.contains(&output));
    decision.rare_mut().metadata = wants(Output::Metadata).then(|| text(Output::Metadata));
    decision.rare_mut().filter_state = wants(Output::FilterState).then(|| text(Output::FilterState));
}

/// CGI and WSGI read `_` in a header's name as `-`.
pub(crate) fn as_cgi_reads(name: &str) -> String {
    name.to_ascii_lowercase().replace('_', "-")
}

/// A promoted header replaces the client's with text that the client chose, so it must not be one that HTTP, a
/// credential, a proxy or the protocol needs.
pub(crate) fn check_header_names(place: &Place, headers: &BTreeMap<Label, String>) -> Result<(), ConfigError> {
    const RESERVED: &str = "accept accept-encoding api-key authorization connection cookie expect forwarded host \
        keep-alive origin set-cookie te trailer transfer-encoding upgrade www-authenticate x-api-key x-goog-api-key \
        x-real-ip x-amz-security-token last-event-id \
        x-agentwicket-on-behalf-of x-agentwicket-principal x-agentwicket-replica x-agentwicket-tenant";
    const RESERVED_PREFIXES: [&str; 7] =
        ["content-", "proxy-", "a2a-", "mcp-", "x-envoy-", "x-forwarded-", "x-praxis-"];
    let mut taken = Vec::new();
    for (label, name) in headers {
        let (place, name) = (place.key(label.as_str()), as_cgi_reads(name));
        let is_token = !name.is_empty()
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^`|~".contains(&byte));
        place.require(is_token, "expected a header name, such as x-a2a-method")?;
        let is_reserved = RESERVED.split(' ').chain(TENANT_HEADERS).chain(OVERRIDE_HEADERS).any(|it| it == name)
            || RESERVED_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
        place.require(
            !is_reserved || name.starts_with("x-praxis-a2a-"),
            "this header is reserved; choose another name",
        )?;
        place.require(!taken.contains(&name), "another label has this header; choose another name")?;
        taken.push(name);
    }
    Ok(())
}
