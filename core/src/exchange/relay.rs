//! Carries the upstream's response to the client, one unit at a time. A unit is a JSON body or an event.
//!
//! A unit is held until it is whole and its IDs are in the ledger. Where owners are not enforced, a large one is not
//! held but flows: each part is passed on once the IDs in that part are recorded.

use alloc::boxed::Box;
use alloc::format;
use alloc::vec::Vec;

use bytes::{Buf, Bytes, BytesMut};

use super::inflate::Inflater;
use super::learning::Verdict;
use super::{Exchange, Outcome, Phase, Step, misuse};
use crate::decision::Action;
use crate::http::{Header, HeaderEdit, Headers};
use crate::json::{Limits, Scanner};
use crate::ledger::Answer;
use crate::protocol::reply_schema;
use crate::refusal::{Reason, Refusal};
use crate::sse::{Piece, Splitter};

/// An agent's own output is not held to the limits on requests.
const REPLY_LIMITS: Limits = Limits::new(100_000, 16 << 20);
const KEEP_ALIVE: &[u8] = b": keep-alive\n\n";

#[derive(Debug, Default)]
enum Framing {
    /// Passed on unread: an HTTP error, or an encoding that we cannot undo.
    #[default]
    Opaque,
    /// Dropped, as the protocol has no body here.
    Discarded,
    Json,
    Events(Splitter),
}

#[derive(Debug, Default)]
pub(super) struct Relay {
    pub status: u16,
    pub headers: Vec<HeaderEdit>,
    framing: Framing,
    inflater: Option<Box<Inflater>>,
    /// What has not been passed on. Up to `cleared` it may be, and up to `scanned` it has been read.
    buffer: Bytes,
    cleared: usize,
    scanned: usize,
    unit: Unit,
    awaits_ledger: bool,
    upstream_ended: bool,
    /// Whether the last unit has been judged.
    complete: bool,
    draining: bool,
    pub last_output_ms: u64,
}

#[derive(Debug, Default)]
struct Unit {
    bytes: usize,
    /// How much JSON the scanner was fed, and how much of that has been learned from.
    json_bytes: usize,
    learned_bytes: usize,
    is_broken: bool,
    is_flowing: bool,
}

impl Relay {
    pub fn held_bytes(&self) -> usize {
        self.buffer.len()
    }

    pub fn is_stream(&self) -> bool {
        matches!(self.framing, Framing::Events(_))
    }

    /// The unit that is being judged.
    pub fn unit(&self) -> &[u8] {
        self.buffer.get(self.cleared..self.scanned).unwrap_or_default()
    }

    pub fn replace_unit(&mut self, replacement: &[u8]) {
        let (before, after) = (self.buffer.get(..self.cleared), self.buffer.get(self.scanned..));
        self.buffer = [before.unwrap_or_default(), replacement, after.unwrap_or_default()].concat().into();
        self.scanned = self.cleared + replacement.len();
    }

    /// The events that are checked but not sent, if the client is between events and so can be sent another.
    pub fn take_whole_events(&mut self) -> Option<Bytes> {
        (self.is_stream() && !self.unit.is_flowing).then(|| self.take_cleared())
    }

    fn take_cleared(&mut self) -> Bytes {
        let cleared = core::mem::take(&mut self.cleared);
        self.scanned -= cleared;
        // Taking all of it lets go of the allocation, so that a quiet stream holds nothing.
        if cleared == self.buffer.len() { core::mem::take(&mut self.buffer) } else { self.buffer.split_to(cleared) }
    }

    fn append(&mut self, chunk: Bytes) {
        if self.buffer.is_empty() {
            self.buffer = chunk;
        } else {
            let mut joined = BytesMut::from(core::mem::take(&mut self.buffer));
            joined.extend_from_slice(&chunk);
            self.buffer = joined.freeze();
        }
    }
}

impl Exchange {
    pub(super) fn on_response_head(&mut self, status: u16, headers: &[Header<'_>]) -> Result<Step, Refusal> {
        let headers = Headers(headers);
        let sent_own_credential =
            !self.policy.forwards_credentials() || self.policy.settings.upstream_bearer_token.is_some();
        match status {
            _ if self.policy.site.embedded || self.policy.is_lenient() => {}
            300..=399 if status != 304 => {
                let message = "the replica answered with a redirect, which is not followed; check its URL and rpc_path";
                return Err(Refusal::new(Reason::UpstreamRedirect, message));
            }
            401 if sent_own_credential => {
                let message = "the replica did not accept the gateway; check upstream_bearer_token";
                return Err(Refusal::new(Reason::UpstreamUnauthorized, message));
            }
            404 => {
                if let Some(step) = self.search_on() {
                    return Ok(step);
                }
            }
            _ => {}
        }
        self.relay = Relay { status, draining: self.relay.draining, last_output_ms: self.now_ms, ..Relay::default() };
        self.phase = Phase::Relaying;
        let operations = if self.policy.mcp.is_some() { self.on_mcp_head(headers)? } else { Vec::new() };
        self.choose_framing(headers)?;
        if operations.is_empty() {
            return self.pump();
        }
        self.relay.awaits_ledger = true;
        Ok(self.consult(operations))
    }

    fn choose_framing(&mut self, headers: Headers<'_>) -> Result<(), Refusal> {
        if !(200..300).contains(&self.relay.status) {
            self.note_upstream_error(None);
            return Ok(());
        }
        let is_stream = headers.is_content_type("text/event-stream") && !self.edits_reply();
        if !is_stream && !self.reads_reply() {
            return Ok(());
        }
        if self.expects_no_body() {
            self.relay.framing = Framing::Discarded;
            self.relay.headers.extend(["content-type", "content-encoding"].map(HeaderEdit::remove));
            if self.decision.action == Action::Tell {
                self.relay.status = 202;
            }
            return Ok(());
        }
        let mut codings = headers.encodings();
        if let Some(coding) = codings.next() {
            self.relay.inflater = Inflater::new(coding).filter(|_| codings.next().is_none()).map(Box::new);
            if self.relay.inflater.is_none() {
                return self.distrust("the reply is compressed in a way that cannot be read");
            }
            self.relay.headers.extend(["content-encoding", "content-length"].map(HeaderEdit::remove));
        }
        self.scanner = Scanner::new(&REPLY_LIMITS);
        if !is_stream {
            self.relay.framing = Framing::Json;
            return Ok(());
        }
        self.relay.framing = Framing::Events(Splitter::new());
        self.relay.headers.extend([
            HeaderEdit::remove("content-length"),
            HeaderEdit::set("cache-control", "no-cache, no-store"),
            HeaderEdit::set("x-accel-buffering", "no"),
        ]);
        Ok(())
    }

    pub(super) fn on_response_chunk(&mut self, chunk: Bytes) -> Result<Step, Refusal> {
        match &mut self.relay.inflater {
            _ if self.relay.awaits_ledger => return Err(misuse()),
            _ if matches!(self.relay.framing, Framing::Discarded) => {}
            Some(inflater) => inflater.push(chunk),
            None => self.relay.append(chunk),
        }
        self.pump()
    }

    pub(super) fn on_response_end(&mut self) -> Result<Step, Refusal> {
        if self.relay.inflater.as_ref().is_some_and(|inflater| !inflater.is_finished()) {
            return Err(corrupt());
        }
        self.relay.upstream_ended = true;
        self.pump()
    }

    /// `None` if the ledger failed.
    pub(super) fn on_recorded(&mut self, answers: Option<Vec<Answer>>) -> Result<Step, Refusal> {
        if !core::mem::take(&mut self.relay.awaits_ledger) {
            return Err(misuse());
        }
        if let Err(refusal) = self.check_recorded(answers) {
            return self.disown(refusal);
        }
        self.relay.cleared = self.relay.scanned;
        self.pump()
    }

    pub(super) fn on_silence(&mut self) -> Result<Step, Refusal> {
        if self.has_responded() && self.relay.is_stream() && !self.client_left {
            return Ok(if self.relay.unit.is_flowing {
                self.wait_for_upstream()
            } else {
                self.emit(KEEP_ALIVE.into())
            });
        }
        let seconds = self.policy.settings.timeout_seconds;
        Err(Refusal::new(Reason::UpstreamTimeout, format!("the replica did not answer within {seconds} seconds")))
    }

    pub(super) fn on_draining(&mut self) -> Result<Step, Refusal> {
        self.relay.draining = true;
        if matches!(self.phase, Phase::Relaying) { self.pump() } else { Ok(self.wait_for_upstream()) }
    }

    /// Works through what has arrived, and returns the next thing that the host must do.
    pub(super) fn pump(&mut self) -> Result<Step, Refusal> {
        if self.relay.awaits_ledger {
            return Err(misuse());
        }
        loop {
            if let Some(step) = self.read_units()? {
                return Ok(step);
            }
            if self.client_left {
                self.relay.take_cleared();
                if !self.awaits_task() || self.relay.complete {
                    return Ok(self.finish(false));
                }
            } else if !self.has_responded() && self.relay.complete {
                let (headers, body) = (core::mem::take(&mut self.relay.headers), self.relay.take_cleared());
                let head = self.response_head(self.relay.status, true, headers);
                return Ok(self.last_reply(head, body));
            } else if self.relay.cleared > 0 || self.relay.is_stream() && !self.has_responded() {
                if !self.has_responded() {
                    return Ok(self.respond());
                }
                let bytes = self.relay.take_cleared();
                return Ok(self.emit(bytes));
            } else if self.relay.complete {
                return Ok(self.finish(true));
            }
            match self.relay.inflater.as_mut().map(|inflater| inflater.next()).transpose().map_err(|_| corrupt())? {
                Some(Some(piece)) => self.relay.append(piece),
                _ if self.relay.draining
                    && self.relay.is_stream()
                    && !self.relay.unit.is_flowing
                    && !self.awaits_task() =>
                {
                    self.tally.outcome = Some(Outcome::Drained);
                    return Ok(self.finish(true));
                }
                _ => return Ok(self.wait_for_upstream()),
            }
        }
    }

    pub(super) fn wait_for_upstream(&self) -> Step {
        let relay = &self.relay;
        let timeout_ms = if !self.has_responded() || self.client_left {
            Some(self.route.deadline_ms.saturating_sub(self.now_ms))
        } else if relay.is_stream() {
            let quiet_ms = self.now_ms.saturating_sub(relay.last_output_ms);
            self.policy
                .keep_alive_ms
                .filter(|_| !relay.unit.is_flowing)
                .map(|interval| interval.saturating_sub(quiet_ms))
        } else {
            // A slow client may be what holds a flowing reply up, so from here on each wait is timed on its own.
            Some(self.policy.timeout_ms)
        };
        Step::ReadResponse { timeout_ms }
    }

    fn respond(&mut self) -> Step {
        let headers = core::mem::take(&mut self.relay.headers);
        Step::Respond(self.response_head(self.relay.status, true, headers))
    }

    /// Reads and clears units until the buffer is used up, or one of them needs the host.
    fn read_units(&mut self) -> Result<Option<Step>, Refusal> {
        while self.scan_to_boundary() {
            if let Some(step) = self.conclude(true)? {
                return Ok(Some(step));
            }
        }
        let relay = &mut self.relay;
        if relay.complete {
            Ok(None)
        } else if matches!(relay.framing, Framing::Opaque | Framing::Discarded) {
            (relay.cleared, relay.complete) = (relay.scanned, relay.upstream_ended);
            Ok(None)
        } else if relay.upstream_ended && relay.is_stream() && self.policy.mcp.is_some() {
            relay.complete = true;
            let cut_short =
                Refusal::new(Reason::InvalidResponse, "the server's stream ended in the middle of an event");
            if relay.unit.json_bytes > 0 { Err(cut_short) } else { Ok(None) }
        } else if relay.upstream_ended {
            // Some clients act on an event that the stream's end cut short, so it is judged like any other.
            relay.complete = true;
            self.conclude(true)
        } else if relay.scanned > relay.cleared {
            self.conclude(false)
        } else {
            Ok(None)
        }
    }

    /// Feeds the scanner from the buffer. Returns whether that reached the end of an event.
    fn scan_to_boundary(&mut self) -> bool {
        let (relay, schema) = (&mut self.relay, reply_schema(&self.policy, &self.decision));
        while let Some(rest) = relay.buffer.get(relay.scanned..).filter(|rest| !rest.is_empty()) {
            let (used, piece) = match &mut relay.framing {
                Framing::Opaque | Framing::Discarded => (rest.len(), Piece::None),
                Framing::Json => (rest.len(), Piece::Data(rest)),
                Framing::Events(splitter) => splitter.next(rest),
            };
            relay.scanned += used;
            relay.unit.bytes = relay.unit.bytes.saturating_add(used);
            match piece {
                Piece::Data(json) => {
                    relay.unit.json_bytes = relay.unit.json_bytes.saturating_add(json.len());
                    relay.unit.is_broken = self.scanner.feed(schema, json).is_err();
                }
                // A keep-alive comment may go out first, and a mark that is not first would spoil its line.
                Piece::Bom => relay.buffer.advance(core::mem::take(&mut relay.scanned)),
                Piece::Boundary => return true,
                Piece::None => {}
            }
        }
        false
    }

    /// Judges the unit so far. Returns a step if the host is needed before it can be cleared.
    fn conclude(&mut self, is_whole: bool) -> Result<Option<Step>, Refusal> {
        let (must_hold, limit) = (self.must_hold(), self.policy.settings.max_response_bytes);
        let is_json = matches!(self.relay.framing, Framing::Json);
        let unit = &mut self.relay.unit;
        if unit.bytes > limit && (must_hold || self.relay.inflater.is_some()) {
            let message = format!("the reply or one of its events is larger than the limit of {limit} bytes");
            return Err(Refusal::new(Reason::ResponseTooLarge, message));
        }
        if !is_whole {
            let is_mislabelled_stream = unit.is_broken && is_json;
            unit.is_flowing |=
                !must_hold && (unit.bytes > self.policy.settings.hold_response_bytes || is_mislabelled_stream);
            if !unit.is_flowing {
                return Ok(None);
            }
        }
        let from = core::mem::replace(&mut unit.learned_bytes, unit.json_bytes);
        let verdict = match self.relay.unit.json_bytes {
            0 if self.relay.is_stream() => Verdict::Pass(Vec::new()),
            _ => self.judge_unit(from, is_whole)?,
        };
        if is_whole && core::mem::take(&mut self.relay.unit).json_bytes > 0 && self.relay.is_stream() {
            self.scanner = Scanner::new(&REPLY_LIMITS);
            self.tally.events += 1;
            self.tally.first_event_ms.get_or_insert(self.now_ms.saturating_sub(self.started_ms));
        }
        Ok(match verdict {
            Verdict::Divert(step) => Some(step),
            Verdict::Pass(operations) if operations.is_empty() => {
                self.relay.cleared = self.relay.scanned;
                None
            }
            Verdict::Pass(operations) => {
                self.relay.awaits_ledger = true;
                Some(self.consult(operations))
            }
        })
    }
}

fn corrupt() -> Refusal {
    Refusal::new(Reason::InvalidResponse, "the reply's compression is corrupt")
}
