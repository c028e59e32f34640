//! The rows, and an index that keeps in step with them whichever process writes.

use agentwicket_core::Owner;
use agentwicket_core::ledger::{Entry, Key, Kind, QUOTA_WINDOW_MS};
use rusqlite::types::FromSqlError;
use rusqlite::{Connection, OptionalExtension, Params, Result, params};

use super::index::{Index, Indexed, Mark};
use crate::Record;
use crate::run::store::record::{decode_lifetime, encode_lifetime};

/// How far back `changes` reaches. A process that falls further behind reads every row again.
const CHANGES_KEPT: i64 = if cfg!(test) { 500 } else { 1_000_000 };
/// A purge takes this many rows more than were added to expire since the last, so it gains on any backlog.
const PURGE_LEAD: i64 = 100;
const MAX_PURGE: i64 = 4000;

pub(super) struct Table {
    pub connection: Connection,
    pub index: Index,
    /// The highest number in `records` and `changes` that the index reflects.
    newest: i64,
    /// SQLite's count of other connections' commits when the index last caught up.
    data_version: Option<i64>,
    /// What this transaction did to the index, in case it fails.
    journal: Vec<Edit>,
    added_since_purge: i64,
    quotas_purged_ms: u64,
}

enum Edit {
    Added(Mark),
    Removed(Mark),
}

pub(super) struct Row {
    pub number: i64,
    pub record: Record,
}

impl Table {
    pub fn new(connection: Connection) -> Result<Self> {
        let key = connection.query_row("SELECT value FROM meta WHERE name = 'hash_key'", [], |row| row.get(0))?;
        Ok(Self {
            connection,
            index: Index::new(&key),
            newest: 0,
            data_version: None,
            journal: Vec::new(),
            added_since_purge: 0,
            quotas_purged_ms: 0,
        })
    }

    /// Brings the index up to date without holding up other processes.
    pub fn refresh(&mut self) -> Result<()> {
        self.transact("BEGIN", |_| Ok(()))
    }

    /// Runs `work` as the file's only writer, with the index up to date, and commits all of it or none.
    pub fn write<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.data_version.is_none() {
            self.refresh()?;
        }
        self.transact("BEGIN IMMEDIATE", work)
    }

    /// Finds out whether there is room to write.
    pub fn probe(&mut self) -> Result<()> {
        self.execute("REPLACE INTO meta VALUES ('probe', randomblob(65536))", [])?;
        self.execute("DELETE FROM meta WHERE name = 'probe'", []).map(drop)
    }

    pub fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        self.connection.prepare_cached(sql)?.execute(params)
    }

    pub fn row(&self, number: i64) -> Result<Option<Row>> {
        self.connection.prepare_cached("SELECT * FROM records WHERE number = ?")?.query_row([number], read).optional()
    }

    /// The next live rows, of tasks or of all else.
    pub fn page(&self, of_tasks: bool, id: Option<&str>, after: i64, now_ms: u64) -> Result<Vec<Row>> {
        let sql = "SELECT * FROM records WHERE number > ?1 AND (kind = ?2) = ?3 AND (?4 IS NULL OR id = ?4)
                   AND (expires_ms IS NULL OR expires_ms > ?5) ORDER BY number LIMIT 1000";
        let params = params![after, Kind::Task.as_str(), of_tasks, id, stored_time(now_ms)];
        self.connection.prepare_cached(sql)?.query_map(params, read)?.collect()
    }

    pub fn insert(&mut self, record: &Record) -> Result<()> {
        let (row, entry) = (Indexed::from(record), &record.entry);
        let (lifetime, expires_ms) = (encode_lifetime(entry.lifetime), record.expires_ms.map(stored_time));
        self.newest += 1;
        self.execute(
            "INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (self.newest, row.resource, row.kind, row.id, row.owner, row.data, &*entry.replica, lifetime, expires_ms),
        )?;
        self.added_since_purge += i64::from(expires_ms.is_some());
        self.add(self.index.mark(self.newest, row));
        Ok(())
    }

    /// Replaces a row with one that has the same key and owner.
    pub fn update(&mut self, old: &Row, new: &Record) -> Result<()> {
        let Entry { replica, data, lifetime, .. } = &new.entry;
        self.execute(
            "UPDATE records SET data = ?, replica = ?, lifetime = ?, expires_ms = ? WHERE number = ?",
            (data.as_deref(), &**replica, encode_lifetime(*lifetime), new.expires_ms.map(stored_time), old.number),
        )?;
        let [before, after] = [&old.record, new].map(|record| self.index.mark(old.number, record.into()));
        if before != after {
            self.retract(before)?;
            self.add(after);
        }
        Ok(())
    }

    pub fn delete(&mut self, row: &Row) -> Result<()> {
        self.execute("DELETE FROM records WHERE number = ?", [row.number])?;
        self.retract(self.index.mark(row.number, (&row.record).into()))
    }

    /// Deletes some of what has expired, and says whether there may be more.
    pub fn purge(&mut self, now_ms: u64) -> Result<bool> {
        self.refresh()?;
        let now = stored_time(now_ms);
        if now_ms.abs_diff(self.quotas_purged_ms) >= QUOTA_WINDOW_MS {
            self.quotas_purged_ms = now_ms;
            self.execute("DELETE FROM quotas WHERE ends_ms <= ?", [now])?;
        }
        let most = (PURGE_LEAD + std::mem::take(&mut self.added_since_purge)).min(MAX_PURGE);
        self.write(|table| {
            let mut expired =
                table.connection.prepare_cached("SELECT * FROM records WHERE expires_ms <= ? ORDER BY expires_ms")?;
            let marks = expired.query_map([now], |row| mark(&table.index, row))?;
            let marks: Vec<Mark> = marks.take(most as usize).collect::<Result<_>>()?;
            drop(expired);
            for mark in &marks {
                table.execute("DELETE FROM records WHERE number = ?", [mark.number])?;
                table.retract(*mark)?;
            }
            table.execute("DELETE FROM changes WHERE number <= ?", [table.newest - CHANGES_KEPT])?;
            Ok(marks.len() == most as usize)
        })
    }

    fn add(&mut self, mark: Mark) {
        self.index.add(mark);
        self.journal.push(Edit::Added(mark));
    }

    /// Takes a row out of the index of every process.
    fn retract(&mut self, mark: Mark) -> Result<()> {
        self.newest += 1;
        self.execute("INSERT INTO changes VALUES (?, ?, ?, ?)", (self.newest, mark.number, mark.key, mark.listing))?;
        self.index.remove(mark);
        self.journal.push(Edit::Removed(mark));
        Ok(())
    }

    fn transact<T>(&mut self, begin: &str, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.execute(begin, [])?;
        let caught_up = self.catch_up();
        let newest = self.newest;
        let result = caught_up.and_then(|()| work(self)).and_then(|value| self.execute("COMMIT", []).map(|_| value));
        if result.is_err() {
            self.newest = newest;
            while let Some(edit) = self.journal.pop() {
                match edit {
                    Edit::Added(mark) => self.index.remove(mark),
                    Edit::Removed(mark) => self.index.add(mark),
                }
            }
            // After some errors SQLite has rolled back by itself.
            if !self.connection.is_autocommit() {
                self.execute("ROLLBACK", [])?;
            }
        }
        self.journal.clear();
        result
    }

    /// Reads what other processes have committed. If it fails part of the way, it can be run again.
    fn catch_up(&mut self) -> Result<()> {
        let number = |sql| self.connection.prepare_cached(sql)?.query_row([], |row| row.get::<_, i64>(0));
        let data_version = number("PRAGMA data_version")?;
        if self.data_version == Some(data_version) {
            return Ok(());
        }
        let newest = number(
            "SELECT max(ifnull((SELECT max(number) FROM records), 0), ifnull((SELECT max(number) FROM changes), 0))",
        )?;
        if self.newest == 0 || !(0..CHANGES_KEPT).contains(&(newest - self.newest)) {
            self.newest = 0;
            self.index.clear();
        } else {
            let mut changes = self.connection.prepare_cached("SELECT * FROM changes WHERE number > ?")?;
            for change in changes.query_map([self.newest], |row| <(i64, i64, i64, Option<i64>)>::try_from(row))? {
                let (_, number, key, listing) = change?;
                self.index.remove(Mark { number, key, listing, context: 0 });
                if let Some(row) = self.row(number)? {
                    self.index.add(self.index.mark(number, (&row.record).into()));
                }
            }
        }
        let mut added = self.connection.prepare_cached("SELECT * FROM records WHERE number > ?")?;
        let mut rows = added.query([self.newest])?;
        while let Some(row) = rows.next()? {
            self.index.add(mark(&self.index, row)?);
        }
        (self.newest, self.data_version) = (newest, Some(data_version));
        Ok(())
    }
}

pub(super) fn stored_time(milliseconds: u64) -> i64 {
    milliseconds.try_into().unwrap_or(i64::MAX)
}

fn indexed<'a>(row: &'a rusqlite::Row<'_>) -> Result<Indexed<'a>> {
    Ok(Indexed {
        resource: row.get_ref(1)?.as_str()?,
        kind: row.get_ref(2)?.as_str()?,
        id: row.get_ref(3)?.as_str()?,
        owner: row.get_ref(4)?.as_str_or_null()?,
        data: row.get_ref(5)?.as_str_or_null()?,
    })
}

fn mark(index: &Index, row: &rusqlite::Row<'_>) -> Result<Mark> {
    Ok(index.mark(row.get(0)?, indexed(row)?))
}

fn read(row: &rusqlite::Row<'_>) -> Result<Row> {
    let Indexed { resource, kind, id, owner, data } = indexed(row)?;
    let entry = Entry {
        key: Key { kind: Kind::from_name(kind).ok_or(FromSqlError::InvalidType)?, id: id.into() },
        replica: row.get(6)?,
        data: data.map(Into::into),
        lifetime: decode_lifetime(row.get(7)?),
    };
    let expires_ms = row.get::<_, Option<i64>>(8)?.map(i64::cast_unsigned);
    let record = Record { resource: resource.into(), owner: owner.map(Owner::from_stored), entry, expires_ms };
    Ok(Row { number: row.get(0)?, record })
}
