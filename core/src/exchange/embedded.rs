//! Tells the protocol's requests from the app's own, where the engine runs inside the app.
//!
//! An endpoint is served in one spelling. Any other that a framework could route to it is refused, and so is whatever
//! might be a call while the endpoints are unknown. `unlisted` looks for calls among the rest, which is the app's.

use alloc::boxed::Box;
use alloc::collections::BTreeSet;
use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;

use super::unlisted::Suspicion;
use super::{Exchange, Step, misuse};
use crate::a2a::{self, Endpoint, Endpoints};
use crate::engine::Engine;
use crate::http::{Headers, RequestHead};
use crate::mcp;
use crate::policy::Policy;
use crate::refusal::{Reason, Refusal};
use crate::spelling::{fold, readings};
use crate::topology::Topology;
use crate::url::under;

/// Tells an `embedded` engine which start of the target the app is mounted at. Its last line counts, and the host
/// must never leave that to the client.
pub const MOUNT_HEADER: &str = "x-agentwicket-mount";

/// What a request's head shows to an `embedded` engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Triage {
    /// It is the app's own. An exchange would be [`Step::Bypass`] at once.
    App,
    /// It is at no endpoint. An exchange will bypass or refuse it whoever the caller is.
    Stray,
    /// It is at an endpoint, or may be.
    Guarded,
}

/// A request that is at no endpoint, as far as they are known.
#[derive(Debug)]
pub(super) struct Stray {
    /// With and without the mount.
    readings: BTreeSet<Vec<String>>,
    only_reads: bool,
    /// What the resources other than the request's own say against it.
    objection: Option<Refusal>,
    pub suspicion: Suspicion,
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
    /// Sorts a request by its head, so that a host starts an exchange and identifies the caller only where it must.
    pub fn triage(&self, topology: &Topology, head: &RequestHead<'_>) -> Triage {
        let (_, found) = place(self, head);
        let own = found.map(|(policy, suffix)| (policy, topology.endpoints(policy), suffix));
        if !self.first().site.embedded || own.is_some_and(|it| is_endpoint(it.0, it.1, head, it.2)) {
            return Triage::Guarded;
        }
        let stray = Stray::new(self, topology, head, None);
        if own.is_some_and(|(policy, endpoints, _)| stray.awaits_card(policy, endpoints)) {
            Triage::Guarded
        } else if stray.objection.is_none() && stray.suspicion.is_none() {
            Triage::App
        } else {
            Triage::Stray
        }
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
        let (mut found, mount) = (readings(head.path()), mount(head));
        if !mount.is_empty() {
            let folded = fold(mount);
            let mut inside: Vec<_> = found.iter().filter_map(|it| it.strip_prefix(&*folded)).map(Vec::from).collect();
            inside.extend(head.path().strip_prefix(mount).into_iter().flat_map(readings));
            found.extend(inside.into_iter().flat_map(|reading| [[&*folded, &reading].concat(), reading]));
        }
        // No client sends these, and they make Express read the target anew in each router, with a laxer parser.
        let is_malformed = head.target.contains(|it: char| it.is_whitespace() || matches!(it, '#' | '\u{feff}'));
        let malformed = || Refusal::new(Reason::AmbiguousPath, "the target must have no # and no white space");
        let mut stray = Self {
            suspicion: Suspicion::new(engine, head, &found),
            readings: found,
            only_reads: only_reads(head),
            objection: is_malformed.then(malformed),
        };
        for policy in engine.policies() {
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
}

fn is_card(segments: &[String]) -> bool {
    segments.last_chunk().is_some_and(|[folder, file]| a2a::is_card_path(&format!("/{folder}/{file}")))
}

impl Exchange {
    pub(super) fn leave_to_app(&mut self) -> Result<Step, Refusal> {
        let stray = self.stray.as_mut().ok_or_else(misuse)?;
        let own = self.has_resource.then(|| stray.objection_of(&self.policy, &self.endpoints)).flatten();
        own.or(stray.objection.take()).map_or_else(|| self.look_for_call(), Err)
    }
}
