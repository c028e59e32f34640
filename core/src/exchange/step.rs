//! The conversation between an exchange and its host: each [`Step`] is answered by one [`Event`].

use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;

use bytes::Bytes;

use crate::http::{Header, HeaderEdit, RequestHead};
use crate::identity::Identity;
use crate::ledger::{Answer, Consult};
use crate::topology::Replica;

/// What an exchange starts from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Start<'a> {
    /// The request's head.
    pub head: RequestHead<'a>,
    /// What the host made of the request's credentials.
    pub identity: Identity,
    /// The time in milliseconds since the Unix epoch.
    pub now_ms: u64,
    /// Fresh, unguessable bits. They spread new work, and become session IDs and page tokens.
    pub entropy: u128,
    /// Whether the host can carry out [`Step::Fetch`], and more than one [`Step::Forward`].
    pub can_fetch: bool,
}

impl<'a> Start<'a> {
    /// A request with no credentials, on a host that can fetch.
    pub fn new(head: RequestHead<'a>, now_ms: u64, entropy: u128) -> Self {
        Self { head, identity: Identity::Anonymous, now_ms, entropy, can_fetch: true }
    }
}

/// What the host is to do next.
///
/// Any step but [`Step::Consult`] may also be answered with [`Event::ClientLeft`] or [`Event::Overloaded`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Step {
    /// Read on in the request's body, and keep it for forwarding: [`Event::RequestChunk`], [`Event::RequestEnd`] or
    /// [`Event::TimedOut`].
    ReadRequest {
        /// How long to wait.
        timeout_ms: u64,
    },
    /// Take a place, and hold it until the exchange ends: [`Event::Admitted`], or [`Event::Busy`] at once.
    Admit(Admission),
    /// Run these operations on the ledger: [`Event::Consulted`] or [`Event::LedgerFailed`].
    Consult(Consult),
    /// Send the request: [`Event::Unreachable`] if none of it was sent, and otherwise as [`Step::ReadResponse`].
    /// It replaces any earlier upstream request. If no body was read, the body is relayed as it comes.
    Forward(Forward),
    /// Wait for the upstream: [`Event::ResponseHead`], then [`Event::ResponseChunk`] and [`Event::ResponseEnd`]; or
    /// [`Event::UpstreamFailed`], [`Event::TimedOut`] or [`Event::Draining`].
    ReadResponse {
        /// How long to wait. `None` is without end.
        timeout_ms: Option<u64>,
    },
    /// Send all these requests, and read each response whole: [`Event::Fetched`].
    Fetch {
        /// The requests.
        requests: Vec<Forward>,
        /// The largest body to accept for each.
        max_bytes: usize,
    },
    /// Send this whole response, with its `content-length`: [`Event::Sent`].
    Reply {
        /// Its head.
        head: ResponseHead,
        /// Its body.
        body: Bytes,
    },
    /// Send this head now; the body follows in [`Step::Emit`]: [`Event::Sent`].
    Respond(ResponseHead),
    /// Write and flush these bytes, waiting for a slow client: [`Event::Sent`].
    Emit(Bytes),
    /// The request is not the protocol's. Hand it to the app untouched, with any body that was read; the exchange is
    /// over. Only an `embedded` engine says this.
    Bypass,
    /// Close the upstream request and end the response; the exchange is over.
    Finish {
        /// Whether the response is whole. If not, the host breaks it off so that the client can tell.
        complete: bool,
    },
}

/// What happened when the host took a [`Step`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// More of the request's body.
    RequestChunk(&'a [u8]),
    /// The request's body is over.
    RequestEnd,
    /// There was a place.
    Admitted,
    /// There was no place.
    Busy,
    /// The ledger's answers, one for each operation. What they wrote is stored.
    Consulted(Vec<Answer>),
    /// The ledger could not be reached.
    LedgerFailed,
    /// The replica could not be connected to, so it has seen nothing of the request.
    Unreachable,
    /// The head of the upstream's response, without its hop-by-hop headers.
    ResponseHead {
        /// The HTTP status.
        status: u16,
        /// Every header line.
        headers: &'a [Header<'a>],
    },
    /// More of the upstream's body.
    ResponseChunk(Bytes),
    /// The upstream's body is over.
    ResponseEnd,
    /// The upstream broke off, perhaps after it received the request.
    UpstreamFailed,
    /// The response to each request of a fetch, in order. `None` where there was none, or it was too large.
    Fetched(Vec<Option<Fetched>>),
    /// The output was handed to the client.
    Sent,
    /// The step's time ran out.
    TimedOut,
    /// The client closed its connection or stream. Say so once.
    ClientLeft,
    /// The host is shutting down, so a stream should end at its next boundary. Say so once.
    Draining,
    /// The host has no memory to spare for this exchange.
    Overloaded,
}

/// A request for a replica: the client's own, with these changes. The host sets `host` from the replica's URL,
/// unless `headers` does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Forward {
    /// Where it goes.
    pub replica: Arc<Replica>,
    /// The path and query to ask for there.
    pub target: String,
    /// The HTTP method, where it is not the client's.
    pub method: Option<&'static str>,
    /// Changes to the client's headers, in order.
    pub headers: Vec<HeaderEdit>,
    /// The body, where it is not the client's.
    pub body: Option<Bytes>,
    /// How long to wait for the response.
    pub timeout_ms: u64,
}

/// The whole response to one request of a [`Step::Fetch`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fetched {
    /// The HTTP status.
    pub status: u16,
    /// Its `content-encoding`, if any. The engine inflates the body.
    pub encoding: Option<String>,
    /// The body.
    pub body: Bytes,
}

/// The head of the response that the client gets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResponseHead {
    /// The HTTP status.
    pub status: u16,
    /// Whether `headers` change the upstream's headers, rather than start from none.
    pub relayed: bool,
    /// The changes, in order.
    pub headers: Vec<HeaderEdit>,
}

/// One of a limited number of places. The host counts them for each resource and lane.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Admission {
    /// The resource's name.
    pub resource: Arc<str>,
    /// Which count is meant.
    pub lane: Lane,
    /// How many places there are.
    pub limit: u32,
}

crate::named_enum! {
    /// Exchanges that share a limit on how many run at once.
    Lane {
        /// Calls, up to `max_concurrency`.
        Call = "call",
        /// Streams that only listen, up to `max_listeners`.
        Listen = "listen",
    }
}
