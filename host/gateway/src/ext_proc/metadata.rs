//! The dynamic metadata that Envoy is given.

use agentwicket_runtime::Call;
use envoy_types::pb::google::protobuf::value::Kind;
use envoy_types::pb::google::protobuf::{ListValue, Struct, Value as Proto};
use serde_json::{Map, Value};

const NAMESPACE: &str = "agentwicket";
/// Protobuf readers stop at 100 nested messages, and each level of JSON takes up to three.
const MAX_DEPTH: usize = 28;

/// By namespace, what Envoy has yet to be told.
#[derive(Debug, Default)]
pub struct Metadata(Map<String, Value>);

impl Metadata {
    pub fn note_summary(&mut self, call: &Call) {
        if let Ok(Value::Object(mut fields)) = serde_json::to_value(call.summary()) {
            fields.retain(|_, value| !value.is_null());
            self.0.insert(NAMESPACE.into(), fields.into());
        }
    }

    pub fn set(&mut self, key: &str, value: String) {
        self.0.entry(NAMESPACE).or_insert(Value::Null)[key] = value.into();
    }

    pub fn take(&mut self) -> Option<Struct> {
        (!self.0.is_empty()).then(|| to_struct(std::mem::take(&mut self.0), 0))
    }
}

fn to_struct(fields: Map<String, Value>, depth: usize) -> Struct {
    Struct { fields: fields.into_iter().map(|(key, value)| (key, to_proto(value, depth + 1))).collect() }
}

/// What is nested too deeply for Envoy to read goes as JSON text.
fn to_proto(value: Value, depth: usize) -> Proto {
    let kind = match value {
        Value::Null => Kind::NullValue(0),
        Value::Bool(value) => Kind::BoolValue(value),
        Value::Number(value) => Kind::NumberValue(value.as_f64().unwrap_or_default()),
        Value::String(value) => Kind::StringValue(value),
        nested if depth >= MAX_DEPTH => Kind::StringValue(nested.to_string()),
        Value::Array(items) => {
            Kind::ListValue(ListValue { values: items.into_iter().map(|item| to_proto(item, depth + 1)).collect() })
        }
        Value::Object(fields) => Kind::StructValue(to_struct(fields, depth)),
    };
    Proto { kind: Some(kind) }
}
