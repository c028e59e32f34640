//! MCP's side of an exchange: sessions, and the checks on what a server sends back.
//!
//! A client never learns the server's session ID. It gets one of ours, which the ledger ties to its caller and replica.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::hash::Hash;

use serde_json::json;
use siphasher::sip128::{Hasher128, SipHasher24};

use super::learning::Verdict;
use super::routing::ledger_full;
use super::{Exchange, Forward, Step, ledger_unavailable, misuse};
use crate::decision::{Action, Binding, Family, MessageKind};
use crate::http::{HeaderEdit, Headers, RequestHead};
use crate::identity::Identity;
use crate::json::Edit;
use crate::ledger::{Answer, Key, Kind, MAX_ID_BYTES, Operation};
use crate::mcp::{self, Filter, METADATA_PATH, Message, Method, Revision, SESSION_HEADER, VERSION_HEADER};
use crate::protocol::{Opening, reply_schema};
use crate::refusal::{Reason, Refusal};
use crate::sse;
use crate::topology::Replica;

const HTTP_METHODS: &str = "GET, POST, DELETE";

#[derive(Debug, Default)]
pub(super) struct Session {
    /// The ID that the client holds.
    pub id: Option<String>,
    upstream_id: Option<String>,
    /// `None` until the result of `initialize` has been seen.
    revision: Option<Revision>,
    /// The tasks of a listing, while the ledger is asked whose they are.
    listed_tasks: Option<Vec<String>>,
}

impl Exchange {
    pub(super) fn open_mcp(
        &mut self,
        head: &RequestHead<'_>,
        suffix: &str,
        identity: Identity,
    ) -> Result<Step, Refusal> {
        let headers = Headers(head.headers);
        if suffix == METADATA_PATH && self.policy.site.takes_tokens {
            return self.describe_resource(head);
        }
        if !matches!(suffix, "" | "/") {
            return self.no_endpoint();
        }
        mcp::Opening::for_body_alone(&mut self.decision);
        if self.check_origin(headers)? && head.method == "OPTIONS" {
            return Ok(self.answer_preflight(HTTP_METHODS.into(), headers));
        }
        if !self.policy.site.embedded {
            // The SDKs' servers refuse every origin but their own, and `allowed_origins` has had its say.
            self.inbound.upstream_headers.push(HeaderEdit::remove("origin"));
        }
        if self.policy.site.has_auth {
            self.authorize(headers, identity)?;
        }
        let opening = mcp::Opening::new(head, &mut self.decision).inspect_err(|refusal| {
            if refusal.reason == Reason::MethodNotAllowed {
                let allowed = if self.is_stateless() { "POST" } else { HTTP_METHODS };
                self.inbound.response_headers.push(HeaderEdit::set("allow", allowed));
            }
        })?;
        self.session.id = headers.one(SESSION_HEADER)?.map(String::from);
        self.inbound.suffix = if head.query().is_empty() { String::new() } else { ["?", head.query()].concat() };
        self.read_body(headers, Opening::Mcp(opening))
    }

    /// Takes the verdict on the body, which has shown whether a session is meant and which tool.
    pub(super) fn check_mcp_call(&mut self, verdict: Result<(), Refusal>) -> Result<(), Refusal> {
        // A caller that lacks a tool's scopes is told so, and learns nothing of the rules on its arguments.
        if verdict.as_ref().err().is_none_or(|refusal| refusal.reason == Reason::ArgumentDenied)
            && let (Some(server), Some(tool), Some(Family::Tool)) =
                (&self.policy.mcp, self.decision.name(), self.decision.family)
        {
            let mut scopes = server.rules.scopes_for(tool);
            if !scopes.is_empty() {
                // A client asks for exactly the scopes in the challenge, and would lose the others.
                scopes.extend(self.policy.settings.required_scopes.iter().cloned());
                scopes.sort_unstable();
                scopes.dedup();
                self.require_scopes(&scopes)?;
            }
        }
        verdict?;
        if self.is_stateless() || self.opens_session() {
            self.session.id = None;
        }
        if self.session.id.is_none() {
            // Without a session nothing says whose stream an event ID would replay.
            self.inbound.upstream_headers.extend([SESSION_HEADER, "last-event-id"].map(HeaderEdit::remove));
        }
        if self.session.id.as_ref().is_some_and(|id| id.len() > MAX_ID_BYTES) {
            Err(session_not_found())
        } else {
            Ok(())
        }
    }

    /// Takes the data of the session's record.
    pub(super) fn resume_session(&mut self, data: &str) -> Result<(), Refusal> {
        let (revision, upstream_id) = data.split_once(' ').ok_or_else(session_not_found)?;
        (self.session.revision, self.session.upstream_id) = (Revision::parse(revision), Some(upstream_id.into()));
        self.inbound.upstream_headers.push(HeaderEdit::set(SESSION_HEADER, String::from(upstream_id)));
        match (self.decision.version.map(Revision), self.session.revision) {
            // An older revision is let through: the SDKs' servers take it, and the conformance suite sends it.
            (Some(stated), Some(agreed)) if stated > agreed => {
                return Err(Refusal::new(
                    Reason::InvalidHeader,
                    format!("the session agreed on revision {}", agreed.0),
                ));
            }
            (None, Some(agreed)) => {
                self.inbound.upstream_headers.push(HeaderEdit::set(VERSION_HEADER, agreed.0));
                self.decision.version = Some(agreed.0);
            }
            _ => {}
        }
        Ok(())
    }

    /// The ledger's ID for a `requestState`. A server may seal its state with a key that no other replica has, and
    /// behind a shared credential it cannot tie the state to a caller. Two callers may well be given the same text.
    pub(super) fn state_digest(&self, state: &str) -> String {
        let mut hasher = SipHasher24::new();
        (self.caller.as_ref().map_or("", |caller| caller.owner().as_str()), state).hash(&mut hasher);
        format!("state-{:032x}", hasher.finish128().as_u128())
    }

    pub(super) fn opens_session(&self) -> bool {
        self.decision.mcp_method.is_some_and(Method::opens_session)
    }

    /// The client's `tasks/list`, with the server's cursor in place of the one that stood in for it.
    pub(super) fn list_tasks_from(&self, replica: &Arc<Replica>, cursor: &str) -> Forward {
        let (id, method) = (self.decision.request_id().unwrap_or("0"), json!(self.decision.method()));
        let body = format!(r#"{{"jsonrpc":"2.0","id":{id},"method":{method},"params":{}}}"#, json!({"cursor": cursor}));
        Forward { body: Some(body.into()), ..self.client_request(replica) }
    }

    /// Puts our session ID in place of the server's, and returns what the ledger must do before the client sees it.
    pub(super) fn on_mcp_head(&mut self, headers: Headers<'_>) -> Result<Vec<Operation>, Refusal> {
        let succeeded = (200..300).contains(&self.relay.status);
        let mut operations = Vec::new();
        let given = headers.one(SESSION_HEADER).map_err(|_| invalid("the server's session ID is not usable"))?;
        if let Some(upstream_id) = given.filter(|_| succeeded && self.opens_session()) {
            if upstream_id.len() > MAX_ID_BYTES
                || upstream_id.is_empty()
                || !upstream_id.bytes().all(|byte| byte.is_ascii_graphic())
            {
                return Err(invalid("the server's session ID is not usable"));
            }
            (self.session.id, self.session.upstream_id) = (Some(self.fresh_id()), Some(upstream_id.into()));
            operations.extend(self.record_session());
        }
        let value = self.session.id.clone().filter(|_| given.is_some()).map(Into::into);
        self.relay.headers.push(HeaderEdit { name: SESSION_HEADER.into(), value });
        if self.caller.is_some() && !self.policy.site.embedded && !self.policy.forwards_credentials() {
            // The server's challenge is to the gateway's credential, and would send the client to the wrong login.
            self.relay.headers.push(HeaderEdit::remove("www-authenticate"));
        }
        if succeeded && self.decision.action == Action::Close {
            operations.extend(self.session.id.clone().map(|id| Operation::Forget(Key { kind: Kind::Session, id })));
        }
        Ok(operations)
    }

    /// Judges one whole message from the server.
    pub(super) fn judge_mcp_unit(&mut self) -> Result<Verdict, Refusal> {
        let scanned = self.scanner.finish();
        if let Some(error) = scanned.err().filter(|error| error.problem.is_limit()) {
            return Err(Refusal::new(Reason::ResponseTooLarge, format!("in the server's reply: {}", error.problem)));
        }
        let message = Message::read(&self.scanner.document(reply_schema(&self.policy, &self.decision)));
        let is_expected = match self.decision.id.as_deref() {
            _ if message.is_call() => self.relay.is_stream(),
            Some(id) => message.answers(id),
            None => true,
        };
        if !(scanned.is_ok() && message.is_sound() && is_expected) {
            // Clients pass over events of other types, so one of those costs the stream nothing but its data.
            if self.relay.is_stream() && !sse::Event::parse(self.relay.unit()).is_message() {
                return Ok(self.apply(Edit::Drop));
            }
            return Err(invalid("the server sent something other than one JSON-RPC message for this request"));
        }

        if let Some(text) = message.usage {
            self.tally.usage = crate::usage::read(text);
        }
        let replica = self.route.replica.as_ref().ok_or_else(misuse)?.name.clone();
        let mut operations = Vec::new();
        operations.extend(
            message
                .new_task
                .as_ref()
                .map(|task| Operation::Record(self.entry(Kind::Task, task, replica.clone(), None))),
        );
        if let Some(state) = &message.request_state {
            let digest = self.state_digest(state);
            operations.push(Operation::Record(self.entry(Kind::Cursor, &digest, replica.clone(), None)));
        }
        let listed = message.listed_tasks.filter(|_| self.caller.is_some());
        let listed: Option<Vec<String>> = listed.map(|tasks| tasks.into_iter().map(String::from).collect());
        if let Some(tasks) = &listed {
            let lookups = tasks.iter().map(|id| Operation::Lookup(Key { kind: Kind::Task, id: id.clone() }));
            // A server's cursor may spell out another caller's task. An empty page is consulted for as well, since
            // the answers are what has it filtered.
            let cursor =
                message.next_cursor.as_ref().map(|it| self.entry(Kind::Cursor, &self.fresh_id(), replica, Some(it)));
            operations.splice(..0, lookups.chain([cursor.map_or(Operation::CheckRoom, Operation::Record)]));
        }
        let (new_task, revision) = (message.new_task.map(String::from), message.revision);
        let (is_error, error_code, has_names) = (message.is_error, message.error_code, message.has_names);

        self.known.task = new_task.or(self.known.task.take());
        if is_error {
            self.note_upstream_error(error_code);
        }
        if let Some(agreed) =
            revision.filter(|_| self.session.revision.is_none() && (self.opens_session() || self.decision.id.is_none()))
        {
            let agreed = agreed.ok_or_else(|| invalid("the server agreed on a revision of MCP that is not served"))?;
            (self.session.revision, self.decision.version) = (Some(agreed), Some(agreed.0));
            operations.extend(self.record_session());
        }
        if listed.is_some() {
            self.session.listed_tasks = listed;
        } else {
            let must_filter = has_names
                && (self.is_stateless() || self.policy.mcp.as_ref().is_some_and(|it| !it.allowlists.hides_nothing()));
            let edit = if must_filter { self.filter(None)? } else { Edit::Keep };
            self.apply(edit);
        }
        Ok(Verdict::Pass(operations))
    }

    /// Takes the answers to what the head or a message asked for. `None` if the ledger failed.
    pub(super) fn check_mcp_recorded(&mut self, answers: Option<Vec<Answer>>) -> Result<(), Refusal> {
        let answers = answers.ok_or_else(ledger_unavailable)?;
        if let Some(listed) = self.session.listed_tasks.take() {
            let own = listed.into_iter().zip(answers).filter(|(_, answer)| matches!(answer, Answer::Found { .. }));
            let mut own: Vec<String> = own.map(|(id, _)| id).collect();
            own.sort_unstable();
            let edit = self.filter(Some((&own, &self.fresh_id())))?;
            self.apply(edit);
        } else if answers.contains(&Answer::Full) {
            return Err(ledger_full());
        } else if answers.iter().any(|answer| matches!(answer, Answer::Foreign { .. })) {
            self.enforce(invalid("the server's reply names a task that belongs to another caller"))?;
        }
        Ok(())
    }

    /// Whether a client can pick a broken stream up again, which an error in it would prevent.
    pub(super) fn can_resume(&self) -> bool {
        self.session.id.is_some()
    }

    /// Whether the response has no body by the protocol's rules: an acknowledgement, or the end of a session.
    pub(super) fn expects_no_body(&self) -> bool {
        matches!(self.decision.action, Action::Tell | Action::Close)
    }

    /// Whether it is a client's answer in a session. The call that waits for it has been paid for.
    pub(super) fn is_awaited_answer(&self) -> bool {
        self.decision.kind == Some(MessageKind::Response) && self.session.id.is_some()
    }

    pub(super) fn metadata_url(&self) -> Option<String> {
        let base = self.site_url().filter(|_| self.policy.mcp.is_some() && self.policy.site.takes_tokens)?;
        Some([&base, METADATA_PATH, &self.policy.prefix].concat())
    }

    /// RFC 9728. It is public, so any page may read it.
    fn describe_resource(&mut self, head: &RequestHead<'_>) -> Result<Step, Refusal> {
        (self.decision.protocol, self.decision.binding) = (Some(crate::Protocol::Mcp), Some(Binding::Discovery));
        self.inbound.response_headers.push(HeaderEdit::set("access-control-allow-origin", "*"));
        if head.method == "OPTIONS" {
            return Ok(self.answer_preflight("GET".into(), Headers(head.headers)));
        }
        if !matches!(head.method, "GET" | "HEAD") {
            self.inbound.response_headers.push(HeaderEdit::set("allow", "GET"));
            return Err(Refusal::new(Reason::MethodNotAllowed, "this path takes GET"));
        }
        let mut metadata = json!({
            "resource": self.site_url().unwrap_or_default() + &self.policy.prefix,
            "authorization_servers": self.policy.site.issuers,
            "bearer_methods_supported": ["header"],
        });
        let scopes = &self.policy.settings.required_scopes;
        if let Some(metadata) = metadata.as_object_mut().filter(|_| !scopes.is_empty()) {
            metadata.insert("scopes_supported".into(), json!(scopes));
        }
        self.inbound.response_headers.push(HeaderEdit::set("content-type", "application/json"));
        Ok(self.reply(200, metadata.to_string().into()))
    }

    fn is_stateless(&self) -> bool {
        self.decision.version == Some(Revision::STATELESS.0) && !self.opens_session()
    }

    fn record_session(&self) -> Option<Operation> {
        let Session { id, upstream_id, revision, .. } = &self.session;
        let data = [revision.map_or("", |revision| revision.0), " ", upstream_id.as_deref()?].concat();
        Some(Operation::Record(self.entry(
            Kind::Session,
            id.as_deref()?,
            self.route.replica.as_ref()?.name.clone(),
            Some(&data),
        )))
    }

    fn filter(&self, own_tasks: Option<(&[String], &str)>) -> Result<Edit, Refusal> {
        let allowed = &self.policy.mcp.as_ref().ok_or_else(misuse)?.allowlists;
        let filter =
            Filter { allowed, is_stateless: self.is_stateless(), has_callers: self.caller.is_some(), own_tasks };
        let data =
            if self.relay.is_stream() { sse::Event::parse(self.relay.unit()).data() } else { self.relay.unit().into() };
        let message = serde_json::from_slice(data.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&data));
        Ok(filter.message(&message.map_err(|_| invalid("the server's message is not readable"))?))
    }

    /// Changes the unit. An event keeps its other lines, its `id` among them.
    fn apply(&mut self, edit: Edit) -> Verdict {
        let unit = self.relay.unit();
        let replacement = match edit {
            Edit::Replace(text) if !self.relay.is_stream() => Some(text.into_bytes()),
            Edit::Replace(text) => Some(sse::Event::parse(unit).with_data(Some(text.as_bytes()))),
            Edit::Drop if self.relay.is_stream() => Some(sse::Event::parse(unit).with_data(None)),
            Edit::Drop => Some(Vec::new()),
            // Not every client ends a line at a lone CR, so such an event is written out anew.
            Edit::Keep if self.relay.is_stream() && sse::has_lone_cr(unit) => {
                let event = sse::Event::parse(unit);
                Some(event.with_data(Some(&event.data())))
            }
            Edit::Keep => None,
        };
        if let Some(replacement) = replacement {
            self.replace_body(&replacement);
        }
        Verdict::Pass(Vec::new())
    }
}

pub(super) fn session_not_found() -> Refusal {
    Refusal::new(Reason::SessionNotFound, "Session not found; initialize again")
}

fn invalid(message: &'static str) -> Refusal {
    Refusal::new(Reason::InvalidResponse, message)
}
