//! Published resources in the ledger's file.

use std::path::{Path, PathBuf};

use rusqlite::{Connection, OptionalExtension, Params, TransactionBehavior};

use super::link::Link;
use crate::run::store::StoreError;
use crate::run::store::shelf::{Changes, LOG_LENGTH, Write, Written};

const READ: &str = "SELECT text FROM resources WHERE id = ?";

#[derive(Debug)]
pub struct Shelf {
    link: Link,
}

impl Shelf {
    pub async fn open(path: PathBuf) -> Result<Self, StoreError> {
        let link = Link::open(path).await?;
        // These writes are rare, so each can afford to outlast a power cut.
        link.run(|connection| connection.pragma_update(None, "synchronous", "FULL")).await?;
        Ok(Self { link })
    }

    pub fn path(&self) -> &Path {
        &self.link.path
    }

    pub async fn changes(&self, mark: String) -> Result<Changes, StoreError> {
        self.link
            .run(move |connection| {
                let snapshot = connection.transaction()?;
                let seen = "SELECT number FROM resource_log WHERE mark = ?";
                let seen: Option<i64> =
                    snapshot.prepare_cached(seen)?.query_row([mark], |row| row.get(0)).optional()?;
                let ids = match seen {
                    Some(seen) => column(&snapshot, "SELECT id FROM resource_log WHERE number > ?", [seen])?,
                    None => column(&snapshot, "SELECT id FROM resources", [])?,
                };
                let mark = column(&snapshot, "SELECT mark FROM resource_log ORDER BY number DESC LIMIT 1", [])?.pop();
                Ok(Changes { mark: mark.unwrap_or_default(), ids, is_whole: seen.is_none() })
            })
            .await
    }

    pub async fn read(&self, ids: Vec<String>) -> Result<Vec<Option<String>>, StoreError> {
        self.link.run(move |connection| ids.iter().map(|id| Ok(column(connection, READ, [id])?.pop())).collect()).await
    }

    pub async fn write(&self, write: Write, mark: String) -> Result<Written, StoreError> {
        self.link
            .run(move |connection| {
                let (transaction, id) =
                    (connection.transaction_with_behavior(TransactionBehavior::Immediate)?, &write.id);
                if !write.follows(column(&transaction, READ, [id])?.pop().as_deref()) {
                    return Ok(Written::Stale);
                }
                for claim in write.old_claims() {
                    transaction.execute("DELETE FROM resource_claims WHERE claim = ? AND id = ?", [claim, id])?;
                }
                for (index, claim) in write.new_claims().iter().enumerate() {
                    if transaction.execute("INSERT OR IGNORE INTO resource_claims VALUES (?, ?)", [claim, id])? == 0 {
                        return Ok(Written::Taken(index));
                    }
                }
                match &write.after {
                    Some(version) => {
                        transaction.execute("REPLACE INTO resources VALUES (?, ?)", [id, &version.text])?
                    }
                    None => transaction.execute("DELETE FROM resources WHERE id = ?", [id])?,
                };
                transaction.execute("INSERT INTO resource_log (mark, id) VALUES (?, ?)", [&mark, id])?;
                let forgotten = transaction.last_insert_rowid() - LOG_LENGTH as i64;
                transaction.execute("DELETE FROM resource_log WHERE number <= ?", [forgotten])?;
                transaction.commit().map(|()| Written::Done)
            })
            .await
    }
}

fn column(connection: &Connection, query: &str, parameters: impl Params) -> rusqlite::Result<Vec<String>> {
    connection.prepare_cached(query)?.query_map(parameters, |row| row.get(0))?.collect()
}
