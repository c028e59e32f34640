//! The JSON-RPC 2.0 envelope.

use alloc::borrow::Cow;
use alloc::vec::Vec;

use crate::decision::{Decision, MessageKind};
use crate::json::{ANY_SCOPE, Document, Field, Kind, Path, Schema, Scope, TooManyFields, Value};
use crate::refusal::{Reason, Refusal};
use crate::role::Role;

/// The scope in which nothing but the envelope is judged.
pub(crate) const ENVELOPE: Scope = 1 << 63;
/// An `id` is echoed, and a method's name reported, only up to this length.
const MAX_LABEL_BYTES: usize = 1024;

const REQUEST: &[Field<Role>] = &[
    Field::any("jsonrpc").read(Role::JsonRpc),
    Field::any("id").read(Role::Id),
    Field::any("method").read(Role::Method),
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

pub(crate) fn request_schema() -> Result<Schema<Role>, TooManyFields> {
    let mut schema = Schema::new();
    schema.mark(ENVELOPE, &Path::default(), Role::Root)?;
    schema.add(ENVELOPE, &Path::default(), REQUEST)?;
    Ok(schema)
}

pub(crate) fn response_schema() -> Result<Schema<Role>, TooManyFields> {
    let mut schema = Schema::new();
    schema.add(ANY_SCOPE, &Path::default(), RESPONSE)?;
    Ok(schema)
}

#[derive(Default)]
pub(crate) struct Envelope<'t> {
    root: Option<Kind>,
    version: Option<Value<'t>>,
    id: Option<Value<'t>>,
    method: Option<Value<'t>>,
    has_outcome: bool,
}

impl<'t> Envelope<'t> {
    /// Reads what there is of the envelope, and gives the decision the `id` that a refusal will echo.
    #[inline(always)]
    pub fn read(document: &Document<'_, 't, Role>, decision: &mut Decision<'t>) -> Self {
        let mut envelope = Self::default();
        document.each(ENVELOPE, |role, value| match role {
            Role::Root => envelope.root = Some(value.kind),
            Role::JsonRpc => envelope.version = Some(value),
            Role::Id => envelope.id = Some(value),
            Role::Method => envelope.method = Some(value),
            Role::Result | Role::Error => envelope.has_outcome = true,
            _ => {}
        });
        let usable = |id: &Value<'_>| matches!(id.kind, Kind::String | Kind::Number) && id.raw.len() <= MAX_LABEL_BYTES;
        decision.id = envelope.id.filter(usable).map(|id| Cow::Borrowed(id.raw));
        envelope
    }

    /// Checks the envelope of a whole body, and returns its method. Only a response has none.
    #[inline(always)]
    pub fn check(
        &self,
        document: &Document<'_, 't, Role>,
        decision: &mut Decision<'t>,
    ) -> Result<Option<Value<'t>>, Refusal> {
        let invalid = |message: &'static str, at: Option<Value<'_>>| {
            Err(Refusal::new(Reason::InvalidEnvelope, message).at(at.map_or(0, |value| value.offset)))
        };
        match self.root {
            Some(Kind::Object) => {}
            Some(Kind::Array) => {
                decision.kind = Some(MessageKind::Batch);
                return Err(
                    Refusal::new(Reason::Batch, "batches are not accepted; send one call in each request").at(0)
                );
            }
            _ => return invalid("the body must be a JSON-RPC object", None),
        }
        check_flaws(document, ENVELOPE)?;
        if !self.version.is_some_and(|version| version.raw == b"\"2.0\"" || version.as_str().as_deref() == Some("2.0"))
        {
            return invalid("jsonrpc must be \"2.0\"", self.version);
        }
        let id = self.id.filter(|id| id.kind != Kind::Null);
        if id.is_some() && decision.id.is_none() {
            return invalid("id must be a string or a number of at most 1024 bytes", id);
        }
        decision.kind = Some(match self.method {
            None if self.has_outcome => MessageKind::Response,
            Some(method) if method.kind == Kind::String && method.raw.len() <= MAX_LABEL_BYTES => match id {
                _ if self.has_outcome => return invalid("a call cannot have a result or an error", self.method),
                Some(_) => MessageKind::Request,
                None => MessageKind::Notification,
            },
            _ => return invalid("method must be a string of at most 1024 bytes", self.method),
        });
        Ok(self.method)
    }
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
