//! The scripted host.

use std::collections::{HashMap, VecDeque};

use agentwicket_core::ledger::{Key, MemoryLedger, Operation};
use agentwicket_core::{Event, Forward, HeaderEdit, RequestHead, ResponseHead, Start, Step};
use serde_json::{Value, json};

use crate::script::{self, items};
use crate::{Subject, WHOLE, overlay};

/// Plays calls on one engine, with one ledger and one clock.
#[derive(Debug)]
pub struct Host<S> {
    /// The size of the chunks that bodies are fed in.
    pub chunk_size: usize,
    subject: S,
    first_resource: String,
    ledger: MemoryLedger,
    now_ms: u64,
}

impl<S: Subject> Host<S> {
    /// A host for `subject`, which was compiled from `config`.
    pub fn new(subject: S, config: &Value) -> Self {
        let ledger = MemoryLedger::new(config["max_records"].as_u64().unwrap_or(1000) as usize, 1);
        let first_resource = config["resources"][0]["name"].as_str().unwrap_or("agent").into();
        Self { chunk_size: WHOLE, subject, first_resource, ledger, now_ms: 1_000_000 }
    }

    /// Plays an inspect call, and returns the decision.
    pub fn inspect(&mut self, call: &Value) -> Value {
        let ((method, target), headers) = (script::request_line(call), script::header_lines(&call["headers"]));
        let head = match call.get("request") {
            Some(_) => Some(RequestHead { method, target, headers: &headers }),
            None => call.get("headers").map(|_| RequestHead::call(&headers)),
        };
        self.subject.inspect(head.as_ref(), &script::body(call))
    }

    /// Plays an exchange, and returns its `steps` and all that `expect` is matched against.
    pub fn exchange(&mut self, call: &Value) -> Value {
        self.now_ms += call["wait_ms"].as_u64().unwrap_or(0);
        if call["replicas"].is_array() {
            self.subject.set_replicas(&self.first_resource, items(&call["replicas"]).map(script::replica).collect());
        }
        let ((method, target), headers) = (script::request_line(call), script::header_lines(&call["headers"]));
        let entropy = call["entropy"].as_u64().unwrap_or(1).into();
        let mut start = Start::new(RequestHead { method, target, headers: &headers }, self.now_ms, entropy);
        (start.identity, start.can_fetch) = (script::identity(call), call["can_fetch"] != false);

        let body = script::body(call);
        let end = call.get("end").map_or(Event::RequestEnd, script::event);
        let mut request = body.chunks(self.chunk_size).map(Event::RequestChunk).chain([end]);
        let heads: Vec<_> = items(&call["upstream"]).map(script::response_headers).collect();
        let lines: Vec<_> = heads.iter().map(script::header_lines).collect();
        let mut responses = items(&call["upstream"]).zip(&heads).zip(&lines);
        let (mut response, mut fetched) = (VecDeque::new(), items(&call["fetched"]));

        let (mut seen, mut counts) = (Transcript::default(), HashMap::new());
        let (mut exchange, mut step) = self.subject.begin(start);
        loop {
            let fault = seen.note(&step, call, &body).and_then(|kind| {
                let count = counts.entry(kind.clone()).and_modify(|count| *count += 1).or_insert(1);
                call["faults"].get(format!("{kind} {count}")).map(script::event)
            });
            let (event, timeout_ms) = match step {
                Step::Bypass | Step::Finish { .. } => break,
                _ if fault.is_some() => (fault, None),
                Step::ReadRequest { timeout_ms } => (request.next(), Some(timeout_ms)),
                Step::Admit(_) => (Some(Event::Admitted), None),
                Step::Consult(consult) => (Some(Event::Consulted(self.ledger.consult(consult, self.now_ms))), None),
                Step::Forward(forward) => {
                    response.clear();
                    if let Some(((next, head), lines)) = responses.next() {
                        response = script::response_events(next, lines, self.chunk_size);
                        seen.expect_response(head, &response);
                    }
                    (response.pop_front(), Some(forward.timeout_ms))
                }
                Step::ReadResponse { timeout_ms } => (response.pop_front(), timeout_ms),
                Step::Fetch { requests, .. } => {
                    (Some(Event::Fetched(requests.iter().map(|_| script::fetched(fetched.next())).collect())), None)
                }
                _ => (Some(Event::Sent), None),
            };
            let Some(event) = event else {
                seen.steps.push("(the script has run out)".into());
                break;
            };
            if matches!(event, Event::TimedOut) {
                self.now_ms += timeout_ms.unwrap_or(0);
            }
            step = self.subject.advance(&mut exchange, event, self.now_ms);
        }
        let summary = self.subject.summary(&exchange);
        let fields = json!({
            "steps": seen.steps,
            "sent": seen.sent,
            "headers": seen.headers,
            "unchanged": seen.output == seen.upstream_body,
            "summary": summary,
        });
        overlay(&fields, &text_and_json(&seen.output))
    }
}

/// What the upstreams and the client saw.
#[derive(Default)]
struct Transcript {
    steps: Vec<String>,
    sent: Vec<Value>,
    headers: Value,
    output: Vec<u8>,
    upstream_headers: Value,
    upstream_body: Vec<u8>,
}

impl Transcript {
    /// Returns the step's kind, if it was written down.
    fn note(&mut self, step: &Step, call: &Value, body: &[u8]) -> Option<String> {
        let line = match step {
            Step::ReadRequest { .. } | Step::ReadResponse { .. } => return None,
            Step::Admit(admission) => format!("admit {}", admission.lane),
            Step::Consult(consult) => {
                format!("consult {}", consult.operations.iter().map(spell).collect::<Vec<_>>().join(", "))
            }
            Step::Forward(forward) => format!("forward {}", self.send(forward, call, body)),
            Step::Fetch { requests, .. } => {
                format!("fetch {}", requests.iter().map(|it| self.send(it, call, body)).collect::<Vec<_>>().join(" "))
            }
            Step::Reply { head, body } => {
                self.output.extend(body);
                format!("reply {}", self.respond(head))
            }
            Step::Respond(head) => format!("respond {}", self.respond(head)),
            Step::Emit(bytes) => {
                self.output.extend(bytes);
                if self.steps.last().is_some_and(|last| last == "emit") {
                    return None;
                }
                "emit".into()
            }
            Step::Bypass => "bypass".into(),
            Step::Finish { complete } => if *complete { "finish" } else { "break" }.into(),
            other => panic!("the scripted host does not know {other:?}"),
        };
        let kind = line.split(' ').next().map(String::from);
        self.steps.push(line);
        kind
    }

    fn send(&mut self, forward: &Forward, call: &Value, body: &[u8]) -> String {
        let fields = json!({
            "replica": *forward.replica.name,
            "method": forward.method.unwrap_or(script::request_line(call).0),
            "target": forward.target,
            "headers": edit(&call["headers"], &forward.headers),
            "timeout_ms": forward.timeout_ms,
        });
        self.sent.push(overlay(&fields, &text_and_json(forward.body.as_deref().unwrap_or(body))));
        forward.replica.name.to_string()
    }

    fn expect_response(&mut self, headers: &Value, events: &VecDeque<Event<'_>>) {
        self.upstream_headers = headers.clone();
        self.upstream_body.clear();
        for event in events {
            if let Event::ResponseChunk(chunk) = event {
                self.upstream_body.extend_from_slice(chunk);
            }
        }
    }

    fn respond(&mut self, head: &ResponseHead) -> u16 {
        self.headers = edit(if head.relayed { &self.upstream_headers } else { &Value::Null }, &head.headers);
        head.status
    }
}

fn spell(operation: &Operation) -> String {
    let keyed = |verb: &str, key: &Key| format!("{verb} {} {}", key.kind, key.id);
    match operation {
        Operation::Count { .. } => "count".into(),
        Operation::CheckRoom => "check_room".into(),
        Operation::ListTasks { .. } => "list_tasks".into(),
        Operation::Lookup(key) => keyed("lookup", key),
        Operation::Forget(key) => keyed("forget", key),
        Operation::Claim(entry) => keyed("claim", &entry.key),
        Operation::Record(entry) => keyed("record", &entry.key),
        other => panic!("the scripted host does not know {other:?}"),
    }
}

fn edit(headers: &Value, edits: &[HeaderEdit]) -> Value {
    overlay(headers, &edits.iter().map(|edit| (&*edit.name, edit.value.as_deref())).collect())
}

fn text_and_json(body: &[u8]) -> Value {
    json!({"text": str::from_utf8(body).ok(), "json": serde_json::from_slice::<Value>(body).ok()})
}
