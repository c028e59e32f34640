//! Each limit at its edge and just past it, and replies that are very large.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use zlib_rs::{DeflateConfig, ReturnCode, compress_slice};

use crate::{assert_matches, call, host, send};

#[track_caller]
fn assert_edge(settings: Value, limit: usize, reason: &str, request: impl Fn(usize) -> Value) {
    let mut host = host("none", settings);
    host.chunk_size = 4099;
    for (size, reason) in [(limit, None), (limit + 1, Some(reason))] {
        let mut call = call(request(size));
        call["upstream"] = json!([{"result": {}}]);
        assert_eq!(host.inspect(&call)["reason"].as_str(), reason, "inspect at {size}");
        assert_eq!(host.exchange(&call)["summary"]["reason"].as_str(), reason, "exchange at {size}");
    }
}

/// Nests 3 deep and has 7 values, counting `value` as one.
fn with_metadata(value: &str) -> Value {
    let params = format!(r#"{{"id":"t1","metadata":{{"a":{value}}}}}"#);
    json!({"body": format!(r#"{{"jsonrpc":"2.0","id":1,"method":"GetTask","params":{params}}}"#)})
}

#[test]
fn request_size() {
    let overhead = with_metadata(r#""""#)["body"].as_str().unwrap().len();
    assert_edge(json!({}), 8 << 20, "body_too_large", |size| {
        with_metadata(&format!(r#""{}""#, "x".repeat(size - overhead)))
    });
}

#[test]
fn structure() {
    let reason = "structure_limit";
    assert_edge(json!({}), 128, reason, |depth| with_metadata(&["[", "]"].map(|it| it.repeat(depth - 3)).concat()));
    assert_edge(json!({"max_values": 100}), 100, reason, |count| with_metadata(&json!(vec![0; count - 8]).to_string()));
    for letter in ["x", "é", "📦", r"\n", r"\ud83d\udce6"] {
        let text = |length| format!(r#""{}""#, letter.repeat(length));
        assert_edge(json!({"max_string_chars": 70}), 70, reason, |length| with_metadata(&text(length)));
        assert_edge(json!({"max_key_chars": 70}), 70, reason, |length| {
            with_metadata(&format!("{{{}:0}}", text(length)))
        });
    }
}

#[test]
fn identifiers() {
    for key in ["taskId", "contextId"] {
        assert_edge(json!({}), 4096, "invalid_params", |length| json!({"rpc": send(json!({key: "x".repeat(length)}))}));
    }
    assert_edge(
        json!({}),
        1000,
        "invalid_params",
        |count| json!({"rpc": send(json!({"referenceTaskIds": vec!["t"; count]}))}),
    );
}

/// A reply of exactly `size` bytes, with its IDs at the very end.
fn late_ids(size: usize) -> String {
    let (head, tail) = (r#"{"result":{"task":{"artifacts":[{"text":""#, r#""}],"contextId":"c1","id":"t1"}}}"#);
    [head, &"x".repeat(size - head.len() - tail.len()), tail].concat()
}

fn answer_with(auth: &str, limit: usize, response: Value) -> Value {
    let mut host = host(auth, json!({"max_response_bytes": limit}));
    host.chunk_size = 16 << 10;
    host.exchange(&call(json!({"rpc": send(json!({})), "upstream": [response]})))
}

#[test]
fn with_no_auth_a_huge_reply_flows_and_its_late_ids_are_learned_before_they_pass() {
    let reply = late_ids(3_000_000);
    for response in [json!({"body": reply}), json!({"stream": [{"body": reply}]})] {
        let record = "consult record context c1, record task t1";
        let steps = ["admit call", "forward a", "respond 200", "emit", record, "emit", "finish"];
        assert_matches(&answer_with("none", 1 << 20, response), json!({"steps": steps, "unchanged": true}));
    }
}

#[test]
fn a_huge_reply_that_breaks_off_is_not_ended_cleanly() {
    let seen = answer_with("none", 1 << 20, json!({"body": late_ids(1 << 20)[..200_000], "end": "upstream_failed"}));
    assert_matches(&seen, json!({"steps": ["admit call", "forward a", "respond 200", "emit", "break"]}));
}

#[test]
fn with_auth_a_reply_is_held_up_to_the_limit() {
    let limit = 1 << 20;
    let seen = answer_with("external", limit, json!({"body": late_ids(limit)}));
    assert_matches(&seen, json!({"unchanged": true, "summary": {"task_id": "t1", "context_id": "c1"}}));
    let seen = answer_with("external", limit, json!({"body": late_ids(limit + 1)}));
    assert_matches(&seen, json!({"json": {"error": {"code": -32006}}, "summary": {"reason": "response_too_large"}}));
}

fn gzip(plain: &str) -> Vec<u8> {
    let mut buffer = vec![0; 1 << 16];
    let config = DeflateConfig { window_bits: 31, ..DeflateConfig::default() };
    let (packed, code) = compress_slice(&mut buffer, plain.as_bytes(), config);
    assert_eq!(code, ReturnCode::Ok);
    packed.to_vec()
}

fn gzipped(packed: &[u8]) -> Value {
    json!({"encoding": "gzip", "headers": {"content-encoding": "gzip"}, "body": {"$base64": BASE64_STANDARD.encode(packed)}})
}

#[test]
fn inflating_stops_at_the_limit() {
    let limit = 200_000;
    // Members that make a gigabyte in all.
    let bomb = [gzip(r#"{"result":""#), gzip(&"x".repeat(1 << 20)).repeat(1024)].concat();
    for auth in ["none", "external"] {
        let seen = answer_with(auth, limit, gzipped(&gzip(&late_ids(limit))));
        assert_matches(&seen, json!({"text": late_ids(limit), "summary": {"task_id": "t1"}}));
        for packed in [&gzip(&late_ids(limit + 1)), &bomb] {
            let summary = &answer_with(auth, limit, gzipped(packed))["summary"];
            assert_eq!(summary["reason"], "response_too_large");
            assert!(summary["response_bytes"].as_u64().unwrap() <= limit as u64);
        }
        let whole = gzip(&late_ids(1000));
        assert_eq!(
            answer_with(auth, limit, gzipped(&whole[..whole.len() - 1]))["summary"]["reason"],
            "invalid_response"
        );
    }
    let fields = json!({"rpc": send(json!({})), "fetched": [gzipped(&bomb)], "upstream": [{"result": {}}]});
    let seen = host("external", json!({"max_response_bytes": limit})).exchange(&call(fields));
    assert_matches(&seen, json!({"summary": {"outcome": "ok"}}));
}
