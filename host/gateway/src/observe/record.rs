//! The record of one exchange: compact while it waits or is stored, and JSON for whoever reads it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;
use std::{fmt, iter};

use agentwicket_core::{Outcome, Summary};
use chrono::{DateTime, SecondsFormat};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Number;
use serde_json::value::RawValue;

use super::trace::Trace;

/// The first byte of each stored batch. The rest is postcard, which has no field names, so any change to
/// [`Operation`] or [`Facts`] needs a new version. Enums are stored by name, so the core's may grow.
pub const FORMAT: u8 = 1;
/// Clients choose some of the text, and a record must stay small.
const MAX_TEXT_BYTES: usize = 256;

/// What is stored.
#[derive(Debug, Serialize, Deserialize)]
pub struct Operation<'a> {
    pub id: Id,
    request_id: Option<&'a str>,
    pub facts: Facts<'a>,
    usage: Vec<(&'a str, f64)>,
}

/// Orders operations by when they ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Id {
    pub ended_us: u64,
    pub serial: u32,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Facts<'a> {
    /// The ID of a resource made through the API, or the name of one in the config file.
    pub resource_id: Option<&'a str>,
    /// From the request's `traceparent`.
    trace_id: Option<&'a str>,
    pub tenant_id: Option<&'a str>,
    principal_id: Option<&'a str>,
    task_id: Option<&'a str>,
    context_id: Option<&'a str>,
    task_state: Option<&'a str>,
    pub protocol: Option<&'a str>,
    binding: Option<&'a str>,
    version: Option<&'a str>,
    /// Null unless it is the protocol's or in `extra_methods`.
    pub method: Option<&'a str>,
    /// `ok`, `refused`, `upstream_error`, `failed`, `client_closed`, `drained` or `bypassed`.
    pub outcome: &'a str,
    /// The HTTP status that the client got.
    pub status: Option<u16>,
    /// The gateway's reason code, or `jsonrpc_error` or `http_error` for an upstream's own error.
    pub error_type: Option<&'a str>,
    /// The code of the upstream's JSON-RPC error.
    error_code: Option<i32>,
    /// Why the gateway refused or failed.
    message: Option<&'a str>,
    /// What `ownership: observe` let through.
    pub would_refuse: Option<&'a str>,
    /// How the replica was chosen: `new`, `hit`, `miss` or `moved`.
    pub affinity: Option<&'a str>,
    pub latency_ms: f64,
    pub first_event_ms: Option<u64>,
    events: u64,
    pub request_bytes: u64,
    pub response_bytes: u64,
}

/// What only the operator's own log gets: a replica's name is an internal address, and an attribute may be payload.
#[derive(Debug, Serialize, Deserialize)]
pub struct Private<'a> {
    replica: Option<&'a str>,
    attributes: Vec<(&'a str, &'a str)>,
}

/// One exchange.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Operation")]
pub struct Shown<'a> {
    /// Later operations have greater IDs.
    id: String,
    /// When it ended, in RFC 3339.
    created_at: String,
    /// The request's `X-Request-Id`, or else `id`.
    request_id: String,
    #[serde(flatten)]
    facts: Facts<'a>,
    /// The counts that the upstream reported, such as tokens used.
    usage: BTreeMap<&'a str, Number>,
}

#[derive(Debug, Serialize)]
pub struct Logged<'a> {
    #[serde(flatten)]
    shown: Shown<'a>,
    replica: Option<&'a str>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    attributes: BTreeMap<&'a str, &'a RawValue>,
}

impl<'a> Operation<'a> {
    pub fn new(id: Id, summary: &'a Summary<Cow<'_, str>>, trace: &'a Trace, latency: Duration) -> Self {
        let clipped = |text: &'a Option<Cow<'_, str>>| text.as_deref().map(clip);
        let upstream_error = if summary.error_code.is_some() { "jsonrpc_error" } else { "http_error" };
        let upstream_error = (summary.outcome == Outcome::UpstreamError).then_some(upstream_error);
        let facts = Facts {
            resource_id: summary.resource.as_deref(),
            trace_id: trace.trace_id(),
            tenant_id: summary.tenant.as_deref(),
            principal_id: clipped(&summary.principal),
            task_id: clipped(&summary.task_id),
            context_id: clipped(&summary.context_id),
            task_state: summary.task_state.as_deref(),
            protocol: summary.protocol.map(|it| it.as_str()),
            binding: summary.binding.map(|it| it.as_str()),
            version: summary.version.as_deref(),
            method: summary.method.as_deref(),
            outcome: summary.outcome.as_str(),
            status: summary.status,
            error_type: summary.reason.map(|it| it.as_str()).or(upstream_error),
            error_code: summary.error_code,
            message: clipped(&summary.message),
            would_refuse: summary.would_refuse.map(|it| it.as_str()),
            affinity: summary.affinity.map(|it| it.as_str()),
            latency_ms: latency.as_micros() as f64 / 1e3,
            first_event_ms: summary.first_event_ms,
            events: summary.events,
            request_bytes: summary.request_bytes,
            response_bytes: summary.response_bytes,
        };
        let usage = summary.usage.iter().map(|(name, count)| (&**name, *count)).collect();
        Self { id, request_id: trace.request_id(), facts, usage }
    }

    pub fn is_by(&self, principal: &str) -> bool {
        self.facts.principal_id == Some(clip(principal))
    }

    /// Drops the caller's name, and all that leads to them or that they may have written.
    pub fn anonymize(&mut self) {
        let Facts { principal_id, trace_id, task_id, context_id, message, .. } = &mut self.facts;
        for text in [principal_id, trace_id, task_id, context_id, message, &mut self.request_id] {
            *text = None;
        }
    }

    pub fn show(self) -> Shown<'a> {
        let number = |count: f64| {
            let whole = count as i64;
            if whole as f64 == count { Some(whole.into()) } else { Number::from_f64(count) }
        };
        let id = self.id.to_string();
        Shown {
            created_at: timestamp(Duration::from_micros(self.id.ended_us)),
            request_id: self.request_id.unwrap_or(&id).into(),
            id,
            facts: self.facts,
            usage: self.usage.into_iter().filter_map(|(name, count)| Some((name, number(count)?))).collect(),
        }
    }
}

impl<'a> Private<'a> {
    pub fn new(summary: &'a Summary<Cow<'_, str>>) -> Self {
        let attributes = summary.attributes.iter().map(|(name, json)| (&**name, &**json)).collect();
        Self { replica: summary.replica.as_deref(), attributes }
    }

    pub fn beside(self, operation: Operation<'a>) -> Logged<'a> {
        let attribute = |(name, json)| Some((name, serde_json::from_str(json).ok()?));
        let attributes = self.attributes.into_iter().filter_map(attribute).collect();
        Logged { shown: operation.show(), replica: self.replica, attributes }
    }
}

impl Id {
    pub fn parse(text: &str) -> Option<Self> {
        let number = u128::from_str_radix(text, 16).ok().filter(|_| text.len() == 24)?;
        Some(Self { ended_us: (number >> 32) as u64, serial: number as u32 })
    }
}

impl fmt::Display for Id {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:016x}{:08x}", self.ended_us, self.serial)
    }
}

fn clip(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
}

pub fn timestamp(since_epoch: Duration) -> String {
    (DateTime::UNIX_EPOCH + since_epoch).to_rfc3339_opts(SecondsFormat::Millis, true)
}

pub fn write(value: &impl Serialize, bytes: &mut Vec<u8>) {
    // Only a full writer or a sequence of unknown length fails, and there is neither.
    postcard::to_io(value, bytes).ok();
}

/// Takes the first of the values that were written one after another, with its own bytes.
pub fn take<'a, T: Deserialize<'a>>(bytes: &mut &'a [u8]) -> Option<(T, &'a [u8])> {
    let (value, rest) = postcard::take_from_bytes(bytes).ok()?;
    Some((value, bytes.split_off(..bytes.len() - rest.len())?))
}

pub fn read<'a, T: Deserialize<'a>>(mut bytes: &'a [u8]) -> impl Iterator<Item = T> {
    iter::from_fn(move || Some(take(&mut bytes)?.0))
}

/// The values in a stored batch. One that a newer gateway wrote in its own format has none.
pub fn read_stored<'a, T: Deserialize<'a>>(batch: &'a [u8]) -> impl Iterator<Item = T> {
    read(batch.strip_prefix(&[FORMAT]).unwrap_or_default())
}
