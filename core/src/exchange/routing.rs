//! Checks who owns what the request names, and picks the replica.

use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::hash::{Hash, Hasher};

use siphasher::sip::SipHasher13;

use super::access::CONDITIONAL_HEADERS;
use super::mcp::session_not_found;
use super::{Admission, Affinity, Exchange, Forward, Lane, Phase, Step, misuse};
use crate::a2a::{Call, CardPlace};
use crate::config::Ownership;
use crate::decision::{Action, Binding};
use crate::http::HeaderEdit;
use crate::identity::Owner;
use crate::ledger::{Answer, Consult, Entry, Key, Kind, Operation};
use crate::refusal::{Reason, Refusal};
use crate::topology::{Replica, is_of_upstream, without_dns};

#[derive(Debug, Default)]
pub(super) struct Route {
    pub replica: Option<Arc<Replica>>,
    /// Whether the replica holds what the request is about, so that no other will do.
    pinned: bool,
    /// The kind of record that named the replica.
    pub found_by: Option<Kind>,
    /// Whether a replica that does not know the task is a reason to try the next.
    pub searching: bool,
    tried: Vec<Arc<str>>,
    /// The entry of `routes` that the request fits.
    group: Option<usize>,
    /// Ranks the replicas for this request.
    spread: u64,
    /// The replica that a new context was claimed for.
    claimed_for: Option<Arc<str>>,
    /// The backend's own token for the page that is asked for.
    page_token: Option<Arc<str>>,
    /// What each operation of the consult was for.
    purposes: smallvec::SmallVec<[Purpose; 4]>,
    pub deadline_ms: u64,
}

/// In order of precedence: a session's replica beats the task's, which beats the context's, which beats that of a task referred to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Purpose {
    Session,
    Cursor,
    RequestState,
    Task,
    Context,
    OtherTask,
    Limit,
}

impl Exchange {
    pub(super) fn admit(&mut self) -> Step {
        let settings = &self.policy.settings;
        let (lane, limit) = match self.decision.action {
            // A call may be waiting for what a client tells it, so that must never wait for the call's place.
            Action::Listen | Action::Tell | Action::Close => (Lane::Listen, settings.max_listeners),
            _ => (Lane::Call, settings.max_concurrency),
        };
        self.phase = Phase::Admitting;
        Step::Admit(Admission { resource: self.policy.name.clone(), lane, limit })
    }

    pub(super) fn on_admitted(&mut self) -> Result<Step, Refusal> {
        (self.route.spread, self.route.group) = (self.spread(), self.policy.routes.choose(&self.decision));
        let (decision, action) = (&self.decision, self.decision.action);
        let lookup = |kind, id: &str| Operation::Lookup(Key { kind, id: id.into() });
        let mut operations = Vec::new();
        let mut purposes = smallvec::SmallVec::new();
        let has_affinity = self.policy.has_affinity();
        let mut ask = |purpose, operation| {
            if has_affinity || purpose == Purpose::Limit {
                purposes.push(purpose);
                operations.push(operation);
            }
        };
        let is_metered = decision.binding != Some(Binding::Discovery) && !self.is_awaited_answer();
        if let Some(limit) = self.policy.settings.quota_requests_per_minute.filter(|_| is_metered) {
            ask(Purpose::Limit, Operation::Count { caller: self.caller.as_ref().map(|it| it.owner().clone()), limit });
        }
        if (action == Action::Send && decision.task_id.is_none() || self.opens_session()) && self.caller.is_some() {
            ask(Purpose::Limit, Operation::CheckRoom);
        }
        self.session.id.iter().for_each(|session| ask(Purpose::Session, lookup(Kind::Session, session)));
        decision.task_id.iter().for_each(|task| ask(Purpose::Task, lookup(Kind::Task, task)));
        decision.rare().other_tasks.iter().for_each(|task| ask(Purpose::OtherTask, lookup(Kind::Task, task)));
        match decision.context_id() {
            Some(context) if action == Action::Send => {
                let replica = self.best_replica().ok_or_else(no_replica)?.name.clone();
                ask(Purpose::Context, Operation::Claim(self.entry(Kind::Context, context, replica.clone(), None)));
                self.route.claimed_for = Some(replica);
            }
            Some(context) if !self.lists_from_ledger() => ask(Purpose::Context, lookup(Kind::Context, context)),
            _ => {}
        }
        let (rare, has_stand_ins) =
            (decision.rare(), self.filters_backend_page() || self.policy.mcp.is_some() && self.caller.is_some());
        if let Some(token) = rare.list.page_token().or(rare.page_token.as_deref()).filter(|_| has_stand_ins) {
            ask(Purpose::Cursor, lookup(Kind::Cursor, token));
        }
        if let Some(state) = &rare.request_state {
            ask(Purpose::RequestState, lookup(Kind::Cursor, &self.state_digest(state)));
        }
        self.route.purposes = purposes;
        if operations.is_empty() {
            return self.on_routes(Vec::new());
        }
        self.phase = Phase::Routing;
        Ok(self.consult(operations))
    }

    pub(super) fn on_routes(&mut self, answers: Vec<Answer>) -> Result<Step, Refusal> {
        let purposes = core::mem::take(&mut self.route.purposes);
        if answers.len() != purposes.len() {
            return Err(misuse());
        }
        let mut holder: Option<(Purpose, Arc<Replica>)> = None;
        let mut affinity = Affinity::New;
        for (purpose, answer) in purposes.into_iter().zip(answers) {
            self.check_answer(purpose, &answer)?;
            let is_own = matches!(answer, Answer::Found { .. });
            let (replica, data) = match answer {
                Answer::Found { replica, data } => (replica, data),
                Answer::Foreign { replica } => (replica, None),
                Answer::Missing => {
                    affinity = Affinity::Miss;
                    continue;
                }
                _ => continue,
            };
            if purpose == Purpose::Context {
                self.route.claimed_for = None;
            }
            let Some(replica) = self.replicas.iter().find(|known| known.name == replica).cloned() else {
                let decides = purpose != Purpose::OtherTask && holder.as_ref().is_none_or(|(best, _)| purpose < *best);
                if decides && self.awaits_lookup(&replica) {
                    return Err(owner_down());
                }
                if purpose == Purpose::Session {
                    return Err(session_not_found());
                }
                affinity = Affinity::Moved;
                continue;
            };
            // A task that is only referred to makes its replica the better choice, not the only one.
            if (purpose != Purpose::OtherTask || replica.healthy)
                && holder.as_ref().is_none_or(|(best, _)| purpose < *best)
            {
                holder = Some((purpose, replica));
            }
            match purpose {
                Purpose::Task => {
                    let context = data.filter(|_| !self.must_renew_context());
                    self.known.take_task(self.decision.task_id(), context.as_deref());
                }
                // One that has no owner yet gets this caller when the reply is recorded.
                Purpose::Context => {
                    self.known.context = self.decision.context_id().filter(|_| is_own).map(String::from);
                }
                Purpose::Session => self.resume_session(data.as_deref().unwrap_or_default())?,
                Purpose::Cursor => self.route.page_token = data,
                _ => {}
            }
        }
        if self.lists_from_ledger() {
            return self.list_tasks();
        }
        self.tally.affinity = Some(if holder.is_some() { Affinity::Hit } else { affinity });
        self.route.pinned = holder.as_ref().is_some_and(|(purpose, _)| *purpose != Purpose::OtherTask);
        self.route.found_by = holder.as_ref().map(|(purpose, _)| match purpose {
            Purpose::Context => Kind::Context,
            _ => Kind::Task,
        });
        self.route.searching =
            holder.is_none() && self.decision.action == Action::Read && self.can_fetch && self.policy.has_affinity();
        match holder {
            Some((_, replica)) if !replica.healthy => Err(owner_down()),
            Some((_, replica)) => Ok(self.forward(replica)),
            None => self.forward_to_next().ok_or_else(no_replica),
        }
    }

    /// Whether a replica is of a `dns+` upstream that has no address yet. It has not been seen to leave.
    pub(super) fn awaits_lookup(&self, replica: &str) -> bool {
        self.policy.settings.upstreams.iter().any(|upstream| {
            let name = upstream.name.as_deref().unwrap_or(upstream.url.trim_end_matches('/'));
            without_dns(&upstream.url).is_some()
                && is_of_upstream(replica, name)
                && !self.replicas.iter().any(|known| is_of_upstream(&known.name, name))
        })
    }

    pub(super) fn on_unreachable(&mut self) -> Result<Step, Refusal> {
        match self.route.pinned {
            true => Err(owner_down()),
            false if self.client_left => Ok(self.finish(false)),
            false => self.can_fetch.then(|| self.forward_to_next()).flatten().map_or_else(|| self.give_up(), Ok),
        }
    }

    /// A context that was claimed for this request keeps its owner but loses its replica, which never heard of it.
    /// A retry would otherwise wait for that one replica.
    fn give_up(&mut self) -> Result<Step, Refusal> {
        let is_claimed = self.route.claimed_for.is_some() && self.policy.has_affinity();
        let context = self.decision.context_id().filter(|_| is_claimed).ok_or_else(no_replica)?;
        let unpin = Operation::Record(self.entry(Kind::Context, context, "".into(), None));
        self.phase = Phase::Undoing(no_replica());
        Ok(self.consult([unpin].into()))
    }

    /// Forwards to the best replica that has not been tried.
    pub(super) fn forward_to_next(&mut self) -> Option<Step> {
        self.route.tried.extend(self.route.replica.as_ref().map(|replica| replica.name.clone()));
        let replica = self.best_replica()?.clone();
        Some(self.forward(replica))
    }

    /// Moves a search for a task on to the next healthy replica, if there is one.
    pub(super) fn search_on(&mut self) -> Option<Step> {
        let current = self.route.replica.as_ref().filter(|_| self.route.searching)?;
        let is_next = |other: &Arc<Replica>| {
            other.healthy && other.name != current.name && !self.route.tried.contains(&other.name)
        };
        self.replicas.iter().any(is_next).then(|| self.forward_to_next()).flatten()
    }

    pub(super) fn consult(&self, operations: Vec<Operation>) -> Step {
        let owner = self.caller.as_ref().map(|caller| match self.policy.settings.ownership {
            Ownership::Tenant => Owner::tenant(caller.tenant()),
            _ => caller.owner().clone(),
        });
        Step::Consult(Consult { resource: self.policy.name.clone(), owner, operations })
    }

    pub(super) fn entry(&self, kind: Kind, id: &str, replica: Arc<str>, data: Option<&str>) -> Entry {
        Entry {
            key: Key { kind, id: id.into() },
            replica,
            data: data.map(Arc::from),
            lifetime: self.policy.lifetime(kind),
        }
    }

    pub(super) fn client_request(&self, replica: &Arc<Replica>) -> Forward {
        // An MCP server is at its URL exactly, trailing slash or none.
        let slash = if self.policy.mcp.is_some() && replica.path().ends_with('/') { "/" } else { "" };
        let (target, headers) = (replica.target(&[slash, &self.inbound.suffix]), self.inbound.upstream_headers.clone());
        Forward {
            replica: replica.clone(),
            target,
            method: None,
            headers,
            body: None,
            timeout_ms: self.policy.timeout_ms,
        }
    }

    /// A request that the engine makes itself. It has the client's headers, so that the upstream sees the same caller.
    pub(super) fn own_request(
        &self,
        replica: &Arc<Replica>,
        method: &'static str,
        target: String,
        body: Vec<u8>,
    ) -> Forward {
        let mut headers = self.inbound.upstream_headers.clone();
        headers.extend(
            CONDITIONAL_HEADERS.into_iter().chain(["content-encoding", "content-type"]).map(HeaderEdit::remove),
        );
        headers.push(HeaderEdit::set("accept", "application/json"));
        headers.extend((!body.is_empty()).then(|| HeaderEdit::set("content-type", "application/json")));
        let timeout_ms = self.policy.timeout_ms;
        Forward { replica: replica.clone(), target, method: Some(method), headers, body: Some(body.into()), timeout_ms }
    }

    pub(super) fn own_call(&self, replica: &Arc<Replica>, call: Call) -> Forward {
        let endpoint = self.inbound.suffix.get(..self.inbound.endpoint_len).unwrap_or_default();
        self.own_request(replica, call.method, replica.target(&[endpoint, &call.suffix]), call.body)
    }

    /// Rendezvous hashing: every gateway ranks the replicas alike, and one that leaves moves only its own share.
    /// An unhealthy replica is tried only when no healthy one is left, as it may be back.
    pub(super) fn best_replica(&self) -> Option<&Arc<Replica>> {
        if let ([only], [], []) = (&*self.replicas, &*self.route.tried, &*self.policy.settings.routes) {
            return Some(only);
        }
        let is_eligible = |name: &str| self.route.searching || self.policy.routes.leads_to(self.route.group, name);
        let untried = self
            .replicas
            .iter()
            .filter(|replica| !self.route.tried.contains(&replica.name) && is_eligible(&replica.name));
        untried.max_by_key(|replica| {
            let rank = SipHasher13::new_with_keys(self.route.spread, 0).hash(replica.name.as_bytes());
            (replica.healthy, !replica.standby, rank)
        })
    }

    /// Requests that belong together get the same ranking without any stored state, a retried send among them.
    fn spread(&self) -> u64 {
        let decision = &self.decision;
        let id = decision.context_id().or(decision.task_id()).map(str::as_bytes).or(decision.message_id.as_deref());
        let Some(id) = id.filter(|_| self.replicas.len() > 1) else { return self.entropy as u64 };
        let mut hasher = SipHasher13::new();
        hasher.write(id);
        self.caller.as_ref().map_or("", |caller| caller.owner().as_str()).hash(&mut hasher);
        hasher.finish()
    }

    /// A message to a task uses the task's context too, even if it does not name it. Where owners of contexts
    /// expire, the reply must renew this one, or a stranger could claim a conversation that is still going on.
    fn must_renew_context(&self) -> bool {
        let expires = self.policy.site.has_auth && self.policy.settings.retention.context_seconds.is_some();
        expires && self.decision.action == Action::Send && self.decision.context_id.is_none()
    }

    fn check_answer(&mut self, purpose: Purpose, answer: &Answer) -> Result<(), Refusal> {
        let refusal = match (purpose, answer) {
            (_, Answer::OverQuota) => {
                let limit = self.policy.settings.quota_requests_per_minute.unwrap_or_default();
                let message = alloc::format!("the quota of {limit} requests a minute is used up; retry in 60 seconds");
                return Err(Refusal::new(Reason::QuotaExceeded, message));
            }
            (_, Answer::Full) => return Err(ledger_full()),
            (Purpose::Session, Answer::Missing | Answer::Foreign { .. }) => return Err(session_not_found()),
            (Purpose::Cursor, Answer::Missing | Answer::Foreign { .. }) => {
                Refusal::new(Reason::InvalidParams, "the page token is unknown or has expired; start again without it")
            }
            (Purpose::RequestState, Answer::Missing | Answer::Foreign { .. }) => {
                Refusal::new(Reason::InvalidParams, "requestState is unknown or has expired; call again without it")
            }
            (Purpose::Task | Purpose::OtherTask, Answer::Missing | Answer::Foreign { .. }) => Refusal::task_not_found(),
            (Purpose::Context, Answer::Foreign { .. }) if self.decision.action == Action::Send => Refusal::new(
                Reason::ContextTaken,
                "this contextId is taken; choose another, or leave it out to be given one",
            ),
            _ => return Ok(()),
        };
        self.enforce(refusal)
    }

    /// Refuses where owners are enforced, takes note where they are observed, and otherwise lets it pass.
    pub(super) fn enforce(&mut self, refusal: Refusal) -> Result<(), Refusal> {
        if self.policy.is_guarded() {
            return Err(refusal);
        }
        if self.policy.site.has_auth {
            self.tally.would_refuse.get_or_insert(refusal.reason);
        }
        Ok(())
    }

    fn forward(&mut self, replica: Arc<Replica>) -> Step {
        if let Some(claimed_for) = &self.route.claimed_for {
            self.known.context = self.decision.context_id().filter(|_| *claimed_for == replica.name).map(String::from);
        }
        self.tally.replica = Some(replica.name.clone());
        self.promote();
        let forward = if self.decision.binding == Some(Binding::Discovery) {
            let place = self.endpoints.card.unwrap_or(CardPlace::UnderUpstream);
            self.own_request(&replica, "GET", place.target(&replica), Vec::new())
        } else if let Some(token) = &self.route.page_token {
            match self.policy.mcp {
                Some(_) => self.list_tasks_from(&replica, token),
                None => self.own_call(&replica, Call::list_from(&self.decision, token)),
            }
        } else {
            self.client_request(&replica)
        };
        self.route.deadline_ms = self.now_ms.saturating_add(forward.timeout_ms);
        self.route.replica = Some(replica);
        self.phase = Phase::Forwarding;
        Step::Forward(forward)
    }
}

pub(super) fn no_replica() -> Refusal {
    Refusal::new(Reason::NoReplica, "no replica can be reached; the request was not delivered, so try again")
}

pub(super) fn owner_down() -> Refusal {
    Refusal::new(
        Reason::OwnerDown,
        "the replica that holds this conversation is down; the request was not delivered, so try again",
    )
}

pub(super) fn ledger_full() -> Refusal {
    Refusal::new(Reason::LedgerFull, "the ledger has no room for new work")
}
