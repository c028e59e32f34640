//! Judges an MCP request: first its head, then what the scanner found in its body.

use alloc::borrow::Cow;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::value::RawValue;

use super::allowlist::is_stable_uri;
use super::methods::{self, Era, Method, Revision};
use super::{Filter, Server};
use crate::decision::{Action, Binding, Decision, Family, MessageKind, Protocol};
use crate::http::{Headers, RequestHead};
use crate::json::{Document, Kind, Members, Problem, ScanError, Scope, Value};
use crate::jsonrpc;
use crate::policy::Policy;
use crate::refusal::{Reason, Refusal};
use crate::role::Role;

pub(crate) const SESSION_HEADER: &str = "mcp-session-id";
pub(crate) const VERSION_HEADER: &str = "mcp-protocol-version";

/// What the head settled. A `POST` hears of its faults only once the body has shown the `id` to echo.
#[derive(Debug)]
pub(crate) struct Opening {
    takes_body: bool,
    fault: Option<Refusal>,
    /// `None` when there is no head to compare the body with.
    mirror: Option<Mirror>,
}

/// The headers that repeat parts of the body.
#[derive(Debug)]
struct Mirror {
    version: Option<String>,
    method: Option<String>,
    name: Option<String>,
}

/// What a body names, before any of it is judged.
#[derive(Default)]
struct Named<'t> {
    stated_revision: Option<Cow<'t, str>>,
    has_capabilities: bool,
    tool: Option<Cow<'t, str>>,
    prompt: Option<Cow<'t, str>>,
    uris: Vec<Cow<'t, str>>,
    arguments: &'t [u8],
    answers: Vec<&'t RawValue>,
}

impl Opening {
    pub fn for_body_alone(decision: &mut Decision<'_>) -> Self {
        (decision.protocol, decision.binding) = (Some(Protocol::Mcp), Some(Binding::JsonRpc));
        Self { takes_body: true, fault: None, mirror: None }
    }

    pub fn new(head: &RequestHead<'_>, decision: &mut Decision<'_>) -> Result<Self, Refusal> {
        let (opening, headers) = (Self::for_body_alone(decision), Headers(head.headers));
        let text = |name| headers.one(name).map(|value| value.map(String::from));
        let mirror = Mirror { version: text(VERSION_HEADER)?, method: text("mcp-method")?, name: text("mcp-name")? };
        let accepts = |media_type: &str| match headers.accepts(media_type) {
            true => Ok(()),
            false => Err(Refusal::new(Reason::NotAcceptable, format!("the Accept header must allow {media_type}"))),
        };
        if head.method == "POST" {
            // Someone who inspects a body need not pass every header.
            let body_type = headers.require_json(&["application/json"], head.target.is_empty());
            let fault = accepts("application/json").and(accepts("text/event-stream")).and(body_type).err();
            return Ok(Self { fault, mirror: Some(mirror), ..opening });
        }
        let revision = mirror.version.as_deref().map(|text| parse_revision(text, decision)).transpose()?;
        (decision.version, decision.family) = (revision.map(|revision| revision.0), Some(Family::Lifecycle));
        match head.method {
            _ if revision == Some(Revision::STATELESS) => {
                Err(Refusal::new(Reason::MethodNotAllowed, "this revision takes only POST"))
            }
            "GET" => {
                (decision.action, decision.streaming) = (Action::Listen, true);
                accepts("text/event-stream")
            }
            "DELETE" => {
                decision.action = Action::Close;
                Ok(())
            }
            _ => Err(Refusal::new(Reason::MethodNotAllowed, "this path takes GET, POST, DELETE")),
        }?;
        Ok(Self { takes_body: false, ..opening })
    }

    /// Judges the body. `scanned` tells how the scan ended; after an error, `document` has what came before it.
    pub fn judge<'t>(
        &self,
        policy: &Policy,
        server: &Server,
        document: &Document<'_, 't, Role>,
        scanned: Result<(), ScanError>,
        decision: &mut Decision<'t>,
    ) -> Result<(), Refusal> {
        if !self.takes_body {
            let is_empty = scanned == Err(ScanError { problem: Problem::Truncated, offset: 0 });
            return if is_empty {
                Ok(())
            } else {
                Err(Refusal::new(Reason::InvalidEnvelope, "this request takes no body").at(0))
            };
        }
        jsonrpc::read_id(document, decision);
        self.fault.clone().map_or(Ok(()), Err)?;
        scanned?;
        let method = jsonrpc::check_envelope(document, decision)?;
        let scope = classify(policy, method, decision);
        let named = read_names(document, scope.unwrap_or(methods::EXTENSION), decision)?;
        jsonrpc::read_attributes(policy, document, scope.unwrap_or(methods::EXTENSION), decision);

        let is_stateless = self.check_revision(&named, decision)?;
        let era = decision.mcp_method.map_or(Era::Both, |method| method.era);
        let unknown = |message| Refusal::new(Reason::UnknownMethod, message).at(method.map(|method| method.offset));
        let scope = scope.ok_or_else(|| unknown("the method is not in MCP or in extra_methods"))?;
        if era == if is_stateless { Era::Sessions } else { Era::Stateless } {
            return Err(unknown("the method is not in this revision of MCP"));
        }
        check_kind(is_stateless, document, decision)?;
        jsonrpc::check_flaws(document, scope)?;
        check_names(server, &named, is_stateless)
    }

    /// Settles the revision, holds the mirror headers against the body, and returns whether the request is stateless.
    fn check_revision(&self, named: &Named<'_>, decision: &mut Decision<'_>) -> Result<bool, Refusal> {
        let in_header = self.mirror.as_ref().and_then(|mirror| mirror.version.as_deref());
        let in_body = named.stated_revision.as_deref();
        let opens_session = decision.mcp_method.is_some_and(Method::opens_session) && in_body.is_none();
        let is_request = decision.kind == Some(MessageKind::Request);
        let is_stateless = in_body.or(in_header).is_some_and(|text| text == Revision::STATELESS.0) && !opens_session;
        if is_stateless {
            decision.version = Some(Revision::STATELESS.0);
            if is_request && !(in_body.is_some() && named.has_capabilities) {
                let message = "params._meta must have io.modelcontextprotocol/protocolVersion and clientCapabilities";
                return Err(Refusal::new(Reason::MissingMetadata, message));
            }
        }
        if let Some(mirror) = &self.mirror {
            if in_body.is_some() && in_header != in_body {
                return Err(mismatch("MCP-Protocol-Version"));
            }
            mirror.check(is_stateless && is_request, decision)?;
        }
        // The header of an `initialize` is only a guess at what the server will agree to.
        if let Some(text) = in_body.or(in_header).filter(|_| !opens_session) {
            let revision = parse_revision(text, decision);
            decision.version =
                Some(revision.inspect_err(|_| decision.rare_mut().requested_in_body = in_body.is_some())?.0);
        }
        Ok(is_stateless)
    }
}

impl Mirror {
    fn check(&self, are_required: bool, decision: &Decision<'_>) -> Result<(), Refusal> {
        if (are_required || self.method.is_some()) && self.method.as_deref() != decision.original_method() {
            return Err(mismatch("Mcp-Method"));
        }
        let Some(name) =
            decision.name().or(decision.task_id()).filter(|_| decision.mcp_method.is_some_and(Method::has_name_header))
        else {
            return Ok(());
        };
        let says_name = |header: &str| match header.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) {
            Some(encoded) => STANDARD.decode(encoded).is_ok_and(|decoded| decoded == name.as_bytes()),
            None => header == name,
        };
        if self.name.as_deref().map_or(!are_required, says_name) { Ok(()) } else { Err(mismatch("Mcp-Name")) }
    }
}

fn mismatch(header: &str) -> Refusal {
    Refusal::new(Reason::HeaderMismatch, format!("the {header} header is missing or does not match the body"))
}

fn parse_revision(text: &str, decision: &mut Decision<'_>) -> Result<Revision, Refusal> {
    Revision::parse(text).ok_or_else(|| {
        decision.rare_mut().requested_version = Some(text.chars().take(64).collect());
        Refusal::new(Reason::UnsupportedVersion, "this revision of MCP is not served")
    })
}

/// Describes the method, and returns the scope in which to judge the message. `None` for an unknown method.
fn classify<'t>(policy: &Policy, method: Option<Value<'t>>, decision: &mut Decision<'t>) -> Option<Scope> {
    if decision.kind != Some(MessageKind::Request) {
        decision.action = Action::Tell;
    }
    let Some(method) = method else { return Some(methods::ANSWER) };
    let name = method.as_str()?;
    decision.original_method = Some(name.clone());
    let Some((method, scope)) = Method::named(&name) else {
        policy.settings.extra_methods.iter().find(|extra| **extra == name)?;
        (decision.method, decision.family) = (Some(name), Some(Family::Extension));
        return Some(methods::EXTENSION);
    };
    (decision.mcp_method, decision.method, decision.family) =
        (Some(method), Some(method.name.into()), Some(method.family));
    if method.name == methods::LISTEN {
        (decision.action, decision.streaming) = (Action::Listen, true);
    }
    Some(scope)
}

fn check_kind(is_stateless: bool, document: &Document<'_, '_, Role>, decision: &Decision<'_>) -> Result<(), Refusal> {
    let invalid = |message| Err(Refusal::new(Reason::InvalidEnvelope, message).at(0));
    match (decision.kind, decision.mcp_method.map(Method::is_notification)) {
        (Some(MessageKind::Response), _) if is_stateless => invalid("in this revision a client sends no responses"),
        (Some(MessageKind::Request), Some(true)) => invalid("a notification must not have an id"),
        (Some(MessageKind::Notification), Some(false)) => {
            Err(Refusal::new(Reason::MissingId, "a request must have an id").at(0))
        }
        (Some(MessageKind::Notification), _) if jsonrpc::has_id(document) => invalid("id must not be null"),
        _ => Ok(()),
    }
}

fn read_names<'t>(
    document: &Document<'_, 't, Role>,
    scope: Scope,
    decision: &mut Decision<'t>,
) -> Result<Named<'t>, Refusal> {
    let (mut named, mut result) = (Named::default(), Ok(()));
    document.each(scope, |role, value| {
        let unreadable = || Refusal::new(Reason::InvalidParams, "a name or ID has half a surrogate pair");
        let taken = match (role, value.kind) {
            (_, Kind::Null) | (Role::Attribute(_), _) => Ok(()),
            (Role::Capabilities | Role::Arguments | Role::Answer | Role::Answers, _) => {
                named.take_value(role, value).ok_or_else(unreadable)
            }
            (_, Kind::String) => {
                value.as_str().ok_or_else(unreadable).and_then(|text| named.take_text(role, text, decision))
            }
            // Any other kind is among the document's flaws.
            _ => Ok(()),
        };
        if let (Ok(()), Err(refusal)) = (&result, taken) {
            result = Err(refusal.at(value.offset));
        }
    });
    result.map(|()| named)
}

impl<'t> Named<'t> {
    fn take_value(&mut self, role: Role, value: Value<'t>) -> Option<()> {
        match role {
            Role::Capabilities => self.has_capabilities = true,
            Role::Arguments => self.arguments = value.raw,
            Role::Answer => self.answers.push(serde_json::from_slice(value.raw).ok()?),
            _ if value.kind == Kind::Object => {
                let Members(answers) = serde_json::from_slice(value.raw).ok()?;
                self.answers.extend(answers.into_iter().map(|(_, answer)| answer));
            }
            _ => {}
        }
        Some(())
    }

    fn take_text(&mut self, role: Role, text: Cow<'t, str>, decision: &mut Decision<'t>) -> Result<(), Refusal> {
        if matches!(role, Role::Tool | Role::Prompt | Role::Uri) {
            decision.name = Some(text.clone());
        }
        match role {
            Role::StatedRevision => self.stated_revision = Some(text),
            Role::Revision => decision.version = Revision::parse(&text).map(|revision| revision.0),
            Role::Tool => self.tool = Some(text),
            Role::Prompt => self.prompt = Some(text),
            Role::Uri | Role::OtherUri => self.uris.push(text),
            Role::PageToken => decision.rare_mut().page_token = Some(text.into_owned()),
            Role::RequestState => decision.rare_mut().request_state = Some(text.into_owned()),
            // In a notification the related task may be one that the client runs.
            Role::RelatedTask if decision.kind != Some(MessageKind::Request) => {}
            Role::RelatedTask => return decision.take_id(Role::OtherTask, text),
            _ => return decision.take_id(role, text),
        }
        Ok(())
    }
}

fn check_names(server: &Server, named: &Named<'_>, is_stateless: bool) -> Result<(), Refusal> {
    let allowed = &server.allowlists;
    // Nothing here tells a hidden name from one that the server never had.
    let require = |is_allowed: bool, message: &'static str| {
        if is_allowed { Ok(()) } else { Err(Refusal::new(Reason::UnknownName, message)) }
    };
    for uri in &named.uris {
        if !is_stable_uri(uri) {
            let message = "the URI must have no dot segments, backslashes, white space or needless escapes, and a lower-case scheme";
            return Err(Refusal::new(Reason::UnstableUri, message));
        }
        require(allowed.allows_uri(uri), "Resource not found")?;
    }
    require(named.prompt.as_ref().is_none_or(|prompt| allowed.prompts.allows(prompt)), "Unknown prompt")?;
    let filter = Filter { allowed, is_stateless, has_callers: false, own_tasks: None };
    let is_clean = allowed.hides_nothing() || !named.answers.iter().any(|answer| filter.refuses_answer(answer));
    require(is_clean, "The answer names an unknown tool or resource")?;
    let Some(tool) = &named.tool else { return Ok(()) };
    require(allowed.tools.allows(tool), "Unknown tool")?;
    server.rules.check_arguments(tool, named.arguments)
}
