//! Judges one reply or event: what it teaches the ledger, whether the caller may see it, and how it must change.

use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;

use super::routing::ledger_full;
use super::{Exchange, Outcome, Phase, Step, ledger_unavailable, misuse};
use crate::a2a::{self, BackendPage, Lesson, Reading, Shape};
use crate::decision::{Action, Binding};
use crate::http::HeaderEdit;
use crate::ledger::{Answer, Entry, Key, Kind, Lifetime, Operation};
use crate::refusal::{Reason, Refusal, code};

pub(super) enum Verdict {
    /// Pass the unit on, once the ledger has run these.
    Pass(Vec<Operation>),
    /// Drop the response and take this step instead.
    Divert(Step),
}

/// The task and context that the ledger is known to have right, so that an event that repeats them costs nothing.
#[derive(Debug, Default)]
pub(super) struct Known {
    pub task: Option<String>,
    pub context: Option<String>,
    /// Whether the task's record names its context.
    is_linked: bool,
}

impl Known {
    pub fn take_task(&mut self, task: Option<&str>, context: Option<&str>) {
        *self = Self { task: task.map(String::from), context: context.map(String::from), is_linked: context.is_some() };
    }
}

impl Exchange {
    pub(super) fn edits_reply(&self) -> bool {
        self.shape() == Shape::Card || self.filters_backend_page()
    }

    pub(super) fn reads_reply(&self) -> bool {
        !self.policy.is_lenient() && self.policy.has_affinity() || self.shape() != Shape::Nothing
    }

    pub(super) fn must_hold(&self) -> bool {
        self.policy.is_guarded() || self.edits_reply() || self.policy.mcp.is_some()
    }

    /// Fails a reply that cannot be read, if it had to be.
    pub(super) fn distrust(&mut self, cause: &'static str) -> Result<(), Refusal> {
        let refusal = Refusal::new(Reason::InvalidResponse, cause);
        if self.must_hold() { Err(refusal) } else { self.enforce(refusal) }
    }

    pub(super) fn note_upstream_error(&mut self, code: Option<i32>) {
        self.tally.outcome.get_or_insert(Outcome::UpstreamError);
        self.tally.error_code = code;
    }

    /// Judges what the scanner has read of the unit after offset `from`.
    pub(super) fn judge_unit(&mut self, from: usize, is_whole: bool) -> Result<Verdict, Refusal> {
        if self.policy.mcp.is_some() {
            return self.judge_mcp_unit();
        }
        let shape = self.shape();
        let is_json = !is_whole || self.scanner.finish().is_ok();
        let reading =
            Reading::new(&self.scanner.document(self.policy.schemas.reply(self.decision.binding)), shape, from);
        let Reading { state, is_error, error_code, is_doubtful, .. } = reading;
        let result = reading.result.map(|result| result.span()).filter(|_| !is_error);

        let (mut known, mut operations) = (core::mem::take(&mut self.known), Vec::new());
        let is_sound = is_json && !is_doubtful;
        // Whoever lists tasks does not thereby own them.
        if (is_sound || !self.policy.site.has_auth) && (shape != Shape::Tasks || self.caller.is_none()) {
            reading.lessons.iter().for_each(|lesson| self.learn(&mut known, lesson, &mut operations));
            if result.is_some() && known.context.is_none() && self.decision.action == Action::Send {
                let context = self.decision.context_id().map(Into::into);
                self.learn(&mut known, &Lesson { task: None, context }, &mut operations);
            }
        }
        if let Some(text) = reading.usage {
            self.tally.usage = crate::usage::read(text);
        }
        if shape == Shape::Event && state.is_some_and(a2a::is_terminal) {
            operations.extend(self.retire(&known));
        }
        drop(reading);
        self.known = known;
        if shape != Shape::Tasks {
            self.tally.task_state = state.or(self.tally.task_state);
        }
        if !is_whole {
            return Ok(Verdict::Pass(operations));
        }

        if error_code == Some(code::TASK_NOT_FOUND)
            && !self.has_responded()
            && let Some(step) = self.search_on()
        {
            return Ok(Verdict::Divert(step));
        }
        if is_error {
            self.note_upstream_error(error_code);
        }
        let may_be_empty = shape == Shape::Nothing && self.relay.unit().is_empty();
        if !(may_be_empty || is_sound && (is_error || result.is_some() || from > 0)) {
            self.distrust("the replica's reply is not a readable answer")?;
        }
        match result {
            Some(result) if shape == Shape::Card => self.rewrite_card(result)?,
            Some(_) if self.filters_backend_page() => operations = self.look_up_page()?,
            _ => {}
        }
        Ok(Verdict::Pass(operations))
    }

    /// Takes the answers to what `judge_unit` asked for. `None` if the ledger failed.
    pub(super) fn check_recorded(&mut self, answers: Option<Vec<Answer>>) -> Result<(), Refusal> {
        if self.policy.mcp.is_some() {
            return self.check_mcp_recorded(answers);
        }
        let Some(answers) = answers else {
            // Losing a route costs less than losing the reply. Losing an owner does not.
            return if self.policy.site.has_auth { Err(ledger_unavailable()) } else { Ok(()) };
        };
        if self.filters_backend_page() {
            let page = self.backend_page()?;
            let token = page.next_page_token().map(|_| self.fresh_id()).unwrap_or_default();
            let body = page.filtered(&self.decision, &answers, &token);
            self.replace_body(&body);
        } else if answers.iter().any(|answer| matches!(answer, Answer::Foreign { .. })) {
            self.distrust("the replica's reply names a task or context that belongs to another caller")?;
        } else if answers.contains(&Answer::Full) {
            self.enforce(ledger_full())?;
        }
        Ok(())
    }

    /// Takes back a new task that was recorded along with another caller's context. A listing would lead to it.
    pub(super) fn disown(&mut self, refusal: Refusal) -> Result<Step, Refusal> {
        let is_new = |task: &String| self.decision.task_id() != Some(task);
        let Some(id) = self.known.task.take_if(|task| refusal.reason == Reason::InvalidResponse && is_new(task)) else {
            return Err(refusal);
        };
        self.phase = Phase::Undoing(refusal);
        Ok(self.consult([Operation::Forget(Key { kind: Kind::Task, id })].into()))
    }

    fn shape(&self) -> Shape {
        let without_operation =
            if self.decision.binding == Some(Binding::Discovery) { Shape::Card } else { Shape::Nothing };
        match self.decision.operation.map_or(without_operation, |operation| operation.reply) {
            // Behind such a filter the card's address is not ours to guess.
            Shape::Card if self.policy.is_lenient() && self.policy.site.public_url.is_none() => Shape::Nothing,
            shape if shape != Shape::Card && !self.policy.has_affinity() => Shape::Nothing,
            shape => shape,
        }
    }

    fn learn(&self, known: &mut Known, lesson: &Lesson<'_>, operations: &mut Vec<Operation>) {
        let Some(replica) = &self.route.replica else { return };
        let entry = |kind, id, data| self.entry(kind, id, replica.name.clone(), data);
        let (task, context) = (lesson.task.as_deref(), lesson.context.as_deref());
        // With a shared task store a replica also shows what others are running, so hearsay moves no route.
        if self.shape() == Shape::Tasks {
            operations.extend(task.map(|task| Operation::Claim(entry(Kind::Task, task, context))));
            operations.extend(context.map(|context| Operation::Claim(entry(Kind::Context, context, None))));
            return;
        }
        if let Some(context) = context.filter(|&context| known.context.as_deref() != Some(context)) {
            // A task from before `auth` brings its context along, and only a record replaces one that has no owner.
            let is_taking = self.decision.action == Action::Send || self.tally.would_refuse.is_some();
            let write = if is_taking { Operation::Record } else { Operation::Claim };
            operations.push(write(entry(Kind::Context, context, None)));
            known.context = Some(context.into());
        }
        if task.is_some() && task != known.task.as_deref() {
            known.task = task.map(String::from);
        } else if known.is_linked || context.is_none() {
            return;
        }
        if let Some(task) = &known.task {
            operations.push(Operation::Record(entry(Kind::Task, task, known.context.as_deref())));
            known.is_linked = known.context.is_some();
        }
    }

    /// Shortens the life of a finished task's route. An owner's record is never cut short.
    fn retire(&self, known: &Known) -> Option<Operation> {
        let seconds = self.policy.settings.terminal_ttl_seconds.filter(|_| !self.policy.site.has_auth)?;
        let entry = self.entry(Kind::Task, known.task.as_deref()?, self.route.replica.as_ref()?.name.clone(), None);
        Some(if seconds == 0 {
            Operation::Forget(entry.key)
        } else {
            Operation::Record(Entry { lifetime: Lifetime::Fixed(seconds), ..entry })
        })
    }

    fn rewrite_card(&mut self, card: Range<usize>) -> Result<(), Refusal> {
        let replica = self.route.replica.as_ref().ok_or_else(misuse)?;
        // An app knows its own address better than a `Host` header does.
        let site = self.site_url().filter(|_| !self.policy.site.embedded || self.policy.site.public_url.is_some());
        let base = site.map(|site| site + &self.policy.prefix);
        let unit = self.relay.unit();
        let text = unit.get(card.clone()).unwrap_or_default();
        let rewritten = a2a::rewrite_card(&self.policy, &self.endpoints, replica, base.as_deref(), text)
            .ok_or_else(|| Refusal::new(Reason::InvalidResponse, "the replica's Agent Card lists no interface"))?;
        let around = (unit.get(..card.start).unwrap_or_default(), unit.get(card.end..).unwrap_or_default());
        let mut body =
            [around.0.strip_prefix("\u{feff}".as_bytes()).unwrap_or(around.0), &rewritten, around.1].concat();

        let etag = a2a::etag(&body);
        if a2a::is_current(self.inbound.if_none_match.as_deref(), &etag) {
            self.relay.status = 304;
            body.clear();
        }
        self.replace_body(&body);
        if self.decision.binding == Some(Binding::Discovery) {
            self.relay.headers.extend([HeaderEdit::set("etag", etag), HeaderEdit::set("vary", "origin, a2a-version")]);
        }
        Ok(())
    }

    pub(super) fn replace_body(&mut self, body: &[u8]) {
        self.relay.replace_unit(body);
        if !self.has_responded() {
            self.relay.headers.extend(["etag", "last-modified", "content-digest"].map(HeaderEdit::remove));
        }
    }

    /// Asks whose each listed task is, and stores the backend's page token, which may spell out another's task.
    fn look_up_page(&self) -> Result<Vec<Operation>, Refusal> {
        let page = self.backend_page()?;
        let replica: Arc<str> = self.route.replica.as_ref().ok_or_else(misuse)?.name.clone();
        let lookups = page.task_ids().map(|id| Operation::Lookup(Key { kind: Kind::Task, id }));
        let cursor =
            page.next_page_token().map(|token| self.entry(Kind::Cursor, &self.fresh_id(), replica, Some(token)));
        // Even an empty page is consulted for, since the answers are what has it rewritten.
        Ok(lookups.chain([cursor.map_or(Operation::CheckRoom, Operation::Record)]).collect())
    }

    fn backend_page(&self) -> Result<BackendPage<'_>, Refusal> {
        let document = self.scanner.document(self.policy.schemas.reply(self.decision.binding));
        let result = Reading::new(&document, Shape::Tasks, 0).result.and_then(|it| self.relay.unit().get(it.span()));
        result
            .and_then(BackendPage::read)
            .ok_or_else(|| Refusal::new(Reason::InvalidResponse, "the replica's listing is not readable"))
    }

    /// An unguessable ID. An exchange has one.
    pub(super) fn fresh_id(&self) -> String {
        format!("{:032x}", self.entropy)
    }
}
