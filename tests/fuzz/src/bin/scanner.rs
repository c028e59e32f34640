//! The scanner agrees with serde_json on what is JSON and on the values in it, and with itself in chunks.

#![no_main]

use std::sync::LazyLock;

use agentwicket_core::{Engine, Reason};
use agentwicket_fuzz::{Call, Rig};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

const PATHS: [&str; 4] = ["params.metadata", "params.metadata.a", "params.metadata.a.b", "params.metadata.b"];
const NOT_JSON: [Reason; 4] =
    [Reason::InvalidJson, Reason::InvalidUtf8, Reason::UnsupportedCharset, Reason::CompressedBody];

static ENGINE: LazyLock<Engine> = LazyLock::new(|| {
    let attributes: Value = PATHS.into_iter().map(|path| (path.replace('.', "_"), path)).collect();
    let resource = json!({"upstreams": ["http://a"], "rpc_path": "/", "attributes": attributes});
    Engine::from_json(&json!({"resources": [resource]}).to_string()).unwrap()
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&chunk_size, text)) = input.split_first() else { return };
    check(text, chunk_size);
    // Here the text is on the attributes' paths, and then off every path, where it is only skimmed.
    let lead = br#"{"jsonrpc":"2.0","id":1,"method":"GetTask","params":{"id":"t","#;
    check(&[lead, &br#""metadata":"#[..], text, b"}}"].concat(), chunk_size);
    check(&[lead, &br#""other":[0,"#[..], text, b"]}}", &[b' '; 80]].concat(), chunk_size);
});

fn check(body: &[u8], chunk_size: u8) {
    let decision = ENGINE.inspect(None, body);
    let refusal = decision.refusal().map(|refusal| (refusal.reason, refusal.offset));
    if refusal.is_some_and(|(reason, _)| reason == Reason::StructureLimit) {
        assert!(body.len() > 128, "a short text is past a limit");
        return;
    }
    // Skipping a value checks neither surrogate pairs nor the size of numbers, which is the engine's rule too.
    let text = str::from_utf8(body).map(|text| text.strip_prefix('\u{feff}').unwrap_or(text));
    let is_json = text.is_ok_and(|text| serde_json::from_str::<IgnoredAny>(text).is_ok());
    assert_eq!(refusal.is_none_or(|(reason, _)| !NOT_JSON.contains(&reason)), is_json, "{refusal:?}");

    let attributes: Vec<(String, String)> = decision.attributes().map(|(name, it)| (name.into(), it.into())).collect();
    if let (None, Ok(tree)) = (refusal, serde_json::from_str::<Value>(text.unwrap_or_default())) {
        assert_eq!(decision.original_method(), tree["method"].as_str());
        if decision.method() == Some("GetTask") {
            assert_eq!(decision.task_id(), tree["params"]["id"].as_str());
        }
        for path in PATHS {
            let found = attributes.iter().find(|(name, _)| *name == path.replace('.', "_"));
            let found: Option<Value> = found.map(|(_, text)| serde_json::from_str(text).unwrap());
            assert_eq!(found.as_ref(), path.split('.').try_fold(&tree, |value, key| value.get(key)), "{path}");
        }
    }

    let [whole, split] = [0, chunk_size].map(|it| Rig::new(&ENGINE).play(&Call { chunk_size: it, ..Call::post(body) }));
    assert_eq!((whole.reason, whole.offset, &whole.task_id), (split.reason, split.offset, &split.task_id));
    if !is_json {
        assert_eq!(split.reason.map(|reason| (reason, split.offset)), refusal);
    } else if refusal.is_none() && !split.forwarded.is_empty() {
        assert_eq!(split.attributes, attributes);
    }
}
