//! Drives a `ListTasks` that the engine answers itself.

use alloc::boxed::Box;
use alloc::vec::Vec;

use super::inflate::inflate_whole;
use super::routing::{no_replica, owner_down};
use super::{Exchange, Fetched, Phase, Step, misuse};
use crate::a2a::{Listing, Progress};
use crate::decision::Action;
use crate::http::HeaderEdit;
use crate::ledger::Answer;
use crate::refusal::{Reason, Refusal};

impl Exchange {
    /// With owners, a backend's listing would show other callers' tasks. Without, it would show one replica's.
    pub(super) fn lists_from_ledger(&self) -> bool {
        let spans_replicas = !self.policy.site.has_auth
            && self.policy.has_affinity()
            && !self.policy.is_lenient()
            && self.replicas.len() > 1
            && self.decision.context_id.is_none();
        self.decision.action == Action::List && self.can_fetch && (self.policy.is_guarded() || spans_replicas)
    }

    pub(super) fn filters_backend_page(&self) -> bool {
        self.decision.action == Action::List && !self.can_fetch && self.policy.is_guarded()
    }

    pub(super) fn list_tasks(&mut self) -> Result<Step, Refusal> {
        let listing = Listing::new(&self.decision, self.policy.settings.max_response_bytes)?;
        let progress = listing.consult(&self.decision);
        self.phase = Phase::Listing(Box::new(listing));
        self.follow(progress)
    }

    pub(super) fn on_tasks_listed(&mut self, mut answers: Vec<Answer>) -> Result<Step, Refusal> {
        let Phase::Listing(listing) = &mut self.phase else { return Err(misuse()) };
        let progress = listing.listed(&self.decision, answers.pop())?;
        self.follow(progress)
    }

    pub(super) fn on_tasks_fetched(&mut self, responses: Vec<Option<Fetched>>) -> Result<Step, Refusal> {
        let Phase::Listing(listing) = &mut self.phase else { return Err(misuse()) };
        let read = |response: Option<Fetched>| {
            let response = response?;
            Some((response.status, inflate_whole(&response, self.policy.settings.max_response_bytes)?))
        };
        // A listing with tasks quietly left out would be a wrong one.
        let replies: Vec<_> = responses.into_iter().map(read).collect::<Option<_>>().ok_or_else(|| {
            let message = "a task could not be fetched: its replica is down or slow, or it is past max_response_bytes";
            Refusal::new(Reason::OwnerDown, message)
        })?;
        let progress = listing.fetched(&self.decision, &replies)?;
        self.follow(progress)
    }

    fn follow(&mut self, progress: Progress) -> Result<Step, Refusal> {
        match progress {
            Progress::Consult(operation) => Ok(self.consult([operation].into())),
            Progress::Fetch(calls) => {
                let requests = calls.into_iter().map(|(task, call)| {
                    let holder = self.replicas.iter().find(|replica| replica.name == task.replica);
                    match holder {
                        Some(replica) if !replica.healthy => Err(owner_down()),
                        None if self.awaits_lookup(&task.replica) => Err(owner_down()),
                        _ => Ok(self.own_call(holder.or_else(|| self.best_replica()).ok_or_else(no_replica)?, call)),
                    }
                });
                let max_bytes = self.policy.settings.max_response_bytes;
                Ok(Step::Fetch { requests: requests.collect::<Result<_, _>>()?, max_bytes })
            }
            Progress::Done(body) => {
                self.inbound.response_headers.push(HeaderEdit::set("content-type", "application/json"));
                Ok(self.reply(200, body.into()))
            }
        }
    }
}
