//! Published resources, which come and go one at a time and are found by ID or by host.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;

use crate::config::{ConfigError, Place, Publication, Published, Resource, host_key, is_path_segment};
use crate::policy::{Policy, Site};
use crate::topology::Replica;
use crate::url::under;

/// What a published resource has beyond native settings.
#[derive(Debug)]
pub(crate) struct Tenancy {
    pub tenant: String,
    pub publication: Publication,
}

/// A published resource, compiled and ready for [`Engine::publish`](crate::Engine::publish).
#[derive(Clone, Debug)]
pub struct Prepared {
    pub(crate) policy: Arc<Policy>,
    host: Option<String>,
    is_enabled: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Directory {
    by_id: BTreeMap<Arc<str>, Prepared>,
    by_host: BTreeMap<String, Arc<str>>,
}

impl Prepared {
    /// `place` is that of the resource's own fields.
    pub(crate) fn compile(site: &Arc<Site>, place: &Place, published: &Published) -> Result<Self, ConfigError> {
        let Published { id, tenant_id, resource } = published;
        place.require(site.has_auth && !site.embedded, "a published resource needs `auth`, and cannot be embedded")?;
        place.require(is_path_segment(id), "its id must be made of letters, digits, - and _")?;
        resource.faults(place).into_iter().next().map_or(Ok(()), Err)?;
        let mut policy = Policy::compile(site, place, &resource.lower(id))?;
        policy.tenancy = Some(Box::new(Tenancy { tenant: tenant_id.clone(), publication: resource.clone() }));
        let host = resource.discovery_host.as_deref().map(host_key);
        Ok(Self { policy: Arc::new(policy), host, is_enabled: resource.enabled })
    }

    /// The native settings that stand for it, and the replicas that they list by URL.
    pub fn resource(&self) -> (&Resource, Vec<Replica>) {
        self.policy.listing()
    }

    /// Where clients reach it. With no public URL this is its path.
    pub fn url(&self) -> String {
        self.policy.public_base().unwrap_or_else(|| self.policy.prefix.clone())
    }

    /// `None` while it is paused.
    pub(crate) fn served(&self) -> Option<&Arc<Policy>> {
        self.is_enabled.then_some(&self.policy)
    }
}

impl Directory {
    pub fn insert(&mut self, prepared: Prepared) {
        let id = prepared.policy.name.clone();
        self.remove(&id);
        self.by_host.extend(prepared.host.clone().map(|host| (host, id.clone())));
        self.by_id.insert(id, prepared);
    }

    pub fn remove(&mut self, id: &str) {
        let host = self.by_id.remove(id).and_then(|removed| removed.host);
        // Changes may come in any order, so the host may have a new holder already.
        if let Some(host) = host.filter(|host| self.by_host.get(host).is_some_and(|holder| **holder == *id)) {
            self.by_host.remove(&host);
        }
    }

    pub fn clashes_with(&self, other: &Prepared) -> bool {
        self.by_id.contains_key(&other.policy.name) || other.host.iter().any(|host| self.by_host.contains_key(host))
    }

    pub fn all(&self) -> impl Iterator<Item = &Prepared> {
        self.by_id.values()
    }

    /// The resource that `path` is under, and the rest of the path.
    pub fn at_path<'p>(&self, path: &'p str) -> Option<(&Prepared, &'p str)> {
        if self.by_id.is_empty() {
            return None;
        }
        let found = self.by_id.get(path.split('/').nth(2)?)?;
        Some((found, under(path, &found.policy.prefix)?))
    }

    /// The agent whose `discovery_host` a `Host` header names.
    pub fn at_host(&self, host: &str) -> Option<&Prepared> {
        self.by_id.get(self.by_host.get(&host_key(host.split(':').next()?))?)
    }
}
