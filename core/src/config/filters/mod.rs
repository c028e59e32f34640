//! Lowers the filter blocks of Envoy and Praxis to native settings, so that nothing after this knows of them.

mod envoy;
mod praxis;

use alloc::string::String;
use alloc::vec::Vec;

use serde_json::{Map, Value, json};

use super::error::{ConfigError, Place};
use super::forms::keys_of;
use super::{Config, Resource};

/// A resource's keys that mean something else at the top of a filter's entry or of a Kubernetes manifest.
const FOREIGN_KEYS: [&str; 4] = ["name", "kind", "metadata", "method_aliases"];
/// Only a file for Envoy, Istio or Praxis has one of these at its top.
const FOREIGN_SECTIONS: [&str; 7] =
    ["static_resources", "dynamic_resources", "http_filters", "spec", "listeners", "filter_chains", "filters"];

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
    // A file that Envoy reads its listeners from has `resources` too, each with an `@type`.
    match document.get_mut("resources").filter(|resources| resources.pointer("/0/@type").is_none()) {
        Some(resources) => {
            let resources = resources.as_array_mut().into_iter().flatten().enumerate();
            for (index, resource) in resources.filter_map(|(index, it)| Some((index, it.as_object_mut()?))) {
                lower_resource(&Place::ROOT.key("resources").index(index), resource, &mut left_out)?;
            }
        }
        None => document = lower_file(document.clone(), &mut left_out)?.unwrap_or(document),
    }
    Ok(Lowered { document, left_out })
}

/// Fills a resource in from the block under its `filter`.
fn lower_resource(
    place: &Place,
    resource: &mut Map<String, Value>,
    left_out: &mut Vec<String>,
) -> Result<(), ConfigError> {
    let (place, Some(filter)) = (place.key("filter"), resource.remove("filter")) else { return Ok(()) };
    let expected = || place.error("expected Envoy's typed_config, or a mapping with `filter: a2a`");
    fill_in(resource, &lift(&place, &filter, left_out)?.ok_or_else(expected)?);
    Ok(())
}

/// Makes one resource of a document that has a block, and of the native settings beside that.
fn lower_file(mut document: Value, left_out: &mut Vec<String>) -> Result<Option<Value>, ConfigError> {
    // Both have an `admin` section of their own, with an `address` in it.
    let is_foreign = |key: &str, value: &Value| key == "resources" || key == "admin" && value.get("address").is_some();
    let mut take = |keys: &[&str]| -> Map<String, Value> {
        let Some(top) = document.as_object_mut() else { return Map::new() };
        let is_ours = |(key, value): &(String, Value)| {
            keys.contains(&&**key) && !FOREIGN_KEYS.contains(&&**key) && !is_foreign(key, value)
        };
        let (ours, rest) = core::mem::take(top).into_iter().partition(is_ours);
        *top = rest;
        ours
    };
    let (mut site, mut resource) = (take(keys_of::<Config>()), take(keys_of::<Resource>()));
    let Some(block) = lift(&Place::ROOT, &document, left_out)? else {
        let section = FOREIGN_SECTIONS.into_iter().chain(["resources"]).find(|key| document.get(key).is_some());
        let none = "there is no a2a filter in this; expected envoy.filters.http.a2a, or `filter: a2a`";
        return section.map_or(Ok(None), |key| Err(Place::ROOT.key(key).error(none)));
    };
    // A misspelt `auth` must not pass for one of the sections that are left out.
    for key in document.as_object().into_iter().flat_map(Map::keys) {
        if let Some(meant) = keys_of::<Config>().iter().chain(keys_of::<Resource>()).find(|own| is_slip_for(key, own)) {
            return Err(Place::ROOT.key(key).error(format_args!("unknown field; did you mean `{meant}`?")));
        }
    }
    fill_in(&mut resource, &block);
    site.insert("resources".into(), json!([resource]));
    Ok(Some(site.into()))
}

/// Whether `given` is `meant` in other letter case, or with one letter added, lost, changed or swapped.
fn is_slip_for(given: &str, meant: &str) -> bool {
    let same = |(one, other): &(u8, u8)| one.eq_ignore_ascii_case(other);
    let start = given.bytes().zip(meant.bytes()).take_while(same).count();
    let end = given.bytes().skip(start).rev().zip(meant.bytes().skip(start).rev()).take_while(same).count();
    let [given_part, meant_part] =
        [given, meant].map(|key| key.as_bytes().get(start..key.len() - end).unwrap_or_default());
    match (given_part, meant_part) {
        ([first, second], [meant_first, meant_second]) => (first, second) == (meant_second, meant_first),
        ([] | [_], [] | [_]) => given != meant,
        _ => false,
    }
}

/// What the user wrote in native settings wins over the block, key by key. Were a mapping replaced whole, naming a
/// `metadata.namespace` would drop the `paths` that keep message text out of the metadata.
fn fill_in(resource: &mut Map<String, Value>, block: &Value) {
    for (key, value) in block.as_object().into_iter().flatten() {
        match resource.get_mut(key) {
            Some(Value::Object(own)) => fill_in(own, value),
            Some(_) => {}
            None => drop(resource.insert(key.clone(), value.clone())),
        }
    }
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
    if let Some(resource) = envoy::lower(place, value, left_out).or_else(|| praxis::lower(place, value, left_out)) {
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
