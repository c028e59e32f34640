//! The journal in the ledger's file, with one row for each batch.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use agentwicket_core::Bytes;
use rusqlite::TransactionBehavior;

use super::link::Link;
use crate::run::store::StoreError;
use crate::run::store::journal::{Addition, Batch};

/// Bounds how long the file's write lock is held when much has expired at once.
const PURGE_LEAD: usize = 1000;

#[derive(Debug)]
pub struct Sqlite {
    link: Link,
}

impl Sqlite {
    pub async fn open(path: PathBuf) -> Result<Self, StoreError> {
        Ok(Self { link: Link::open(path).await? })
    }

    pub async fn add(&self, additions: Arc<[Addition]>, now_ms: u64) -> Result<(), StoreError> {
        self.link
            .run(move |connection| {
                let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
                let purge =
                    "DELETE FROM journal WHERE rowid IN (SELECT rowid FROM journal WHERE expires_ms <= ? LIMIT ?)";
                transaction.prepare_cached(purge)?.execute((now_ms as i64, (additions.len() + PURGE_LEAD) as i64))?;
                for Addition { series, count, bytes, keep, lifetime_ms } in &*additions {
                    let next = "SELECT coalesce(max(position), 0) + ? FROM journal WHERE series = ?";
                    let position: i64 =
                        transaction.prepare_cached(next)?.query_row((count, series), |row| row.get(0))?;
                    // Trimming first lets the new row take the pages that are freed.
                    let trim = "DELETE FROM journal WHERE series = ? AND position <= ?";
                    transaction.prepare_cached(trim)?.execute((series, position - i64::from(*keep)))?;
                    let row = (series, position, now_ms as i64, (now_ms + lifetime_ms) as i64, &**bytes);
                    transaction.prepare_cached("INSERT INTO journal VALUES (?, ?, ?, ?, ?)")?.execute(row)?;
                }
                transaction.commit()
            })
            .await
    }

    pub async fn read(&self, series: String, below: u64, count: u32) -> Result<Vec<Batch>, StoreError> {
        let query = "SELECT position, added_ms, bytes FROM journal WHERE series = ?1 AND position < ?2
                     AND position > (SELECT max(position) FROM journal WHERE series = ?1 AND position < ?2) - ?3
                     ORDER BY position DESC";
        self.link
            .run(move |connection| {
                let mut statement = connection.prepare_cached(query)?;
                let batches = statement.query_map((series, below as i64, count), |row| {
                    let (position, added_ms, bytes) = <(i64, i64, Vec<u8>)>::try_from(row)?;
                    Ok(Batch { position: position as u64, added_ms: added_ms as u64, bytes: bytes.into() })
                });
                batches?.collect()
            })
            .await
    }

    pub async fn series(&self) -> Result<BTreeSet<String>, StoreError> {
        let query = "SELECT DISTINCT series FROM journal";
        self.link.run(|connection| connection.prepare(query)?.query_map([], |row| row.get(0))?.collect()).await
    }

    pub async fn rewrite(&self, series: String, old: Batch, bytes: Bytes) -> Result<bool, StoreError> {
        let update = "UPDATE journal SET bytes = ? WHERE series = ? AND position = ? AND bytes = ?";
        self.link
            .run(move |connection| {
                Ok(connection.prepare_cached(update)?.execute((&*bytes, series, old.position as i64, &*old.bytes))? > 0)
            })
            .await
    }
}
