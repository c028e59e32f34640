//! Steps and events as plain data.

/// Declares [`Step`](agentwicket_core::Step), [`Event`](agentwicket_core::Event) and their parts, with conversions
/// that know nothing of what drives the exchange.
///
/// `record` is the attribute for a struct, `options` that for a struct whose optional fields may be left out, and
/// `choice` that for an enum. The module must have the types of [`ledger_types!`] and these in scope:
///
/// - `Body`: bytes, which are `AsRef<[u8]>` and convert to and from [`Bytes`](agentwicket_core::Bytes);
/// - `HeaderList`: a newtype of [`HeaderLines`](crate::HeaderLines).
#[macro_export]
macro_rules! exchange_types {
    (record: #[$($record:tt)*], options: #[$($options:tt)*], choice: #[$($choice:tt)*]) => {
        use $crate::{Error, core as engine};

        /// What the host is to do next.
        #[$($choice)*]
        #[derive(Clone, Debug, PartialEq)]
        pub enum Step {
            /// Read on in the request's body, and keep it for forwarding.
            ReadRequest { timeout_ms: i64 },
            /// Take one of `limit` places in this resource and lane, and hold it until the exchange ends.
            Admit { resource: String, lane: String, limit: u32 },
            /// Run these operations on the ledger.
            Consult { consult: Consult },
            /// Send the request, in place of any earlier one.
            Forward { request: UpstreamRequest },
            /// Wait for more of the upstream's response.
            ReadResponse { timeout_ms: Option<i64> },
            /// Send all these requests, and read each response whole.
            Fetch { requests: Vec<UpstreamRequest>, max_bytes: i64 },
            /// Send this whole response.
            Reply { head: ResponseHead, body: Body },
            /// Send this head now; the body follows.
            Respond { head: ResponseHead },
            /// Write and flush these bytes.
            Emit { data: Body },
            /// Hand the request to the app untouched, with any body that was read; the exchange is over.
            Bypass {},
            /// End the response, or break it off if it is not complete; the exchange is over.
            Finish { complete: bool },
        }

        /// What happened when the host took a step.
        #[$($choice)*]
        #[derive(Clone, Debug, PartialEq)]
        pub enum Event {
            /// More of the request's body.
            RequestChunk { data: Body },
            /// The request's body is over.
            RequestEnd {},
            /// There was a place.
            Admitted {},
            /// There was no place.
            Busy {},
            /// The ledger's answers, one for each operation.
            Consulted { answers: Vec<Answer> },
            /// The ledger could not be reached.
            LedgerFailed {},
            /// The replica could not be connected to, so it has seen nothing of the request.
            Unreachable {},
            /// The head of the upstream's response, without its hop-by-hop headers.
            ResponseHead { status: u16, headers: HeaderList },
            /// More of the upstream's body.
            ResponseChunk { data: Body },
            /// The upstream's body is over.
            ResponseEnd {},
            /// The upstream broke off, perhaps after it received the request.
            UpstreamFailed {},
            /// The response to each request of a fetch, where there was one that was not too large.
            Fetched { responses: Vec<Option<FetchedResponse>> },
            /// The output was handed to the client.
            Sent {},
            /// The step's time ran out.
            TimedOut {},
            /// The client closed its connection or stream.
            ClientLeft {},
            /// The host is shutting down.
            Draining {},
            /// The host has no memory to spare for this exchange.
            Overloaded {},
        }

        /// A request for a replica: the client's own, with these changes.
        #[$($record)*]
        #[derive(Clone, Debug, PartialEq)]
        pub struct UpstreamRequest {
            /// Where it goes.
            pub replica: Replica,
            /// The HTTP method, where it is not the client's.
            pub method: Option<String>,
            /// The path and query to ask for at the replica's origin.
            pub target: String,
            /// Changes to the client's headers, in order.
            pub headers: Vec<HeaderEdit>,
            /// The body, where it is not the client's.
            pub body: Option<Body>,
            /// How long to wait for the response.
            pub timeout_ms: i64,
        }

        /// The head of the response that the client gets.
        #[$($record)*]
        #[derive(Clone, Debug, PartialEq)]
        pub struct ResponseHead {
            /// The HTTP status.
            pub status: u16,
            /// Whether `headers` change the upstream's headers, rather than start from none.
            pub relayed: bool,
            /// The changes, in order.
            pub headers: Vec<HeaderEdit>,
        }

        /// Replaces every line of a header with one value, or with none.
        #[$($record)*]
        #[derive(Clone, Debug, PartialEq)]
        pub struct HeaderEdit {
            /// The name, in lower case.
            pub name: String,
            /// The new value.
            pub value: Option<String>,
        }

        /// The whole response to one request of a fetch.
        #[$($record)*]
        #[derive(Clone, Debug, PartialEq)]
        pub struct FetchedResponse {
            /// The HTTP status.
            pub status: u16,
            /// The body.
            pub body: Body,
            /// Its `content-encoding`, if the body is still compressed.
            pub encoding: Option<String>,
        }

        /// One running copy of an agent or server.
        #[$($record)*]
        #[derive(Clone, Debug, PartialEq)]
        pub struct Replica {
            /// Its base URL.
            pub url: String,
            /// What routes call it.
            pub name: String,
            /// The `ip:port` to connect to, where that is not found by resolving the URL's host.
            pub address: Option<String>,
            /// Whether it takes new work.
            pub healthy: bool,
            /// Whether it gets new work only when no other healthy replica can.
            pub standby: bool,
        }

        /// What the host made of a request's credentials.
        #[$($choice)*]
        #[derive(Clone, Debug, PartialEq)]
        pub enum Identity {
            /// None were sent.
            Anonymous {},
            /// They were not accepted. The message reaches the client, so it must not quote them.
            Rejected { message: String },
            /// They could not be checked.
            Unavailable {},
            /// They name this caller.
            Verified { caller: Caller },
        }

        /// A verified caller. Its issuer, tenant and subject decide what it owns.
        #[$($options)*]
        #[derive(Clone, Debug, PartialEq)]
        pub struct Caller {
            /// Who vouches for the caller.
            pub issuer: String,
            /// The caller's tenant.
            pub tenant: String,
            /// The caller's name.
            pub subject: String,
            /// What the caller may do with resources.
            pub scopes: Option<Vec<String>>,
            /// What the caller may do in the admin API.
            pub roles: Option<Vec<String>>,
        }

        /// JavaScript has no unsigned 64-bit number.
        fn signed(number: impl TryInto<i64>) -> i64 {
            number.try_into().unwrap_or(i64::MAX)
        }

        fn header_edits(edits: Vec<engine::HeaderEdit>) -> Vec<HeaderEdit> {
            let edit = |it: engine::HeaderEdit| HeaderEdit { name: it.name.into(), value: it.value.map(Into::into) };
            edits.into_iter().map(edit).collect()
        }

        impl TryFrom<engine::Step> for Step {
            type Error = Error;

            fn try_from(step: engine::Step) -> std::result::Result<Self, Error> {
                use engine::Step as Given;
                Ok(match step {
                    Given::ReadRequest { timeout_ms } => Self::ReadRequest { timeout_ms: signed(timeout_ms) },
                    Given::Admit(engine::Admission { resource, lane, limit }) => {
                        Self::Admit { resource: resource.to_string(), lane: lane.as_str().into(), limit }
                    }
                    Given::Consult(consult) => Self::Consult { consult: consult.try_into()? },
                    Given::Forward(request) => Self::Forward { request: request.into() },
                    Given::ReadResponse { timeout_ms } => Self::ReadResponse { timeout_ms: timeout_ms.map(signed) },
                    Given::Fetch { requests, max_bytes } => Self::Fetch {
                        requests: requests.into_iter().map(Into::into).collect(),
                        max_bytes: signed(max_bytes),
                    },
                    Given::Reply { head, body } => Self::Reply { head: head.into(), body: body.into() },
                    Given::Respond(head) => Self::Respond { head: head.into() },
                    Given::Emit(data) => Self::Emit { data: data.into() },
                    Given::Bypass => Self::Bypass {},
                    Given::Finish { complete } => Self::Finish { complete },
                    _ => return Err(Error::unknown("step")),
                })
            }
        }

        impl Event {
            /// Lends the core's form of the event, which borrows request chunks and headers.
            pub fn with<T>(self, take: impl FnOnce(engine::Event<'_>) -> T) -> T {
                use engine::Event as Taken;
                match self {
                    Self::RequestChunk { data } => take(Taken::RequestChunk(data.as_ref())),
                    Self::RequestEnd {} => take(Taken::RequestEnd),
                    Self::Admitted {} => take(Taken::Admitted),
                    Self::Busy {} => take(Taken::Busy),
                    Self::Consulted { answers } => take(Taken::Consulted(answers.into_iter().map(Into::into).collect())),
                    Self::LedgerFailed {} => take(Taken::LedgerFailed),
                    Self::Unreachable {} => take(Taken::Unreachable),
                    Self::ResponseHead { status, headers } => {
                        take(Taken::ResponseHead { status, headers: &headers.0.lines() })
                    }
                    Self::ResponseChunk { data } => take(Taken::ResponseChunk(data.into())),
                    Self::ResponseEnd {} => take(Taken::ResponseEnd),
                    Self::UpstreamFailed {} => take(Taken::UpstreamFailed),
                    Self::Fetched { responses } => {
                        take(Taken::Fetched(responses.into_iter().map(|response| response.map(Into::into)).collect()))
                    }
                    Self::Sent {} => take(Taken::Sent),
                    Self::TimedOut {} => take(Taken::TimedOut),
                    Self::ClientLeft {} => take(Taken::ClientLeft),
                    Self::Draining {} => take(Taken::Draining),
                    Self::Overloaded {} => take(Taken::Overloaded),
                }
            }
        }

        impl From<FetchedResponse> for engine::Fetched {
            fn from(FetchedResponse { status, body, encoding }: FetchedResponse) -> Self {
                Self { status, encoding, body: body.into() }
            }
        }

        impl From<engine::Forward> for UpstreamRequest {
            fn from(request: engine::Forward) -> Self {
                Self {
                    replica: engine::Replica::clone(&request.replica).into(),
                    method: request.method.map(Into::into),
                    target: request.target,
                    headers: header_edits(request.headers),
                    body: request.body.map(Into::into),
                    timeout_ms: signed(request.timeout_ms),
                }
            }
        }

        impl From<engine::ResponseHead> for ResponseHead {
            fn from(head: engine::ResponseHead) -> Self {
                Self { status: head.status, relayed: head.relayed, headers: header_edits(head.headers) }
            }
        }

        impl From<engine::Replica> for Replica {
            fn from(replica: engine::Replica) -> Self {
                let engine::Replica { url, name, address, healthy, standby, .. } = replica;
                Self { url, name: name.to_string(), address, healthy, standby }
            }
        }

        impl From<Replica> for engine::Replica {
            fn from(Replica { url, name, address, healthy, standby }: Replica) -> Self {
                let mut replica = Self::new(&url);
                (replica.name, replica.address) = (name.into(), address);
                (replica.healthy, replica.standby) = (healthy, standby);
                replica
            }
        }

        impl From<Identity> for engine::Identity {
            fn from(identity: Identity) -> Self {
                match identity {
                    Identity::Anonymous {} => Self::Anonymous,
                    Identity::Rejected { message } => Self::Rejected(message),
                    Identity::Unavailable {} => Self::Unavailable,
                    Identity::Verified { caller } => Self::Verified(
                        engine::Caller::new(caller.issuer, caller.tenant, caller.subject)
                            .with_scopes(caller.scopes.unwrap_or_default())
                            .with_roles(caller.roles.unwrap_or_default())
                            .into(),
                    ),
                }
            }
        }

        impl From<&engine::Caller> for Caller {
            fn from(caller: &engine::Caller) -> Self {
                Self {
                    issuer: caller.issuer().into(),
                    tenant: caller.tenant().into(),
                    subject: caller.subject().into(),
                    scopes: Some(caller.scopes().into()),
                    roles: Some(caller.roles().into()),
                }
            }
        }
    };
}
