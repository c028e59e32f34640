//! A host that plays calls on one engine and one ledger, and checks the rules that hold for every exchange.

use agentwicket_core::ledger::{Kind, MemoryLedger, Operation};
use agentwicket_core::{
    Bytes, Caller, Engine, Event, Exchange, Fetched, Forward, Header, Identity, Reason, RequestHead, ResponseHead,
    Start, Step, Topology,
};
use serde_json::Value;

use crate::read_events;

const CALLERS: [(&str, &str); 3] = [("acme", "alice"), ("acme", "bob"), ("other", "alice")];

/// One request, and what the world does about it.
#[derive(Clone, Debug, Default)]
pub struct Call<'a> {
    /// 0, 1 or 2.
    pub caller: u8,
    pub method: &'a str,
    pub target: &'a str,
    pub headers: Vec<Header<'a>>,
    pub body: &'a [u8],
    /// Bodies are fed in chunks of this size. 0 leaves them whole.
    pub chunk_size: u8,
    pub status: u16,
    pub response_headers: Vec<Header<'a>>,
    pub response: &'a [u8],
    /// Events that answer the step with that number, whether or not they fit it.
    pub faults: Vec<(usize, Event<'static>)>,
}

/// What the upstream and the client saw.
#[derive(Debug, Default)]
pub struct Seen {
    pub forwarded: Vec<Forward>,
    pub head: Option<ResponseHead>,
    pub output: Vec<u8>,
    pub is_stream: bool,
    pub reason: Option<Reason>,
    pub offset: Option<usize>,
    pub task_id: Option<String>,
    pub attributes: Vec<(String, String)>,
    pub forgotten_task: Option<String>,
}

impl<'a> Call<'a> {
    /// A call that either protocol takes, to which the upstream answers 200.
    pub fn post(body: &'a [u8]) -> Self {
        let headers: [Header<'_>; 3] =
            [("content-type", b"application/json"), ("accept", b"*/*"), ("a2a-version", b"1.0")];
        Self { method: "POST", target: "/", headers: headers.into(), body, status: 200, ..Self::default() }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.body).into()
    }

    /// `null` where serde_json cannot hold it.
    pub fn json(&self) -> Value {
        parse(self.body)
    }
}

impl Seen {
    /// The messages of a successful response.
    pub fn messages(&self) -> Vec<Value> {
        match &self.head {
            Some(head) if !(200..300).contains(&head.status) => Vec::new(),
            _ if self.is_stream => read_events(&self.output).iter().map(|event| parse(&event.data)).collect(),
            _ => vec![parse(&self.output)],
        }
    }
}

fn parse(text: &[u8]) -> Value {
    serde_json::from_slice(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)).unwrap_or_default()
}

pub struct Rig<'e> {
    engine: &'e Engine,
    topology: Topology,
    ledger: MemoryLedger,
    calls: u128,
}

impl<'e> Rig<'e> {
    pub fn new(engine: &'e Engine) -> Self {
        Self { engine, topology: Topology::default(), ledger: MemoryLedger::new(10_000, 1), calls: 0 }
    }

    pub fn play(&mut self, call: &Call<'_>) -> Seen {
        self.calls += 1;
        let head = RequestHead { method: call.method, target: call.target, headers: &call.headers };
        let mut start = Start::new(head, 0, self.calls);
        let (tenant, subject) = CALLERS[usize::from(call.caller)];
        start.identity = Identity::Verified(Caller::new("idp", tenant, subject).into());
        let (mut exchange, mut step) = Exchange::begin(self.engine, &self.topology, start);

        let size = if call.chunk_size == 0 { usize::MAX } else { call.chunk_size.into() };
        let (mut request, mut response) = (call.body.chunks(size), None);
        let mut seen = Seen::default();
        for number in 0.. {
            assert!(number < 1_000_000, "the exchange does not end");
            if matches!(step, Step::Finish { .. } | Step::Bypass) {
                break;
            }
            seen.note(&step);
            if matches!(step, Step::Forward(_)) {
                response = None;
            }
            let event = match (step, call.faults.iter().find(|fault| fault.0 == number), &mut response) {
                (_, Some((_, fault)), _) => fault.clone(),
                (Step::ReadRequest { .. }, ..) => request.next().map_or(Event::RequestEnd, Event::RequestChunk),
                (Step::Admit(_), ..) => Event::Admitted,
                (Step::Consult(consult), ..) => {
                    if let [Operation::Forget(key)] = &*consult.operations {
                        seen.forgotten_task = (key.kind == Kind::Task).then(|| key.id.clone());
                    }
                    Event::Consulted(self.ledger.consult(consult, 0))
                }
                (Step::Forward(_) | Step::ReadResponse { .. }, _, None) => {
                    response = Some(call.response.chunks(size));
                    Event::ResponseHead { status: call.status, headers: &call.response_headers }
                }
                (Step::ReadResponse { .. }, _, Some(chunks)) => {
                    chunks.next().map_or(Event::ResponseEnd, |it| Event::ResponseChunk(Bytes::copy_from_slice(it)))
                }
                (Step::Fetch { requests, .. }, ..) => {
                    let body = Bytes::copy_from_slice(call.response);
                    Event::Fetched(vec![Some(Fetched { status: call.status, encoding: None, body }); requests.len()])
                }
                _ => Event::Sent,
            };
            step = exchange.advance(event, 0);
            self.topology.learn(&mut exchange);
        }

        let decision = exchange.decision();
        (seen.reason, seen.offset) = (exchange.summary().reason, decision.refusal().and_then(|it| it.offset));
        seen.task_id = decision.task_id().map(String::from);
        seen.attributes = decision.attributes().map(|(name, text)| (name.into(), text.into())).collect();
        if call.faults.is_empty() {
            assert_ne!(seen.reason, Some(Reason::EngineFailed));
            assert!(seen.head.is_some() || step == Step::Bypass, "the client got no response");
        }
        seen
    }
}

impl Seen {
    fn note(&mut self, step: &Step) {
        if let Step::Reply { head, .. } | Step::Respond(head) = step {
            assert!(self.head.replace(head.clone()).is_none(), "the client got two responses");
            self.is_stream = head.headers.iter().any(|edit| edit.name == "x-accel-buffering");
            let mut values = head.headers.iter().filter_map(|edit| edit.value.as_deref());
            assert!(!values.any(|value| value.contains(['\r', '\n', '\0'])), "a header value is not one line");
        }
        match step {
            Step::Reply { body, .. } | Step::Emit(body) => {
                assert!(self.head.is_some(), "a body came before its head");
                self.output.extend(body);
            }
            Step::Forward(forward) => {
                assert!(self.head.is_none(), "a request was sent after its response");
                self.forwarded.push(forward.clone());
            }
            _ => {}
        }
    }
}
