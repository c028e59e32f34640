//! The limits that belong to a process: how many exchanges run at once, and how many bytes they hold.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use agentwicket_core::{Admission, Lane};
use parking_lot::Mutex;

/// A count that is given back when it is dropped.
#[derive(Debug)]
pub struct Reservation {
    pool: Arc<Pool>,
    amount: usize,
}

/// A supply of anything that can be counted.
#[derive(Debug)]
pub(super) struct Pool {
    limit: usize,
    used: AtomicUsize,
}

impl Pool {
    pub fn new(limit: usize) -> Self {
        Self { limit, used: AtomicUsize::new(0) }
    }

    pub fn reserve(self: &Arc<Self>) -> Reservation {
        Reservation { pool: self.clone(), amount: 0 }
    }
}

impl Reservation {
    /// Makes the reservation `amount` large, or leaves it and returns false if that would pass the limit.
    pub fn resize(&mut self, amount: usize) -> bool {
        self.resize_within(amount, self.pool.limit)
    }

    fn resize_within(&mut self, amount: usize, limit: usize) -> bool {
        let grow = |used: usize| used.checked_add(amount - self.amount).filter(|&used| used <= limit);
        if amount < self.amount {
            self.pool.used.fetch_sub(self.amount - amount, Relaxed);
        } else if amount > self.amount && self.pool.used.fetch_update(Relaxed, Relaxed, grow).is_err() {
            return false;
        }
        self.amount = amount;
        true
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}

/// The places taken in each resource and lane. The limit comes with each admission, as settings may change.
#[derive(Debug, Default)]
pub(super) struct Places(Mutex<BTreeMap<ResourceAndLane, Arc<Pool>>>);

type ResourceAndLane = (Arc<str>, Lane);

impl Places {
    pub fn take(&self, Admission { resource, lane, limit }: Admission) -> Option<Reservation> {
        let mut place =
            self.0.lock().entry((resource, lane)).or_insert_with(|| Arc::new(Pool::new(usize::MAX))).reserve();
        place.resize_within(1, limit as usize).then_some(place)
    }

    pub fn taken(&self) -> usize {
        self.0.lock().values().map(|pool| pool.used.load(Relaxed)).sum()
    }
}
