//! One request on its way through a [`Guard`].

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use agentwicket_core::{Bytes, Caller, Decision, Event, HeaderEdit, Identity, Outcome, RequestHead, Step};
use agentwicket_runtime::{Call, HOP_BY_HOP};

use crate::guard::Running;
use crate::{Doorbell, Error, Guard, HeaderLines, Role};

const REFRAMED: [&str; 3] = ["host", "content-length", "expect"];

type Work = Pin<Box<dyn Future<Output = Result<(Call, Step), Error>> + Send>>;

/// An [`Event`] that owns its data.
#[derive(Debug)]
pub enum Input {
    /// As [`Event::RequestChunk`].
    RequestChunk(Bytes),
    /// As [`Event::ResponseHead`].
    ResponseHead(u16, Box<HeaderLines>),
    /// Any other.
    Event(Event<'static>),
}

/// The host [pushes](Self::push) all that it has and [polls](Self::poll), on its own thread. Only a wait for the
/// ledger or for keys leaves that thread.
pub struct Passage {
    guard: Arc<Guard>,
    running: Arc<Running>,
    ticket: u32,
    waker: Waker,
    state: State,
    inputs: VecDeque<Input>,
    verdict: Option<(Decision<'static>, Option<Arc<Caller>>)>,
    report: Option<String>,
}

enum State {
    New {
        method: String,
        target: String,
        headers: HeaderLines,
        identity: Option<Identity>,
    },
    Working(Work),
    /// With the step to repeat while nothing is pushed.
    Waiting(Call, Step),
    Over {
        complete: bool,
    },
}

impl Passage {
    pub(crate) fn new(
        guard: Arc<Guard>,
        running: Arc<Running>,
        bell: &Arc<Doorbell>,
        method: String,
        target: String,
        headers: HeaderLines,
    ) -> Self {
        let (ticket, waker) = bell.ticket();
        let state = State::New { method, target, headers, identity: None };
        Self { guard, running, ticket, waker, state, inputs: VecDeque::new(), verdict: None, report: None }
    }

    /// What its doorbell calls it.
    pub fn ticket(&self) -> u32 {
        self.ticket
    }

    /// Before the first poll, whether the caller matters. It does not for a request that is at no endpoint.
    pub fn needs_caller(&self) -> bool {
        matches!(self.state, State::New { identity: None, .. })
    }

    /// Names the caller, in place of the request's credentials. It counts only before the first poll.
    pub fn identify(&mut self, caller: Identity) {
        if let State::New { identity, .. } = &mut self.state {
            *identity = Some(caller);
        }
    }

    /// Queues what has happened.
    pub fn push(&mut self, input: Input) {
        if !matches!(self.state, State::Over { .. }) {
            self.inputs.push_back(input);
        }
    }

    /// Queues a part of the request's body.
    pub fn push_request(&mut self, chunk: Bytes, is_last: bool) {
        let chunk = (!chunk.is_empty()).then_some(Input::RequestChunk(chunk));
        chunk.into_iter().chain(is_last.then_some(Input::Event(Event::RequestEnd))).for_each(|it| self.push(it));
    }

    /// Queues a part of the response's body.
    pub fn push_response(&mut self, chunk: Bytes, is_last: bool) {
        let chunk = (!chunk.is_empty()).then_some(Event::ResponseChunk(chunk));
        chunk.into_iter().chain(is_last.then_some(Event::ResponseEnd)).for_each(|it| self.push(Input::Event(it)));
    }

    /// Queues an event that has no data, by its name.
    ///
    /// # Errors
    ///
    /// If the name is no such event's.
    pub fn tell(&mut self, name: &str) -> Result<(), Error> {
        self.push(Input::Event(match name {
            "client_left" => Event::ClientLeft,
            "timed_out" => Event::TimedOut,
            "unreachable" => Event::Unreachable,
            "upstream_failed" => Event::UpstreamFailed,
            _ => return Err(Error::unknown("event")),
        }));
        Ok(())
    }

    /// Works through the queue up to the next step for the host, or gives `None` until the doorbell rings for it.
    ///
    /// Output needs no [`Event::Sent`]: the next poll says so. A [`Step::Reply`] is the last step.
    ///
    /// # Errors
    ///
    /// If the ledger or the keys cannot be opened.
    pub fn poll(&mut self) -> Result<Option<Step>, Error> {
        loop {
            let mut work = match std::mem::replace(&mut self.state, State::Over { complete: false }) {
                State::New { method, target, headers, identity } => self.begin(method, target, headers, identity),
                State::Working(work) => work,
                State::Waiting(call, step) => match self.inputs.pop_front() {
                    Some(input) => Box::pin(advance(call, input)),
                    None => {
                        self.state = State::Waiting(call, step.clone());
                        return Ok(Some(step));
                    }
                },
                State::Over { complete } => {
                    self.state = State::Over { complete };
                    return Ok(Some(Step::Finish { complete }));
                }
            };
            let polled = {
                let _timers_and_sockets = self.running.worker.enter();
                work.as_mut().poll(&mut Context::from_waker(&self.waker))
            };
            let Poll::Ready(done) = polled else {
                self.state = State::Working(work);
                return Ok(None);
            };
            let (call, step) = done?;
            if let Some(step) = self.take(call, step) {
                return Ok(Some(step));
            }
        }
    }

    /// What the request is, once it or a request on its behalf has been sent on.
    pub fn decision(&self) -> Option<&Decision<'static>> {
        self.verdict.as_ref().map(|(decision, _)| decision)
    }

    /// Whose it is, likewise.
    pub fn caller(&self) -> Option<&Caller> {
        self.verdict.as_ref()?.1.as_deref()
    }

    /// The summary as JSON text, once, if the request ended in a refusal or would have but for `ownership: observe`.
    pub fn take_report(&mut self) -> Option<String> {
        self.report.take()
    }

    fn begin(&self, method: String, target: String, headers: HeaderLines, identity: Option<Identity>) -> Work {
        let (guard, running) = (self.guard.clone(), self.running.clone());
        Box::pin(async move {
            let runtime = guard.runtime(&running).await?;
            let head = RequestHead { method: &method, target: &target, headers: &headers.lines() };
            Ok(match identity {
                Some(identity) => runtime.begin_as(head, identity).await,
                None => runtime.begin(head).await,
            })
        })
    }

    /// Moves to the state that follows `step`, and returns the step if the host is needed for it now.
    fn take(&mut self, call: Call, mut step: Step) -> Option<Step> {
        if self.guard.role == Role::Gateway {
            remove_hop_by_hop(&mut step);
        }
        state_lengths(&mut step);
        let mut repeated = Step::ReadResponse { timeout_ms: None };
        match &step {
            Step::ReadRequest { .. } | Step::ReadResponse { .. } => {
                self.state = State::Waiting(call, step);
                return None;
            }
            Step::Reply { .. } | Step::Finish { .. } | Step::Bypass => {
                self.end(&call, step != Step::Finish { complete: false });
                return Some(step);
            }
            Step::Respond(_) | Step::Emit(_) => self.inputs.push_front(Input::Event(Event::Sent)),
            Step::Forward(forward) => {
                // What is left of an earlier replica's response is not this one's.
                self.inputs.retain(|input| matches!(input, Input::Event(Event::ClientLeft)));
                repeated = Step::ReadResponse { timeout_ms: Some(forward.timeout_ms) };
            }
            _ => {}
        }
        if matches!(step, Step::Forward(_) | Step::Fetch { .. }) {
            self.verdict = call.exchange().map(|it| (it.decision().clone(), it.caller().cloned()));
        }
        self.state = State::Waiting(call, repeated);
        Some(step)
    }

    fn end(&mut self, call: &Call, complete: bool) {
        (self.state, self.inputs) = (State::Over { complete }, VecDeque::new());
        let summary = call.borrowed_summary();
        if summary.outcome != Outcome::Bypassed {
            self.guard.count(summary.outcome, summary.reason);
        }
        if summary.reason.or(summary.would_refuse).is_some() {
            self.report = serde_json::to_string(&summary).ok();
        }
    }
}

async fn advance(mut call: Call, input: Input) -> Result<(Call, Step), Error> {
    let step = match input {
        Input::RequestChunk(chunk) => call.advance(Event::RequestChunk(&chunk)).await,
        Input::ResponseHead(status, headers) => {
            call.advance(Event::ResponseHead { status, headers: &headers.lines() }).await
        }
        Input::Event(event) => call.advance(event).await,
    };
    Ok((call, step))
}

/// A body that the engine has made or changed is sent whole.
fn state_lengths(step: &mut Step) {
    let state = |edits: &mut Vec<HeaderEdit>, length: Option<usize>| {
        edits.push(HeaderEdit { name: "content-length".into(), value: length.map(|it| it.to_string().into()) });
        edits.push(HeaderEdit { name: "transfer-encoding".into(), value: None });
    };
    let requests = match step {
        Step::Reply { head, body } => {
            return state(&mut head.headers, Some(body.len()).filter(|_| !matches!(head.status, 204 | 304)));
        }
        Step::Forward(request) => std::slice::from_mut(request),
        Step::Fetch { requests, .. } => requests,
        _ => return,
    };
    for request in requests {
        let Some(body) = &request.body else { continue };
        state(&mut request.headers, Some(body.len()).filter(|&length| length > 0));
    }
}

/// Headers that `Connection` names stay, so that a client cannot take away one that was judged.
fn remove_hop_by_hop(step: &mut Step) {
    let remove_first = |edits: &mut Vec<HeaderEdit>, more: &[&'static str]| {
        let removals = HOP_BY_HOP.iter().chain(more).map(|&name| HeaderEdit { name: name.into(), value: None });
        edits.splice(..0, removals);
    };
    match step {
        Step::Forward(request) => remove_first(&mut request.headers, &REFRAMED),
        Step::Fetch { requests, .. } => requests.iter_mut().for_each(|it| remove_first(&mut it.headers, &REFRAMED)),
        // The server that the proxy runs on adds its own.
        Step::Reply { head, .. } | Step::Respond(head) => remove_first(&mut head.headers, &["date", "server"]),
        _ => {}
    }
}

impl fmt::Debug for Passage {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Passage").field("ticket", &self.ticket).finish_non_exhaustive()
    }
}
