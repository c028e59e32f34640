//! Scans the request's body as it arrives, and judges it.

use super::{Exchange, Phase, Step, misuse};
use crate::config::OtherTraffic;
use crate::http::Headers;
use crate::json::{Problem, ScanError};
use crate::protocol::Opening;
use crate::refusal::Refusal;

/// A client gets `timeout_seconds` to send its body, and never less than this.
const MIN_UPLOAD_MS: u64 = 30_000;

impl Exchange {
    pub(super) fn read_body(&mut self, headers: Headers<'_>, opening: Opening) -> Result<Step, Refusal> {
        if opening.skips_body() {
            self.phase = Phase::Reading(opening);
            return self.on_request_end();
        }
        let limit = self.policy.settings.max_request_bytes;
        let length = headers.one("content-length")?.and_then(|length| length.parse::<u64>().ok());
        if length.is_some_and(|length| length > limit as u64) {
            return Err(Refusal::too_large(limit));
        }
        self.phase = Phase::Reading(opening);
        Ok(self.read_on())
    }

    pub(super) fn on_request_chunk(&mut self, chunk: &[u8]) -> Result<Step, Refusal> {
        let Phase::Reading(opening) = &self.phase else { return Err(misuse()) };
        let limit = self.policy.settings.max_request_bytes;
        let within_limit = chunk.get(..limit.saturating_sub(self.tally.request_bytes)).unwrap_or(chunk);
        self.tally.request_bytes = self.tally.request_bytes.saturating_add(within_limit.len());
        let scanned = self.scanner.feed(opening.schema(&self.policy), within_limit);
        // A body that may be forwarded in spite of its fault must still be read to its end.
        if scanned.is_err()
            && !(self.policy.is_lenient() && self.policy.settings.other_traffic == OtherTraffic::Forward)
        {
            return self.judge_body(scanned);
        }
        if within_limit.len() < chunk.len() {
            // Judged only to find the `id` to echo.
            self.judge_body(Err(ScanError { problem: Problem::Truncated, offset: limit })).ok();
            return Err(Refusal::too_large(limit));
        }
        Ok(self.read_on())
    }

    pub(super) fn on_request_end(&mut self) -> Result<Step, Refusal> {
        let scanned = self.scanner.finish();
        self.judge_body(scanned)
    }

    pub(super) fn read_on(&self) -> Step {
        let deadline = self.started_ms.saturating_add(self.policy.timeout_ms.max(MIN_UPLOAD_MS));
        Step::ReadRequest { timeout_ms: deadline.saturating_sub(self.now_ms) }
    }

    fn judge_body(&mut self, scanned: Result<(), ScanError>) -> Result<Step, Refusal> {
        let Phase::Reading(opening) = &self.phase else { return Err(misuse()) };
        let mut decision = core::mem::take(&mut self.decision);
        let verdict =
            opening.judge(&self.policy, &self.scanner.document(opening.schema(&self.policy)), scanned, &mut decision);
        self.decision = decision.into_owned();
        if self.policy.mcp.is_some() { self.check_mcp_call(verdict) } else { verdict }?;
        self.check_tenant(self.decision.rare().tenant.as_deref())?;
        Ok(self.admit())
    }
}
