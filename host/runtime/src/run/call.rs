//! The loop that drives an exchange, as far as it can go without the host.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use agentwicket_core::{Event, Lane, Step, Summary};

use super::{Conversation, Reservation, Runtime};

/// One exchange. It takes [`Step::Admit`] and [`Step::Consult`] itself and watches the memory budget, so the host
/// sees only the steps that are I/O.
#[derive(Debug)]
pub struct Call {
    runtime: Arc<Runtime>,
    conversation: Box<dyn Conversation>,
    clock: Clock,
    place: Option<(Lane, Reservation)>,
    memory: Reservation,
    /// The host holds the request's body until the response starts.
    request_bytes: usize,
}

impl Call {
    pub(super) fn new(runtime: Arc<Runtime>, conversation: Box<dyn Conversation>, clock: Clock) -> Self {
        Self { memory: runtime.reserve_memory(), runtime, conversation, clock, place: None, request_bytes: 0 }
    }

    /// Takes what happened, and returns the next step that needs the host.
    pub async fn advance(&mut self, event: Event<'_>) -> Step {
        if let Event::RequestChunk(chunk) = event {
            self.request_bytes += chunk.len();
        }
        let now_ms = self.clock.now_ms();
        let step = self.conversation.advance(event, now_ms);
        self.settle(step, now_ms).await
    }

    /// As [`Conversation::exchange`].
    pub fn exchange(&self) -> Option<&agentwicket_core::Exchange> {
        self.conversation.exchange()
    }

    /// The lane that the call has a place in.
    pub fn lane(&self) -> Option<Lane> {
        self.place.as_ref().map(|(lane, _)| *lane)
    }

    /// How long the call has run.
    pub fn elapsed(&self) -> Duration {
        self.clock.started.elapsed()
    }

    /// What the exchange has come to so far.
    pub fn summary(&self) -> Summary {
        self.conversation.summary()
    }

    /// The same, without copies of its text.
    pub fn borrowed_summary(&self) -> Summary<Cow<'_, str>> {
        self.conversation.borrowed_summary()
    }

    /// The namespace and the JSON text of the call's metadata.
    pub fn metadata(&self) -> Option<(&str, &str)> {
        self.exchange()?.metadata()
    }

    pub(super) async fn settle(&mut self, mut step: Step, mut now_ms: u64) -> Step {
        loop {
            let event = match step {
                Step::Admit(admission) => {
                    self.place = Some(admission.lane).zip(self.runtime.places.take(admission));
                    if self.place.is_some() { Event::Admitted } else { Event::Busy }
                }
                Step::Consult(consult) => {
                    let answers = self.runtime.store.consult(consult, now_ms).await;
                    now_ms = self.clock.now_ms();
                    let answers = answers.inspect_err(|error| tracing::error!("the ledger failed: {error}"));
                    answers.map_or(Event::LedgerFailed, Event::Consulted)
                }
                // Memory is checked where more would be read, so that whatever frees some can go ahead.
                Step::ReadRequest { .. } | Step::ReadResponse { .. } | Step::Fetch { .. }
                    if !self.memory.resize(self.request_bytes + self.conversation.held_bytes()) =>
                {
                    Event::Overloaded
                }
                Step::Respond(_) => {
                    self.request_bytes = 0;
                    return step;
                }
                _ => return step,
            };
            step = self.conversation.advance(event, now_ms);
        }
    }
}

/// Wall-clock time that cannot jump while a call runs.
#[derive(Clone, Copy, Debug)]
pub(super) struct Clock {
    started: Instant,
    pub started_ms: u64,
}

impl Clock {
    pub fn start() -> Self {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { started: Instant::now(), started_ms: since_epoch.as_millis() as u64 }
    }

    pub fn now_ms(self) -> u64 {
        self.started_ms + self.started.elapsed().as_millis() as u64
    }
}
