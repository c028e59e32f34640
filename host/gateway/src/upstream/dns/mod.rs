//! `dns+http://` and `dns+https://` upstreams, where every address of a name is a replica.
//!
//! A route to a replica that a gateway does not know is moved to another, and gateways hear of changes at different
//! times. So an address is on standby, taking follow-ups but no new work, both until every gateway has had time to
//! see it and for as long as it still answers after it has left the records.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use agentwicket_core::Replica;
use agentwicket_core::config::Upstream;
use futures_util::future::{BoxFuture, join_all};
use hyper::Uri;
use tokio::time::{sleep, timeout};

use super::Fleet;

const LOOKUP: Duration = Duration::from_secs(5);

pub trait Resolver: Send + Sync {
    fn resolve<'a>(&'a self, host: &'a str, port: u16) -> BoxFuture<'a, io::Result<Vec<SocketAddr>>>;
}

struct System;

impl Resolver for System {
    fn resolve<'a>(&'a self, host: &'a str, port: u16) -> BoxFuture<'a, io::Result<Vec<SocketAddr>>> {
        Box::pin(async move { Ok(tokio::net::lookup_host((host, port)).await?.collect()) })
    }
}

/// Who is asked for addresses, and how soon changes count.
#[derive(Clone)]
pub struct Dns {
    resolver: Arc<dyn Resolver>,
    refresh: Duration,
    /// How long a new address is on standby.
    settle: Duration,
    /// The longest that an address is kept after it has left, since in the end it may be given to someone else.
    linger: Duration,
}

impl std::fmt::Debug for Dns {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Dns").finish_non_exhaustive()
    }
}

impl Default for Dns {
    fn default() -> Self {
        let [refresh, settle, linger] = [2, 10, 300].map(Duration::from_secs);
        Self { resolver: Arc::new(System), refresh, settle, linger }
    }
}

/// One `dns+` upstream of one resource.
pub(super) struct Name {
    dns: Dns,
    resource: String,
    /// What its replicas' names start with.
    pub label: String,
    /// It is followed for as long as the fleet holds the other end of this.
    pub wanted: Weak<()>,
    url: String,
    host: String,
    port: u16,
    members: BTreeMap<SocketAddr, Member>,
    is_failing: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Member {
    Joining(Instant),
    Settled,
    Leaving(Instant),
}

/// The URL after `dns+`, if it has that.
pub(super) fn without_prefix(url: &str) -> Option<&str> {
    url.split_at_checked(4).filter(|(prefix, _)| prefix.eq_ignore_ascii_case("dns+")).map(|(_, rest)| rest)
}

impl Name {
    /// `None` for an upstream that is one replica.
    pub fn of(dns: &Dns, resource: &str, upstream: &Upstream) -> Option<Self> {
        let url = without_prefix(&upstream.url)?;
        let parts: Uri = url.parse().ok()?;
        Some(Self {
            dns: dns.clone(),
            resource: resource.into(),
            label: format!("{}@", upstream.name.as_deref().unwrap_or(url.trim_end_matches('/'))),
            wanted: Weak::new(),
            url: url.into(),
            host: parts.host()?.trim_matches(['[', ']']).into(),
            port: parts.port_u16().unwrap_or(if parts.scheme_str() == Some("https") { 443 } else { 80 }),
            members: BTreeMap::new(),
            is_failing: false,
        })
    }

    /// Returns after the first lookup, so that no request meets a set that is empty only for being new.
    pub async fn follow(mut self, fleet: &Arc<Fleet>) {
        self.refresh(fleet).await;
        tokio::spawn(self.keep_refreshing(Arc::downgrade(fleet)));
    }

    async fn keep_refreshing(mut self, fleet: Weak<Fleet>) {
        loop {
            sleep(self.dns.refresh).await;
            let Some(fleet) = fleet.upgrade().filter(|_| self.wanted.strong_count() > 0) else { return };
            self.refresh(&fleet).await;
        }
    }

    async fn refresh(&mut self, fleet: &Fleet) {
        if let Some(addresses) = self.look_up().await {
            self.take(&addresses);
            self.publish(fleet);
        }
        let this = &*self;
        let departures = this.members.iter().map(|(&address, &member)| async move {
            let Member::Leaving(since) = member else { return None };
            (since.elapsed() >= this.dns.linger || !fleet.answers(&this.replica(address)).await).then_some(address)
        });
        for address in join_all(departures).await.into_iter().flatten() {
            tracing::info!("replica {}{address} has left", self.label);
            self.members.remove(&address);
        }
        self.publish(fleet);
    }

    /// An empty answer is a failure too: believing it would move every conversation.
    async fn look_up(&mut self) -> Option<Vec<SocketAddr>> {
        let why = match timeout(LOOKUP, self.dns.resolver.resolve(&self.host, self.port)).await {
            Ok(Ok(addresses)) if !addresses.is_empty() => {
                self.is_failing = false;
                return Some(addresses);
            }
            Ok(Ok(_)) => "it has no address".into(),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "the lookup timed out".into(),
        };
        if !std::mem::replace(&mut self.is_failing, true) {
            tracing::warn!("{} cannot be resolved, so its {} replicas stay: {why}", self.host, self.members.len());
        }
        None
    }

    fn take(&mut self, addresses: &[SocketAddr]) {
        let now = Instant::now();
        for &address in addresses {
            self.members.entry(address).or_insert_with(|| {
                tracing::info!("replica {}{address} has joined", self.label);
                Member::Joining(now)
            });
        }
        for (address, member) in &mut self.members {
            *member = match (*member, addresses.contains(address)) {
                (Member::Joining(since), true) if now - since < self.dns.settle => continue,
                (Member::Leaving(_), false) => continue,
                (_, true) => Member::Settled,
                (_, false) => Member::Leaving(now),
            };
        }
        // Someone has to take the new work, as at the start.
        if !self.members.values().any(|member| *member == Member::Settled) {
            self.members.extend(addresses.iter().map(|&address| (address, Member::Settled)));
        }
    }

    fn publish(&self, fleet: &Fleet) {
        let replicas = self.members.iter().map(|(&address, &member)| {
            let mut replica = self.replica(address);
            replica.standby = member != Member::Settled;
            replica
        });
        fleet.replace(&self.resource, &self.wanted, replicas);
    }

    fn replica(&self, address: SocketAddr) -> Replica {
        let mut replica = Replica::new(&self.url);
        (replica.name, replica.address) = (format!("{}{address}", self.label).into(), Some(address.to_string()));
        replica
    }
}
