//! One request and its response, as a state machine that tells its host what to do.
//!
//! The files follow the request: `discovery` finds the endpoints, `access` checks the head and the caller, `reading`
//! judges the body, `routing` checks owners and picks a replica, and `relay` and `learning` carry the response back.
//! What only MCP needs along the way is in `mcp`, and what only middleware needs is in `embedded` and `unlisted`.

mod access;
mod discovery;
mod embedded;
mod inflate;
mod labels;
mod learning;
mod listing;
mod mcp;
mod output;
mod published;
mod reading;
mod relay;
mod routing;
mod step;
mod summary;
mod unlisted;

use alloc::boxed::Box;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;

pub(crate) use access::{OVERRIDE_HEADERS, TENANT_HEADERS};
pub use embedded::{MOUNT_HEADER, Triage};
pub use step::{Admission, Event, Fetched, Forward, Lane, ResponseHead, Start, Step};
pub use summary::{Affinity, Outcome, Summary};

use self::discovery::Search;
use self::embedded::Stray;
use self::learning::Known;
use self::mcp::Session;
use self::relay::Relay;
use self::routing::Route;
use self::summary::Tally;
use crate::a2a::{Endpoints, Listing};
use crate::decision::Decision;
use crate::engine::Engine;
use crate::http::HeaderEdit;
use crate::identity::Caller;
use crate::json::Scanner;
use crate::policy::Policy;
use crate::protocol::Opening;
use crate::refusal::{Reason, Refusal};
use crate::topology::{Replica, Topology};

/// One request and its response.
///
/// [`begin`](Self::begin) gives the first [`Step`]. The host takes it, passes what happened to
/// [`advance`](Self::advance), and so on until [`Step::Finish`].
///
/// ```
/// use agentwicket_core::ledger::MemoryLedger;
/// use agentwicket_core::{Engine, Event, Exchange, RequestHead, Start, Step, Topology};
///
/// let engine = Engine::from_json(r#"{"resources": [{"upstreams": ["http://a:9001"], "rpc_path": "/"}]}"#)?;
/// let mut ledger = MemoryLedger::new(MemoryLedger::DEFAULT_CAPACITY, 0x5eed);
/// let head = RequestHead { method: "POST", target: "/", headers: &[("content-type", b"application/json")] };
/// let mut request = Some(br#"{"jsonrpc":"2.0","id":1,"method":"tasks/get","params":{"id":"t1"}}"#);
/// let mut reply = Some(r#"{"jsonrpc":"2.0","id":1,"result":{"id":"t1","contextId":"c1"}}"#);
///
/// let (mut exchange, mut step) = Exchange::begin(&engine, &Topology::default(), Start::new(head, 0, 7));
/// loop {
///     let event = match step {
///         Step::ReadRequest { .. } => request.take().map_or(Event::RequestEnd, |body| Event::RequestChunk(body)),
///         Step::Admit(_) => Event::Admitted,
///         Step::Consult(consult) => Event::Consulted(ledger.consult(consult, 0)),
///         Step::Forward(_) => Event::ResponseHead { status: 200, headers: &[] },
///         Step::ReadResponse { .. } => reply.take().map_or(Event::ResponseEnd, |body| Event::ResponseChunk(body.into())),
///         Step::Reply { .. } => Event::Sent,
///         _ => break,
///     };
///     step = exchange.advance(event, 0);
/// }
/// assert_eq!(exchange.summary().context_id.as_deref(), Some("c1"));
/// assert_eq!(ledger.len(), 2);
/// # Ok::<(), agentwicket_core::ConfigError>(())
/// ```
#[derive(Debug)]
pub struct Exchange {
    /// The first resource stands in when the path is no resource's.
    policy: Arc<Policy>,
    has_resource: bool,
    replicas: Arc<[Arc<Replica>]>,
    endpoints: Arc<Endpoints>,
    endpoints_are_new: bool,
    can_fetch: bool,
    entropy: u128,
    started_ms: u64,
    now_ms: u64,

    phase: Phase,
    /// Reads the request, and then each reply or event.
    scanner: Scanner,
    decision: Decision<'static>,
    caller: Option<Arc<Caller>>,
    inbound: Inbound,
    stray: Option<Box<Stray>>,
    route: Route,
    known: Known,
    session: Session,
    relay: Relay,
    client_left: bool,
    tally: Tally,
}

#[derive(Debug)]
enum Phase {
    Discovering(Box<Search>),
    Reading(Opening),
    /// What should be the app's own request is being looked into.
    Peeking,
    Admitting,
    Routing,
    Listing(Box<Listing>),
    Forwarding,
    Relaying,
    /// The refusal goes out once the ledger has taken back what the exchange put there.
    Undoing(Refusal),
    /// The last output is on its way.
    Closing,
    Over {
        complete: bool,
    },
}

/// What is kept of the request's head.
#[derive(Debug, Default)]
struct Inbound {
    /// The path under the upstream's URL, and the query.
    suffix: String,
    /// How much of `suffix` is the endpoint's own path.
    endpoint_len: usize,
    upstream_headers: Vec<HeaderEdit>,
    /// Added to whichever response the client gets.
    response_headers: Vec<HeaderEdit>,
    /// Kept only where no public URL is set.
    host: Option<String>,
    if_none_match: Option<String>,
}

impl Exchange {
    /// Starts an exchange, and returns its first step.
    pub fn begin(engine: &Engine, topology: &Topology, start: Start<'_>) -> (Self, Step) {
        let (mount, found) = embedded::place(engine, &start.head);
        let policy = found.map_or(engine.first(), |(policy, _)| policy);
        let mut exchange = Self {
            policy: policy.clone(),
            has_resource: found.is_some(),
            replicas: match mount {
                "" => topology.replicas(policy).clone(),
                _ => [Arc::new(Replica::app(&[mount, &policy.prefix].concat()))].into(),
            },
            endpoints: topology.endpoints(policy).clone(),
            endpoints_are_new: false,
            can_fetch: start.can_fetch,
            entropy: start.entropy,
            started_ms: start.now_ms,
            now_ms: start.now_ms,
            phase: Phase::Closing,
            scanner: Scanner::new(&policy.limits),
            decision: Decision::default(),
            caller: None,
            inbound: Inbound::default(),
            stray: Stray::find(engine, topology, &start.head, found),
            route: Route::default(),
            known: Known::default(),
            session: Session::default(),
            relay: Relay::default(),
            client_left: false,
            tally: Tally::default(),
        };
        let step = exchange.open(&start.head, found.map(|(_, suffix)| suffix), start.identity);
        let step = step.unwrap_or_else(|refusal| exchange.fail(refusal));
        (exchange, step)
    }

    /// Takes what happened at `now_ms`, and returns the next step. An event that does not answer the last step fails
    /// the exchange with [`Reason::EngineFailed`].
    pub fn advance(&mut self, event: Event<'_>, now_ms: u64) -> Step {
        self.now_ms = now_ms;
        self.handle(event).unwrap_or_else(|refusal| self.fail(refusal))
    }

    /// What the request is. It is complete once the body has been read, and has the refusal if there is one.
    pub fn decision(&self) -> &Decision<'static> {
        &self.decision
    }

    /// The name of the resource that the request is for.
    pub fn resource(&self) -> Option<&str> {
        self.has_resource.then_some(&self.policy.name)
    }

    /// The caller, or the user that it acts for.
    pub fn caller(&self) -> Option<&Arc<Caller>> {
        self.caller.as_ref()
    }

    /// How many bytes of the upstream's output the exchange is holding.
    pub fn held_bytes(&self) -> usize {
        if let Phase::Listing(listing) = &self.phase { listing.held_bytes() } else { self.relay.held_bytes() }
    }

    pub(crate) fn take_discovery(&mut self) -> Option<(Arc<str>, Arc<Endpoints>)> {
        core::mem::take(&mut self.endpoints_are_new).then(|| (self.policy.name.clone(), self.endpoints.clone()))
    }

    fn handle(&mut self, event: Event<'_>) -> Result<Step, Refusal> {
        match (&self.phase, event) {
            (Phase::Over { complete }, _) => Ok(Step::Finish { complete: *complete }),
            (_, Event::ClientLeft) => self.on_client_left(),
            (Phase::Closing, _) => Ok(self.finish(true)),
            (_, Event::Overloaded) => {
                Err(Refusal::new(Reason::MemoryExhausted, "the gateway is out of memory for bodies; try again"))
            }

            (Phase::Discovering(_), Event::Fetched(responses)) => self.on_cards(responses),
            (Phase::Reading(_), Event::RequestChunk(chunk)) => self.on_request_chunk(chunk),
            (Phase::Reading(_), Event::RequestEnd) => self.on_request_end(),
            (Phase::Peeking, Event::RequestChunk(chunk)) => self.on_peeked(Some(chunk)),
            (Phase::Peeking, Event::Consulted(answers)) => self.on_stray_task(&answers),
            (Phase::Peeking, Event::RequestEnd) => self.on_peeked(None),
            (Phase::Reading(_) | Phase::Peeking, Event::TimedOut) => {
                Err(Refusal::new(Reason::RequestTimeout, "the body took too long to arrive"))
            }
            (Phase::Admitting, Event::Admitted) => self.on_admitted(),
            (Phase::Admitting, Event::Busy) => {
                Err(Refusal::new(Reason::TooManyCalls, "too many calls are running; try again"))
            }
            (Phase::Routing, Event::Consulted(answers)) => self.on_routes(answers),
            (Phase::Listing(_), Event::Consulted(answers)) => self.on_tasks_listed(answers),
            (Phase::Listing(_), Event::Fetched(responses)) => self.on_tasks_fetched(responses),
            (Phase::Peeking | Phase::Routing | Phase::Listing(_), Event::LedgerFailed) => Err(ledger_unavailable()),

            (Phase::Forwarding, Event::Unreachable) => self.on_unreachable(),
            (Phase::Forwarding, Event::ResponseHead { status, headers }) => self.on_response_head(status, headers),
            (Phase::Forwarding | Phase::Relaying, Event::TimedOut) => self.on_silence(),
            (Phase::Forwarding | Phase::Relaying, Event::Draining) => self.on_draining(),
            (Phase::Forwarding | Phase::Relaying, Event::UpstreamFailed) => {
                Err(Refusal::new(Reason::UpstreamFailed, "the replica broke off; it may have acted on the request"))
            }
            (Phase::Relaying, Event::ResponseChunk(chunk)) => self.on_response_chunk(chunk),
            (Phase::Relaying, Event::ResponseEnd) => self.on_response_end(),
            (Phase::Relaying, Event::Consulted(answers)) => self.on_recorded(Some(answers)),
            (Phase::Relaying, Event::LedgerFailed) => self.on_recorded(None),
            (Phase::Relaying, Event::Sent) => self.pump(),
            (Phase::Undoing(refusal), _) => Err(refusal.clone()),
            _ => Err(misuse()),
        }
    }
}

fn ledger_unavailable() -> Refusal {
    Refusal::new(Reason::LedgerUnavailable, "the ledger cannot be reached; try again")
}

fn misuse() -> Refusal {
    Refusal::new(Reason::EngineFailed, "the host answered a step with an event that does not fit it")
}
