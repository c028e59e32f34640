//! The ledger's contract, within one transaction.

use agentwicket_core::Owner;
use agentwicket_core::ledger::{Answer, Consult, Entry, Key, Kind, Lifetime, ListedTask, Operation, QUOTA_WINDOW_MS};
use rusqlite::Result;

use super::table::{Row, Table, stored_time};
use crate::run::store::unknown_operation;
use crate::{Import, Record};

impl Table {
    pub fn consult(&mut self, consult: &Consult, now_ms: u64) -> Result<Vec<Answer>> {
        let mut answers = Vec::with_capacity(consult.operations.len());
        for operation in &consult.operations {
            let is_over_quota = answers.last() == Some(&Answer::OverQuota);
            answers.push(if is_over_quota { Answer::OverQuota } else { self.run(consult, operation, now_ms)? });
        }
        Ok(answers)
    }

    pub fn import(&mut self, Import { mut record, is_fallback }: Import, now_ms: u64) -> Result<Answer> {
        let old = self.find(&record.resource, &record.entry.key, now_ms)?;
        if let Some(Row { record: own, .. }) = old.as_ref().filter(|old| old.record.owner == record.owner)
            && (is_fallback || own.expires_ms.unwrap_or(u64::MAX) > record.expires_ms.unwrap_or(u64::MAX))
        {
            return Ok(found(own));
        }
        if let Some(old) = old.as_ref().filter(|_| record.entry.replica.is_empty()) {
            record.entry.replica = old.record.entry.replica.clone();
        }
        self.put(old, record)
    }

    fn run(&mut self, consult: &Consult, operation: &Operation, now_ms: u64) -> Result<Answer> {
        let Consult { resource, owner, .. } = consult;
        let record = |entry: &Entry| Record {
            resource: resource.clone(),
            owner: owner.clone(),
            entry: entry.clone(),
            expires_ms: entry.lifetime.expiry(now_ms),
        };
        match operation {
            Operation::Count { caller, limit } => self.count(resource, caller.as_ref(), *limit, now_ms),
            Operation::CheckRoom => Ok(Answer::Done),
            Operation::Lookup(key) => match self.find(resource, key, now_ms)? {
                Some(row) => self.touch(&row, owner.as_ref(), now_ms),
                None => Ok(Answer::Missing),
            },
            Operation::Claim(entry) => match self.find(resource, &entry.key, now_ms)? {
                Some(row) => self.touch(&row, owner.as_ref(), now_ms),
                None => self.put(None, record(entry)),
            },
            Operation::Record(entry) => {
                let old = self.find(resource, &entry.key, now_ms)?;
                self.put(old, record(entry))
            }
            Operation::Forget(key) => {
                if let Some(row) = self.find(resource, key, now_ms)?.filter(|row| row.record.owner == *owner) {
                    self.delete(&row)?;
                }
                Ok(Answer::Done)
            }
            Operation::ListTasks { context, after, limit } => {
                let before = match after {
                    None => i64::MAX,
                    Some(id) => match self.find(resource, &Key { kind: Kind::Task, id: id.clone() }, now_ms)? {
                        Some(row) if row.record.owner == *owner => row.number,
                        _ => return Ok(Answer::Missing),
                    },
                };
                self.list(consult, context.as_deref(), before, *limit as usize, now_ms)
            }
            _ => Err(rusqlite::Error::ToSqlConversionFailure(unknown_operation().into())),
        }
    }

    fn count(&self, resource: &str, caller: Option<&Owner>, limit: u32, now_ms: u64) -> Result<Answer> {
        let sql = "INSERT INTO quotas VALUES (?1, ?2 + ?3, 1) ON CONFLICT DO UPDATE
                   SET taken = iif(ends_ms <= ?2, 1, taken + 1), ends_ms = iif(ends_ms <= ?2, ?2 + ?3, ends_ms)
                   WHERE ends_ms <= ?2 OR taken < ?4";
        let caller = self.index.holder_hash(resource, caller.map(Owner::as_str));
        let params = (caller, stored_time(now_ms), stored_time(QUOTA_WINDOW_MS), limit);
        Ok(if limit > 0 && self.execute(sql, params)? == 1 { Answer::Done } else { Answer::OverQuota })
    }

    fn find(&mut self, resource: &str, key: &Key, now_ms: u64) -> Result<Option<Row>> {
        for number in self.index.candidates(resource, key.kind, &key.id) {
            match self.row(number)?.filter(|row| *row.record.resource == *resource && row.record.entry.key == *key) {
                Some(row) if is_live(&row.record, now_ms) => return Ok(Some(row)),
                Some(row) => self.delete(&row)?,
                None => {}
            }
        }
        Ok(None)
    }

    /// Reads a row, and renews it if it is own.
    fn touch(&mut self, row: &Row, owner: Option<&Owner>, now_ms: u64) -> Result<Answer> {
        let record = &row.record;
        if record.owner.as_ref() != owner {
            return Ok(Answer::Foreign { replica: record.entry.replica.clone() });
        }
        let expires_ms = record.entry.lifetime.expiry(now_ms);
        if matches!(record.entry.lifetime, Lifetime::Idle(_)) && !is_fresh(record, expires_ms) {
            self.update(row, &Record { expires_ms, ..record.clone() })?;
        }
        Ok(found(record))
    }

    fn put(&mut self, old: Option<Row>, mut new: Record) -> Result<Answer> {
        let Some(old) = old else { return self.insert(&new).map(|()| Answer::Done) };
        new.entry.data = new.entry.data.or_else(|| old.record.entry.data.clone());
        if old.record.owner == new.owner {
            if old.record.entry != new.entry || !is_fresh(&old.record, new.expires_ms) {
                self.update(&old, &new)?;
            }
        } else if old.record.owner.is_none() {
            self.delete(&old)?;
            self.insert(&new)?;
        } else {
            return Ok(Answer::Foreign { replica: old.record.entry.replica });
        }
        Ok(Answer::Done)
    }

    fn list(&self, consult: &Consult, context: Option<&str>, before: i64, limit: usize, now_ms: u64) -> Result<Answer> {
        let listing = self.index.listing(&consult.resource, consult.owner.as_ref().map(Owner::as_str));
        let context = context.map(|context| self.index.hash(&[context]));
        let is_wanted = |(_, hash): &(&i64, &i64)| context.is_none_or(|context| context == **hash);
        let total = if context.is_some() { listing.iter().filter(is_wanted).count() } else { listing.len() };
        let mut tasks = Vec::new();
        for (number, _) in listing.range(..before).rev().filter(is_wanted) {
            if tasks.len() == limit {
                break;
            }
            if let Some(Row { record, .. }) = self.row(*number)?
                && (&record.resource, &record.owner) == (&consult.resource, &consult.owner)
                && is_live(&record, now_ms)
            {
                tasks.push(ListedTask { id: record.entry.key.id, replica: record.entry.replica });
            }
        }
        Ok(Answer::Tasks { tasks, total: total as u64 })
    }
}

fn found(record: &Record) -> Answer {
    Answer::Found { replica: record.entry.replica.clone(), data: record.entry.data.clone() }
}

fn is_live(record: &Record, now_ms: u64) -> bool {
    record.expires_ms.is_none_or(|expires_ms| expires_ms > now_ms)
}

/// Whether moving the expiry to `expires_ms` is not worth a write.
fn is_fresh(record: &Record, expires_ms: Option<u64>) -> bool {
    match (record.entry.lifetime, record.expires_ms, expires_ms) {
        (Lifetime::Idle(seconds), Some(old), Some(new)) => new.saturating_sub(old) < u64::from(seconds) * 10,
        (_, old, new) => old == new,
    }
}
