//! `routes`: which upstreams take which new work.

use alloc::string::{String, ToString};
use alloc::vec::Vec;

use serde_json::Value;

use crate::config::{self, A2aVersion, ConfigError, Place, ResourceKind, Route};
use crate::decision::{Decision, Family};
use crate::mcp::{Method, Revision};
use crate::{a2a, topology};

#[derive(Debug)]
pub(crate) struct Routes {
    /// With methods and versions as a decision spells them.
    routes: Vec<Route>,
    /// The upstreams that are in no route. They take the work that fits none.
    rest: Vec<String>,
}

impl Routes {
    pub fn compile(place: &Place, settings: &config::Resource) -> Result<Self, ConfigError> {
        let names: Vec<&str> =
            settings.upstreams.iter().map(|it| it.name.as_deref().unwrap_or(it.url.trim_end_matches('/'))).collect();
        let is_mcp = settings.kind == ResourceKind::McpUpstream;
        let routes = place.each("routes", &settings.routes, |place, route| {
            place
                .key("upstreams")
                .require(!route.upstreams.is_empty(), "name the upstreams that this route leads to")?;
            let upstreams = place.each("upstreams", &route.upstreams, |place, name| {
                let name = name.trim_end_matches('/');
                place.require(names.contains(&name), "no upstream has this name").map(|()| name.into())
            })?;
            let method = place.each("method", &route.method, |place, name| {
                let known = if is_mcp {
                    Method::named(name).map(|it| it.0.name)
                } else {
                    a2a::Operation::named(name.as_bytes()).map(|it| it.0.name)
                };
                let known = known.or(settings.extra_methods.contains(name).then_some(name));
                known
                    .map(String::from)
                    .ok_or_else(|| place.error("the method is not in the protocol or in extra_methods"))
            })?;
            let is_served = |family: &Family| match family {
                Family::Task | Family::Extension => true,
                Family::Message | Family::PushNotification | Family::AgentCard => !is_mcp,
                _ => is_mcp,
            };
            place.key("family").require(route.family.iter().all(is_served), "this is not a family of the protocol")?;
            let version = route.version.as_ref().map(|version| {
                let known = match is_mcp {
                    true => version.as_str().and_then(Revision::parse).map(|revision| revision.0),
                    false => serde_json::from_value(version.clone()).ok().map(A2aVersion::as_str),
                };
                known
                    .map(Value::from)
                    .ok_or_else(|| place.key("version").error("this is not a version of the protocol"))
            });
            for name in route.attributes.keys() {
                place
                    .key("attributes")
                    .key(name)
                    .require(settings.attributes.contains_key(name), "define it under `attributes`")?;
            }
            Ok(Route { upstreams, method, version: version.transpose()?, ..route.clone() })
        })?;
        let rest = names.iter().filter(|name| !routes.iter().any(|route| route.upstreams.iter().any(|it| it == *name)));
        let rest = if routes.is_empty() { Vec::new() } else { rest.map(ToString::to_string).collect() };
        Ok(Self { routes, rest })
    }

    /// The place of the first route that a request fits.
    pub fn choose(&self, decision: &Decision<'_>) -> Option<usize> {
        let has = |(name, wanted): (&String, &Value)| {
            decision
                .attributes()
                .any(|(found, text)| found == name && serde_json::from_str(text).is_ok_and(|it: Value| it == *wanted))
        };
        self.routes.iter().position(|route| {
            (route.method.is_empty() || route.method.iter().any(|method| decision.method() == Some(method)))
                && (route.family.is_empty() || decision.family.is_some_and(|family| route.family.contains(&family)))
                && route.streaming.is_none_or(|streaming| streaming == decision.streaming)
                && route.version.as_ref().is_none_or(|version| version.as_str() == decision.version)
                && route.attributes.iter().all(has)
        })
    }

    /// Whether a replica takes the work of the route that `choose` gave.
    pub fn leads_to(&self, route: Option<usize>, replica: &str) -> bool {
        let upstreams = route.and_then(|index| self.routes.get(index)).map_or(&self.rest, |route| &route.upstreams);
        upstreams.is_empty() || upstreams.iter().any(|upstream| topology::is_of_upstream(replica, upstream))
    }
}
