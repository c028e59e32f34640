//! Operations that wait to be stored, sorted by who will ask for them.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::AddAssign;

use agentwicket_core::Outcome;
use agentwicket_runtime::journal::Addition;
use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::record::{self, FORMAT, Operation};

/// The width of a bar in the chart.
pub const SLOT_MS: u64 = 10_000;
pub const SLOTS: u64 = 60;
/// One for each second in which a process had traffic, so enough for a fleet of 100.
pub const MAX_TALLIES: u32 = 60_000;
pub const OPERATION_LIFETIME_MS: u64 = 7 * 24 * 3600 * 1000;
/// A batch is read and trimmed whole, so it takes no more once it is this large.
const FULL_BATCH_BYTES: usize = 32 << 10;

/// What one listing shows: a gateway's operations, or those of one of its resources. Each is stored by itself, so a
/// busy resource neither pushes a quiet one's operations out nor slows their listing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct View {
    /// Part of the name, so that a gateway's ID can be given to another tenant.
    pub tenant: String,
    pub gateway: String,
    pub resource: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Tally {
    pub requests: u64,
    /// Those that the gateway turned away.
    pub refused: u64,
    /// Those that failed, or that the upstream answered with an error.
    pub errors: u64,
}

/// Operations of one resource and tenant, as they are stored.
#[derive(Debug, Default)]
pub struct Run {
    bytes: Vec<u8>,
    count: u32,
    /// By slot.
    tallies: BTreeMap<u64, Tally>,
}

#[derive(Debug)]
pub struct Backlog {
    views: HashMap<View, Waiting>,
    keep: u32,
}

#[derive(Debug, Default)]
struct Waiting {
    /// Each with its count, oldest first.
    batches: VecDeque<(Vec<u8>, u32)>,
    count: u32,
    tallies: BTreeMap<u64, Tally>,
}

impl View {
    pub fn operations(&self) -> String {
        self.series("operations")
    }

    pub fn traffic(&self) -> String {
        self.series("traffic")
    }

    pub fn is_of_operations(series: &str) -> bool {
        series.starts_with(r#"["operations","#)
    }

    fn series(&self, kind: &str) -> String {
        serde_json::json!([kind, self.tenant, self.gateway, self.resource]).to_string()
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.requests += other.requests;
        self.refused += other.refused;
        self.errors += other.errors;
    }
}

impl Run {
    pub fn push(&mut self, operation: &Operation<'_>, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        self.count += 1;
        let outcome = Outcome::from_name(operation.facts.outcome);
        *self.tallies.entry(operation.id.ended_us / 1000 / SLOT_MS).or_default() += Tally {
            requests: 1,
            refused: (outcome == Some(Outcome::Refused)).into(),
            errors: matches!(outcome, Some(Outcome::Failed | Outcome::UpstreamError)).into(),
        };
    }
}

impl Backlog {
    pub fn new(keep: u32) -> Self {
        Self { views: HashMap::new(), keep }
    }

    /// What the store would trim at once is dropped here, which also bounds the backlog while the store is down.
    pub fn add(&mut self, view: View, run: &Run) {
        let Waiting { batches, count, tallies } = self.views.entry(view).or_default();
        match batches.back_mut().filter(|(bytes, _)| bytes.len() < FULL_BATCH_BYTES) {
            Some((bytes, held)) => {
                bytes.extend_from_slice(&run.bytes);
                *held += run.count;
            }
            None => batches.push_back(([&[FORMAT], &*run.bytes].concat(), run.count)),
        }
        *count += run.count;
        while let Some((_, dropped)) = batches.pop_front_if(|(_, oldest)| *count - *oldest >= self.keep) {
            *count -= dropped;
        }
        for (slot, tally) in &run.tallies {
            *tallies.entry(*slot).or_default() += *tally;
        }
        while tallies.len() > SLOTS as usize {
            tallies.pop_first();
        }
    }

    pub fn take(&mut self) -> Vec<Addition> {
        let mut additions = Vec::new();
        for (view, Waiting { batches, tallies, .. }) in self.views.drain() {
            let (keep, lifetime_ms) = (self.keep, OPERATION_LIFETIME_MS);
            let batch = |(bytes, count)| Addition {
                series: view.operations(),
                count,
                bytes: Bytes::from(bytes),
                keep,
                lifetime_ms,
            };
            additions.extend(batches.into_iter().map(batch));
            let mut bytes = vec![FORMAT];
            tallies.iter().for_each(|tally| record::write(&tally, &mut bytes));
            let (keep, lifetime_ms) = (MAX_TALLIES, SLOTS * SLOT_MS);
            additions.push(Addition { series: view.traffic(), count: 1, bytes: bytes.into(), keep, lifetime_ms });
        }
        additions
    }
}
