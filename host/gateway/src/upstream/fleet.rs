//! Every resource's replicas: sends to them, takes out those that cannot be reached, and probes them back in.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::{Arc, Weak};
use std::time::Duration;

use agentwicket_core::Replica;
use agentwicket_core::config::{self, Resource};
use agentwicket_runtime::Decider;
use futures_util::future::join_all;
use hyper::body::Incoming;
use hyper::header::HOST;
use hyper::{Request, Response};
use parking_lot::{Mutex, RwLock};
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::dialer::{Address, Dialer};
use super::dns::{Dns, Name};
use super::pool::{MAX_IDLE, Pool};
use super::{Arrival, Lease, Upstream};
use crate::decider::{Running, Switch};
use crate::proxy::Outgoing;

const PROBE_INTERVAL: Duration = Duration::from_millis(200);
/// A published upstream is someone else's server, and each probe of it is also a lookup.
const PUBLISHED_PROBE_INTERVAL: Duration = Duration::from_secs(1);

type PoolsByAddress = Vec<(Option<String>, Arc<Pool>)>;

/// Completes when new `dns+` upstreams have been looked up for the first time.
pub type Lookups = JoinHandle<()>;

#[derive(Debug)]
pub struct Fleet {
    switch: Switch,
    dialer: RwLock<Arc<Dialer>>,
    dns: Dns,
    /// By resource. The engine is told of every change, under this lock.
    groups: Mutex<BTreeMap<String, Group>>,
    /// By URL, since resources may give one name to different replicas.
    pools: RwLock<BTreeMap<String, PoolsByAddress>>,
}

#[derive(Debug, Default)]
struct Group {
    replicas: Vec<Replica>,
    names: Vec<Followed>,
}

/// A `dns+` upstream.
#[derive(Debug)]
struct Followed {
    upstream: config::Upstream,
    label: String,
    wanted: Arc<()>,
}

impl Followed {
    fn has(&self, replica: &Replica) -> bool {
        replica.address.is_some() && replica.name.starts_with(&self.label)
    }
}

impl Fleet {
    /// It has no replicas until the first [`change`](Self::change).
    pub fn start(switch: Switch, dialer: Dialer, dns: Dns) -> Arc<Self> {
        let dialer = Arc::new(dialer).into();
        let fleet = Arc::new(Self { switch, dialer, dns, groups: Mutex::default(), pools: RwLock::default() });
        tokio::spawn(keep_tidy(Arc::downgrade(&fleet)));
        fleet
    }

    /// Has `swap` change the engine, and gives `resources` their replicas in the same step. So no exchange meets one
    /// setting's token with another's upstream. The resources in `gone` leave; with `None`, all that are not named do.
    pub fn change<'a>(
        self: &Arc<Self>,
        resources: impl Iterator<Item = (&'a Resource, Vec<Replica>)>,
        gone: Option<&[&str]>,
        swap: impl FnOnce(&mut Running),
    ) -> Lookups {
        let (mut groups, mut names) = (self.groups.lock(), Vec::new());
        let regroup = |(resource, listed): (&Resource, _)| {
            let old = groups.remove(&resource.name).unwrap_or_default();
            (resource.name.clone(), self.regroup(resource, listed, old, &mut names))
        };
        let changed: Vec<_> = resources.map(regroup).collect();
        match gone {
            Some(gone) => gone.iter().for_each(|resource| drop(groups.remove(*resource))),
            None => groups.clear(),
        }
        let mut running = self.switch.hold();
        swap(&mut running);
        for (resource, group) in changed {
            running.decider().set_replicas(&resource, group.replicas.clone());
            groups.insert(resource, group);
        }
        let fleet = self.clone();
        tokio::spawn(async move { drop(join_all(names.into_iter().map(|name| name.follow(&fleet))).await) })
    }

    /// What stays keeps its health, and a `dns+` upstream that stays keeps its addresses.
    fn regroup(&self, resource: &Resource, listed: Vec<Replica>, mut old: Group, new_names: &mut Vec<Name>) -> Group {
        old.names.retain(|name| resource.upstreams.contains(&name.upstream));
        let mut replicas: Vec<Replica> = with_health(listed.into_iter(), &old.replicas).collect();
        replicas.extend(old.replicas.into_iter().filter(|replica| old.names.iter().any(|name| name.has(replica))));
        let mut names = old.names;
        for upstream in &resource.upstreams {
            if names.iter().all(|name| name.upstream != *upstream)
                && let Some(mut name) = Name::of(&self.dns, &resource.name, upstream)
            {
                let wanted = Arc::new(());
                name.wanted = Arc::downgrade(&wanted);
                names.push(Followed { upstream: upstream.clone(), label: name.label.clone(), wanted });
                new_names.push(name);
            }
        }
        Group { replicas, names }
    }

    /// Gives a `dns+` upstream its addresses, if it is still wanted.
    pub(super) fn replace(&self, resource: &str, wanted: &Weak<()>, new: impl Iterator<Item = Replica>) {
        let mut groups = self.groups.lock();
        let Some(Group { replicas, names }) = groups.get_mut(resource) else { return };
        let Some(name) = names.iter().find(|name| Arc::as_ptr(&name.wanted) == wanted.as_ptr()) else { return };
        let mut next: Vec<Replica> = replicas.iter().filter(|replica| !name.has(replica)).cloned().collect();
        next.extend(with_health(new, replicas));
        next.sort_by(|left, right| left.name.cmp(&right.name));
        if next != *replicas {
            self.switch.set_replicas(resource, next.clone());
            *replicas = next;
        }
    }

    /// Idle connections are closed, since the new rules may not allow them.
    pub fn set_dialer(&self, dialer: Dialer) {
        *self.dialer.write() = Arc::new(dialer);
        self.pools.write().clear();
    }

    /// Whether a tenant may publish this URL. It makes no connection.
    pub async fn check_published(&self, url: &str) -> io::Result<()> {
        let address = Address::published(url).ok_or_else(|| io::Error::other("this host is not a valid name"))?;
        self.dialer().guard.addresses(&address).await.map(drop)
    }

    /// Where another proxy may reach a published replica just now.
    #[cfg(feature = "ext-proc")]
    pub async fn guarded_socket(&self, address: &Address) -> Option<std::net::SocketAddr> {
        let found = self.dialer().guard.addresses(address).await;
        let found = found.inspect_err(|error| tracing::warn!("{} is not connected to: {error}", address.socket));
        found.ok()?.into_iter().min_by_key(std::net::SocketAddr::is_ipv6)
    }

    fn dialer(&self) -> Arc<Dialer> {
        self.dialer.read().clone()
    }

    /// Whether a replica accepts a connection.
    pub(super) async fn answers(&self, replica: &Replica) -> bool {
        let Some(address) = Address::of(replica) else { return false };
        self.dialer().connect(&address).await.is_ok()
    }

    /// Takes a replica out if it accepts no connection. It is for one that another proxy could not reach.
    #[cfg(feature = "ext-proc")]
    pub async fn check(self: &Arc<Self>, replica: &Arc<Replica>) {
        if let Some(pool) = self.pool(replica)
            && let Err(error) = self.dialer().connect(&pool.address).await
        {
            self.take_out(replica, &pool, &error);
        }
    }

    /// Starts to send `request`. `None` stands for one that could not be built.
    pub fn send(self: &Arc<Self>, replica: &Arc<Replica>, request: Option<Request<Outgoing>>) -> Upstream {
        let Some((request, pool)) = request.zip(self.pool(replica)) else { return Upstream::Over };
        Upstream::Sending(Box::pin(self.clone().deliver(replica.clone(), pool, request)))
    }

    /// A request moves on to another connection only if hyper hands it back, which means that none of it was written.
    async fn deliver(
        self: Arc<Self>,
        replica: Arc<Replica>,
        pool: Arc<Pool>,
        mut request: Request<Outgoing>,
    ) -> Result<(Response<Incoming>, Lease), Arrival> {
        request.headers_mut().entry(HOST).or_insert_with(|| pool.address.host_header.clone());
        loop {
            let (mut sender, is_fresh) = match pool.take() {
                Some(sender) => (sender, false),
                None => match Box::pin(self.dialer().connect(&pool.address)).await {
                    Ok(sender) => (sender, true),
                    Err(error) => {
                        self.take_out(&replica, &pool, &error);
                        return Err(Arrival::Unreachable);
                    }
                },
            };
            match sender.try_send_request(request).await.map_err(|mut error| (error.take_message(), error)) {
                Ok(response) => return Ok((response, Lease { sender, pool })),
                Err((Some(unsent), _)) if !is_fresh => request = unsent,
                Err((Some(_), _)) => return Err(Arrival::Unreachable),
                Err((None, error)) => {
                    tracing::warn!("replica {} broke off: {}", replica.name, error.into_error());
                    return Err(Arrival::Failed);
                }
            }
        }
    }

    fn pool(&self, replica: &Replica) -> Option<Arc<Pool>> {
        let among = |pools: &PoolsByAddress| {
            // A connection that the guard never saw is not for a published replica.
            let fits = |pool: &Pool| pool.address.is_published == replica.is_published();
            pools.iter().find(|(address, pool)| *address == replica.address && fits(pool)).map(|(_, pool)| pool.clone())
        };
        let known = self.pools.read().get(&replica.url).and_then(among);
        known.or_else(|| {
            let mut all = self.pools.write();
            let pools = all.entry(replica.url.clone()).or_default();
            if among(pools).is_none() {
                pools.push((replica.address.clone(), Arc::new(Pool::new(Address::of(replica)?))));
            }
            among(pools)
        })
    }

    fn take_out(self: &Arc<Self>, replica: &Arc<Replica>, pool: &Arc<Pool>, error: &io::Error) {
        if self.set_healthy(replica, false) {
            tracing::warn!(
                "replica {} cannot be reached, and gets no new work until it is back: {error}",
                replica.name
            );
            tokio::spawn(self.clone().probe(replica.clone(), pool.clone()));
        }
    }

    async fn probe(self: Arc<Self>, replica: Arc<Replica>, pool: Arc<Pool>) {
        let is_out = |group: &Group| group.replicas.iter().any(|known| !known.healthy && is_same(known, &replica));
        while self.groups.lock().values().any(is_out) {
            sleep(if replica.is_published() { PUBLISHED_PROBE_INTERVAL } else { PROBE_INTERVAL }).await;
            if self.dialer().connect(&pool.address).await.is_ok() && self.set_healthy(&replica, true) {
                tracing::info!("replica {} is back", replica.name);
            }
        }
    }

    /// Closes idle connections, and drops the pools of addresses that have left. It is done on a timer because an
    /// exchange that began before an address left may still open a pool for it.
    fn tidy(&self) {
        let groups = self.groups.lock();
        let addresses: BTreeSet<_> =
            groups.values().flat_map(|it| &it.replicas).map(|it| (&it.url, &it.address)).collect();
        self.pools.write().retain(|url, pools| {
            pools.retain(|(address, _)| addresses.contains(&(url, address)));
            pools.iter().for_each(|(_, pool)| pool.close_stale());
            !pools.is_empty()
        });
    }

    /// Returns whether that changed anything.
    fn set_healthy(&self, replica: &Replica, healthy: bool) -> bool {
        let mut changed = false;
        for (resource, Group { replicas, .. }) in self.groups.lock().iter_mut() {
            while let Some(known) = replicas.iter_mut().find(|it| it.healthy != healthy && is_same(it, replica)) {
                known.healthy = healthy;
                self.switch.set_replicas(resource, replicas.clone());
                changed = true;
            }
        }
        changed
    }
}

fn is_same(left: &Replica, right: &Replica) -> bool {
    left.url == right.url && left.address == right.address && left.is_published() == right.is_published()
}

fn with_health(new: impl Iterator<Item = Replica>, old: &[Replica]) -> impl Iterator<Item = Replica> {
    new.map(|mut replica| {
        replica.healthy = old.iter().find(|known| is_same(known, &replica)).is_none_or(|known| known.healthy);
        replica
    })
}

async fn keep_tidy(fleet: Weak<Fleet>) {
    while let Some(fleet) = fleet.upgrade() {
        fleet.tidy();
        drop(fleet);
        sleep(MAX_IDLE).await;
    }
}

#[cfg(test)]
mod tests {
    use agentwicket_runtime::Settings;
    use rustls::RootCertStore;
    use serde_json::json;
    use tokio::net::TcpSocket;

    use super::*;
    use crate::upstream::Guard;

    #[tokio::test]
    async fn the_pool_and_the_probe_of_a_replica_go_when_it_leaves() {
        let settings = Settings::from_value(json!({"state": "memory"}));
        let engine = settings.engine().unwrap();
        let dialer = Dialer::new(RootCertStore::empty(), Guard::new(&settings).unwrap());
        let fleet = Fleet::start(Switch::new(engine), dialer, Dns::default());
        let resource = Resource::default();
        // Bound but not listening, so that probes are refused.
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let mut replica = Replica::new("http://agents.invalid");
        replica.address = Some(socket.local_addr().unwrap().to_string());
        fleet.change([(&resource, vec![replica.clone()])].into_iter(), None, |_| ());

        let pool = fleet.pool(&replica).unwrap();
        fleet.take_out(&Arc::new(replica), &pool, &io::ErrorKind::ConnectionRefused.into());
        fleet.tidy();
        assert_eq!(Arc::strong_count(&pool), 3, "the fleet, the probe and this test hold the pool");

        fleet.change(std::iter::empty(), Some(&[&resource.name]), |_| ());
        fleet.tidy();
        let released = async {
            while Arc::strong_count(&pool) > 1 {
                sleep(PROBE_INTERVAL).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(20), released).await.unwrap();
    }
}
