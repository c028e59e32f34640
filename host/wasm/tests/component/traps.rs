//! Real traps, from passing the limits. No socket is opened: the tests play the client and the replicas.

use std::sync::Arc;
use std::time::Duration;

use agentwicket_core::{Affinity, Event, Outcome, Reason, Replica, RequestHead, Start, Step};
use agentwicket_runtime::{Call, Decider, Runtime, Settings};
use agentwicket_wasm::{Error, Limits, WasmEngine};
use serde_json::{Value, json};

use crate::COMPONENT;

const MEMORY_BYTES: usize = 8 << 20;
const HEAD: RequestHead =
    RequestHead { method: "POST", target: "/", headers: &[("content-type", b"application/json")] };
const GET_TASK: &str = r#"{"jsonrpc":"2.0","id":1,"method":"tasks/get","params":{"id":"t1"}}"#;
const RESUBSCRIBE: &str = r#"{"jsonrpc":"2.0","id":1,"method":"tasks/resubscribe","params":{"id":"t1"}}"#;
const TASK: &str = r#"{"jsonrpc":"2.0","id":1,"result":{"kind":"task","id":"t1","contextId":"c1"}}"#;

fn config() -> Value {
    json!({"state": "memory", "resources": [{"name": "agent", "upstreams": ["http://configured"], "rpc_path": "/"}]})
}

fn small_engine() -> WasmEngine {
    let limits = Limits { memory_bytes: MEMORY_BYTES, ..Limits::default() };
    WasmEngine::new(&COMPONENT, &config().to_string(), limits).unwrap()
}

/// Takes a request as far as the replica, and names that.
async fn forward(runtime: &Arc<Runtime>, body: &str) -> (Call, String) {
    let (mut call, _) = runtime.begin(HEAD).await;
    call.advance(Event::RequestChunk(body.as_bytes())).await;
    match call.advance(Event::RequestEnd).await {
        Step::Forward(forward) => (call, forward.replica.url.clone()),
        step => panic!("not forwarded: {step:?}"),
    }
}

#[tokio::test]
async fn a_trap_ends_the_running_exchanges_and_keeps_the_replicas_and_the_ledger() {
    let runtime = Runtime::start(&Settings::from_value(config()), Box::new(small_engine())).await.unwrap();
    runtime.decider().set_replicas("agent", (0..50).map(|n| Replica::new(&format!("http://live-{n}"))).collect());

    let (mut answered, home) = forward(&runtime, GET_TASK).await;
    assert!(home.starts_with("http://live-"));
    answered.advance(Event::ResponseHead { status: 200, headers: &[] }).await;
    answered.advance(Event::ResponseChunk(TASK.into())).await;
    assert!(matches!(answered.advance(Event::ResponseEnd).await, Step::Reply { .. }));

    let (mut waiting, _) = forward(&runtime, GET_TASK).await;
    let (mut streaming, _) = forward(&runtime, RESUBSCRIBE).await;
    let stream = Event::ResponseHead { status: 200, headers: &[("content-type", b"text/event-stream")] };
    assert!(matches!(streaming.advance(stream).await, Step::Respond(_)));

    let (mut culprit, _) = runtime.begin(HEAD).await;
    assert_eq!(culprit.advance(Event::RequestChunk(&vec![b' '; MEMORY_BYTES])).await, Step::engine_failed());
    assert_eq!(culprit.advance(Event::Sent).await, Step::Finish { complete: true });
    assert_eq!((culprit.summary().outcome, culprit.summary().reason), (Outcome::Failed, Some(Reason::EngineFailed)));

    let (next, replica) = forward(&runtime, GET_TASK).await;
    assert_eq!((replica, next.summary().affinity), (home, Some(Affinity::Hit)));

    // They belong to the lost instance, although a fresh one has taken its place.
    assert_eq!(answered.advance(Event::Sent).await, Step::Finish { complete: true });
    assert_eq!(waiting.advance(Event::ResponseHead { status: 200, headers: &[] }).await, Step::engine_failed());
    assert_eq!(streaming.advance(Event::Sent).await, Step::Finish { complete: false });
    drop((answered, waiting, streaming, culprit));
    assert_eq!((next.summary().outcome, runtime.running_calls()), (Outcome::Ok, 1));
}

#[test]
fn inspect_reports_a_trap_and_then_works_again() {
    let engine = small_engine();
    let Err(Error::Trap(cause)) = engine.inspect(None, &vec![b' '; MEMORY_BYTES]) else { panic!("no trap") };
    assert!(cause.contains("memory"), "{cause}");
    assert!(engine.inspect(None, GET_TASK.as_bytes()).unwrap().valid);
}

#[test]
fn a_call_that_takes_too_long_traps() {
    // Compiling this many resources is seconds of work.
    let resource = |n| format!(r#"{{"name":"r{n}","path":"/r{n}","upstreams":["http://a"]}}"#);
    let config = format!(r#"{{"resources":[{}]}}"#, (0..300_000).map(resource).collect::<Vec<_>>().join(","));
    let limits = Limits { call_time: Duration::from_millis(10), ..Limits::default() };
    let Err(Error::Trap(cause)) = WasmEngine::new(&COMPONENT, &config, limits) else { panic!("no trap") };
    assert!(cause.contains("time limit"), "{cause}");
}

#[test]
fn finished_work_gives_its_memory_back() {
    let engine = small_engine();
    let body = GET_TASK.replace("t1", &"t".repeat(500)).replace("\"id\":1", &format!("\"id\":\"{}\"", "i".repeat(500)));
    // What either kind of call handles adds up to more than the instance's memory.
    for _ in 0..MEMORY_BYTES / 1000 {
        assert!(engine.inspect(None, body.as_bytes()).unwrap().valid);
        let (mut exchange, _) = engine.begin(Start::new(HEAD, 0, 0));
        assert!(matches!(exchange.advance(Event::RequestChunk(body.as_bytes()), 0), Step::ReadRequest { .. }));
    }
}

#[test]
fn every_thread_sees_the_live_replicas() {
    let engine = small_engine();
    engine.set_replicas("agent", vec![Replica::new("http://live")]);
    let card = RequestHead { method: "GET", target: "/.well-known/agent-card.json", headers: &[] };
    std::thread::scope(|scope| {
        for _ in 0..2 * std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                let (_, Step::Fetch { requests, .. }) = engine.begin(Start::new(card, 0, 0)) else {
                    panic!("no fetch")
                };
                assert_eq!(requests[0].replica.url, "http://live");
            });
        }
    });
}
