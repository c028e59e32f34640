use agentwicket_core::ledger::MemoryLedger;
use agentwicket_core::{Caller, Engine, Event, Exchange, Identity, RequestHead, Start, Step, Summary, Topology};

const CONFIG: &str = r#"{"auth": "external", "resources": [{"upstreams": ["http://agent:9001"], "rpc_path": "/"}]}"#;
const SEND: &str = r#"{"jsonrpc": "2.0", "id": 1, "method": "SendMessage",
    "params": {"message": {"messageId": "m1", "role": "ROLE_USER", "parts": [{"text": "Hello"}]}}}"#;
const SENT: &str = r#"{"jsonrpc": "2.0", "id": 1, "result": {"task": {"id": "t1", "contextId": "c1"}}}"#;
const GET: &str = r#"{"jsonrpc": "2.0", "id": 2, "method": "GetTask", "params": {"id": "t1"}}"#;
const GOT: &str = r#"{"jsonrpc": "2.0", "id": 2, "result": {"id": "t1", "contextId": "c1"}}"#;

fn main() -> Result<(), agentwicket_core::ConfigError> {
    let engine = Engine::from_json(CONFIG)?;
    let decision = engine.inspect(None, GET.as_bytes());
    println!("valid: {}, method: {:?}, task: {:?}", decision.valid(), decision.method(), decision.task_id());

    // A real host passes random bits here and in `Start::new`, and the time wherever this one passes 0.
    let mut ledger = MemoryLedger::new(MemoryLedger::DEFAULT_CAPACITY, 1);
    for (user, request, reply) in [("alice", SEND, SENT), ("alice", GET, GOT), ("bob", GET, GOT)] {
        let summary = exchange(&engine, &mut ledger, user, request, reply);
        println!("{user}: {} {:?}", summary.outcome, summary.reason);
    }
    Ok(())
}

/// Plays the host, with a canned reply in place of the network.
fn exchange(engine: &Engine, ledger: &mut MemoryLedger, user: &str, request: &str, reply: &'static str) -> Summary {
    let headers = &[("content-type", &b"application/json"[..]), ("a2a-version", b"1.0")];
    let mut start = Start::new(RequestHead { method: "POST", target: "/", headers }, 0, 2);
    start.identity = Identity::Verified(Caller::new("https://id.example.com", "acme", user).into());
    start.can_fetch = false;
    let (mut request, mut reply) = (Some(request.as_bytes()), Some(reply.into()));

    let (mut exchange, mut step) = Exchange::begin(engine, &Topology::default(), start);
    loop {
        let event = match step {
            Step::ReadRequest { .. } => request.take().map_or(Event::RequestEnd, Event::RequestChunk),
            Step::Admit(_) => Event::Admitted,
            Step::Consult(consult) => Event::Consulted(ledger.consult(consult, 0)),
            Step::Forward(_) => Event::ResponseHead { status: 200, headers: &[] },
            Step::ReadResponse { .. } => reply.take().map_or(Event::ResponseEnd, Event::ResponseChunk),
            Step::Reply { .. } | Step::Respond(_) | Step::Emit(_) => Event::Sent,
            _ => return exchange.summary(),
        };
        step = exchange.advance(event, 0);
    }
}
