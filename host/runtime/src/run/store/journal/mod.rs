//! Named series of records that only grow at one end and are trimmed at the other, in the store that `state` names.
//!
//! Records come and go in batches, whose bytes the store does not read. A batch's position is the number of records
//! that its series has had up to and including it, so trimming to a count and reading back by one are both ranges.

mod memory;

use std::collections::BTreeSet;
use std::sync::Arc;

use agentwicket_core::Bytes;
use memory::Memory;

use super::StoreError;
use super::location::Location;
use super::sqlite::journal::Sqlite;
use super::valkey::journal::Valkey;
use crate::{Settings, SettingsError};

/// It has a connection of its own, so that no consult queues behind a large batch.
#[derive(Debug)]
pub struct Journal(Backend);

#[derive(Debug)]
enum Backend {
    Memory(Memory),
    Sqlite(Sqlite),
    Valkey(Box<Valkey>),
}

/// Records to add to a series.
#[derive(Clone, Debug)]
pub struct Addition {
    /// The name of the series.
    pub series: String,
    /// How many records `bytes` holds. It is at least one.
    pub count: u32,
    /// The records.
    pub bytes: Bytes,
    /// Batches that have none of this many newest records are dropped.
    pub keep: u32,
    /// How long the batch lasts. It is the same throughout a series.
    pub lifetime_ms: u64,
}

/// Records that were added together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    /// Its place in its series.
    pub position: u64,
    /// When it was added.
    pub added_ms: u64,
    /// The records.
    pub bytes: Bytes,
}

impl Journal {
    /// Opens the store that the settings name.
    ///
    /// # Errors
    ///
    /// If `state` is not understood, or its store cannot be used.
    pub async fn open(settings: &Settings) -> Result<Self, SettingsError> {
        let opened = match Location::of(settings)? {
            Location::Memory { .. } => Ok(Backend::Memory(Memory::default())),
            Location::Sqlite(path) => Sqlite::open(path).await.map(Backend::Sqlite),
            Location::Valkey(client) => Valkey::open(*client).await.map(Box::new).map(Backend::Valkey),
        };
        opened.map(Self).map_err(|error| settings.error(&["state"], error))
    }

    /// Adds batches in order, and drops what has expired.
    ///
    /// # Errors
    ///
    /// If the store cannot be reached or written. After a timeout the batches may have been added all the same.
    pub async fn add(&self, additions: Arc<[Addition]>, now_ms: u64) -> Result<(), StoreError> {
        match &self.0 {
            Backend::Memory(memory) => {
                memory.add(&additions, now_ms);
                Ok(())
            }
            Backend::Sqlite(sqlite) => sqlite.add(additions, now_ms).await,
            Backend::Valkey(valkey) => valkey.add(&additions, now_ms).await,
        }
    }

    /// The batches that hold the `count` newest records before the position `below`, newest first. Some may have
    /// expired.
    ///
    /// # Errors
    ///
    /// If the store cannot be read.
    pub async fn read(&self, series: &str, below: Option<u64>, count: u32) -> Result<Vec<Batch>, StoreError> {
        // Valkey's scores are exact up to here.
        let below = below.unwrap_or(1 << 53);
        match &self.0 {
            Backend::Memory(memory) => Ok(memory.read(series, below, count)),
            Backend::Sqlite(sqlite) => sqlite.read(series.into(), below, count).await,
            Backend::Valkey(valkey) => valkey.read(series, below, count).await,
        }
    }

    /// The name of every series.
    ///
    /// # Errors
    ///
    /// If the store cannot be read.
    pub async fn series(&self) -> Result<BTreeSet<String>, StoreError> {
        match &self.0 {
            Backend::Memory(memory) => Ok(memory.series()),
            Backend::Sqlite(sqlite) => sqlite.series().await,
            Backend::Valkey(valkey) => valkey.series().await,
        }
    }

    /// Gives a batch other bytes, with as many records. It returns false if the batch has gone or changed.
    ///
    /// # Errors
    ///
    /// If the store cannot be reached or written.
    pub async fn rewrite(&self, series: &str, batch: Batch, bytes: Bytes) -> Result<bool, StoreError> {
        if bytes == batch.bytes {
            return Ok(true);
        }
        match &self.0 {
            Backend::Memory(memory) => Ok(memory.rewrite(series, &batch, bytes)),
            Backend::Sqlite(sqlite) => sqlite.rewrite(series.into(), batch, bytes).await,
            Backend::Valkey(valkey) => valkey.rewrite(series, &batch, &bytes).await,
        }
    }
}
