//! What an exchange came to, for logs and metrics. It holds no payload and no credential.

use alloc::borrow::Cow;
use alloc::string::{String, ToString};
use alloc::sync::Arc;
use alloc::vec::Vec;

use serde::Serialize;

use crate::decision::{Binding, Family, Protocol};
use crate::refusal::Reason;

crate::named_enum! {
    /// How an exchange ended.
    Outcome {
        /// The upstream's answer, or the engine's own, reached the client.
        Ok = "ok",
        /// The engine refused the request, and the upstream never saw it.
        Refused = "refused",
        /// The upstream answered with an error: an HTTP one, or a JSON-RPC one inside HTTP 200.
        UpstreamError = "upstream_error",
        /// The request was acceptable, but could not be carried through.
        Failed = "failed",
        /// The client left before the end.
        ClientClosed = "client_closed",
        /// The stream was ended because the host was shutting down.
        Drained = "drained",
        /// The request was not the protocol's, and went to the app untouched.
        Bypassed = "bypassed",
    }
}

crate::named_enum! {
    /// How the replica was chosen.
    Affinity {
        /// The request named nothing that exists yet.
        New = "new",
        /// The ledger knew the replica.
        Hit = "hit",
        /// The request named something that the ledger did not know.
        Miss = "miss",
        /// The replica that the ledger knew has left.
        Moved = "moved",
    }
}

/// The record of one exchange. It is the same for the same call in every version and binding.
#[derive(Clone, Debug, PartialEq, Serialize, serde::Deserialize)]
pub struct Summary<Text = String> {
    /// The resource that the request was for.
    pub resource: Option<Text>,
    /// Its protocol.
    pub protocol: Option<Protocol>,
    /// How the request was carried.
    pub binding: Option<Binding>,
    /// The protocol's version.
    pub version: Option<Text>,
    /// The method, if it is a known one.
    pub method: Option<Text>,
    /// The method's group.
    pub family: Option<Family>,
    /// The caller's tenant.
    pub tenant: Option<Text>,
    /// The caller, or the user it acted for.
    pub principal: Option<Text>,
    /// The task that the request or its reply named.
    pub task_id: Option<Text>,
    /// The context that the request or its reply named.
    pub context_id: Option<Text>,
    /// The last state that the task was seen in, as 0.3 spells it.
    pub task_state: Option<Text>,
    /// The replica that was last tried.
    pub replica: Option<Text>,
    /// How that replica was chosen.
    pub affinity: Option<Affinity>,
    /// How the exchange ended.
    pub outcome: Outcome,
    /// The HTTP status that the client got.
    pub status: Option<u16>,
    /// Why the engine refused or failed.
    pub reason: Option<Reason>,
    /// The same, for a person.
    pub message: Option<Text>,
    /// What `ownership: observe` let through.
    pub would_refuse: Option<Reason>,
    /// The code of the upstream's JSON-RPC error.
    pub error_code: Option<i32>,
    /// The size of the request's body.
    pub request_bytes: u64,
    /// The size of the body that the client got.
    pub response_bytes: u64,
    /// How many events the stream had.
    pub events: u64,
    /// How long the first event took.
    pub first_event_ms: Option<u64>,
    /// How long the exchange took.
    pub duration_ms: u64,
    /// The counts in the last `usage` object that the upstream reported.
    pub usage: Vec<(String, f64)>,
    /// The values that `log_attributes` names, as JSON text.
    pub attributes: Vec<(String, String)>,
}

impl<Text> Summary<Text> {
    /// The same record, with its text held in another way.
    pub fn map<Other>(self, convert: impl Fn(Text) -> Other + Copy) -> Summary<Other> {
        Summary {
            resource: self.resource.map(convert),
            protocol: self.protocol,
            binding: self.binding,
            version: self.version.map(convert),
            method: self.method.map(convert),
            family: self.family,
            tenant: self.tenant.map(convert),
            principal: self.principal.map(convert),
            task_id: self.task_id.map(convert),
            context_id: self.context_id.map(convert),
            task_state: self.task_state.map(convert),
            replica: self.replica.map(convert),
            affinity: self.affinity,
            outcome: self.outcome,
            status: self.status,
            reason: self.reason,
            message: self.message.map(convert),
            would_refuse: self.would_refuse,
            error_code: self.error_code,
            request_bytes: self.request_bytes,
            response_bytes: self.response_bytes,
            events: self.events,
            first_event_ms: self.first_event_ms,
            duration_ms: self.duration_ms,
            usage: self.usage,
            attributes: self.attributes,
        }
    }
}

/// The parts of a [`Summary`] that are counted along the way.
#[derive(Debug, Default)]
pub(super) struct Tally {
    pub outcome: Option<Outcome>,
    pub status: Option<u16>,
    pub affinity: Option<Affinity>,
    pub would_refuse: Option<Reason>,
    pub error_code: Option<i32>,
    pub task_state: Option<&'static str>,
    pub replica: Option<Arc<str>>,
    pub usage: Vec<(String, f64)>,
    pub request_bytes: usize,
    pub response_bytes: u64,
    pub events: u64,
    pub first_event_ms: Option<u64>,
}

impl super::Exchange {
    /// What the exchange has come to so far.
    pub fn summary(&self) -> Summary {
        self.borrowed_summary().map(Cow::into_owned)
    }

    /// The same without copies of its text, for a host that records every exchange.
    pub fn borrowed_summary(&self) -> Summary<Cow<'_, str>> {
        let (decision, tally) = (&self.decision, &self.tally);
        let refusal = decision.refusal();
        Summary {
            resource: self.resource().map(Cow::from),
            protocol: decision.protocol,
            binding: decision.binding,
            version: decision.version.map(Cow::from),
            method: decision.method().map(Cow::from),
            family: decision.family,
            tenant: self.caller.as_ref().map(|caller| caller.tenant().into()),
            principal: self.caller.as_ref().map(|caller| caller.subject().into()),
            task_id: decision.task_id().or(self.known.task.as_deref()).map(Cow::from),
            context_id: decision.context_id().or(self.known.context.as_deref()).map(Cow::from),
            task_state: tally.task_state.map(Cow::from),
            replica: tally.replica.as_deref().map(Cow::from),
            affinity: tally.affinity,
            outcome: self.outcome(),
            status: tally.status,
            reason: refusal.map(|refusal| refusal.reason),
            message: refusal.map(|refusal| refusal.to_string().into()),
            would_refuse: tally.would_refuse,
            error_code: tally.error_code,
            request_bytes: tally.request_bytes as u64,
            response_bytes: tally.response_bytes,
            events: tally.events,
            first_event_ms: tally.first_event_ms,
            usage: tally.usage.clone(),
            attributes: self.logged_attributes(),
            duration_ms: self.now_ms.saturating_sub(self.started_ms),
        }
    }

    /// How the exchange has gone so far.
    pub fn outcome(&self) -> Outcome {
        self.tally.outcome.unwrap_or(Outcome::Ok)
    }
}
