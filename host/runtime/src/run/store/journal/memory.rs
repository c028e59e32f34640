//! The journal of `state: memory`.

use std::collections::{BTreeSet, HashMap, VecDeque};

use agentwicket_core::Bytes;
use parking_lot::Mutex;

use super::{Addition, Batch};

/// By series, each batch with its expiry, oldest first.
#[derive(Debug, Default)]
pub(super) struct Memory(Mutex<HashMap<String, VecDeque<(Batch, u64)>>>);

impl Memory {
    pub fn add(&self, additions: &[Addition], now_ms: u64) {
        let mut all = self.0.lock();
        for Addition { series, count, bytes, keep, lifetime_ms } in additions {
            let batches = all.entry(series.clone()).or_default();
            let position = batches.back().map_or(0, |(newest, _)| newest.position) + u64::from(*count);
            batches.push_back((Batch { position, added_ms: now_ms, bytes: bytes.clone() }, now_ms + lifetime_ms));
            while batches.pop_front_if(|(oldest, _)| oldest.position + u64::from(*keep) <= position).is_some() {}
        }
        all.retain(|_, batches| {
            while batches.pop_front_if(|(_, expires_ms)| *expires_ms <= now_ms).is_some() {}
            !batches.is_empty()
        });
    }

    pub fn read(&self, series: &str, below: u64, count: u32) -> Vec<Batch> {
        let all = self.0.lock();
        let Some(batches) = all.get(series) else { return Vec::new() };
        let end = batches.partition_point(|(batch, _)| batch.position < below);
        let mut earlier = batches.range(..end).rev().map(|(batch, _)| batch).peekable();
        let top = earlier.peek().map_or(0, |batch| batch.position);
        earlier.take_while(|batch| batch.position + u64::from(count) > top).cloned().collect()
    }

    pub fn series(&self) -> BTreeSet<String> {
        self.0.lock().keys().cloned().collect()
    }

    pub fn rewrite(&self, series: &str, old: &Batch, bytes: Bytes) -> bool {
        let mut all = self.0.lock();
        let found = all.get_mut(series).and_then(|batches| batches.iter_mut().find(|(batch, _)| batch == old));
        found.map(|(batch, _)| batch.bytes = bytes).is_some()
    }
}
