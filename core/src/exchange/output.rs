//! The steps that write to the client, and the ways in which an exchange ends.

use alloc::vec::Vec;

use bytes::Bytes;

use super::{Exchange, Outcome, Phase, ResponseHead, Step};
use crate::a2a::styled_error;
use crate::decision::{Action, Decision};
use crate::http::HeaderEdit;
use crate::protocol::error_body;
use crate::refusal::{Reason, Refusal};

const JSON: &str = "application/json";

impl Exchange {
    /// A whole response of the engine's own.
    pub(super) fn reply(&mut self, status: u16, body: Bytes) -> Step {
        let head = self.response_head(status, false, Vec::new());
        self.last_reply(head, body)
    }

    pub(super) fn last_reply(&mut self, head: ResponseHead, body: Bytes) -> Step {
        self.tally.response_bytes = body.len() as u64;
        self.phase = Phase::Closing;
        Step::Reply { head, body }
    }

    pub(super) fn response_head(&mut self, status: u16, relayed: bool, mut headers: Vec<HeaderEdit>) -> ResponseHead {
        self.tally.status = Some(status);
        headers.append(&mut self.inbound.response_headers);
        ResponseHead { status, relayed, headers }
    }

    pub(super) fn emit(&mut self, bytes: Bytes) -> Step {
        self.tally.response_bytes += bytes.len() as u64;
        self.relay.last_output_ms = self.now_ms;
        Step::Emit(bytes)
    }

    pub(super) fn has_responded(&self) -> bool {
        self.tally.status.is_some()
    }

    pub(super) fn finish(&mut self, complete: bool) -> Step {
        self.phase = Phase::Over { complete };
        Step::Finish { complete }
    }

    /// Tells the client of a refusal, in whichever way is still open.
    pub(super) fn fail(&mut self, refusal: Refusal) -> Step {
        if self.client_left {
            return self.finish(false);
        }
        let reason = refusal.reason;
        let was_turned_away = self.route.replica.is_none() && reason.status() < 500 || reason == Reason::TooManyCalls;
        self.tally.outcome = Some(if was_turned_away { Outcome::Refused } else { Outcome::Failed });
        let (status, media_type, body) = styled_error(&self.policy, &self.decision, &refusal).unwrap_or_else(|| {
            let (status, body) = error_body(&self.decision, &refusal);
            (status, JSON, body)
        });
        self.decision.refusal = Some(refusal);
        if self.has_responded() {
            return self.fail_stream(reason, &body);
        }
        self.inbound.response_headers.extend(refusal_headers(reason, media_type));
        self.reply(status, body.into())
    }

    fn fail_stream(&mut self, reason: Reason, error: &[u8]) -> Step {
        let Some(checked) = self.relay.take_whole_events() else { return self.finish(false) };
        let lead: &[u8] = match self.policy.mcp {
            None => b"event: error\ndata: ",
            Some(_) if reason == Reason::UpstreamFailed && self.can_resume() => return self.finish(false),
            Some(_) if self.decision.id.is_some() => b"event: message\ndata: ",
            // No request is waiting on this stream, so a comment is all that can say why it ends.
            Some(_) => b": ",
        };
        self.phase = Phase::Closing;
        self.emit([&checked, lead, error, b"\n\n"].concat().into())
    }

    pub(super) fn on_client_left(&mut self) -> Result<Step, Refusal> {
        self.client_left = true;
        if self.decision.refusal.is_none() {
            self.tally.outcome = Some(Outcome::ClientClosed);
        }
        match self.phase {
            Phase::Forwarding if self.awaits_task() => Ok(self.wait_for_upstream()),
            Phase::Relaying if self.awaits_task() => self.pump(),
            _ => Ok(self.finish(false)),
        }
    }

    /// Whether the upstream may have started a task that has no owner yet. Nobody could reach such a task, so the
    /// exchange reads on for its ID even when the client has left.
    pub(super) fn awaits_task(&self) -> bool {
        self.caller.is_some() && self.decision.action == Action::Send && self.known.task.is_none()
    }
}

impl Step {
    /// The reply for a request whose engine cannot answer it, as when a WebAssembly instance has trapped.
    pub fn engine_failed() -> Self {
        let refusal = Refusal::new(Reason::EngineFailed, "the engine failed; the request may have been delivered");
        let (status, body) = error_body(&Decision::default(), &refusal);
        let head = ResponseHead { status, relayed: false, headers: refusal_headers(refusal.reason, JSON).collect() };
        Self::Reply { head, body: body.into() }
    }
}

fn refusal_headers(reason: Reason, media_type: &'static str) -> impl Iterator<Item = HeaderEdit> {
    let retry_after = match reason.status() {
        429 => Some(("retry-after", "60")),
        503 => Some(("retry-after", "1")),
        _ => None,
    };
    let always = [("content-type", media_type), ("x-agentwicket-reason", reason.as_str())];
    always.into_iter().chain(retry_after).map(|(name, value)| HeaderEdit::set(name, value))
}
