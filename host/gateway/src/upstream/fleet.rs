//! Every resource's replicas: sends to them, takes out those that cannot be reached, and probes them back in.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

use agentwicket_core::{Engine, Replica};
use agentwicket_runtime::Runtime;
use futures_util::future::join_all;
use hyper::body::Incoming;
use hyper::header::HOST;
use hyper::{Request, Response};
use parking_lot::{Mutex, RwLock};
use tokio::time::sleep;

use super::dialer::{Address, Dialer};
use super::dns::{Dns, Name};
use super::pool::{MAX_IDLE, Pool};
use super::{Arrival, Lease, Upstream};
use crate::proxy::Outgoing;

const PROBE_INTERVAL: Duration = Duration::from_millis(200);

type PoolsByAddress = Vec<(Option<String>, Arc<Pool>)>;

#[derive(Debug)]
pub struct Fleet {
    runtime: Arc<Runtime>,
    dialer: Dialer,
    /// By resource. The engine is told of every change.
    replicas: Mutex<BTreeMap<String, Vec<Replica>>>,
    /// By URL, since resources may give one name to different replicas.
    pools: RwLock<BTreeMap<String, PoolsByAddress>>,
}

impl Fleet {
    pub async fn start(runtime: Arc<Runtime>, dialer: Dialer, dns: &Dns, engine: &Engine) -> Arc<Self> {
        let replicas = engine.resources().map(|(resource, replicas)| (resource.name.clone(), replicas)).collect();
        let fleet = Arc::new(Self { runtime, dialer, replicas: Mutex::new(replicas), pools: RwLock::default() });
        tokio::spawn(keep_tidy(Arc::downgrade(&fleet)));
        let mut names = Vec::new();
        for (resource, _) in engine.resources() {
            names.extend(resource.upstreams.iter().filter_map(|upstream| Name::of(dns, &resource.name, upstream)));
        }
        join_all(names.into_iter().map(|name| name.follow(&fleet))).await;
        fleet
    }

    /// Puts `new` in the place of the resource's replicas that `is_old` picks. Those that stay keep their health.
    pub(super) fn replace(
        &self,
        resource: &str,
        is_old: impl Fn(&Replica) -> bool,
        new: impl Iterator<Item = Replica>,
    ) {
        let mut all = self.replicas.lock();
        let Some(replicas) = all.get_mut(resource) else { return };
        let mut next: Vec<Replica> = replicas.iter().filter(|replica| !is_old(replica)).cloned().collect();
        next.extend(new.map(|mut replica| {
            replica.healthy = replicas.iter().find(|known| known.name == replica.name).is_none_or(|it| it.healthy);
            replica
        }));
        next.sort_by(|left, right| left.name.cmp(&right.name));
        if next != *replicas {
            self.runtime.decider().set_replicas(resource, next.clone());
            *replicas = next;
        }
    }

    /// Whether a replica accepts a connection.
    pub(super) async fn answers(&self, replica: &Replica) -> bool {
        let Some(address) = Address::of(replica) else { return false };
        self.dialer.connect(&address).await.is_ok()
    }

    /// Takes a replica out if it accepts no connection. It is for one that another proxy could not reach.
    #[cfg(feature = "ext-proc")]
    pub async fn check(self: &Arc<Self>, replica: &Arc<Replica>) {
        if let Some(pool) = self.pool(replica)
            && let Err(error) = self.dialer.connect(&pool.address).await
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
                None => match Box::pin(self.dialer.connect(&pool.address)).await {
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
            pools.iter().find(|(address, _)| *address == replica.address).map(|(_, pool)| pool.clone())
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

    fn take_out(self: &Arc<Self>, replica: &Arc<Replica>, pool: &Arc<Pool>, error: &std::io::Error) {
        if self.set_healthy(replica, false) {
            tracing::warn!(
                "replica {} cannot be reached, and gets no new work until it is back: {error}",
                replica.name
            );
            tokio::spawn(self.clone().probe(replica.clone(), pool.clone()));
        }
    }

    async fn probe(self: Arc<Self>, replica: Arc<Replica>, pool: Arc<Pool>) {
        while self.replicas.lock().values().flatten().any(|known| is_same(known, &replica) && !known.healthy) {
            sleep(PROBE_INTERVAL).await;
            if self.dialer.connect(&pool.address).await.is_ok() && self.set_healthy(&replica, true) {
                tracing::info!("replica {} is back", replica.name);
            }
        }
    }

    /// Closes idle connections, and drops the pools of addresses that have left. It is done on a timer because an
    /// exchange that began before an address left may still open a pool for it.
    fn tidy(&self) {
        let replicas = self.replicas.lock();
        let addresses: BTreeSet<_> = replicas.values().flatten().map(|it| (&it.url, &it.address)).collect();
        self.pools.write().retain(|url, pools| {
            pools.retain(|(address, _)| address.is_none() || addresses.contains(&(url, address)));
            pools.iter().for_each(|(_, pool)| pool.close_stale());
            !pools.is_empty()
        });
    }

    /// Returns whether that changed anything.
    fn set_healthy(&self, replica: &Replica, healthy: bool) -> bool {
        let mut changed = false;
        for (resource, replicas) in self.replicas.lock().iter_mut() {
            if let Some(known) = replicas.iter_mut().find(|known| is_same(known, replica) && known.healthy != healthy) {
                known.healthy = healthy;
                self.runtime.decider().set_replicas(resource, replicas.clone());
                changed = true;
            }
        }
        changed
    }
}

fn is_same(left: &Replica, right: &Replica) -> bool {
    left.url == right.url && left.address == right.address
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
    use agentwicket_runtime::{Native, Settings};
    use rustls::RootCertStore;
    use serde_json::json;
    use tokio::net::TcpSocket;

    use super::*;

    #[tokio::test]
    async fn the_pool_and_the_probe_of_a_replica_go_when_it_leaves() {
        let settings = Settings::from_value(json!({"state": "memory"}));
        let engine = settings.engine().unwrap();
        let runtime = Runtime::start(&settings, Box::new(Native::new(engine.clone()))).await.unwrap();
        let fleet = Fleet::start(runtime, Dialer::new(RootCertStore::empty()), &Dns::default(), &engine).await;
        // Bound but not listening, so that probes are refused.
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let mut replica = Replica::new("http://agents.invalid");
        replica.address = Some(socket.local_addr().unwrap().to_string());
        fleet.replace("agent", |_| true, [replica.clone()].into_iter());

        let pool = fleet.pool(&replica).unwrap();
        fleet.take_out(&Arc::new(replica), &pool, &std::io::ErrorKind::ConnectionRefused.into());
        fleet.tidy();
        assert_eq!(Arc::strong_count(&pool), 3, "the fleet, the probe and this test hold the pool");

        fleet.replace("agent", |_| true, std::iter::empty());
        fleet.tidy();
        let released = async {
            while Arc::strong_count(&pool) > 1 {
                sleep(PROBE_INTERVAL).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(20), released).await.unwrap();
    }
}
