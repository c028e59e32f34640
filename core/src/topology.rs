//! What a host has found out about its upstreams: which replicas there are, and where their endpoints lie.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;

use crate::a2a::Endpoints;
use crate::exchange::Exchange;
use crate::policy::Policy;

/// What the names of a published resource's replicas start with.
pub(crate) const PUBLISHED_PREFIX: &str = "published:";

/// One running copy of an agent or server.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Replica {
    /// What routes call it.
    pub name: Arc<str>,
    /// Its base URL.
    pub url: String,
    /// The `ip:port` to connect to, where that is not found by resolving the URL's host.
    pub address: Option<String>,
    /// Whether it takes new work. Follow-ups for an unhealthy replica fail at once.
    pub healthy: bool,
    /// Whether it keeps its tasks and contexts but gets new work only when no other healthy replica can.
    pub standby: bool,
}

impl Replica {
    /// A healthy replica, named by its URL less any trailing slash.
    pub fn new(url: &str) -> Self {
        Self { name: url.trim_end_matches('/').into(), url: url.into(), address: None, healthy: true, standby: false }
    }

    /// Whether it is a published resource's. A tenant chose its URL, so a host checks the address before it connects.
    pub fn is_published(&self) -> bool {
        self.name.starts_with(PUBLISHED_PREFIX)
    }

    /// The app that an embedded engine runs in.
    pub(crate) fn app(prefix: &str) -> Self {
        Self { name: "app".into(), ..Self::new(&format!("http://app{prefix}")) }
    }

    /// The path of its URL, as written.
    pub(crate) fn path(&self) -> &str {
        let rest = self.url.split_once("//").map_or("", |(_, rest)| rest);
        rest.find('/').and_then(|slash| rest.get(slash..)).unwrap_or_default()
    }

    /// The path that a suffix, given in two parts, has on this replica.
    pub(crate) fn target(&self, [first, second]: &[&str; 2]) -> String {
        let path = [self.path().trim_end_matches('/'), first, second].concat();
        if path.starts_with('/') { path } else { ["/", &path].concat() }
    }
}

/// The part of an [`Engine`](crate::Engine)'s world that changes. A host keeps one, and shows it to each exchange.
///
/// It starts empty, which stands for the replicas in the config, all healthy, and no card read yet.
#[derive(Clone, Debug, Default)]
pub struct Topology {
    replicas: BTreeMap<Arc<str>, Arc<[Arc<Replica>]>>,
    endpoints: BTreeMap<Arc<str>, Arc<Endpoints>>,
}

impl Topology {
    /// Replaces a resource's replicas. The tasks and contexts of a replica that is left out go to the others,
    /// unless it is an address of a `dns+` upstream that has none at all.
    pub fn set_replicas(&mut self, resource: &str, replicas: impl IntoIterator<Item = Replica>) {
        self.replicas.insert(resource.into(), replicas.into_iter().map(Arc::new).collect());
    }

    /// Keeps the endpoints that an exchange has read from a card, so that later ones need not fetch it. Call it after
    /// each [`Event::Fetched`](crate::Event::Fetched).
    pub fn learn(&mut self, exchange: &mut Exchange) {
        self.endpoints.extend(exchange.take_discovery());
    }

    /// Forgets all about a resource, as is needed when its settings change.
    pub fn forget(&mut self, resource: &str) {
        self.replicas.remove(resource);
        self.endpoints.remove(resource);
    }

    pub(crate) fn replicas<'a>(&'a self, policy: &'a Policy) -> &'a Arc<[Arc<Replica>]> {
        self.replicas.get(&policy.name).unwrap_or(&policy.replicas)
    }

    pub(crate) fn endpoints<'a>(&'a self, policy: &'a Policy) -> &'a Arc<Endpoints> {
        self.endpoints.get(&policy.name).unwrap_or(&policy.endpoints)
    }
}

/// Whether a replica is the upstream with this name, or is named for one of its addresses: `name@ip:port`.
pub(crate) fn is_of_upstream(replica: &str, upstream: &str) -> bool {
    // An upstream with no name goes by its URL, which its replicas have without the `dns+`.
    let label = without_dns(upstream);
    let has_label = |(name, address): (&str, &str)| {
        (name == upstream || Some(name) == label) && address.parse::<core::net::SocketAddr>().is_ok()
    };
    replica == upstream || replica.rsplit_once('@').is_some_and(has_label)
}

/// The URL after `dns+`, if it has that.
pub(crate) fn without_dns(url: &str) -> Option<&str> {
    url.split_at_checked(4).filter(|(start, _)| start.eq_ignore_ascii_case("dns+")).map(|(_, rest)| rest)
}
