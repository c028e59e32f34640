//! Reads the inputs of a call.

use std::collections::VecDeque;
use std::sync::Arc;

use agentwicket_core::{Bytes, Caller, Event, Fetched, Header, Identity, Replica};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

pub(crate) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(crate) fn request_line(call: &Value) -> (&str, &str) {
    call["request"].as_str().unwrap_or("POST /").split_once(' ').unwrap()
}

pub(crate) fn header_lines(headers: &Value) -> Vec<Header<'_>> {
    let lines = headers.as_object().into_iter().flatten().flat_map(|(name, value)| {
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        values.iter().map(move |value| (name.as_str(), value.as_str().unwrap().as_bytes()))
    });
    lines.collect()
}

/// The `body`, `rpc` or `result` of a request, response or event.
pub(crate) fn body(holder: &Value) -> Vec<u8> {
    match (holder.get("rpc"), holder.get("result")) {
        (Some(rpc), _) => bytes(&json!({"jsonrpc": "2.0", "id": 1, "method": rpc[0], "params": rpc[1]})),
        (_, Some(result)) => bytes(&json!({"jsonrpc": "2.0", "id": 1, "result": result})),
        _ => holder.get("body").map(bytes).unwrap_or_default(),
    }
}

fn bytes(body: &Value) -> Vec<u8> {
    match (body.as_str(), body["$base64"].as_str()) {
        (Some(text), _) => text.into(),
        (_, Some(encoded)) => BASE64_STANDARD.decode(encoded).unwrap(),
        _ => body.to_string().into(),
    }
}

pub(crate) fn identity(call: &Value) -> Identity {
    let caller = &call["caller"];
    match (caller.as_str().or(caller["subject"].as_str()), call["credentials"].as_str()) {
        (_, Some("rejected")) => Identity::Rejected("expired".into()),
        (_, Some(_)) => Identity::Unavailable,
        (None, _) => Identity::Anonymous,
        (Some(subject), _) => {
            let (issuer, tenant) = (caller["issuer"].as_str(), caller["tenant"].as_str());
            let scopes = items(&caller["scopes"]).map(|scope| scope.as_str().unwrap().into()).collect();
            let caller = Caller::new(issuer.unwrap_or("idp"), tenant.unwrap_or("acme"), subject);
            Identity::Verified(Arc::new(caller.with_scopes(scopes)))
        }
    }
}

pub(crate) fn replica(text: &Value) -> Replica {
    let text = text.as_str().unwrap();
    let name = text.trim_start_matches('!');
    let mut replica = Replica::new(&format!("http://{name}"));
    (replica.name, replica.healthy) = (name.into(), name == text);
    replica
}

pub(crate) fn fetched(response: Option<&Value>) -> Option<Fetched> {
    let Some(response) = response else { return Some(Fetched { status: 404, encoding: None, body: Bytes::new() }) };
    response.is_object().then(|| Fetched {
        status: status(response),
        encoding: response["encoding"].as_str().map(String::from),
        body: body(response).into(),
    })
}

fn status(response: &Value) -> u16 {
    response["status"].as_u64().unwrap_or(200).try_into().unwrap()
}

pub(crate) fn event(name: &Value) -> Event<'static> {
    match name.as_str().unwrap() {
        "request_end" => Event::RequestEnd,
        "response_end" => Event::ResponseEnd,
        "unreachable" => Event::Unreachable,
        "upstream_failed" => Event::UpstreamFailed,
        "timed_out" => Event::TimedOut,
        "client_left" => Event::ClientLeft,
        "draining" => Event::Draining,
        "overloaded" => Event::Overloaded,
        "busy" => Event::Busy,
        "ledger_failed" => Event::LedgerFailed,
        other => panic!("no event is called {other}"),
    }
}

pub(crate) fn response_headers(response: &Value) -> Value {
    let media_type = if response["stream"].is_array() { "text/event-stream" } else { "application/json" };
    response.get("headers").cloned().unwrap_or(json!({"content-type": media_type}))
}

pub(crate) fn response_events<'a>(response: &Value, headers: &'a [Header<'a>], size: usize) -> VecDeque<Event<'a>> {
    if response.is_string() {
        return [event(response)].into();
    }
    let chunks = |bytes: Vec<u8>| -> Vec<_> {
        bytes.chunks(size).map(|chunk| Event::ResponseChunk(Bytes::copy_from_slice(chunk))).collect()
    };
    let mut events: VecDeque<_> = items(&response["before"]).map(|name| -> Event<'a> { event(name) }).collect();
    events.push_back(Event::ResponseHead { status: status(response), headers });
    events.extend(chunks(body(response)));
    for item in items(&response["stream"]) {
        match item.get("raw") {
            _ if item.is_string() => events.push_back(event(item)),
            Some(raw) => events.extend(chunks(bytes(raw))),
            None => events.extend(chunks([b"data: ", &*body(item), b"\n\n"].concat())),
        }
    }
    events.push_back(response.get("end").map_or(Event::ResponseEnd, event));
    events
}
