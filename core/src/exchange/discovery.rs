//! Reads a resource's endpoints from its upstream's card, before a request is judged by them.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;

use bytes::Bytes;

use super::inflate::inflate_whole;
use super::{Exchange, Fetched, Forward, Phase, Step, misuse};
use crate::a2a::{CARD_PATH, CardPlace, Endpoint, Endpoints, VERSION_HEADER};
use crate::config::A2aVersion;
use crate::decision::Binding;
use crate::http::{HeaderEdit, Headers, OwnedHead, RequestHead};
use crate::identity::{API_KEY_HEADER, Identity};
use crate::refusal::Refusal;
use crate::topology::Replica;

/// A card, or an unknown path, has the card read again, but no more often than this.
const RECHECK_MS: u64 = 2000;
const TIMEOUT_MS: u64 = 10_000;
/// Some servers choose the card's dialect by the version that is asked for.
const VERSIONS: [A2aVersion; 2] = [A2aVersion::V1_0, A2aVersion::V0_3];

/// A request that is waiting for the card.
#[derive(Debug)]
pub(super) struct Search {
    head: OwnedHead,
    suffix: String,
    identity: Identity,
    /// The replica being asked is the last.
    replicas: Vec<Arc<Replica>>,
    was_answered: bool,
}

impl Exchange {
    pub(super) fn needs_card(&self, endpoint: Option<&Endpoint<'_>>) -> bool {
        let settings = &self.policy.settings;
        let is_due = self.endpoints.checked_ms.map(|checked| self.now_ms.abs_diff(checked) >= RECHECK_MS);
        if self.policy.site.embedded {
            // An app's routes do not change while it runs, so its card is read until it is found and then no more.
            let is_stated = settings.rpc_path.is_some() || settings.rest_path.is_some();
            let is_awaited = self.stray.as_ref().is_some_and(|it| it.awaits_card(&self.policy, &self.endpoints));
            return self.can_fetch
                && self.endpoints.card.is_none()
                && (endpoint.is_some() || is_awaited)
                && (!is_stated || is_due.unwrap_or(true));
        }
        self.can_fetch
            && self.policy.tenancy.is_none()
            && !self.replicas.is_empty()
            && match endpoint.map(Endpoint::binding) {
                None | Some(Binding::Discovery) => is_due.unwrap_or(true),
                _ if is_due.is_some() => false,
                // The card also says which tenants a request may name.
                _ if self.policy.site.has_auth => true,
                Some(Binding::JsonRpc) => settings.rpc_path.is_none(),
                Some(_) => settings.rest_path.is_none(),
            }
    }

    pub(super) fn search_card(
        &mut self,
        head: &RequestHead<'_>,
        suffix: &str,
        identity: Identity,
    ) -> Result<Step, Refusal> {
        let mut replicas = self.replicas.to_vec();
        replicas.sort_by_key(|replica| replica.healthy);
        self.ask_next(Box::new(Search {
            head: OwnedHead::new(head),
            suffix: suffix.into(),
            identity,
            replicas,
            was_answered: false,
        }))
    }

    pub(super) fn on_cards(&mut self, responses: Vec<Option<Fetched>>) -> Result<Step, Refusal> {
        let Phase::Discovering(mut search) = core::mem::replace(&mut self.phase, Phase::Closing) else {
            return Err(misuse());
        };
        let replica = search.replicas.pop().ok_or_else(misuse)?;
        let read = |(place, responses): (CardPlace, &[Option<Fetched>])| {
            let bodies = responses.iter().flatten().filter(|response| response.status == 200);
            let bodies = bodies.filter_map(|response| inflate_whole(response, self.policy.settings.max_response_bytes));
            let parse =
                |body: Bytes| serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body)).ok();
            Endpoints::from_cards(&self.policy, &replica, place, &bodies.filter_map(parse).collect::<Vec<_>>())
        };
        let found = card_places(&replica).zip(responses.chunks(VERSIONS.len())).find_map(read);
        search.was_answered |= responses.iter().any(Option::is_some);
        if found.is_none() && responses.iter().flatten().all(|response| response.status >= 500) {
            return self.ask_next(search);
        }
        self.resume(&search, found)
    }

    fn ask_next(&mut self, search: Box<Search>) -> Result<Step, Refusal> {
        let Some(replica) = search.replicas.last() else { return self.resume(&search, None) };
        let asks = card_places(replica).flat_map(|place| VERSIONS.map(|version| (place, version)));
        let requests = asks.map(|(place, version)| {
            let mut request = self.own_request(replica, "GET", place.target(replica), Vec::new());
            if self.policy.site.embedded {
                request.headers.splice(..0, search.head.with(withhold_headers));
            }
            request.headers.push(HeaderEdit::set(VERSION_HEADER, version.as_str()));
            Forward { timeout_ms: TIMEOUT_MS.min(request.timeout_ms), ..request }
        });
        let step = Step::Fetch { requests: requests.collect(), max_bytes: self.policy.settings.max_response_bytes };
        self.phase = Phase::Discovering(search);
        Ok(step)
    }

    fn resume(&mut self, search: &Search, found: Option<Endpoints>) -> Result<Step, Refusal> {
        if search.was_answered {
            // A card that has gone missing leaves its endpoints in place.
            let endpoints = found.unwrap_or_else(|| Endpoints::clone(&self.endpoints));
            self.endpoints = Arc::new(Endpoints { checked_ms: Some(self.now_ms), ..endpoints });
            self.endpoints_are_new = true;
        }
        search.head.with(|head| self.judge_head(head, &search.suffix, search.identity.clone()))
    }
}

/// What a card leaves out goes unguarded in an app, so a client gets no say in it, as by `X-Forwarded-Prefix`.
fn withhold_headers(head: &RequestHead<'_>) -> Vec<HeaderEdit> {
    const NEEDED: [&str; 5] = ["host", "authorization", "cookie", API_KEY_HEADER, "x-forwarded-proto"];
    let names = head.headers.iter().map(|(name, _)| name.to_ascii_lowercase());
    let mut edits: Vec<_> = names.filter(|name| !NEEDED.contains(&&**name)).map(HeaderEdit::remove).collect();
    let is_plain = |host: &[u8]| host.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-._:[]".contains(byte));
    if !Headers(head.headers).all("host").all(is_plain) {
        edits.push(HeaderEdit::set("host", "localhost"));
    }
    let is_scheme = |scheme: &[u8]| matches!(scheme, b"http" | b"https");
    if !Headers(head.headers).all("x-forwarded-proto").all(is_scheme) {
        edits.push(HeaderEdit::remove("x-forwarded-proto"));
    }
    edits
}

fn card_places(replica: &Replica) -> impl Iterator<Item = CardPlace> {
    let has_path = CardPlace::UnderUpstream.target(replica) != CARD_PATH;
    [CardPlace::UnderUpstream].into_iter().chain(has_path.then_some(CardPlace::AtOrigin))
}
