//! Praxis's `filter: a2a`.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::a2a::check_aliases;
use crate::config::error::{ConfigError, Place, read};
use crate::config::labels::Label;
use crate::labels::check_header_names;

const HEADER_PREFIX: &str = "x-praxis-a2a-";
const MAX_BYTES: usize = 64 << 20;
const MAX_TTL_SECONDS: u32 = 30 * 24 * 60 * 60;
/// What Praxis lets any filter's entry have. They say when it runs, which is not ours to decide.
const ENTRY_KEYS: [&str; 5] = ["name", "conditions", "response_conditions", "failure_mode", "branch_chains"];

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Filter {
    #[serde(rename = "filter")]
    _filter: String,
    max_body_bytes: usize,
    on_invalid: OnInvalid,
    method_aliases: BTreeMap<String, String>,
    headers: BTreeMap<Label, Option<String>>,
    task_routing: Routing,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum OnInvalid {
    Continue,
    Reject,
    Error,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a mapping of task routing settings")]
struct Routing {
    enabled: bool,
    store: String,
    on_lookup_miss: String,
    route_cluster_header: String,
    ttl_seconds: u32,
    terminal_ttl_seconds: u32,
    max_response_body_bytes: usize,
}

impl Default for Filter {
    fn default() -> Self {
        Self {
            _filter: String::new(),
            max_body_bytes: 64 << 10,
            on_invalid: OnInvalid::Reject,
            method_aliases: BTreeMap::new(),
            headers: BTreeMap::new(),
            task_routing: Routing::default(),
        }
    }
}

impl Default for Routing {
    fn default() -> Self {
        Self {
            enabled: false,
            store: "local".into(),
            on_lookup_miss: "continue".into(),
            route_cluster_header: [HEADER_PREFIX, "route-cluster"].concat(),
            ttl_seconds: 3600,
            terminal_ttl_seconds: 300,
            max_response_body_bytes: 64 << 10,
        }
    }
}

/// Lowers `value` if it is an entry for this filter.
pub(super) fn lower(place: &Place, value: &Value, left_out: &mut Vec<String>) -> Option<Result<Value, ConfigError>> {
    let mut entry = value.as_object().filter(|entry| entry.get("filter").is_some_and(|name| name == "a2a"))?.clone();
    let passed_over = ENTRY_KEYS.into_iter().filter(|&key| entry.remove(key).is_some() && key != "name");
    left_out.extend(passed_over.map(|key| place.key(key).error("").field()));
    entry.retain(|_, value| !value.is_null());
    Some(read(place, &entry.into()).and_then(|filter| settings(place, filter)))
}

fn settings(place: &Place, filter: Filter) -> Result<Value, ConfigError> {
    let Filter { max_body_bytes, on_invalid, method_aliases, mut headers, task_routing: routing, .. } = filter;
    place.key("max_body_bytes").require((1..=MAX_BYTES).contains(&max_body_bytes), "must be from 1 to 67108864")?;
    check_aliases(&place.key("method_aliases"), &method_aliases)?;
    let is_routed = "Praxis has no such header; task_routing.route_cluster_header names it";
    place.key("headers").key("replica").require(!headers.contains_key(&Label::Replica), is_routed)?;
    for label in Label::ALL.iter().filter(|&&label| label != Label::Replica) {
        headers.entry(*label).or_insert_with(|| Some(format!("{HEADER_PREFIX}{}", label.as_str().replace('_', "-"))));
    }
    let named = headers.into_iter().filter_map(|(label, name)| Some((label, name?)));
    let mut headers = BTreeMap::new();
    headers.extend(named);
    check_header_names(&place.key("headers"), &headers)?;

    let mut settings = json!({
        "style": "praxis",
        "checks": "envelope",
        "other_traffic": match on_invalid {
            OnInvalid::Continue => "forward",
            OnInvalid::Reject => "refuse",
            OnInvalid::Error => "error",
        },
        "affinity": routing.enabled,
        "max_request_bytes": max_body_bytes,
        "method_aliases": method_aliases,
        "metadata": {"format": "praxis", "outputs": ["metadata", "filter_state"]},
    });
    let mut more = Vec::new();
    if routing.enabled {
        check_routing(&place.key("task_routing"), &routing)?;
        headers.insert(Label::Replica, routing.route_cluster_header);
        more.extend([
            ("route_ttl_seconds", json!(routing.ttl_seconds)),
            ("terminal_ttl_seconds", json!(routing.terminal_ttl_seconds)),
            ("hold_response_bytes", json!(routing.max_response_body_bytes)),
        ]);
    }
    more.push(("promote_headers", json!(headers)));
    if let Some(settings) = settings.as_object_mut() {
        settings.extend(more.into_iter().map(|(key, value)| (key.into(), value)));
    }
    Ok(settings)
}

fn check_routing(place: &Place, routing: &Routing) -> Result<(), ConfigError> {
    let header = routing.route_cluster_header.to_ascii_lowercase();
    let rules = [
        ("store", routing.store == "local", "expected `local`; the top-level `state` chooses where routes are kept"),
        ("on_lookup_miss", routing.on_lookup_miss == "continue", "expected `continue`"),
        ("route_cluster_header", header.starts_with(HEADER_PREFIX), "must start with x-praxis-a2a-"),
        ("ttl_seconds", (1..=MAX_TTL_SECONDS).contains(&routing.ttl_seconds), "must be from 1 to 2592000"),
        ("terminal_ttl_seconds", routing.terminal_ttl_seconds <= MAX_TTL_SECONDS, "must be from 0 to 2592000"),
        (
            "max_response_body_bytes",
            (1..=MAX_BYTES).contains(&routing.max_response_body_bytes),
            "must be from 1 to 67108864",
        ),
    ];
    rules.into_iter().try_for_each(|(key, holds, message)| place.key(key).require(holds, message))
}
