//! Callers, replicas and gateways on one ledger, with their steps interleaved with clocks that jump both
//! ways, and with failures of every part.
//!
//! Nothing of one owner may reach another, and no ID that a client has received may be lost before it expires.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use agentwicket_core::ledger::MemoryLedger;
use agentwicket_core::{
    Caller, Event, Exchange, Fetched, Forward, Header, HeaderEdit, Identity, Reason, Replica, RequestHead, Start, Step,
};
use agentwicket_tests::{Native, Subject};
use rand::prelude::*;
use serde_json::{Value, json};

use crate::{config, message};

const RETENTION_MS: u64 = 1_000_000;
const SESSION_MS: u64 = 8 * 60 * 60 * 1000;
/// The most that a gateway's clock is ahead of the true time.
const SKEW_MS: u64 = RETENTION_MS / 10;
const CALLERS: [(&str, &str); 3] = [("acme", "alice"), ("acme", "bob"), ("other", "alice")];
const JSON: &[Header<'_>] = &[("content-type", b"application/json"), ("a2a-version", b"1.0")];
const EVENTS: &[Header<'_>] = &[("content-type", b"text/event-stream")];
const SESSION: &str = "mcp-session-id";
/// The head with which the MCP server opens a session, for each caller.
const OPENED: [&[Header<'_>]; 3] = [&[(SESSION, b"0")], &[(SESSION, b"1")], &[(SESSION, b"2")]];

struct Session {
    caller: usize,
    replica: String,
    held_ms: Range<u64>,
}

struct Task {
    caller: usize,
    context: String,
    /// From when its caller first received its ID, until the earliest that it may expire.
    held_ms: Option<Range<u64>>,
}

struct Flight {
    gateway: usize,
    caller: usize,
    started_ms: u64,
    request: Value,
    session: Option<String>,
    exchange: Exchange,
    step: Step,
    has_read: bool,
    has_left: bool,
    response: VecDeque<Event<'static>>,
    output: Vec<u8>,
}

struct World {
    random: StdRng,
    gateways: Vec<Native>,
    ledger: MemoryLedger,
    now_ms: u64,
    skews_ms: [u64; 3],
    sessions: BTreeMap<String, Session>,
    /// The agent's store, which its replicas share. It checks no owners.
    tasks: BTreeMap<String, Task>,
    /// The first user of each context that some caller knows.
    contexts: BTreeMap<String, usize>,
    outcomes: BTreeMap<Option<Reason>, usize>,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut config = config("external", json!({"retention": {"task_seconds": RETENTION_MS / 1000}}));
        let tools = json!({"name": "t", "kind": "mcp_upstream", "path": "/mcp", "upstreams": ["http://a", "http://b"]});
        config["resources"].as_array_mut().unwrap().push(tools);
        let config = config.to_string();
        Self {
            random: StdRng::seed_from_u64(seed),
            gateways: (0..3).map(|_| Native::compile(&config).unwrap()).collect(),
            ledger: MemoryLedger::new(100_000, seed.into()),
            now_ms: 0,
            skews_ms: [0; 3],
            sessions: BTreeMap::new(),
            tasks: BTreeMap::new(),
            contexts: BTreeMap::new(),
            outcomes: BTreeMap::new(),
        }
    }

    fn change_replicas(&mut self) {
        let mut replicas = ["http://a", "http://b", "http://c"].map(Replica::new).to_vec();
        replicas.retain(|_| self.random.random_ratio(3, 4));
        replicas.iter_mut().for_each(|replica| replica.healthy = self.random.random_ratio(7, 8));
        self.gateways.choose_mut(&mut self.random).unwrap().set_replicas("agent", replicas);
    }

    /// Callers know every ID, their own or not.
    fn begin(&mut self) -> Flight {
        let random = &mut self.random;
        let task = self.tasks.keys().choose(random).cloned().unwrap_or("none".into());
        let context = self.contexts.keys().choose(random).cloned();
        let chosen = format!("chosen{}", self.tasks.len() / 3);
        let send = *["SendMessage", "SendStreamingMessage"].choose(random).unwrap();
        let (method, params) = match random.random_range(0..12) {
            0 => (send, json!({"message": message(json!({}))})),
            1 => (send, json!({"message": message(json!({"contextId": chosen}))})),
            2 => (send, json!({"message": message(json!({"contextId": context}))})),
            3 => (send, json!({"message": message(json!({"taskId": task}))})),
            4 => (send, json!({"message": message(json!({"referenceTaskIds": [task]}))})),
            5 => ("ListTasks", json!({"pageSize": 3, "contextId": context.filter(|_| random.random())})),
            6 => ("initialize", json!({})),
            7 | 8 => ("ping", json!({})),
            _ => (*["GetTask", "CancelTask", "SubscribeToTask"].choose(random).unwrap(), json!({"id": task})),
        };
        let (gateway, caller) = (random.random_range(0..3), random.random_range(0..3));
        let session = self.sessions.keys().choose(random).cloned().filter(|_| method == "ping");
        let mut headers = [JSON, &[("accept", b"*/*")]].concat();
        headers.extend(session.as_ref().map(|id| (SESSION, id.as_bytes())));
        let target = if matches!(method, "initialize" | "ping") { "/mcp" } else { "/" };
        let head = RequestHead { method: "POST", target, headers: &headers };
        let mut start = Start::new(head, self.now_ms + self.skews_ms[gateway], random.random());
        start.identity = Identity::Verified(Caller::new("idp", CALLERS[caller].0, CALLERS[caller].1).into());
        start.can_fetch = gateway > 0;
        let (exchange, step) = self.gateways[gateway].begin(start);
        Flight {
            gateway,
            caller,
            started_ms: self.now_ms,
            request: json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}),
            session,
            exchange,
            step,
            has_read: false,
            has_left: false,
            response: VecDeque::new(),
            output: Vec::new(),
        }
    }

    /// The agent's answer, once it is certain that the request names only what is its caller's.
    fn serve(&mut self, caller: usize, request: &Value) -> Value {
        let (params, message) = (&request["params"], &request["params"]["message"]);
        let show = |id: &str, task: &Task| json!({"id": id, "contextId": task.context});
        if request["method"] == "ListTasks" {
            return json!({"tasks": self.tasks.iter().rev().take(9).map(|(id, it)| show(id, it)).collect::<Value>()});
        }
        let named = params["id"].as_str().or(message["taskId"].as_str());
        for id in named.into_iter().chain(message["referenceTaskIds"][0].as_str()) {
            assert_eq!(self.tasks[id].caller, caller, "a stranger reached the agent with {request}");
        }
        let id = named.map_or(format!("task{}", self.tasks.len()), String::from);
        let task = self.tasks.entry(id.clone()).or_insert_with(|| {
            let context = message["contextId"].as_str().map_or(format!("of-{id}"), String::from);
            Task { caller, context, held_ms: None }
        });
        if let Some(context) = message["contextId"].as_str() {
            let user = *self.contexts.entry(context.into()).or_insert(caller);
            assert_eq!(user, caller, "a stranger reached a context with {request}");
        }
        if message.is_null() && request["method"] != "SubscribeToTask" {
            show(&id, task)
        } else {
            json!({"task": show(&id, task)})
        }
    }

    fn fetch(&mut self, caller: usize, request: &Forward) -> Option<Fetched> {
        let call = serde_json::from_slice::<Value>(request.body.as_deref().unwrap());
        let body = call.map_or(json!({}), |call| json!({"result": self.serve(caller, &call)}));
        Some(Fetched { status: 200, encoding: None, body: body.to_string().into() })
    }

    /// The MCP server's answer, once it is certain that the session is its caller's and this replica's.
    fn respond_as_server(&self, flight: &mut Flight, forward: &Forward) -> Event<'static> {
        if let Some(session) = flight.session.as_ref().map(|id| &self.sessions[id]) {
            let expected = (session.caller, Some(session.caller.to_string()), &*session.replica);
            assert_eq!((flight.caller, session_in(&forward.headers), &*forward.replica.name), expected);
        }
        let body = json!({"jsonrpc": "2.0", "id": 1, "result": {}}).to_string();
        flight.response = [Event::ResponseChunk(body.into()), Event::ResponseEnd].into();
        let opens = flight.request["method"] == "initialize";
        Event::ResponseHead { status: 200, headers: if opens { OPENED[flight.caller] } else { JSON } }
    }

    fn respond(&mut self, flight: &mut Flight) -> Event<'static> {
        let mut text = json!({"result": self.serve(flight.caller, &flight.request)}).to_string();
        let streams = flight.exchange.decision().streaming();
        if streams {
            text = format!("data: {text}\r\n\r\n").repeat(2);
        }
        let chunks = text.as_bytes().chunks(self.random.random_range(20..200));
        flight.response =
            chunks.map(|it| Event::ResponseChunk(it.to_vec().into())).chain([Event::ResponseEnd]).collect();
        Event::ResponseHead { status: 200, headers: if streams { EVENTS } else { JSON } }
    }

    /// Takes one step, and returns whether there will be more.
    fn advance(&mut self, flight: &mut Flight) -> bool {
        let (fails, body) = (self.random.random_ratio(1, 30), flight.request.to_string());
        let clock_ms = self.now_ms + self.skews_ms[flight.gateway];
        let event = match flight.step.clone() {
            Step::Finish { .. } => {
                self.check_end(flight);
                return false;
            }
            // A ledger may fail before or after it has done the work.
            Step::Consult(_) if fails && self.random.random() => Event::LedgerFailed,
            Step::Consult(consult) => {
                let answers = self.ledger.consult(consult, clock_ms);
                if fails { Event::LedgerFailed } else { Event::Consulted(answers) }
            }
            _ if !flight.has_left && self.random.random_ratio(1, 60) => {
                flight.has_left = true;
                Event::ClientLeft
            }
            Step::ReadRequest { .. } if std::mem::replace(&mut flight.has_read, true) => Event::RequestEnd,
            Step::ReadRequest { .. } => Event::RequestChunk(body.as_bytes()),
            Step::Admit(_) => Event::Admitted,
            Step::Forward(_) if fails => Event::Unreachable,
            Step::Forward(forward) if flight.exchange.resource() == Some("t") => {
                self.respond_as_server(flight, &forward)
            }
            Step::Forward(_) => self.respond(flight),
            Step::ReadResponse { .. } if fails => {
                [Event::UpstreamFailed, Event::TimedOut, Event::Draining].choose(&mut self.random).unwrap().clone()
            }
            Step::ReadResponse { .. } => match flight.response.pop_front() {
                Some(event) => event,
                // The client left while the request was on its way.
                None => self.respond(flight),
            },
            Step::Fetch { requests, .. } => {
                Event::Fetched(requests.iter().map(|it| self.fetch(flight.caller, it)).collect())
            }
            Step::Reply { head, .. } if let Some(id) = session_in(&head.headers) => {
                let replica = flight.exchange.summary().replica.unwrap().to_string();
                let held_ms = self.now_ms..flight.started_ms + SESSION_MS - SKEW_MS;
                assert!(self.sessions.insert(id, Session { caller: flight.caller, replica, held_ms }).is_none());
                Event::Sent
            }
            Step::Reply { body: bytes, .. } | Step::Emit(bytes) => {
                flight.output.extend(bytes);
                self.check_output(flight);
                Event::Sent
            }
            _ => Event::Sent,
        };
        flight.step = self.gateways[flight.gateway].advance(&mut flight.exchange, event, clock_ms);
        true
    }

    fn check_output(&mut self, flight: &Flight) {
        let output = String::from_utf8_lossy(&flight.output);
        for id in output.split('"') {
            let Some(task) = self.tasks.get_mut(id) else { continue };
            let user = *self.contexts.entry(task.context.clone()).or_insert(task.caller);
            assert_eq!([task.caller, user], [flight.caller; 2], "a stranger received {output}");
            // A listing need not renew what it shows.
            if flight.request["method"] != "ListTasks" {
                let held = task.held_ms.get_or_insert(self.now_ms..0);
                held.end = held.end.max(flight.started_ms + RETENTION_MS - SKEW_MS);
            }
        }
    }

    fn check_end(&mut self, flight: &Flight) {
        let summary = flight.exchange.summary();
        *self.outcomes.entry(summary.reason).or_default() += 1;
        let is_alive = |held: &Range<u64>| held.start < flight.started_ms && self.now_ms < held.end;
        let was_lost = match summary.reason {
            Some(Reason::TaskNotFound) => (flight.request.to_string().split('"'))
                .filter_map(|id| self.tasks.get(id))
                .any(|task| task.caller == flight.caller && task.held_ms.as_ref().is_some_and(is_alive)),
            Some(Reason::SessionNotFound) => {
                let session = &self.sessions[flight.session.as_ref().unwrap()];
                session.caller == flight.caller && is_alive(&session.held_ms)
            }
            Some(Reason::ContextTaken) => self.contexts.get(&summary.context_id.unwrap()) == Some(&flight.caller),
            reason => matches!(reason, Some(Reason::EngineFailed | Reason::InvalidResponse)),
        };
        assert!(!was_lost, "{:?} for {}", summary.reason, flight.request);
    }
}

fn session_in(edits: &[HeaderEdit]) -> Option<String> {
    edits.iter().rfind(|edit| edit.name == SESSION)?.value.as_deref().map(String::from)
}

#[test]
fn owners_are_kept_apart_and_keep_their_ids() {
    for seed in 0..12 {
        println!("seed {seed}");
        let (mut world, mut flights) = (World::new(seed), Vec::new());
        for _ in 0..8000 {
            world.now_ms += if world.random.random_ratio(1, 1000) { RETENTION_MS / 3 } else { 1 };
            if world.random.random_ratio(1, 100) {
                world.change_replicas();
                world.skews_ms[world.random.random_range(0..3)] = world.random.random_range(0..=SKEW_MS);
            }
            if flights.len() < 6 {
                flights.push(world.begin());
            }
            let index = world.random.random_range(0..flights.len());
            if !world.advance(&mut flights[index]) {
                flights.swap_remove(index);
            }
        }
        let refusals = [Reason::TaskNotFound, Reason::ContextTaken, Reason::SessionNotFound, Reason::LedgerUnavailable];
        for reason in refusals.map(Some).into_iter().chain([None]) {
            assert!(world.outcomes.get(&reason) > Some(&5), "too few of {reason:?} in {:?}", world.outcomes);
        }
    }
}
