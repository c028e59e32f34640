//! The exact paths at which a resource is served. The path alone picks the binding.

use alloc::string::String;
use alloc::vec::Vec;

use serde_json::Value;

use super::card::{self, Interface};
use super::rest::{self, Route};
use crate::config;
use crate::decision::Binding;
use crate::policy::Policy;
use crate::topology::Replica;
use crate::url::under;

pub(crate) const CARD_PATH: &str = "/.well-known/agent-card.json";

pub(crate) fn is_card_path(path: &str) -> bool {
    path == CARD_PATH || path == "/.well-known/agent.json"
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CardPlace {
    UnderUpstream,
    AtOrigin,
}

impl CardPlace {
    pub fn target(self, replica: &Replica) -> String {
        if self == Self::AtOrigin { CARD_PATH.into() } else { replica.target(&[CARD_PATH, ""]) }
    }
}

/// Paths are relative to the resource's `path`, and so to the upstream's URL.
#[derive(Clone, Debug)]
pub(crate) struct Endpoints {
    pub rpc: Vec<String>,
    pub rest: Vec<String>,
    /// The tenants that the card advertises.
    pub tenants: Vec<String>,
    /// Where a usable card was found.
    pub card: Option<CardPlace>,
    /// When an upstream last answered a search for the card.
    pub checked_ms: Option<u64>,
}

#[derive(Debug)]
pub(crate) enum Endpoint<'a> {
    Card,
    /// With the path as the upstream spells it.
    Rpc(&'a str),
    Rest {
        base: &'a str,
        routes: Vec<Route<'a>>,
    },
}

impl Endpoints {
    /// With no card and no setting, JSON-RPC is at the upstream's URL, exactly as that is written.
    pub fn without_card(settings: &config::Resource) -> Self {
        let own = if settings.upstreams.first().is_some_and(|upstream| upstream.url.ends_with('/')) { "/" } else { "" };
        Self {
            rpc: [settings.rpc_path.clone().unwrap_or(own.into())].into(),
            rest: settings.rest_path.iter().cloned().collect(),
            tenants: Vec::new(),
            card: None,
            checked_ms: None,
        }
    }

    /// Reads the endpoints from one card, in each of its dialects.
    pub fn from_cards(policy: &Policy, replica: &Replica, place: CardPlace, cards: &[Value]) -> Option<Self> {
        let interfaces: Vec<Interface> =
            cards.iter().flat_map(|card| card::interfaces(policy, replica, card)).collect();
        if interfaces.is_empty() {
            return None;
        }
        let paths = |binding| {
            let of_binding = interfaces.iter().filter(|interface| interface.binding == Some(binding));
            let mut paths: Vec<String> = of_binding.filter_map(|interface| interface.path.clone()).collect();
            paths.dedup();
            paths
        };
        let mut endpoints = Self { card: Some(place), ..Self::without_card(&policy.settings) };
        let (rpc, rest) = (paths(Binding::JsonRpc), paths(Binding::Rest));
        let is_stated = policy.settings.rpc_path.is_some() || policy.settings.rest_path.is_some();
        // In an app, a guess would leave the real endpoints open.
        if policy.site.embedded && !is_stated && rpc.is_empty() && rest.is_empty() {
            return None;
        }
        if policy.settings.rpc_path.is_none() && !(rpc.is_empty() && rest.is_empty()) {
            endpoints.rpc = rpc;
        }
        if policy.settings.rest_path.is_none() {
            endpoints.rest = rest;
        }
        // Only JSON-RPC is recognised there, so the card must not offer more than gets through.
        if policy.is_lenient() && policy.settings.other_traffic != config::OtherTraffic::Forward {
            endpoints.rest.clear();
        }
        endpoints.tenants = interfaces.into_iter().filter_map(|interface| interface.tenant).collect();
        Some(endpoints)
    }

    pub fn locate<'a>(&'a self, path: &'a str) -> Option<Endpoint<'a>> {
        if is_card_path(path) {
            return Some(Endpoint::Card);
        }
        let trim = |path: &'a str| path.strip_suffix('/').unwrap_or(path);
        if let Some(exact) = self.rpc.iter().find(|rpc| trim(rpc) == trim(path)) {
            return Some(Endpoint::Rpc(exact));
        }
        // Of nested bases the longest wins, or its last segment would be read as a tenant.
        let bases = self.rest.iter().map(|base| trim(base)).filter_map(|base| Some((base, under(path, base)?)));
        let (base, rest) = bases.max_by_key(|(base, _)| base.len())?;
        let routes = rest::routes(rest);
        (!routes.is_empty()).then_some(Endpoint::Rest { base, routes })
    }
}

impl Endpoint<'_> {
    pub fn binding(&self) -> Binding {
        match self {
            Self::Card => Binding::Discovery,
            Self::Rpc(_) => Binding::JsonRpc,
            Self::Rest { .. } => Binding::Rest,
        }
    }

    /// The HTTP methods that it takes.
    pub fn methods(&self) -> String {
        match self {
            Self::Card => "GET, HEAD".into(),
            Self::Rpc(_) => "POST".into(),
            Self::Rest { routes, .. } => {
                routes.iter().flat_map(|route| route.operation.rest.0).copied().collect::<Vec<_>>().join(", ")
            }
        }
    }
}
