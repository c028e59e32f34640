//! The dynamic metadata that Envoy is given.

use std::collections::{BTreeMap, HashMap};

use agentwicket_runtime::Call;
use envoy_types::pb::google::protobuf::value::Kind;
use envoy_types::pb::google::protobuf::{ListValue, Struct, Value};
use serde_json::value::RawValue;

const NAMESPACE: &str = "agentwicket";
/// Protobuf readers stop at 100 nested messages, and each level of JSON takes up to three.
const MAX_DEPTH: usize = 28;
/// A value takes many times more memory here and in Envoy than in the body.
const MAX_VALUES: usize = 100_000;

/// What Envoy has yet to be told.
#[derive(Debug, Default)]
pub struct Metadata {
    own: HashMap<String, Value>,
    /// The decision's metadata and its namespace. It may be large, so it is sent once.
    decided: Option<(String, Value)>,
    has_decided: bool,
}

impl Metadata {
    pub fn note(&mut self, call: &Call) {
        let mut summary = call.summary();
        let usage = summary.usage.drain(..).map(|(name, count)| (name, from_json(&count.to_string()))).collect();
        let attributes = summary.attributes.drain(..).map(|(name, text)| (name, from_json(&text))).collect();
        if let Ok(serde_json::Value::Object(mut fields)) = serde_json::to_value(summary) {
            fields.retain(|_, value| !value.is_null() && !value.is_array());
            self.own.extend(fields.into_iter().map(|(key, value)| (key, from_json(&value.to_string()))));
        }
        // As objects, so that Envoy's log formats can name one member.
        let named: [(_, HashMap<_, _>); 2] = [("usage", usage), ("attributes", attributes)];
        let named = named.into_iter().filter(|(_, fields)| !fields.is_empty());
        self.own.extend(named.map(|(key, fields)| (key.into(), object(fields))));
        if let Some((namespace, text)) = call.metadata().filter(|_| !self.has_decided) {
            (self.decided, self.has_decided) = (Some((namespace.into(), from_json(text))), true);
        }
    }

    pub fn set(&mut self, key: &str, value: String) {
        self.own.insert(key.into(), Value { kind: Some(Kind::StringValue(value)) });
    }

    pub fn take(&mut self) -> Option<Struct> {
        let own = Some(std::mem::take(&mut self.own)).filter(|own| !own.is_empty())?;
        Some(Struct { fields: [(NAMESPACE.into(), object(own))].into_iter().chain(self.decided.take()).collect() })
    }
}

fn object(fields: HashMap<String, Value>) -> Value {
    Value { kind: Some(Kind::StructValue(Struct { fields })) }
}

fn from_json(text: &str) -> Value {
    convert(text, 0, &mut { MAX_VALUES })
}

/// What protobuf cannot hold goes as JSON text, so that no part of a body can keep the rest out of Envoy's log.
fn convert(text: &str, depth: usize, room: &mut usize) -> Value {
    Value { kind: exact_kind(text, depth, room).or_else(|| Some(Kind::StringValue(text.into()))) }
}

fn exact_kind(text: &str, depth: usize, room: &mut usize) -> Option<Kind> {
    Some(match text.bytes().next()? {
        b'{' | b'[' if depth >= MAX_DEPTH => return None,
        b'{' => {
            let members: BTreeMap<String, &RawValue> = serde_json::from_str(text).ok()?;
            *room = room.checked_sub(members.len())?;
            let fields = members.into_iter().map(|(key, member)| (key, convert(member.get(), depth + 1, room)));
            Kind::StructValue(Struct { fields: fields.collect() })
        }
        b'[' => {
            let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
            *room = room.checked_sub(items.len())?;
            let values = items.into_iter().map(|item| convert(item.get(), depth + 1, room));
            Kind::ListValue(ListValue { values: values.collect() })
        }
        b'"' => Kind::StringValue(serde_json::from_str(text).ok()?),
        b'n' => Kind::NullValue(0),
        first @ (b't' | b'f') => Kind::BoolValue(first == b't'),
        _ => Kind::NumberValue(serde_json::from_str(text).ok()?),
    })
}
