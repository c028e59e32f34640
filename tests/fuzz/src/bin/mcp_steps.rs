//! Over any sequence of MCP calls, replies and faults, hidden names pass in neither direction, and sessions and tasks
//! stay with their callers.

#![no_main]

use std::collections::HashMap;
use std::sync::LazyLock;

use agentwicket_core::{Engine, Header, HeaderEdit};
use agentwicket_fuzz::{Call, Owners, Rig, Seen, read_calls};
use serde_json::{Value, json};

const SESSION: &str = "mcp-session-id";
const TOOL: &str = "open.";
const PROMPT: &str = "open-";
const URI: &str = "kb://open/";

static ENGINE: LazyLock<Engine> = LazyLock::new(|| {
    let resource = json!({
        "kind": "mcp_upstream",
        "upstreams": ["http://a/mcp", "http://b/mcp"],
        "tool_allowlist": ["open.*"],
        "prompt_allowlist": ["open-*"],
        "resource_allowlist": ["kb://open/*"],
        "tool_rules": [{"tool": "open.pay", "arguments": {"amount": {"max": 10}}}],
        "max_response_bytes": 2048,
    });
    Engine::from_json(&json!({"auth": "external", "resources": [resource]}).to_string()).unwrap()
});

/// Where a request or a reply names things. `*` is each item, and `{}` each member.
const REQUESTS: [(&str, &str, &str); 8] = [
    ("tools/call", "name", TOOL),
    ("prompts/get", "name", PROMPT),
    ("resources/read", "uri", URI),
    ("resources/subscribe", "uri", URI),
    ("resources/unsubscribe", "uri", URI),
    ("completion/complete", "ref.name", PROMPT),
    ("completion/complete", "ref.uri", URI),
    ("subscriptions/listen", "notifications.resourceSubscriptions.*", URI),
];
const NOTICES: [(&str, &str, &str); 4] = [
    ("notifications/resources/updated", "uri", URI),
    ("notifications/subscriptions/acknowledged", "notifications.resourceSubscriptions.*", URI),
    ("notifications/tasks", "result.content.*.uri", URI),
    ("sampling/createMessage", "tools.*.name", TOOL),
];
const RESULTS: [(&str, &str); 12] = [
    ("tools.*.name", TOOL),
    ("tools.*._meta.ui.resourceUri", URI),
    ("prompts.*.name", PROMPT),
    ("resources.*.uri", URI),
    ("resourceTemplates.*.uriTemplate", URI),
    ("contents.*.uri", URI),
    ("content.*.uri", URI),
    ("content.*.resource.uri", URI),
    ("messages.*.content.uri", URI),
    ("messages.*.content.resource.uri", URI),
    ("result.content.*.uri", URI),
    ("inputRequests.{}.params.tools.*.name", TOOL),
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (mut rig, mut owners, mut sessions) = (Rig::new(&ENGINE), Owners::default(), HashMap::new());
    for call in read_calls(input) {
        let (seen, request) = (rig.play(&call), call.json());
        if !seen.forwarded.is_empty() {
            check_call(&request, &REQUESTS);
            if request["method"] == "tools/call" && request["params"]["name"] == "open.pay" {
                assert!(request["params"]["arguments"]["amount"].as_f64().is_some_and(|amount| amount <= 10.0));
            }
        }
        let messages = seen.messages();
        for message in &messages {
            check_call(message, &NOTICES);
            RESULTS.iter().for_each(|(path, prefix)| check_names(&message["result"], path, prefix));
        }
        check_session(&mut sessions, &call, &seen);

        let is_about_task = request["method"].as_str().is_some_and(|it| it.starts_with("tasks/") && it != "tasks/list");
        let named = if is_about_task { strings(&request, "params.taskId") } else { Vec::new() };
        let paths = ["result.task.taskId", "result.tasks.*.taskId"];
        let received: Vec<&str> =
            messages.iter().flat_map(|it| paths.map(|path| strings(it, path))).flatten().collect();
        owners.check(&call, &seen, &named, &received);
    }
});

fn check_call(message: &Value, places: &[(&str, &str, &str)]) {
    for (_, path, prefix) in places.iter().filter(|place| message["method"] == place.0) {
        check_names(&message["params"], path, prefix);
    }
}

fn check_names(value: &Value, path: &str, prefix: &str) {
    for name in strings(value, path) {
        assert!(name.starts_with(prefix) && !(prefix == URI && name.contains("/../")), "{name} got through at {path}");
    }
}

fn strings<'a>(value: &'a Value, path: &str) -> Vec<&'a str> {
    let descend = |values: Vec<&'a Value>, key| -> Vec<&'a Value> {
        match key {
            "*" => values.into_iter().filter_map(Value::as_array).flatten().collect(),
            "{}" => values.into_iter().filter_map(Value::as_object).flat_map(|it| it.values()).collect(),
            _ => values.into_iter().map(|value| &value[key]).collect(),
        }
    };
    path.split('.').fold(vec![value], descend).into_iter().filter_map(Value::as_str).collect()
}

/// `sessions` has the caller, replica and upstream ID behind each ID that a client received.
fn check_session(sessions: &mut HashMap<String, (u8, String, String)>, call: &Call<'_>, seen: &Seen) {
    let presented = session_id(&call.headers, &[]);
    for forward in &seen.forwarded {
        let Some(upstream_id) = session_id(&call.headers, &forward.headers) else { continue };
        // An ID is recorded before the response is judged, so a fuzzer can guess one that no client received.
        if let Some(session) = sessions.get(presented.as_ref().expect("a session came from nowhere")) {
            assert_eq!(*session, (call.caller, forward.replica.name.to_string(), upstream_id));
        } else {
            assert!(presented.as_ref().is_some_and(|id| id.len() == 32), "a client chose the server's session");
        }
    }
    if let Some(head) = seen.head.as_ref().filter(|head| head.relayed)
        && let Some(id) = session_id(&call.response_headers, &head.headers).filter(|id| Some(id) != presented.as_ref())
    {
        let (replica, upstream_id) = (&seen.forwarded.last().unwrap().replica, session_id(&call.response_headers, &[]));
        assert!(head.headers.iter().any(|edit| edit.name == SESSION), "the server's session ID reached the client");
        sessions.insert(id, (call.caller, replica.name.to_string(), upstream_id.unwrap()));
    }
}

fn session_id(headers: &[Header<'_>], edits: &[HeaderEdit]) -> Option<String> {
    match edits.iter().rfind(|edit| edit.name == SESSION) {
        Some(edit) => edit.value.as_deref().map(String::from),
        None => {
            let found = headers.iter().find(|(name, _)| name.eq_ignore_ascii_case(SESSION));
            found.map(|(_, value)| String::from_utf8_lossy(value).trim().into())
        }
    }
}
