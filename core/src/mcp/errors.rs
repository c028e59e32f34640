//! Refusals in MCP's words.

use alloc::string::ToString;
use alloc::vec::Vec;

use serde_json::json;

use super::methods::Revision;
use crate::decision::{Decision, Family, MessageKind};
use crate::json::object;
use crate::jsonrpc;
use crate::refusal::{Reason, Refusal, code};

const RESOURCE_NOT_FOUND: i32 = -32002;
const UNSUPPORTED_VERSION: i32 = -32022;

/// The HTTP status and body that tell a client of `refusal`.
pub(crate) fn error_body(decision: &Decision<'_>, refusal: &Refusal) -> (u16, Vec<u8>) {
    let reason = refusal.reason;
    let is_stateless = decision.version == Some(Revision::STATELESS.0);
    // A request that is well formed hears of its fault in a response, as it would from a server. Anything else gets
    // an HTTP error, but never a 404 in a session, which would mean that the session has ended.
    let answered = if decision.kind == Some(MessageKind::Request) { 200 } else { 400 };
    let (status, code) = match reason {
        Reason::UnknownMethod if is_stateless => (404, code::METHOD_NOT_FOUND),
        Reason::UnknownMethod => (answered, code::METHOD_NOT_FOUND),
        Reason::UnknownName if !is_stateless && decision.family == Some(Family::Resource) => {
            (answered, RESOURCE_NOT_FOUND)
        }
        Reason::InvalidParams
        | Reason::UnknownName
        | Reason::UnstableUri
        | Reason::ArgumentDenied
        | Reason::TaskNotFound => (answered, code::INVALID_PARAMS),
        Reason::UnsupportedVersion => (400, UNSUPPORTED_VERSION),
        Reason::UnsupportedContentType | Reason::UnsupportedCharset | Reason::CompressedBody => {
            (415, code::INVALID_REQUEST)
        }
        Reason::InvalidResponse | Reason::ResponseTooLarge => (502, code::INTERNAL_ERROR),
        _ => (reason.status(), reason.code()),
    };
    let mut data = object([("cause".into(), reason.as_str().into())]);
    data.extend(refusal.offset.map(|offset| ("offset".into(), offset.into())));
    if reason == Reason::UnsupportedVersion {
        // A client retries in the same form, and only a stateless revision is stated in the body.
        let offered: &[Revision] =
            if decision.rare().requested_in_body { &[Revision::STATELESS] } else { &Revision::ALL };
        data.insert("supported".into(), offered.iter().map(|revision| revision.0).collect());
        data.insert("requested".into(), decision.rare().requested_version.clone().unwrap_or_default().into());
    }
    let error = json!({"code": code, "message": refusal.to_string(), "data": data}).to_string();
    // The `id` of a client's answer is the server's, so an error must not echo it.
    let id = decision.id.as_deref().filter(|_| decision.kind != Some(MessageKind::Response));
    (status, jsonrpc::response(id, "error", error.as_bytes()))
}
