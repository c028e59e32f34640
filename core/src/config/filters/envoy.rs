//! `envoy.extensions.filters.http.a2a.v3.A2a`, in the JSON form of its protobuf.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::config::error::{ConfigError, Place, read};
use crate::config::labels::{ENVOY_FILTER as NAME, MethodMetadata};
use crate::json::{Path, folded};

const TYPE: &str = "envoy.extensions.filters.http.a2a.v3.A2a";
const MAX_BODY_BYTES: u64 = 10 << 20;
const FIELDS: [&str; 4] = ["trafficmode", "maxrequestbodysize", "storagemode", "parserconfig"];
const CONFIG_KEYS: [&str; 2] = ["typed_config", "typedConfig"];
/// What else Envoy lets any filter's entry have. They say when it runs, which is not ours to decide.
const ENTRY_KEYS: [&str; 2] = ["disabled", "isoptional"];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a mapping of the a2a filter's settings")]
struct Filter {
    #[serde(rename = "@type")]
    _type: Option<String>,
    #[serde(alias = "trafficMode")]
    traffic_mode: Value,
    #[serde(alias = "maxRequestBodySize")]
    max_request_body_size: Value,
    #[serde(alias = "storageMode")]
    storage_mode: Value,
    #[serde(alias = "parserConfig")]
    parser_config: Option<Parser>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a mapping of the parser's settings")]
struct Parser {
    #[serde(alias = "methodConfigs")]
    method_configs: BTreeMap<String, MethodMetadata>,
    #[serde(alias = "alwaysExtractAttributes")]
    always_extract_attributes: Vec<String>,
    #[serde(alias = "groupMetadataKey")]
    group_metadata_key: String,
}

/// Lowers `value` if it is a `typed_config` of this filter, or an entry of `http_filters` for it.
pub(super) fn lower(place: &Place, value: &Value, left_out: &mut Vec<String>) -> Option<Result<Value, ConfigError>> {
    if let Some((place, config)) = unwrap_typed(place, value) {
        return Some(settings(&place, config, NAME));
    }
    let (entry, name) = (value.as_object()?, value.get("name").and_then(Value::as_str));
    let is_bare = |config: &Value| is_untyped(config) || name == Some(NAME) && config.get("@type").is_none();
    let (place_of_config, config) = match CONFIG_KEYS.into_iter().find_map(|key| Some((key, entry.get(key)?))) {
        Some((key, config)) => {
            unwrap_typed(&place.key(key), config).or_else(|| is_bare(config).then(|| (place.key(key), config)))?
        }
        None if name == Some(NAME) => (place.clone(), &Value::Null),
        None => return None,
    };
    for key in entry.keys().filter(|&key| key != "name" && !CONFIG_KEYS.contains(&&**key)) {
        if !ENTRY_KEYS.contains(&&*folded(key)) {
            return Some(Err(place.key(key).error("unknown field; the filter's settings go under `typed_config`")));
        }
        left_out.push(place.key(key).error("").field());
    }
    Some(settings(&place_of_config, config, name.unwrap_or(NAME)))
}

/// The filter's fields, if `config` has its type. Istio often wraps them in a `TypedStruct`.
fn unwrap_typed<'a>(place: &Place, config: &'a Value) -> Option<(Place, &'a Value)> {
    let is_ours = |key| config.get(key).and_then(Value::as_str).is_some_and(|it| it.rsplit('/').next() == Some(TYPE));
    if is_ours("type_url") || is_ours("typeUrl") {
        return Some((place.key("value"), config.get("value").unwrap_or(&Value::Null)));
    }
    is_ours("@type").then(|| (place.clone(), config))
}

/// Lowers the filter's fields when they stand alone, with no `@type`.
pub(super) fn lower_untyped(place: &Place, value: &Value) -> Option<Result<Value, ConfigError>> {
    is_untyped(value).then(|| settings(place, value, NAME))
}

fn is_untyped(config: &Value) -> bool {
    let is_field = |key: &String| FIELDS.contains(&&*folded(key));
    config.as_object().is_some_and(|config| !config.contains_key("@type") && config.keys().any(is_field))
}

fn settings(place: &Place, config: &Value, namespace: &str) -> Result<Value, ConfigError> {
    let filter = read::<Option<Filter>>(place, config)?.unwrap_or_default();
    let other_traffic =
        choose(&place.key("traffic_mode"), &filter.traffic_mode, [("PASS_THROUGH", "forward"), ("REJECT", "refuse")])?;
    let storage: [(_, &[&str]); 4] = [
        ("NONE", &[]),
        ("DYNAMIC_METADATA", &["metadata"]),
        ("FILTER_STATE", &["filter_state"]),
        ("DYNAMIC_METADATA_AND_FILTER_STATE", &["metadata", "filter_state"]),
    ];
    let outputs = choose(&place.key("storage_mode"), &filter.storage_mode, storage)?;
    let size = filter.max_request_body_size.get("value").unwrap_or(&filter.max_request_body_size);
    let size = if size.is_null() { Some(8192) } else { whole_number(size) };
    let range = "must be a whole number from 0, for no limit, to 10485760";
    let size = size.filter(|&size| size <= MAX_BODY_BYTES);
    let size = size.ok_or_else(|| place.key("max_request_body_size").error(range))?;

    let (parser, place) = (filter.parser_config.unwrap_or_default(), place.key("parser_config"));
    Path::parse_each(&place, "always_extract_attributes", &parser.always_extract_attributes)?;
    for (method, config) in &parser.method_configs {
        Path::parse_each(&place.key("method_configs").key(method), "paths", &config.paths)?;
    }
    Ok(json!({
        "style": "envoy",
        "checks": "envelope",
        "other_traffic": other_traffic,
        "affinity": false,
        "max_request_bytes": if size == 0 { u32::MAX.into() } else { size },
        "max_depth": 100,
        "metadata": {
            "format": "envoy",
            "outputs": outputs,
            "namespace": namespace,
            "always": parser.always_extract_attributes,
            "group_key": Some(parser.group_metadata_key).filter(|key| !key.is_empty()),
            "methods": parser.method_configs,
        },
    }))
}

/// Protobuf's JSON also takes an integer in quotes, or with a point.
fn whole_number(given: &Value) -> Option<u64> {
    let number = given.as_f64().or_else(|| given.as_str()?.parse().ok())?;
    Some(number as u64).filter(|&whole| whole as f64 == number)
}

/// A protobuf enum is written by name or by number, and its first value is the default.
fn choose<T: Copy, const N: usize>(place: &Place, given: &Value, options: [(&str, T); N]) -> Result<T, ConfigError> {
    let index = match given {
        Value::Null => Some(0),
        Value::String(name) => options.iter().position(|(known, _)| known.eq_ignore_ascii_case(name)),
        number => number.as_u64().and_then(|number| usize::try_from(number).ok()),
    };
    let chosen = index.and_then(|index| options.get(index)).map(|(_, meaning)| *meaning);
    chosen.ok_or_else(|| place.error(format!("expected one of {}", options.map(|(name, _)| name).join(", "))))
}
