//! The idle connections to one replica.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hyper::client::conn::http1::SendRequest;
use parking_lot::Mutex;

use super::dialer::Address;
use crate::proxy::Outgoing;

pub type Sender = SendRequest<Outgoing>;

/// uvicorn and Node close a connection that has been idle for five seconds. A request that crossed such a close could
/// not be sent again, so we close first.
pub const MAX_IDLE: Duration = Duration::from_secs(4);

#[derive(Debug)]
pub struct Pool {
    pub address: Address,
    /// Oldest first.
    idle: Mutex<VecDeque<(Sender, Instant)>>,
}

impl Pool {
    pub fn new(address: Address) -> Self {
        Self { address, idle: Mutex::default() }
    }

    /// The most recently used connection, so that the others can age out.
    pub fn take(&self) -> Option<Sender> {
        let mut idle = self.idle.lock();
        let mut newest_first = std::iter::from_fn(|| idle.pop_back());
        newest_first.find(|(sender, since)| sender.is_ready() && since.elapsed() < MAX_IDLE).map(|(sender, _)| sender)
    }

    pub fn put_back(self: Arc<Self>, mut sender: Sender) {
        if sender.is_ready() {
            self.idle.lock().push_back((sender, Instant::now()));
        } else if !sender.is_closed() {
            // The connection's task has yet to see the end, or the replica answered before it had read everything.
            tokio::spawn(async move {
                if let Ok(Ok(())) = tokio::time::timeout(MAX_IDLE, sender.ready()).await {
                    self.idle.lock().push_back((sender, Instant::now()));
                }
            });
        }
    }

    pub fn close_stale(&self) {
        self.idle.lock().retain(|(_, since)| since.elapsed() < MAX_IDLE);
    }
}
