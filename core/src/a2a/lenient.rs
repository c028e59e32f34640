//! `checks: envelope`: any path, any version and any method, as the filters of Envoy and Praxis take them.

use alloc::string::String;

use super::endpoints::is_card_path;
use super::request::{MEDIA_TYPES, has_two_readings, read_method, read_params};
use crate::config::{A2aVersion, OtherTraffic, Style};
use crate::decision::{Binding, Decision, MessageKind, Protocol};
use crate::http::{Headers, RequestHead};
use crate::json::{Document, Problem, ScanError};
use crate::jsonrpc::{self, ENVELOPE};
use crate::policy::Policy;
use crate::refusal::{Layer, Reason, Refusal};
use crate::role::Role;

use super::VERSION_HEADER;

#[derive(Debug)]
pub(crate) struct Lenient {
    /// What the head says against the request being a call.
    pub not_a_call: Option<Refusal>,
    version: Option<String>,
}

impl Lenient {
    pub fn for_body_alone(decision: &mut Decision<'_>) -> Self {
        (decision.protocol, decision.binding) = (Some(Protocol::A2a), Some(Binding::JsonRpc));
        Self { not_a_call: None, version: None }
    }

    /// `None` for a request for the card, which is served as ever.
    pub fn new(policy: &Policy, head: &RequestHead<'_>, suffix: &str, decision: &mut Decision<'_>) -> Option<Self> {
        let headers = Headers(head.headers);
        let has_body = headers.all("content-length").any(|length| length != b"0");
        if is_card_path(suffix) && matches!(head.method, "GET" | "HEAD") && !has_body {
            return None;
        }
        // Envoy lets a space end the media type too.
        let media_type =
            headers.all("content-type").next().and_then(|it| it.split(|byte| b"; \t".contains(byte)).next());
        let is_json = media_type.map_or(head.target.is_empty(), |given| {
            MEDIA_TYPES.iter().any(|known| known.as_bytes().eq_ignore_ascii_case(given))
        });
        let not_a_call = match policy.settings.style {
            // Praxis judges the body alone.
            Style::Praxis => None,
            _ if head.method != "POST" => Some(Refusal::new(Reason::MethodNotAllowed, "a call must be a POST")),
            _ if !is_json => {
                Some(Refusal::new(Reason::UnsupportedContentType, "the Content-Type must be application/json"))
            }
            _ => None,
        };
        let version = headers.all(VERSION_HEADER).next().and_then(|version| core::str::from_utf8(version).ok());
        (decision.protocol, decision.binding) = (Some(Protocol::A2a), Some(Binding::JsonRpc));
        Some(Self { not_a_call, version: version.map(String::from) })
    }

    pub fn judge<'t>(
        &self,
        policy: &Policy,
        document: &Document<'_, 't, Role>,
        scanned: Result<(), ScanError>,
        decision: &mut Decision<'t>,
    ) -> Result<(), Refusal> {
        match self.read(policy, document, scanned, decision) {
            Err(refusal)
                if policy.settings.other_traffic == OtherTraffic::Forward
                    && is_other_traffic(policy, refusal.reason) =>
            {
                *decision = Decision::default();
                Ok(())
            }
            verdict => verdict,
        }
    }

    fn read<'t>(
        &self,
        policy: &Policy,
        document: &Document<'_, 't, Role>,
        scanned: Result<(), ScanError>,
        decision: &mut Decision<'t>,
    ) -> Result<(), Refusal> {
        self.not_a_call.clone().map_or(Ok(()), Err)?;
        jsonrpc::read_id(document, decision);
        if scanned == Err(ScanError { problem: Problem::Truncated, offset: 0 }) {
            return Err(Refusal::new(Reason::UnsupportedContentType, "a call must have a JSON body"));
        }
        scanned?;
        let method = jsonrpc::check_envelope(document, decision)?;
        if method.is_none() && policy.settings.style != Style::Envoy {
            return Err(Refusal::new(Reason::InvalidEnvelope, "the body is a response, not a call").at(0));
        }
        if decision.kind == Some(MessageKind::Notification) && jsonrpc::has_id(document) {
            decision.kind = Some(MessageKind::Request);
        }
        let stated = self.version.as_deref().and_then(A2aVersion::parse);
        let operation = method.and_then(|method| read_method(policy, method, stated, decision));
        // An empty one keeps the version out of the labels when the client stated none.
        decision.rare_mut().requested_version = Some(self.version.clone().unwrap_or_default());
        let scope = operation.map_or(ENVELOPE, |operation| operation.scope(decision.dialect));
        read_params(policy, document, scope, decision).err().filter(has_two_readings).map_or(Ok(()), Err)
    }
}

/// Whether `other_traffic` decides on a request with this fault. The rest are refused whatever it says.
pub(crate) fn is_other_traffic(policy: &Policy, reason: Reason) -> bool {
    match (policy.settings.style, reason) {
        (_, Reason::MethodNotAllowed | Reason::UnsupportedContentType | Reason::InvalidEnvelope) => true,
        (Style::Envoy, _) => reason == Reason::Batch,
        _ => reason.layer() == Layer::Call && reason.status() == 400 && reason != Reason::Batch,
    }
}
