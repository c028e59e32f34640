//! Why a request was refused, and how each protocol says so.

use alloc::borrow::Cow;
use alloc::format;
use core::fmt;

use crate::json::{Problem, ScanError};

/// The engine's answer to traffic that it will not carry.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refusal {
    /// The stable code.
    pub reason: Reason,
    /// The cause, for a person. It never quotes the request, so it is safe to log.
    pub message: Cow<'static, str>,
    /// Where in the body the fault lies.
    pub offset: Option<usize>,
}

impl Refusal {
    pub(crate) fn new(reason: Reason, message: impl Into<Cow<'static, str>>) -> Self {
        Self { reason, message: message.into(), offset: None }
    }

    pub(crate) fn at(self, offset: impl Into<Option<usize>>) -> Self {
        Self { offset: offset.into(), ..self }
    }

    pub(crate) fn is_truncation(&self) -> bool {
        self.message == Self::from(ScanError { problem: Problem::Truncated, offset: 0 }).message
    }

    pub(crate) fn too_large(limit: usize) -> Self {
        Self::new(Reason::BodyTooLarge, format!("the body is larger than the limit of {limit} bytes"))
    }

    /// Foreign and unknown tasks share this one refusal, so that nothing tells them apart.
    pub(crate) fn task_not_found() -> Self {
        Self::new(Reason::TaskNotFound, "Task not found")
    }
}

pub(crate) fn unknown_path() -> Refusal {
    Refusal::new(Reason::UnknownPath, "no endpoint is at this path; the Agent Card or the config says where they are")
}

impl From<ScanError> for Refusal {
    #[cold]
    fn from(ScanError { problem, offset }: ScanError) -> Self {
        let refusal = match problem {
            Problem::Unexpected { found: 0x1f, .. } if offset == 0 => {
                Self::new(Reason::CompressedBody, "the body must not be compressed, but it looks like gzip")
            }
            Problem::Unexpected { found: 0x00 | 0xfe | 0xff, .. } if offset <= 1 => {
                Self::new(Reason::UnsupportedCharset, "the body must be UTF-8, but it looks like UTF-16")
            }
            Problem::Utf8 => Self::new(Reason::InvalidUtf8, "the body is not valid UTF-8"),
            _ if problem.is_limit() => Self::new(Reason::StructureLimit, format!("the JSON is too complex: {problem}")),
            _ => Self::new(Reason::InvalidJson, format!("the body is not valid JSON: {problem}")),
        };
        refusal.at(offset)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)?;
        self.offset.map_or(Ok(()), |offset| write!(out, " (at byte {offset})"))
    }
}

pub(crate) mod code {
    pub const PARSE_ERROR: i32 = -32700;
    pub const INVALID_REQUEST: i32 = -32600;
    pub const METHOD_NOT_FOUND: i32 = -32601;
    pub const INVALID_PARAMS: i32 = -32602;
    pub const INTERNAL_ERROR: i32 = -32603;
    pub const TASK_NOT_FOUND: i32 = -32001;
    pub const CONTENT_TYPE_NOT_SUPPORTED: i32 = -32005;
    pub const INVALID_AGENT_RESPONSE: i32 = -32006;
    pub const VERSION_NOT_SUPPORTED: i32 = -32009;
    pub const HEADER_MISMATCH: i32 = -32020;
    // The protocols assign nothing to these, and MCP asks a gateway to keep out of the reserved range.
    pub const UNAUTHENTICATED: i32 = -31401;
    pub const FORBIDDEN: i32 = -31403;
    pub const TOO_MANY_REQUESTS: i32 = -31429;
}

/// Whether the call itself is at fault. A2A's JSON-RPC binding answers those with HTTP 200, as the SDKs do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Layer {
    Call,
    Http,
}

macro_rules! reasons {
    ($($(#[$doc:meta])* $variant:ident = $text:literal, $code:ident, $status:literal, $layer:ident;)*) => {
        crate::named_enum! {
            /// The stable code of a refusal, as sent in the `x-agentwicket-reason` header.
            Reason { $($(#[$doc])* $variant = $text,)* }
        }

        impl Reason {
            /// The JSON-RPC error code. MCP has its own in place of A2A's.
            pub const fn code(self) -> i32 {
                match self {
                    $(Self::$variant => code::$code,)*
                }
            }

            /// The HTTP status, where the binding does not answer a bad call with 200.
            pub const fn status(self) -> u16 {
                match self {
                    $(Self::$variant => $status,)*
                }
            }

            /// The counter of Envoy's A2A filter that a refusal with this reason adds to.
            pub const fn counter(self) -> Option<&'static str> {
                match self {
                    Self::MethodNotAllowed | Self::UnsupportedContentType | Self::UnknownPath => Some("requests_rejected"),
                    Self::InvalidJson | Self::InvalidUtf8 | Self::StructureLimit => Some("invalid_json"),
                    Self::CompressedBody | Self::UnsupportedCharset | Self::AmbiguousKey => Some("invalid_json"),
                    Self::InvalidEnvelope | Self::Batch => Some("invalid_json"),
                    Self::BodyTooLarge => Some("body_too_large"),
                    _ => None,
                }
            }

            pub(crate) const fn layer(self) -> Layer {
                match self {
                    $(Self::$variant => Layer::$layer,)*
                }
            }
        }
    };
}

reasons! {
    /// The body breaks RFC 8259.
    InvalidJson = "invalid_json", PARSE_ERROR, 400, Call;
    /// The body has bytes that are not UTF-8.
    InvalidUtf8 = "invalid_utf8", PARSE_ERROR, 400, Call;
    /// The JSON is past a limit on nesting, values or length.
    StructureLimit = "structure_limit", INVALID_REQUEST, 400, Call;
    /// The body is past `max_request_bytes`.
    BodyTooLarge = "body_too_large", INVALID_REQUEST, 413, Http;
    /// The body is not declared to be JSON.
    UnsupportedContentType = "unsupported_content_type", CONTENT_TYPE_NOT_SUPPORTED, 400, Call;
    /// The body is in UTF-16 or another encoding.
    UnsupportedCharset = "unsupported_charset", CONTENT_TYPE_NOT_SUPPORTED, 400, Call;
    /// The body is compressed.
    CompressedBody = "compressed_body", CONTENT_TYPE_NOT_SUPPORTED, 400, Call;
    /// The body is an array of calls.
    Batch = "batch", INVALID_REQUEST, 400, Call;
    /// The body is JSON, but not a JSON-RPC 2.0 request.
    InvalidEnvelope = "invalid_envelope", INVALID_REQUEST, 400, Call;
    /// The call has no `id`.
    MissingId = "missing_id", INVALID_REQUEST, 400, Call;
    /// Keys collide, or one is a near-spelling of a field that the engine acts on.
    AmbiguousKey = "ambiguous_key", INVALID_REQUEST, 400, Call;
    /// The path could be read in two ways.
    AmbiguousPath = "ambiguous_path", INVALID_REQUEST, 400, Http;
    /// A header that the engine acts on is repeated or malformed.
    InvalidHeader = "invalid_header", INVALID_REQUEST, 400, Http;
    /// The method is neither the protocol's nor in `extra_methods`.
    UnknownMethod = "unknown_method", METHOD_NOT_FOUND, 404, Call;
    /// The method belongs to an older version than the one stated.
    MethodNotInVersion = "method_not_in_version", METHOD_NOT_FOUND, 404, Call;
    /// The version that was stated, or that a missing header implies, is not served or lacks the method.
    UnsupportedVersion = "unsupported_version", VERSION_NOT_SUPPORTED, 400, Call;
    /// A required parameter is missing, or one has the wrong type.
    InvalidParams = "invalid_params", INVALID_PARAMS, 400, Call;
    /// The path, query and body name different tasks or tenants.
    ConflictingIds = "conflicting_ids", INVALID_PARAMS, 400, Call;
    /// A webhook URL is neither public HTTPS nor in `webhook_allowlist`.
    WebhookNotAllowed = "webhook_not_allowed", INVALID_PARAMS, 400, Call;
    /// An MCP request does not accept both JSON and an event stream.
    NotAcceptable = "not_acceptable", INVALID_REQUEST, 406, Http;
    /// An MCP header that repeats part of the body is missing, or differs from it.
    HeaderMismatch = "header_mismatch", HEADER_MISMATCH, 400, Http;
    /// A stateless MCP request does not state its revision and the client's capabilities.
    MissingMetadata = "missing_metadata", INVALID_PARAMS, 400, Http;
    /// The MCP session is unknown, has ended, or is another caller's.
    SessionNotFound = "session_not_found", INVALID_REQUEST, 404, Http;
    /// The tool, prompt or resource is not in its allowlist.
    UnknownName = "unknown_name", INVALID_PARAMS, 400, Call;
    /// A server could normalise the URI to another.
    UnstableUri = "unstable_uri", INVALID_PARAMS, 400, Call;
    /// An argument is missing, ambiguous or against a rule in `tool_rules`.
    ArgumentDenied = "argument_denied", INVALID_PARAMS, 400, Call;
    /// No endpoint is at this path.
    UnknownPath = "unknown_path", METHOD_NOT_FOUND, 404, Http;
    /// The endpoint does not take this HTTP method.
    MethodNotAllowed = "method_not_allowed", INVALID_REQUEST, 405, Http;
    /// The `Host` is not one of this gateway's names.
    ForeignHost = "foreign_host", FORBIDDEN, 403, Http;
    /// The `Origin` is not in `allowed_origins`.
    ForeignOrigin = "foreign_origin", FORBIDDEN, 403, Http;
    /// No token or API key was sent.
    MissingCredentials = "missing_credentials", UNAUTHENTICATED, 401, Http;
    /// The token or API key was not accepted.
    InvalidCredentials = "invalid_credentials", UNAUTHENTICATED, 401, Http;
    /// The keys that would check the token cannot be had.
    IdentityUnavailable = "identity_unavailable", INTERNAL_ERROR, 503, Http;
    /// The caller lacks a scope.
    InsufficientScope = "insufficient_scope", FORBIDDEN, 403, Http;
    /// The request names a tenant that is neither the caller's nor on the card.
    ForeignTenant = "foreign_tenant", FORBIDDEN, 403, Http;
    /// The task is unknown, or another caller's.
    TaskNotFound = "task_not_found", TASK_NOT_FOUND, 404, Call;
    /// The context is another caller's.
    ContextTaken = "context_taken", INVALID_PARAMS, 400, Call;
    /// The caller is past `quota_requests_per_minute`.
    QuotaExceeded = "quota_exceeded", TOO_MANY_REQUESTS, 429, Http;
    /// The resource is at `max_concurrency` or `max_listeners`.
    TooManyCalls = "too_many_calls", INTERNAL_ERROR, 503, Http;
    /// The process is at `max_memory_bytes`.
    MemoryExhausted = "memory_exhausted", INTERNAL_ERROR, 503, Http;
    /// The ledger cannot be reached.
    LedgerUnavailable = "ledger_unavailable", INTERNAL_ERROR, 503, Http;
    /// The ledger has no room for another owner.
    LedgerFull = "ledger_full", INTERNAL_ERROR, 503, Http;
    /// The body did not arrive in time.
    RequestTimeout = "request_timeout", INVALID_REQUEST, 408, Http;
    /// No replica can be reached.
    NoReplica = "no_replica", INTERNAL_ERROR, 503, Http;
    /// The replica that holds the task or context cannot be reached.
    OwnerDown = "owner_down", INTERNAL_ERROR, 503, Http;
    /// The replica took the request, but broke off.
    UpstreamFailed = "upstream_failed", INTERNAL_ERROR, 502, Http;
    /// The replica did not answer within `timeout_seconds`.
    UpstreamTimeout = "upstream_timeout", INTERNAL_ERROR, 504, Http;
    /// The replica answered with a redirect, which would lead the client around the gateway.
    UpstreamRedirect = "upstream_redirect", INTERNAL_ERROR, 502, Http;
    /// The replica did not accept the gateway's own credential.
    UpstreamUnauthorized = "upstream_unauthorized", INTERNAL_ERROR, 502, Http;
    /// The reply cannot be read, or names another caller's task or context.
    InvalidResponse = "invalid_response", INVALID_AGENT_RESPONSE, 500, Call;
    /// A reply or event that must be held is past `max_response_bytes`.
    ResponseTooLarge = "response_too_large", INVALID_AGENT_RESPONSE, 500, Call;
    /// The engine trapped, or its host answered a step with the wrong event.
    EngineFailed = "engine_failed", INTERNAL_ERROR, 500, Http;
}
