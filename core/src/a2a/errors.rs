//! Refusals in the words of each binding (sections 5.4, 9.5 and 11.6).

use alloc::string::ToString;
use alloc::vec::Vec;

use serde_json::json;

use super::lenient::is_other_traffic;
use super::operations::Dialect;
use crate::config::{OtherTraffic, Style};
use crate::decision::{Binding, Decision};
use crate::json::object;
use crate::jsonrpc;
use crate::policy::Policy;
use crate::refusal::{Layer, Reason, Refusal, code};

/// The HTTP status and body that tell a client of `refusal`.
pub(crate) fn error_body(decision: &Decision<'_>, refusal: &Refusal) -> (u16, Vec<u8>) {
    let (reason, message) = (refusal.reason, refusal.to_string());
    let mut metadata = object([("cause".into(), reason.as_str().into())]);
    metadata.extend(refusal.offset.map(|offset| ("offset".into(), offset.to_string().into())));
    let (domain, name) = match protocol_name(reason.code()) {
        Some(name) => ("a2a-protocol.org", name.into()),
        None => ("agentwicket", reason.as_str().to_ascii_uppercase()),
    };
    let info = json!({"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": name, "domain": domain, "metadata": metadata});
    let status = reason.status();
    let body = match (decision.binding, decision.dialect) {
        (Some(Binding::Rest), Dialect::LegacyRest) => json!({"code": reason.code(), "message": message}),
        (Some(Binding::Rest | Binding::Discovery), _) => {
            json!({"error": {"code": status, "status": grpc_status(reason), "message": message, "details": [info]}})
        }
        (binding, _) => {
            let error = json!({"code": reason.code(), "message": message, "data": [info]}).to_string();
            let status = if binding.is_some() && reason.layer() == Layer::Call { 200 } else { status };
            return (status, jsonrpc::response(decision.id.as_deref(), "error", error.as_bytes()));
        }
    };
    (status, body.to_string().into())
}

/// The status, media type and body of a refusal that the resource's `style` words differently.
pub(crate) fn styled_error(
    policy: &Policy,
    decision: &Decision<'_>,
    refusal: &Refusal,
) -> Option<(u16, &'static str, Vec<u8>)> {
    let reason = refusal.reason;
    if policy.settings.other_traffic == OtherTraffic::Error && policy.is_lenient() && is_other_traffic(policy, reason) {
        return Some((500, "application/json", error_body(decision, refusal).1));
    }
    let text = match (policy.settings.style, reason.counter()) {
        (Style::Praxis, _) if reason.layer() == Layer::Call && reason.status() == 400 => {
            return Some((400, "application/json", error_body(decision, refusal).1));
        }
        (Style::Envoy, _) if refusal.is_truncation() => "not a valid JSON (incomplete).",
        (Style::Envoy, _) if matches!(reason, Reason::InvalidEnvelope | Reason::Batch) => {
            "request must be a valid JSON-RPC 2.0 message for A2A"
        }
        (Style::Envoy, Some("requests_rejected")) => "Only A2A traffic is allowed",
        (Style::Envoy, Some("invalid_json")) => "not a valid JSON",
        (Style::Envoy, Some(_)) => return Some((413, "text/plain", "request body is too large.".into())),
        _ => return None,
    };
    Some((400, "text/plain", text.into()))
}

fn protocol_name(code: i32) -> Option<&'static str> {
    Some(match code {
        code::PARSE_ERROR | code::INVALID_REQUEST => "INVALID_REQUEST",
        code::METHOD_NOT_FOUND => "METHOD_NOT_FOUND",
        code::INVALID_PARAMS => "INVALID_PARAMS",
        code::INTERNAL_ERROR => "INTERNAL_ERROR",
        code::TASK_NOT_FOUND => "TASK_NOT_FOUND",
        code::CONTENT_TYPE_NOT_SUPPORTED => "CONTENT_TYPE_NOT_SUPPORTED",
        code::INVALID_AGENT_RESPONSE => "INVALID_AGENT_RESPONSE",
        code::VERSION_NOT_SUPPORTED => "VERSION_NOT_SUPPORTED",
        _ => return None,
    })
}

fn grpc_status(reason: Reason) -> &'static str {
    match reason.status() {
        _ if reason.code() == code::VERSION_NOT_SUPPORTED => "FAILED_PRECONDITION",
        400 => "INVALID_ARGUMENT",
        401 => "UNAUTHENTICATED",
        403 => "PERMISSION_DENIED",
        404 => "NOT_FOUND",
        405 => "UNIMPLEMENTED",
        408 | 504 => "DEADLINE_EXCEEDED",
        413 | 429 => "RESOURCE_EXHAUSTED",
        502 | 503 => "UNAVAILABLE",
        _ => "INTERNAL",
    }
}
