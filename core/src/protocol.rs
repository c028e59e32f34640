//! The few places where the engine goes one way for A2A and another for MCP.

use alloc::vec::Vec;

use crate::decision::{Decision, Protocol};
use crate::http::RequestHead;
use crate::json::{Document, ScanError, Schema};
use crate::policy::Policy;
use crate::refusal::{Refusal, unknown_path};
use crate::role::Role;
use crate::{a2a, mcp};

/// What a request's head settled.
#[derive(Debug)]
pub(crate) enum Opening {
    A2a(a2a::Opening),
    Lenient(a2a::Lenient),
    Mcp(mcp::Opening),
}

impl Opening {
    #[inline(always)]
    pub fn for_body_alone(policy: &Policy, decision: &mut Decision<'_>) -> Self {
        match policy.mcp {
            None if policy.is_lenient() => Self::Lenient(a2a::Lenient::for_body_alone(decision)),
            None => Self::A2a(a2a::Opening::for_body_alone(decision)),
            Some(_) => Self::Mcp(mcp::Opening::for_body_alone(decision)),
        }
    }

    /// Judges a head by the endpoints that the config states. With no `suffix` it is a JSON-RPC call.
    pub fn without_card(
        policy: &Policy,
        head: &RequestHead<'_>,
        suffix: Option<&str>,
        decision: &mut Decision<'_>,
    ) -> Result<Self, Refusal> {
        if policy.is_lenient()
            && let Some(opening) = a2a::Lenient::new(policy, head, suffix.unwrap_or_default(), decision)
        {
            return Ok(Self::Lenient(opening));
        }
        match (&policy.mcp, suffix) {
            (Some(_), None | Some("" | "/")) => mcp::Opening::new(head, decision).map(Self::Mcp),
            (Some(_), Some(_)) => Err(unknown_path()),
            (None, None) => Ok(Self::A2a(a2a::Opening::for_call(policy, head, decision))),
            (None, Some(suffix)) => {
                let endpoint = policy.endpoints.locate(suffix).ok_or_else(unknown_path)?;
                a2a::Opening::new(policy, &endpoint, head, decision).map(Self::A2a)
            }
        }
    }

    #[inline(always)]
    pub fn schema<'p>(&self, policy: &'p Policy) -> &'p Schema<Role> {
        match (self, &policy.mcp) {
            (Self::A2a(opening), _) => opening.schema(policy),
            (Self::Lenient(_), _) => &policy.schemas.rpc_request,
            (Self::Mcp(_), server) => {
                server.as_ref().map_or(policy.schemas.reply(None), |server| &server.request_schema)
            }
        }
    }

    /// Whether the head has shown that the body is not a call, so that it need not be read.
    pub fn skips_body(&self) -> bool {
        matches!(self, Self::Lenient(opening) if opening.not_a_call.is_some())
    }

    /// Judges the body. `scanned` tells how the scan ended; after an error, `document` has what came before it.
    #[inline(always)]
    pub fn judge<'t>(
        &self,
        policy: &Policy,
        document: &Document<'_, 't, Role>,
        scanned: Result<(), ScanError>,
        decision: &mut Decision<'t>,
    ) -> Result<(), Refusal> {
        match (self, &policy.mcp) {
            (Self::A2a(opening), _) => opening.judge(policy, document, scanned, decision),
            (Self::Lenient(opening), _) => opening.judge(policy, document, scanned, decision),
            (Self::Mcp(opening), Some(server)) => opening.judge(policy, server, document, scanned, decision),
            (Self::Mcp(_), None) => Err(unknown_path()),
        }
    }
}

pub(crate) fn has_method(policy: &Policy, name: &str) -> bool {
    policy.settings.extra_methods.iter().any(|extra| extra == name)
        || match policy.mcp {
            Some(_) => mcp::Method::named(name).is_some(),
            None => a2a::Operation::named(name.as_bytes()).is_some(),
        }
}

pub(crate) fn reply_schema<'p>(policy: &'p Policy, decision: &Decision<'_>) -> &'p Schema<Role> {
    policy.mcp.as_ref().map_or_else(|| policy.schemas.reply(decision.binding), |server| &server.reply_schema)
}

/// The HTTP status and body that tell a client of `refusal`.
pub(crate) fn error_body(decision: &Decision<'_>, refusal: &Refusal) -> (u16, Vec<u8>) {
    if decision.protocol == Some(Protocol::Mcp) {
        mcp::error_body(decision, refusal)
    } else {
        a2a::error_body(decision, refusal)
    }
}
