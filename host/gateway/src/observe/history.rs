//! Stores the backlog, and reads operations and traffic back.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use agentwicket_runtime::StoreError;
use agentwicket_runtime::journal::{Addition, Journal};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use super::backlog::{Backlog, MAX_TALLIES, OPERATION_LIFETIME_MS, Run, SLOT_MS, SLOTS, Tally, View};
use super::now;
use super::record::{self, Id, Operation};

/// The ledger waits while the store takes a write, so a large backlog goes in parts.
const WRITE_BYTES: usize = 256 << 10;
const WRITE_BATCHES: usize = 128;

#[derive(Debug)]
pub struct History {
    journal: Journal,
    backlog: parking_lot::Mutex<Backlog>,
    /// Taken from the backlog, and not yet stored. Its lock keeps the writes in order.
    unwritten: tokio::sync::Mutex<VecDeque<Arc<[Addition]>>>,
}

/// The requests that ended in ten seconds.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Interval {
    /// In RFC 3339.
    start: String,
    #[serde(flatten)]
    tally: Tally,
}

impl History {
    pub fn new(journal: Journal, keep: u32) -> Self {
        Self { journal, backlog: Backlog::new(keep).into(), unwritten: Default::default() }
    }

    pub fn add(&self, view: View, run: &Run) {
        self.backlog.lock().add(view, run);
    }

    /// What fails is tried again the next time.
    pub async fn write(&self) -> Result<(), StoreError> {
        let mut unwritten = self.unwritten.lock().await;
        self.write_parts(&mut unwritten).await?;
        let mut additions = self.backlog.lock().take().into_iter().peekable();
        while additions.peek().is_some() {
            let mut size = 0;
            let part = std::iter::from_fn(|| {
                additions.next_if(|_| size < WRITE_BYTES).inspect(|addition| size += addition.bytes.len())
            });
            unwritten.push_back(part.take(WRITE_BATCHES).collect());
        }
        self.write_parts(&mut unwritten).await
    }

    /// Drops what has expired, which a write does too.
    pub async fn purge(&self) -> Result<(), StoreError> {
        self.journal.add(Arc::new([]), now_ms()).await
    }

    /// The newest operations as JSON, newest first.
    pub async fn operations(
        &self,
        view: &View,
        before: Option<Id>,
        limit: u32,
    ) -> Result<Vec<Box<RawValue>>, StoreError> {
        let (series, expired_ms) = (view.operations(), now_ms().saturating_sub(OPERATION_LIFETIME_MS));
        // By ID, as a write that timed out may have been stored twice.
        let mut found: BTreeMap<Id, Box<RawValue>> = BTreeMap::new();
        let last_needed =
            |found: &BTreeMap<Id, _>| found.keys().next().copied().filter(|_| found.len() >= limit as usize);
        let (mut below, mut count) = (None, limit + 1);
        'reading: loop {
            let batches = self.journal.read(&series, below, count).await?;
            let Some(oldest) = batches.last() else { break };
            (below, count) = (Some(oldest.position), (2 * count).min(4096));
            for batch in &batches {
                // Processes take turns to write, so a batch is known only to hold nothing later than its own time.
                let is_too_early = last_needed(&found).is_some_and(|last| batch.added_ms < last.ended_us / 1000);
                if is_too_early || batch.added_ms <= expired_ms {
                    break 'reading;
                }
                let operations: Vec<Operation<'_>> = record::read_stored(&batch.bytes).collect();
                for operation in operations.into_iter().rev() {
                    let id = operation.id;
                    if before.is_none_or(|before| id < before) && last_needed(&found).is_none_or(|last| id > last) {
                        found.extend(to_raw_value(&operation.show()).ok().map(|json| (id, json)));
                        if found.len() > limit as usize {
                            found.pop_first();
                        }
                    }
                }
            }
        }
        Ok(found.into_values().rev().collect())
    }

    /// The last ten minutes, oldest first.
    pub async fn traffic(&self, view: &View) -> Result<Vec<Interval>, StoreError> {
        let last = now_ms() / SLOT_MS;
        let mut tallies: BTreeMap<u64, Tally> = (0..SLOTS).map(|back| (last - back, Tally::default())).collect();
        for batch in self.journal.read(&view.traffic(), None, MAX_TALLIES).await? {
            for (slot, tally) in record::read_stored::<(u64, Tally)>(&batch.bytes) {
                tallies.entry(slot).and_modify(|sum| *sum += tally);
            }
        }
        let start = |slot| record::timestamp(Duration::from_millis(slot * SLOT_MS));
        Ok(tallies.into_iter().map(|(slot, tally)| Interval { start: start(slot), tally }).collect())
    }

    async fn write_parts(&self, parts: &mut VecDeque<Arc<[Addition]>>) -> Result<(), StoreError> {
        while let Some(part) = parts.front() {
            self.journal.add(part.clone(), now_ms()).await?;
            parts.pop_front();
        }
        Ok(())
    }
}

fn now_ms() -> u64 {
    now().as_millis() as u64
}
