//! What the engine makes of one request.

use std::collections::BTreeMap;

use agentwicket_bindings::{Patterns, core, own_texts};
use napi::Result;
use napi::bindgen_prelude::{Env, JsValue, ToNapiValue, Unknown};
use napi_derive::napi;

/// What a request is, and whether it is valid. Valid does not mean authorized: only an exchange checks owners.
#[napi(object, use_nullable = true, object_from_js = false)]
#[derive(Debug)]
pub struct Decision {
    /// Whether nothing is wrong with the request.
    pub valid: bool,
    /// The method. For A2A it is the 1.0 name, in every version and binding.
    pub method: Option<String>,
    /// The task that the request is about.
    pub task_id: Option<String>,
    /// The context that the request is about.
    pub context_id: Option<String>,
    /// The JSON-RPC `id` as JSON text, exactly as it was written.
    pub request_id: Option<String>,
    /// The MCP tool, prompt or resource URI that the request is about.
    pub name: Option<String>,
    /// The stable code of what is wrong.
    pub reason: Option<String>,
    /// What is wrong, for a person. It never quotes the request.
    pub message: Option<String>,
    /// The byte of the body at which the fault lies.
    pub offset: Option<i64>,
    /// The JSON-RPC error code of the refusal.
    pub code: Option<i32>,
    /// The HTTP status of the refusal, where the binding does not answer a bad call with 200.
    pub status: Option<u16>,
    /// The protocol of the resource that the request is for.
    pub protocol: Option<String>,
    /// How the request is carried.
    pub binding: Option<String>,
    /// The protocol's version.
    pub version: Option<String>,
    /// The JSON-RPC method as the client wrote it.
    pub original_method: Option<String>,
    /// The method's group.
    pub family: Option<String>,
    /// The shape of the message.
    pub kind: Option<String>,
    /// Whether the method answers with a stream.
    pub streaming: bool,
    /// The configured attributes that the request has, each as JSON text.
    #[napi(ts_type = "Readonly<Record<string, string>>")]
    pub attributes: BTreeMap<String, String>,
    /// What the resource's `metadata` settings say about the call, as the text of a JSON object.
    pub metadata: Option<String>,
    /// The second output of those settings, likewise.
    pub filter_state: Option<String>,
}

impl From<&core::Decision<'_>> for Decision {
    fn from(decision: &core::Decision<'_>) -> Self {
        let [task_id, context_id, request_id, name] = own_texts(decision).map(|text| text.map(Into::into));
        let refusal = decision.refusal();
        Self {
            valid: decision.valid(),
            method: decision.method().map(Into::into),
            task_id,
            context_id,
            request_id,
            name,
            reason: refusal.map(|refusal| refusal.reason.as_str().into()),
            message: refusal.map(|refusal| refusal.message.to_string()),
            offset: refusal.and_then(|refusal| refusal.offset?.try_into().ok()),
            code: refusal.map(|refusal| refusal.reason.code()),
            status: refusal.map(|refusal| refusal.reason.status()),
            protocol: decision.protocol().map(|it| it.as_str().into()),
            binding: decision.binding().map(|it| it.as_str().into()),
            version: decision.version().map(Into::into),
            original_method: decision.original_method().map(Into::into),
            family: decision.family().map(|it| it.as_str().into()),
            kind: decision.kind().map(|it| it.as_str().into()),
            streaming: decision.streaming(),
            attributes: decision.attributes().map(|(name, value)| (name.into(), value.into())).collect(),
            metadata: decision.metadata().map(Into::into),
            filter_state: decision.filter_state().map(Into::into),
        }
    }
}

/// Hands decisions to `js/decision.cts`. Each value that crosses Node-API costs about as much as judging a small body,
/// so a decision of a known pattern crosses as one string: the pattern's number, the length of each of its own texts
/// plus one (or zero for none), and then those texts.
#[derive(Debug, Default)]
pub(crate) struct Packer(Patterns<u8>);

impl Packer {
    /// The packed string, or the whole decision if it does not fit one. The first decision of each pattern goes
    /// whole too, for JavaScript to keep under the number that is in `pattern`.
    #[inline]
    pub fn pack<'env>(&self, env: &'env Env, decision: &core::Decision<'_>) -> Result<Unknown<'env>> {
        let is_first = std::cell::Cell::new(false);
        let pattern = self.0.find(decision, |number| {
            is_first.set(true);
            number
        });
        let mut packed = [0; 256];
        match pattern.filter(|_| !is_first.get()).and_then(|&number| write(&mut packed, number, own_texts(decision))) {
            Some(packed) => env.create_string_latin1(packed).map(|text| text.to_unknown()),
            None => Whole { decision: decision.into(), pattern: pattern.copied() }.into_unknown(env),
        }
    }
}

/// A decision that was not packed, and the number of its pattern if it has one.
#[napi(object, use_nullable = true, object_from_js = false)]
#[derive(Debug)]
pub struct Whole {
    pub decision: Decision,
    pub pattern: Option<u8>,
}

#[inline]
fn write<'a, const N: usize>(packed: &'a mut [u8], pattern: u8, texts: [Option<&str>; N]) -> Option<&'a [u8]> {
    packed[0] = pattern;
    let mut end = 1 + N;
    for (index, text) in texts.into_iter().enumerate() {
        let Some(text) = text else { continue };
        packed[1 + index] = u8::try_from(text.len() + 1).ok()?;
        packed.get_mut(end..end + text.len())?.copy_from_slice(text.as_bytes());
        end += text.len();
    }
    packed[1 + N..end].is_ascii().then_some(&packed[..end])
}
