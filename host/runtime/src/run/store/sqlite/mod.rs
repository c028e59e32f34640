//! The ledger in a SQLite file, which several processes may share.
//!
//! Consults gather on the event loop and go to a blocking thread together, so that one transaction and one wake-up
//! each way serve them all.

mod file;
mod index;
pub(super) mod journal;
mod link;
mod operations;
pub(super) mod shelf;
mod table;

use std::fmt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, SystemTime};

use agentwicket_core::ledger::{Answer, Consult, Operation};
use parking_lot::Mutex;
use rusqlite::ErrorCode;
use table::Table;
use tokio::sync::{mpsc, oneshot};
use tokio::task::{spawn_blocking, yield_now};

use super::{Import, Record, StoreError};

const MAX_GROUP: usize = 1024;
/// The pause between purges when nothing more has expired, and when more has.
const PURGE_PAUSE: Duration = Duration::from_secs(1);
const BUSY_PURGE_PAUSE: Duration = Duration::from_millis(20);

type Answers = Result<Vec<Answer>, StoreError>;

#[derive(Debug)]
pub(super) struct Sqlite {
    shared: Arc<Shared>,
    queue: mpsc::UnboundedSender<((Consult, u64), oneshot::Sender<Answers>)>,
}

struct Shared {
    path: PathBuf,
    table: Mutex<Table>,
    /// Set by a failed write. Until one works again, new work is refused before it reaches an agent.
    is_failing: AtomicBool,
    /// Damage does not mend, even though some writes still work, so new work stays refused.
    corruption: OnceLock<StoreError>,
}

#[derive(Debug)]
pub(super) struct Scan<'a> {
    sqlite: &'a Sqlite,
    id: Option<Arc<str>>,
    now_ms: u64,
    is_at_tasks: bool,
    after: i64,
}

impl Sqlite {
    pub async fn open(path: PathBuf) -> Result<Self, StoreError> {
        let open = move || match file::open(&path).and_then(|connection| Ok(Table::new(connection)?)) {
            Ok(table) => {
                Ok(Shared { path, table: table.into(), is_failing: false.into(), corruption: OnceLock::new() })
            }
            Err(error) => Err(StoreError(format!("{}: {error}", path.display()))),
        };
        let shared = Arc::new(spawn_blocking(open).await.map_err(|_| stopped())??);
        let (queue, waiting) = mpsc::unbounded_channel();
        tokio::spawn(commit_in_groups(Arc::downgrade(&shared), waiting));
        Ok(Self { shared, queue })
    }

    /// Reads the index now instead of at the first consult, and starts purging.
    pub async fn load(&self) -> Result<(), StoreError> {
        self.shared.run(Table::refresh).await?;
        tokio::spawn(purge(Arc::downgrade(&self.shared)));
        Ok(())
    }

    pub async fn consult(&self, consult: Consult, now_ms: u64) -> Answers {
        if let Some(error) = self.shared.corruption.get().filter(|_| consult.operations.contains(&Operation::CheckRoom))
        {
            return Err(error.clone());
        }
        if consult.operations == [Operation::CheckRoom] && !self.shared.is_failing.load(Ordering::Relaxed) {
            return Ok(vec![Answer::Done]);
        }
        let (reply, answers) = oneshot::channel();
        self.queue.send(((consult, now_ms), reply)).map_err(|_| stopped())?;
        answers.await.map_err(|_| stopped())?
    }

    pub async fn import(&self, imports: Vec<Import>, now_ms: u64) -> Answers {
        let import = move |table: &mut Table| imports.into_iter().map(|it| table.import(it, now_ms)).collect();
        self.shared.run(|table| table.write(import)).await
    }
}

impl Shared {
    /// Runs `job` with the connection, off the event loop.
    async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        job: impl FnOnce(&mut Table) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let shared = self.clone();
        let result = spawn_blocking(move || job(&mut shared.table.lock())).await.map_err(|_| stopped())?;
        result.map_err(|error| self.explain(error))
    }

    fn commit(&self, group: &[(Consult, u64)]) -> Vec<Answers> {
        let table = &mut *self.table.lock();
        let run = |table: &mut Table, (consult, now_ms): &(Consult, u64)| table.consult(consult, *now_ms);
        if !self.is_failing.load(Ordering::Relaxed) {
            match table.write(|table| group.iter().map(|it| run(table, it).map(Ok)).collect()) {
                Ok(answers) => return answers,
                Err(_) => self.is_failing.store(true, Ordering::Relaxed),
            }
        }
        let room = table.probe();
        self.is_failing.store(room.is_err(), Ordering::Relaxed);
        let is_locked = room.as_ref().is_err_and(|error| error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy));
        let room = room.map_err(|error| self.explain(error));
        // One by one, so that those that only read are served while the disk is full.
        let alone = |job: &(Consult, u64)| match &room {
            Err(error) if is_locked || job.0.operations.contains(&Operation::CheckRoom) => Err(error.clone()),
            _ => table.write(|table| run(table, job)).map_err(|error| self.explain(error)),
        };
        group.iter().map(alone).collect()
    }

    fn explain(&self, error: rusqlite::Error) -> StoreError {
        let problem = file::Problem::from(error);
        let error = StoreError(format!("{}: {problem}", self.path.display()));
        if matches!(problem, file::Problem::Corrupt) {
            self.corruption.get_or_init(|| error.clone());
        }
        error
    }
}

impl fmt::Debug for Shared {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.fmt(out)
    }
}

impl<'a> Scan<'a> {
    pub fn new(sqlite: &'a Sqlite, id: Option<&str>, now_ms: u64) -> Self {
        Self { sqlite, id: id.map(Arc::from), now_ms, is_at_tasks: false, after: 0 }
    }

    pub async fn next_page(&mut self) -> Result<Option<Vec<Record>>, StoreError> {
        let (id, Self { now_ms, is_at_tasks, after, .. }) = (self.id.clone(), &*self);
        let (now_ms, is_at_tasks, after) = (*now_ms, *is_at_tasks, *after);
        let rows = self.sqlite.shared.run(move |table| table.page(is_at_tasks, id.as_deref(), after, now_ms)).await?;
        match rows.last() {
            Some(last) => self.after = last.number,
            None if is_at_tasks => return Ok(None),
            None => (self.is_at_tasks, self.after) = (true, 0),
        }
        Ok(Some(rows.into_iter().map(|row| row.record).collect()))
    }
}

async fn commit_in_groups(
    shared: Weak<Shared>,
    mut waiting: mpsc::UnboundedReceiver<((Consult, u64), oneshot::Sender<Answers>)>,
) {
    while let Some(first) = waiting.recv().await {
        // Every request that is ready to run gets its turn to join.
        yield_now().await;
        let others = std::iter::from_fn(|| waiting.try_recv().ok());
        let (group, replies): (Vec<_>, Vec<_>) = [first].into_iter().chain(others).take(MAX_GROUP).unzip();
        let Some(shared) = shared.upgrade() else { return };
        let answers = spawn_blocking(move || shared.commit(&group)).await.unwrap_or_default();
        for (reply, answers) in replies.into_iter().zip(answers) {
            // The request may have been given up.
            let _ = reply.send(answers);
        }
    }
}

async fn purge(shared: Weak<Shared>) {
    while let Some(shared) = shared.upgrade() {
        let now_ms = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        let pause = match shared.run(move |table| table.purge(now_ms)).await {
            Ok(true) => BUSY_PURGE_PAUSE,
            Ok(false) => PURGE_PAUSE,
            Err(error) => {
                tracing::warn!("expired records could not be purged: {error}");
                10 * PURGE_PAUSE
            }
        };
        drop(shared);
        tokio::time::sleep(pause).await;
    }
}

fn stopped() -> StoreError {
    StoreError("the ledger has stopped".into())
}

#[cfg(test)]
mod tests;
