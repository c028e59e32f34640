//! A relayed stream holds the events that the standard finds in the upstream's, wherever its chunks end.

#![no_main]

use std::sync::LazyLock;

use agentwicket_core::Engine;
use agentwicket_fuzz::{Call, Rig, read_events};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

static ENGINE: LazyLock<Engine> = LazyLock::new(|| {
    let agent = json!({"upstreams": ["http://a"], "rpc_path": "/", "hold_response_bytes": 64});
    let tools = json!({"name": "tools", "kind": "mcp_upstream", "path": "/mcp", "upstreams": ["http://a"]});
    Engine::from_json(&json!({"resources": [agent, tools]}).to_string()).unwrap()
});

const BOM: &[u8] = "\u{feff}".as_bytes();
const SUBSCRIBE: &[u8] = br#"{"jsonrpc":"2.0","id":1,"method":"SubscribeToTask","params":{"id":"t"}}"#;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&chunk_size, text)) = input.split_first() else { return };
    // Two bytes stand for the halves of a message, so that mutations go to the framing.
    let expand = |byte| match byte {
        &1 => &br#"{"jsonrpc":"2.0","#[..],
        &2 => br#""method":"ping"}"#,
        _ => std::slice::from_ref(byte),
    };
    let stream = text.iter().flat_map(expand).copied().collect::<Vec<_>>();
    let response_headers = vec![("content-type", &b"text/event-stream"[..])];
    let call = Call { chunk_size, response_headers, response: &stream, ..Call::post(SUBSCRIBE) };

    let relayed = Rig::new(&ENGINE).play(&call).output;
    let unmarked = std::iter::successors(Some(&*stream), |rest| rest.strip_prefix(BOM)).last().unwrap();
    assert_eq!(relayed, unmarked, "an agent's bytes were changed");

    let listen = Call { method: "GET", target: "/mcp", body: b"", ..call };
    let [whole, split] = [0, chunk_size].map(|it| Rig::new(&ENGINE).play(&Call { chunk_size: it, ..listen.clone() }));
    assert_eq!((read_events(&whole.output), whole.reason), (read_events(&split.output), split.reason));

    let mut relayed = read_events(&split.output).into_iter();
    for event in read_events(unmarked) {
        let data = event.data.strip_prefix(BOM).unwrap_or(&event.data);
        if !str::from_utf8(data).is_ok_and(|data| serde_json::from_str::<IgnoredAny>(data).is_ok()) {
            if matches!(&*event.kind, b"" | b"message") {
                assert!(split.reason.is_some(), "a malformed event did not end the stream");
                break;
            }
        } else if is_ping(data) {
            assert_eq!(relayed.next(), Some(event));
        } else {
            // Whether other JSON is a message is not the splitter's to say.
            return;
        }
    }
    assert_eq!(relayed.next(), None, "the client got an event that it should not have");
});

fn is_ping(data: &[u8]) -> bool {
    let ping = json!({"jsonrpc": "2.0", "method": "ping"});
    let has_two_members = data.iter().filter(|&&byte| byte == b',').count() == 1;
    has_two_members && serde_json::from_slice::<Value>(data).is_ok_and(|message| message == ping)
}
