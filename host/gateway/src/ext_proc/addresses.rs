//! Finds the `ip:port` of a replica, since Envoy's `ORIGINAL_DST` cluster takes no names.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::time::timeout;

const KEPT: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(5);

/// The names that were looked up lately.
#[derive(Debug, Default)]
pub struct Addresses(Mutex<BTreeMap<String, (SocketAddr, Instant)>>);

impl Addresses {
    pub async fn resolve(&self, socket: &str) -> Option<SocketAddr> {
        let known = || self.0.lock().get(socket).filter(|(_, since)| since.elapsed() < KEPT).map(|(it, _)| *it);
        if let Some(address) = socket.parse().ok().or_else(known) {
            return Some(address);
        }
        let found = timeout(PATIENCE, tokio::net::lookup_host(socket)).await.ok()?.ok()?;
        let address = found.min_by_key(SocketAddr::is_ipv6)?;
        let mut all = self.0.lock();
        all.retain(|_, (_, since)| since.elapsed() < KEPT);
        all.insert(socket.into(), (address, Instant::now()));
        Some(address)
    }
}
