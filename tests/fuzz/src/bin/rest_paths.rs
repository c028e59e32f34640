//! However loosely a server reads a forwarded REST path, it stays under the interface and names only the caller's task.

#![no_main]

use std::sync::LazyLock;

use agentwicket_core::Engine;
use agentwicket_fuzz::{Call, Rig};
use percent_encoding::percent_decode_str;
use serde_json::json;

static ENGINE: LazyLock<Engine> = LazyLock::new(|| {
    let resource = json!({"path": "/agent", "upstreams": ["http://a/base"], "rpc_path": "/rpc", "rest_path": "/rest"});
    Engine::from_json(&json!({"auth": "external", "resources": [resource]}).to_string()).unwrap()
});

const SEND: &[u8] = br#"{"message":{"messageId":"m","role":"ROLE_USER","parts":[{"text":"hi"}]}}"#;

libfuzzer_sys::fuzz_target!(|input: (u8, &str)| {
    let (choice, suffix) = input;
    let mut rig = Rig::new(&ENGINE);
    let response = br#"{"task":{"id":"mine","contextId":"c"}}"#;
    assert_eq!(rig.play(&Call { target: "/agent/rest/message:send", response, ..Call::post(SEND) }).output, response);

    let (method, body): (_, &[u8]) = match choice % 5 {
        0 => ("GET", b""),
        1 => ("DELETE", b""),
        2 => ("POST", b"{}"),
        3 => ("POST", SEND),
        _ => ("POST", br#"{"url":"https://hooks.example/"}"#),
    };
    let target = ["/agent/rest", suffix].concat();
    let mut call = Call { method, target: &target, ..Call::post(body) };
    call.headers.truncate(if choice < 128 { 3 } else { 2 });

    for forward in rig.play(&call).forwarded {
        let path = forward.target.split('?').next().unwrap();
        for decodings in 0..3 {
            let segments = resolve(path, decodings);
            assert!(segments.starts_with(&["base".into(), "rest".into()]), "{path} leaves the interface");
            // A route starts at once, or after a version or a tenant.
            let start = segments.iter().take(4).position(|segment| segment.eq_ignore_ascii_case("tasks"));
            if let Some(id) = start.and_then(|start| segments.get(start + 1)) {
                let id = percent_decode_str(id.split(':').next().unwrap()).decode_utf8_lossy();
                assert_eq!(id, "mine", "{path} names another task");
            }
        }
    }
});

/// The segments that are left once everything that any framework tidies away is gone.
fn resolve(path: &str, decodings: usize) -> Vec<String> {
    let path = (0..decodings).fold(path.to_owned(), |path, _| percent_decode_str(&path).decode_utf8_lossy().into());
    let mut segments = Vec::new();
    for segment in path.split(['?', '#']).next().unwrap().split(['/', '\\']) {
        match segment.split(';').next().unwrap() {
            "" | "." => {}
            ".." => drop(segments.pop()),
            name => segments.push(name.into()),
        }
    }
    segments
}
