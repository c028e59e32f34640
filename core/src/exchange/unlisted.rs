//! Looks for a call on a path that is no endpoint. An app may serve a binding that its card does not list, and the
//! engine cannot see the app's routes, so it goes by what the request says.

use alloc::collections::BTreeSet;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;

use super::{Exchange, Outcome, Phase, Step, misuse};
use crate::decision::Decision;
use crate::engine::Engine;
use crate::http::{Headers, RequestHead};
use crate::json::{Kind as JsonKind, Problem, ScanError};
use crate::ledger::{Answer, Consult, Key, Kind, Operation};
use crate::policy::Policy;
use crate::protocol::{self, Opening};
use crate::refusal::{Reason, Refusal};
use crate::{a2a, jsonrpc, mcp};

/// How much of a body is looked into. The app's own uploads wait for no more than this.
const MAX_PEEK_BYTES: usize = 64 << 10;
/// What a JSON-RPC body can start with in UTF-8, 16 or 32, all of which Python reads whatever the `Content-Type`.
const FIRST_BYTES: &[u8] = b"{[ \t\r\n\0\xef\xfe\xff";

/// What makes a request at no endpoint worth a closer look.
#[derive(Debug)]
pub(super) struct Suspicion {
    is_rest_call: bool,
    /// The lookups that tell A2A 0.3's routes for a task from an app's own of the same shape.
    consults: Vec<Consult>,
    /// The resources that the body may call.
    policies: Vec<Arc<Policy>>,
    /// Whether it has a header that only a protocol's clients send.
    is_marked: bool,
    may_be_json: bool,
}

impl Suspicion {
    pub fn new(engine: &Engine, head: &RequestHead<'_>, readings: &BTreeSet<Vec<String>>) -> Self {
        let headers = Headers(head.headers);
        let has = |name| headers.all(name).next().is_some();
        let mut suspicion = Self {
            is_rest_call: false,
            consults: Vec::new(),
            policies: Vec::new(),
            is_marked: false,
            may_be_json: headers.is_content_type("application/json"),
        };
        for policy in engine.policies() {
            if head.method == "POST" {
                suspicion.policies.push(policy.clone());
            }
            if policy.mcp.is_some() {
                suspicion.is_marked |= has(mcp::VERSION_HEADER) || has(mcp::SESSION_HEADER);
                continue;
            }
            let is_marked = has(a2a::VERSION_HEADER);
            suspicion.is_marked |= is_marked;
            suspicion.is_rest_call |=
                readings.iter().any(|it| a2a::is_legacy_send(it) || is_marked && a2a::has_route(it));
            if let Some(id) = a2a::legacy_task_id(head.path()) {
                let operations = [Operation::Lookup(Key { kind: Kind::Task, id })].into();
                suspicion.consults.push(Consult { resource: policy.name.clone(), owner: None, operations });
            }
        }
        suspicion
    }

    pub fn is_none(&self) -> bool {
        !self.is_rest_call && self.consults.is_empty() && self.policies.is_empty()
    }
}

impl Exchange {
    pub(super) fn look_for_call(&mut self) -> Result<Step, Refusal> {
        let suspicion = &mut self.stray.as_mut().ok_or_else(misuse)?.suspicion;
        self.phase = Phase::Peeking;
        match suspicion.consults.pop() {
            _ if suspicion.is_rest_call => Err(unguarded()),
            Some(consult) => Ok(Step::Consult(consult)),
            None if suspicion.policies.is_empty() => Ok(self.bypass()),
            None => Ok(self.read_on()),
        }
    }

    pub(super) fn on_stray_task(&mut self, answers: &[Answer]) -> Result<Step, Refusal> {
        if matches!(answers, [Answer::Missing]) { self.look_for_call() } else { Err(unguarded()) }
    }

    /// `None` is the body's end.
    pub(super) fn on_peeked(&mut self, chunk: Option<&[u8]>) -> Result<Step, Refusal> {
        let suspicion = &mut self.stray.as_mut().ok_or_else(misuse)?.suspicion;
        let schema = Opening::for_body_alone(&self.policy, &mut Decision::default()).schema(&self.policy);
        let seen = &mut self.tally.request_bytes;
        let scanned = match chunk {
            None => self.scanner.finish(),
            Some(chunk) => {
                suspicion.may_be_json |= *seen == 0 && chunk.first().is_some_and(|it| FIRST_BYTES.contains(it));
                let part = chunk.get(..MAX_PEEK_BYTES.saturating_sub(*seen)).unwrap_or(chunk);
                *seen += part.len();
                match self.scanner.feed(schema, part) {
                    Ok(()) if part.len() == chunk.len() => return Ok(self.read_on()),
                    Ok(()) => Err(ScanError { problem: Problem::Truncated, offset: *seen }),
                    fault => fault,
                }
            }
        };
        let document = self.scanner.document(schema);
        let method = jsonrpc::called_method(&document);
        let is_call = method.is_some_and(|name| suspicion.policies.iter().any(|it| protocol::has_method(it, &name)));
        let is_plain = scanned.is_ok()
            && matches!(document.root(), Some(JsonKind::Object))
            && !document.flaw(jsonrpc::ENVELOPE).is_some_and(|flaw| flaw.kind.is_ambiguity());
        // A protocol's client must not hide a call behind padding or an encoding.
        let may_hide_call = suspicion.is_marked && suspicion.may_be_json && *seen > 0 && !is_plain;
        if is_call || may_hide_call { Err(unguarded()) } else { Ok(self.bypass()) }
    }

    fn bypass(&mut self) -> Step {
        (self.phase, self.tally.outcome) = (Phase::Over { complete: true }, Some(Outcome::Bypassed));
        Step::Bypass
    }
}

fn unguarded() -> Refusal {
    Refusal::new(
        Reason::UnknownPath,
        "this looks like a call, but is at no endpoint that is guarded; \
         list the endpoint in the Agent Card, or set the resource's path, rpc_path or rest_path",
    )
}
