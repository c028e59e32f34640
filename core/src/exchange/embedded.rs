//! Tells the protocol's requests from the app's own, where the engine runs inside the app.
//!
//! An endpoint is served in one spelling. Any other that a framework could route to it is refused, and so is whatever
//! might be a call while the endpoints are unknown. The rest is the app's.

use alloc::boxed::Box;
use alloc::collections::BTreeSet;
use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;

use super::{Exchange, Outcome, Phase, Step, misuse};
use crate::a2a::{self, Endpoint, Endpoints};
use crate::engine::Engine;
use crate::http::{Headers, RequestHead};
use crate::json::Scanner;
use crate::mcp;
use crate::policy::Policy;
use crate::protocol::Opening;
use crate::refusal::{Reason, Refusal};
use crate::spelling::{fold, readings};
use crate::topology::Topology;
use crate::url::under;

/// Tells an `embedded` engine which start of the target the app is mounted at. Its last line counts, and the host
/// must never leave that to the client.
pub const MOUNT_HEADER: &str = "x-agentwicket-mount";

/// The largest body that is looked into on a path that is no endpoint.
const MAX_PEEK_BYTES: usize = 64 << 10;

/// A request that is at no endpoint, as far as they are known.
#[derive(Debug)]
pub(super) struct Stray {
    /// With and without the mount.
    readings: BTreeSet<Vec<String>>,
    only_reads: bool,
    /// What the resources other than the request's own say against it.
    objection: Option<Refusal>,
    /// The resources whose protocol's headers it has.
    suspects: Vec<Arc<Policy>>,
    has_small_body: bool,
    body: Vec<u8>,
}

/// The part of the path that comes before the resource's, and the resource with the rest of the path.
type Placement<'e, 'h> = (&'h str, Option<(&'e Arc<Policy>, &'h str)>);

pub(super) fn place<'e, 'h>(engine: &'e Engine, head: &RequestHead<'h>) -> Placement<'e, 'h> {
    let whole = engine.resource_at(head);
    let mount = if engine.first().site.embedded { mount(head) } else { "" };
    let inside = under(head.path(), mount).filter(|_| !mount.is_empty());
    let inside = inside.and_then(|target| engine.resource_at(&RequestHead { target, ..*head }));
    // A resource's path may be written with the mount or without it. The one that says more of the request's wins.
    match (whole.map_or(0, |(policy, _)| policy.prefix.len()), inside) {
        (0, Some(_)) => (mount, inside),
        (matched, Some((policy, _))) if !policy.prefix.is_empty() && mount.len() + policy.prefix.len() > matched => {
            (mount, inside)
        }
        _ => ("", whole),
    }
}

fn mount<'h>(head: &RequestHead<'h>) -> &'h str {
    let value = Headers(head.headers).all(MOUNT_HEADER).last().unwrap_or_default();
    core::str::from_utf8(value).unwrap_or_default().trim_end_matches('/')
}

fn only_reads(head: &RequestHead<'_>) -> bool {
    matches!(head.method, "GET" | "HEAD")
}

/// The endpoint at `suffix`. An app's home page may share its path with JSON-RPC.
pub(super) fn locate<'a>(
    policy: &Policy,
    endpoints: &'a Endpoints,
    head: &RequestHead<'_>,
    suffix: &'a str,
) -> Option<Endpoint<'a>> {
    let is_page = |endpoint: &Endpoint<'_>| matches!(endpoint, Endpoint::Rpc(_)) && only_reads(head);
    endpoints.locate(suffix).filter(|endpoint| !(policy.site.embedded && is_page(endpoint)))
}

fn is_endpoint(policy: &Policy, endpoints: &Endpoints, head: &RequestHead<'_>, suffix: &str) -> bool {
    match policy.mcp {
        Some(_) => matches!(suffix, "" | "/") || suffix == mcp::METADATA_PATH && policy.site.takes_tokens,
        None => policy.is_lenient() || locate(policy, endpoints, head, suffix).is_some(),
    }
}

impl Engine {
    /// Whether an exchange for this head would be [`Step::Bypass`] at once, so that a host need not identify the
    /// caller.
    pub fn bypasses(&self, topology: &Topology, head: &RequestHead<'_>) -> bool {
        let (_, found) = place(self, head);
        let own = found.map(|(policy, suffix)| (policy, topology.endpoints(policy), suffix));
        if !self.first().site.embedded || own.is_some_and(|it| is_endpoint(it.0, it.1, head, it.2)) {
            return false;
        }
        let stray = Stray::new(self, topology, head, None);
        stray.objection.is_none()
            && !stray.is_rest_call()
            && !stray.may_be_rpc_call()
            && own.is_none_or(|(policy, endpoints, _)| !stray.awaits_card(policy, endpoints))
    }
}

impl Stray {
    /// `None` for a request that is at an endpoint whatever a card may say.
    pub fn find(
        engine: &Engine,
        topology: &Topology,
        head: &RequestHead<'_>,
        found: Option<(&Arc<Policy>, &str)>,
    ) -> Option<Box<Self>> {
        let is_settled = |(policy, suffix): (&Arc<Policy>, &str)| {
            let endpoints = topology.endpoints(policy);
            (policy.mcp.is_some() || policy.settings.rpc_path.is_some() || endpoints.card.is_some())
                && is_endpoint(policy, endpoints, head, suffix)
        };
        (engine.first().site.embedded && !found.is_some_and(is_settled))
            .then(|| Box::new(Self::new(engine, topology, head, found.map(|(policy, _)| policy))))
    }

    fn new(engine: &Engine, topology: &Topology, head: &RequestHead<'_>, own: Option<&Arc<Policy>>) -> Self {
        let (mut found, mount, headers) = (readings(head.path()), mount(head), Headers(head.headers));
        if !mount.is_empty() {
            let folded = fold(mount);
            let mut inside: Vec<_> = found.iter().filter_map(|it| it.strip_prefix(&*folded)).map(Vec::from).collect();
            inside.extend(head.path().strip_prefix(mount).into_iter().flat_map(readings));
            found.extend(inside.into_iter().flat_map(|reading| [[&*folded, &reading].concat(), reading]));
        }
        // No client sends these, and they make Express read the target anew in each router, with a laxer parser.
        let is_malformed = head.target.contains(|it: char| it.is_whitespace() || matches!(it, '#' | '\u{feff}'));
        let malformed = || Refusal::new(Reason::AmbiguousPath, "the target must have no # and no white space");
        let length = headers.one("content-length").ok().flatten().and_then(|length| length.parse().ok());
        let mut stray = Self {
            readings: found,
            only_reads: only_reads(head),
            objection: is_malformed.then(malformed),
            suspects: Vec::new(),
            has_small_body: length.is_some_and(|length: usize| (1..=MAX_PEEK_BYTES).contains(&length)),
            body: Vec::new(),
        };
        for policy in engine.policies() {
            let marks: &[&str] =
                if policy.mcp.is_some() { &[mcp::VERSION_HEADER, mcp::SESSION_HEADER] } else { &[a2a::VERSION_HEADER] };
            if marks.iter().any(|name| headers.all(name).next().is_some()) {
                stray.suspects.push(policy.clone());
            }
            if stray.objection.is_none() && own.is_none_or(|own| !Arc::ptr_eq(own, policy)) {
                stray.objection = stray.objection_of(policy, topology.endpoints(policy));
            }
        }
        stray
    }

    /// What follows `path` in each reading that starts with it.
    fn under(&self, path: &str) -> impl Iterator<Item = &[String]> {
        let path = fold(path);
        self.readings.iter().filter_map(move |reading| reading.strip_prefix(&*path))
    }

    /// The same, and with a segment before `path`, where the Python SDK takes a tenant.
    fn under_any_tenant(&self, path: &str) -> impl Iterator<Item = &[String]> {
        let folded = fold(path);
        let after_tenant = self.readings.iter().filter_map(move |reading| reading.get(1..)?.strip_prefix(&*folded));
        self.under(path).chain(after_tenant)
    }

    /// Whether this could be a call at an endpoint that the resource's card, which is unread, would name.
    pub fn awaits_card(&self, policy: &Policy, endpoints: &Endpoints) -> bool {
        let names_route = |rest: &[String]| a2a::has_route(rest) || is_card(rest);
        policy.mcp.is_none()
            && endpoints.card.is_none()
            && (!self.only_reads && self.under(&policy.prefix).next().is_some()
                || self.under_any_tenant(&policy.prefix).any(names_route))
    }

    fn objection_of(&self, policy: &Policy, endpoints: &Endpoints) -> Option<Refusal> {
        let (prefix, settings) = (&*policy.prefix, &policy.settings);
        let is_at = |suffix: &str| self.under(&[prefix, suffix].concat()).any(<[String]>::is_empty);
        // A tenant or a version may come first.
        let is_route = |rest: &[String]| a2a::has_route(rest.get(..2).unwrap_or(rest));
        let is_rest = |base: &String| match [prefix, base].concat().trim_end_matches('/') {
            "" => self.under("").any(is_route),
            path => self.under_any_tenant(path).any(is_route),
        };
        let is_respelled = match policy.mcp {
            Some(_) => is_at(""),
            None => {
                !self.only_reads && endpoints.rpc.iter().any(|path| is_at(path))
                    || endpoints.rest.iter().any(is_rest)
                    || self.under(prefix).any(|rest| rest.len() == 2 && is_card(rest))
            }
        };
        if is_respelled {
            let message = "the path is another spelling of an endpoint; write it as the Agent Card or the config does";
            return Some(Refusal::new(Reason::AmbiguousPath, message));
        }
        let is_stated = settings.rpc_path.is_some() || settings.rest_path.is_some();
        (!is_stated && self.awaits_card(policy, endpoints)).then(|| {
            let message = format!(
                "the app has served no Agent Card with endpoints under `{}`, so this may be a call; \
                 set the resource's path, or its rpc_path and rest_path",
                settings.path
            );
            Refusal::new(Reason::NoReplica, message)
        })
    }

    fn is_rest_call(&self) -> bool {
        self.suspects.iter().any(|policy| policy.mcp.is_none()) && self.readings.iter().any(|it| a2a::has_route(it))
    }

    fn may_be_rpc_call(&self) -> bool {
        !self.suspects.is_empty() && self.has_small_body
    }

    fn is_call_to(&self, policy: &Policy) -> bool {
        let mut decision = crate::Decision::default();
        let (opening, mut scanner) = (Opening::for_body_alone(policy, &mut decision), Scanner::new(&policy.limits));
        let (document, scanned) = scanner.scan(opening.schema(policy), &self.body);
        opening.judge(policy, &document, scanned, &mut decision).ok();
        decision.method().is_some()
    }
}

fn is_card(segments: &[String]) -> bool {
    segments.last_chunk().is_some_and(|[folder, file]| a2a::is_card_path(&format!("/{folder}/{file}")))
}

impl Exchange {
    /// An honest client's call on a path that is no endpoint shows that the settings have missed one. It is refused,
    /// so that such an app works for nobody instead of for everybody.
    pub(super) fn leave_to_app(&mut self) -> Result<Step, Refusal> {
        let stray = self.stray.as_mut().ok_or_else(misuse)?;
        let own = self.has_resource.then(|| stray.objection_of(&self.policy, &self.endpoints)).flatten();
        if let Some(refusal) = own.or(stray.objection.take()) {
            return Err(refusal);
        }
        if stray.is_rest_call() {
            return Err(unguarded());
        }
        if !stray.may_be_rpc_call() {
            return Ok(self.bypass());
        }
        self.phase = Phase::Peeking;
        Ok(self.read_on())
    }

    pub(super) fn on_peeked(&mut self, chunk: Option<&[u8]>) -> Result<Step, Refusal> {
        let stray = self.stray.as_mut().ok_or_else(misuse)?;
        match chunk {
            Some(chunk) => {
                stray.body.extend(chunk.iter().take(MAX_PEEK_BYTES.saturating_sub(stray.body.len())));
                Ok(self.read_on())
            }
            None if stray.suspects.iter().any(|policy| stray.is_call_to(policy)) => Err(unguarded()),
            None => Ok(self.bypass()),
        }
    }

    fn bypass(&mut self) -> Step {
        (self.phase, self.tally.outcome) = (Phase::Over { complete: true }, Some(Outcome::Bypassed));
        Step::Bypass
    }
}

fn unguarded() -> Refusal {
    Refusal::new(
        Reason::UnknownPath,
        "this is a call, but not at an endpoint that is guarded; set the resource's path, rpc_path or rest_path",
    )
}
