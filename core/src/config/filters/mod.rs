//! Lowers the filter blocks of Envoy and Praxis to native settings, so that nothing after this knows of them.

mod envoy;
mod praxis;

use alloc::string::String;
use alloc::vec::Vec;

use serde_json::{Map, Value, json};

use super::error::{ConfigError, Place};

/// The native settings that may stand beside a block at the top of a file.
const SITE_KEYS: [&str; 11] = [
    "listen",
    "public_url",
    "allowed_hosts",
    "tls",
    "upstream_ca",
    "state",
    "max_records",
    "max_memory_bytes",
    "shutdown_grace_seconds",
    "auth",
    "embedded",
];

/// A config document in native settings.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Lowered {
    /// The document.
    pub document: Value,
    /// The parts of an Envoy or Praxis file that were passed over, such as `static_resources.clusters`.
    pub left_out: Vec<String>,
}

/// A block that was found, as a resource's settings.
struct Block {
    place: Place,
    resource: Value,
}

pub(super) fn lower(mut document: Value) -> Result<Lowered, ConfigError> {
    let mut left_out = Vec::new();
    if let Some(resources) = document.get_mut("resources") {
        for (index, resource) in resources.as_array_mut().into_iter().flatten().enumerate() {
            let Some((resource, filter)) =
                resource.as_object_mut().and_then(|it| it.remove("filter").map(|filter| (it, filter)))
            else {
                continue;
            };
            let place = Place::ROOT.key("resources").index(index).key("filter");
            let block = lift(&place, &filter, &mut left_out)?;
            let settings =
                block.ok_or_else(|| place.error("expected Envoy's typed_config, or a mapping with `filter: a2a`"))?;
            for (key, value) in settings.as_object().into_iter().flatten() {
                resource.entry(key).or_insert_with(|| value.clone());
            }
        }
        return Ok(Lowered { document, left_out });
    }

    let (mut native, mut rest) = (Map::new(), document.clone());
    let mut upstreams = None;
    if let Some(rest) = rest.as_object_mut() {
        native.extend(SITE_KEYS.into_iter().filter_map(|key| rest.remove_entry(key)));
        // Both have an `admin` section of their own, but neither has `listen` in it.
        native.extend(
            rest.get("admin")
                .is_some_and(|it| it.get("listen").is_some())
                .then(|| rest.remove_entry("admin"))
                .flatten(),
        );
        upstreams = rest.remove_entry("upstreams");
    }
    if let Some(mut resource) = lift(&Place::ROOT, &rest, &mut left_out)? {
        resource.as_object_mut().into_iter().for_each(|resource| resource.extend(upstreams.take()));
        native.insert("resources".into(), json!([resource]));
        document = native.into();
    }
    Ok(Lowered { document, left_out })
}

/// The settings of the one block in `value`, if it has any.
fn lift(place: &Place, value: &Value, left_out: &mut Vec<String>) -> Result<Option<Value>, ConfigError> {
    if let Some(resource) = envoy::lower_untyped(place, value).transpose()? {
        return Ok(Some(resource));
    }
    let mut blocks = Vec::new();
    search(place, value, &mut blocks, left_out, 0)?;
    if let Some([_, other]) = blocks.array_windows().find(|[one, other]| one.resource != other.resource) {
        return Err(other
            .place
            .error("the file has several a2a filters that differ; keep one, or put each under a resource's `filter`"));
    }
    Ok(blocks.pop().map(|block| block.resource))
}

/// Gathers the blocks under `value`, and names what stands beside the way to them.
fn search(
    place: &Place,
    value: &Value,
    blocks: &mut Vec<Block>,
    left_out: &mut Vec<String>,
    depth: u32,
) -> Result<(), ConfigError> {
    if let Some(resource) = envoy::lower(place, value).or_else(|| praxis::lower(place, value, left_out)) {
        blocks.push(Block { place: place.clone(), resource: resource? });
        return Ok(());
    }
    let children: Vec<(Place, &Value)> = match value {
        _ if depth > 32 => Vec::new(),
        Value::Object(members) => members.iter().map(|(key, member)| (place.key(key), member)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| (place.index(index), item)).collect(),
        _ => Vec::new(),
    };
    let (found_before, mut beside) = (blocks.len(), Vec::new());
    for (place, child) in children {
        let found = blocks.len();
        search(&place, child, blocks, left_out, depth + 1)?;
        // Deeper down, a lone word is only a label such as `name`.
        if blocks.len() == found && (depth == 0 || child.is_object() || child.is_array()) {
            beside.push(place.error("").field());
        }
    }
    if blocks.len() > found_before {
        left_out.append(&mut beside);
    }
    Ok(())
}
