//! The JSON-RPC 2.0 envelope.

use alloc::borrow::Cow;
use alloc::vec::Vec;

use crate::decision::{Decision, MessageKind};
use crate::json::{ANY_SCOPE, Document, Field, Kind, Path, PathTooLarge, Schema, Scope, Value};
use crate::policy::{Attribute, Policy};
use crate::refusal::{Reason, Refusal};
use crate::role::Role;

/// The scope in which nothing but the envelope is judged.
pub(crate) const ENVELOPE: Scope = 1 << 63;
/// An `id` is echoed, and a method's name reported, only up to this length.
const MAX_LABEL_BYTES: usize = 1024;

const VERSION: u8 = 1;
const ID: u8 = 2;
const METHOD: u8 = 3;
const OUTCOME: u8 = 4;

const REQUEST: &[Field<Role>] = &[
    Field::any("jsonrpc").read(Role::Envelope),
    Field::any("id").read(Role::Envelope),
    Field::any("method").read(Role::Envelope),
    Field::any("params"),
    Field::any("result").mark(Role::Result),
    Field::any("error").mark(Role::Error),
];

const RESPONSE: &[Field<Role>] = &[
    Field::any("jsonrpc"),
    Field::any("id"),
    Field::any("result").mark(Role::Result),
    Field::any("error").mark(Role::Error).with(&[Field::any("code").read(Role::ErrorCode), Field::any("message")]),
];

pub(crate) fn request_schema() -> Result<Schema<Role>, PathTooLarge> {
    let mut schema = Schema::new();
    schema.add(ENVELOPE, &Path::default(), REQUEST)?;
    for (name, pin) in [("jsonrpc", VERSION), ("id", ID), ("method", METHOD), ("result", OUTCOME), ("error", OUTCOME)] {
        schema.pin(&Path::default().join(name), pin)?;
    }
    Ok(schema)
}

pub(crate) fn response_schema() -> Result<Schema<Role>, PathTooLarge> {
    let mut schema = Schema::new();
    schema.add(ANY_SCOPE, &Path::default(), RESPONSE)?;
    Ok(schema)
}

/// Gives the decision the `id` that a refusal will echo, if the scan got that far.
#[inline(always)]
pub(crate) fn read_id<'t>(document: &Document<'_, 't, Role>, decision: &mut Decision<'t>) {
    let usable = |id: &Value<'_>| matches!(id.kind, Kind::String | Kind::Number) && id.raw.len() <= MAX_LABEL_BYTES;
    decision.id = document.pinned(ID).filter(usable).map(|id| Cow::Borrowed(id.raw));
}

/// The method of what claims to be JSON-RPC, if the scan got that far.
pub(crate) fn called_method<'t>(document: &Document<'_, 't, Role>) -> Option<Cow<'t, str>> {
    document.pinned(VERSION).and(document.pinned(METHOD))?.as_str()
}

/// Checks the envelope of a whole body, after `read_id`, and returns its method. Only a response has none.
#[inline(always)]
pub(crate) fn check_envelope<'t>(
    document: &Document<'_, 't, Role>,
    decision: &mut Decision<'t>,
) -> Result<Option<Value<'t>>, Refusal> {
    let invalid = |message: &'static str, at: Option<Value<'_>>| {
        Err(Refusal::new(Reason::InvalidEnvelope, message).at(at.map_or(0, |value| value.offset)))
    };
    match document.root() {
        Some(Kind::Object) => {}
        Some(_) => {
            decision.kind = Some(MessageKind::Batch);
            return Err(Refusal::new(Reason::Batch, "batches are not accepted; send one call in each request").at(0));
        }
        None => return invalid("the body must be a JSON-RPC object", None),
    }
    if document.may_be_ambiguous() {
        check_flaws(document, ENVELOPE)?;
    }
    let version = document.pinned(VERSION);
    if !version.is_some_and(|version| version.raw == b"\"2.0\"" || version.as_str().as_deref() == Some("2.0")) {
        return invalid("jsonrpc must be \"2.0\"", version);
    }
    if decision.id.is_none()
        && let Some(id) = document.pinned(ID).filter(|id| id.kind != Kind::Null)
    {
        return invalid("id must be a string or a number of at most 1024 bytes", Some(id));
    }
    let (method, has_outcome) = (document.pinned(METHOD), document.pinned(OUTCOME).is_some());
    decision.kind = Some(match method {
        None if has_outcome => MessageKind::Response,
        Some(name) if name.kind == Kind::String && name.raw.len() <= MAX_LABEL_BYTES => match decision.id {
            _ if has_outcome => return invalid("a call cannot have a result or an error", method),
            Some(_) => MessageKind::Request,
            None => MessageKind::Notification,
        },
        _ => return invalid("method must be a string of at most 1024 bytes", method),
    });
    Ok(method)
}

/// Refuses a document that breaks its schema in `scope`.
#[inline(always)]
pub(crate) fn check_flaws(document: &Document<'_, '_, Role>, scope: Scope) -> Result<(), Refusal> {
    let Some(flaw) = document.flaw(scope) else { return Ok(()) };
    let reason = if flaw.kind.is_ambiguity() { Reason::AmbiguousKey } else { Reason::InvalidParams };
    Err(Refusal::new(reason, document.explain(flaw)).at(flaw.offset))
}

/// A response to the call whose `id` was this JSON text. `member` is `result` or `error`.
pub(crate) fn response(id: Option<&[u8]>, member: &str, value: &[u8]) -> Vec<u8> {
    [br#"{"jsonrpc":"2.0","id":"#, id.unwrap_or(b"null"), b",\"", member.as_bytes(), b"\":", value, b"}"].concat()
}

/// Whether there is an `id` member, even a `null` one.
pub(crate) fn has_id(document: &Document<'_, '_, Role>) -> bool {
    document.pinned(ID).is_some()
}

#[inline(always)]
pub(crate) fn read_attributes(
    policy: &Policy,
    document: &Document<'_, '_, Role>,
    scope: Scope,
    decision: &mut Decision<'_>,
) {
    for (index, Attribute { name, path, secrets }) in (0..).zip(&policy.attributes) {
        if let Some(value) = document.last(scope, Role::Attribute(index)) {
            decision.rare_mut().attributes.push((name.clone(), secrets.redacted(path, value.raw).into()));
        }
    }
}
