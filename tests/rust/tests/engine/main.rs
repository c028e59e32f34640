//! Tests of the engine that are generated, or too large for a vector.

mod addresses;
mod ledger;
mod limits;
mod matrix;
mod paging;
mod properties;
mod simulation;

use agentwicket_tests::{Host, Native, compare, overlay};
use serde_json::{Value, json};

/// One agent on the replica `a`, with JSON-RPC at `/` and REST at `/rest`.
fn config(auth: &str, settings: Value) -> Value {
    let resource = json!({"upstreams": [{"name": "a", "url": "http://a"}], "rpc_path": "/", "rest_path": "/rest"});
    json!({"auth": auth, "resources": [overlay(&resource, &settings)]})
}

fn host(auth: &str, settings: Value) -> Host<Native> {
    let config = config(auth, settings);
    Host::new(Native::compile(&config.to_string()).unwrap(), &config)
}

/// A 1.0 call by Alice, unless `fields` say otherwise.
fn call(fields: Value) -> Value {
    overlay(&json!({"caller": "alice", "headers": {"content-type": "application/json", "a2a-version": "1.0"}}), &fields)
}

fn message(fields: Value) -> Value {
    overlay(&json!({"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "hi"}]}), &fields)
}

fn send(fields: Value) -> Value {
    json!(["SendMessage", {"message": message(fields)}])
}

fn create_task(host: &mut Host<Native>, caller: &str, task: &str, context: &str) {
    let upstream = json!([{"result": {"task": {"id": task, "contextId": context}}}]);
    let seen = host.exchange(&call(json!({"caller": caller, "rpc": send(json!({})), "upstream": upstream})));
    assert_matches(&seen, json!({"unchanged": true}));
}

#[track_caller]
fn assert_matches(actual: &Value, expected: Value) {
    assert_eq!(compare(&expected, actual), Ok(()), "in {:.2000}", actual.to_string());
}
