//! The ledger that `state` names.

pub mod journal;
mod location;
mod record;
pub mod shelf;
mod sqlite;
mod valkey;

use agentwicket_core::ledger::{Answer, Consult, MemoryLedger};
use location::Location;
use parking_lot::Mutex;
pub use record::{Import, Record};
use sqlite::Sqlite;
use valkey::Valkey;

use crate::{Settings, SettingsError};

/// A place where the ledger is kept. It works on the Tokio runtime that opened it, so a server that forks opens it in
/// each child.
#[derive(Debug)]
pub struct Store(Backend);

#[derive(Debug)]
enum Backend {
    Memory(Box<Mutex<MemoryLedger>>),
    Sqlite(Sqlite),
    Valkey(Box<Valkey>),
}

/// Why a store could not do what was asked. It quotes no password.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(String);

/// A walk through a store's records. It gives every record that exists from its start to its end, perhaps twice:
/// tasks after all the others, and each owner's tasks oldest first.
#[derive(Debug)]
pub struct Scan<'a>(Walk<'a>);

#[derive(Debug)]
enum Walk<'a> {
    Sqlite(sqlite::Scan<'a>),
    Valkey(valkey::Scan<'a>),
}

impl Store {
    /// Checks `state` without opening anything.
    ///
    /// # Errors
    ///
    /// If it is not understood.
    pub fn check(settings: &Settings) -> Result<(), SettingsError> {
        Location::of(settings).map(drop)
    }

    /// Opens the store that the settings name, ready to serve.
    ///
    /// # Errors
    ///
    /// If `state` is not understood, or its store cannot be used.
    pub async fn open(settings: &Settings) -> Result<Self, SettingsError> {
        let store = Self::at(Location::of(settings)?).await.map_err(|error| settings.error(&["state"], error))?;
        if let Backend::Sqlite(sqlite) = &store.0 {
            sqlite.load().await.map_err(|error| settings.error(&["state"], error))?;
        }
        Ok(store)
    }

    /// Opens a lasting store to scan or change its records. A missing file is made only if `may_create`.
    ///
    /// # Errors
    ///
    /// As [`open`](Self::open), and if the store is in memory.
    pub async fn open_for_upkeep(settings: &Settings, may_create: bool) -> Result<Self, SettingsError> {
        let opened = match Location::of(settings)? {
            Location::Memory { .. } => Err(out_of_reach()),
            Location::Sqlite(path) if !may_create && matches!(path.try_exists(), Ok(false)) => {
                Err(StoreError(format!("there is no ledger at {}", path.display())))
            }
            location => Self::at(location).await,
        };
        opened.map_err(|error| settings.error(&["state"], error))
    }

    /// Runs a consult. When it returns, what it wrote is as lasting as the store is. Valkey ignores `now_ms`, and goes
    /// by its own clock.
    ///
    /// # Errors
    ///
    /// If the store cannot be reached or written.
    pub async fn consult(&self, consult: Consult, now_ms: u64) -> Result<Vec<Answer>, StoreError> {
        match &self.0 {
            Backend::Memory(ledger) => Ok(ledger.lock().consult(consult, now_ms)),
            Backend::Sqlite(sqlite) => sqlite.consult(consult, now_ms).await,
            // Boxed, so that every call's future does not carry the room for connecting.
            Backend::Valkey(valkey) => Box::pin(valkey.consult(consult)).await,
        }
    }

    /// Stores records in order, as one atomic step. Each answer is [`Answer::Done`], [`Answer::Found`] if its owner's
    /// record was kept instead, or [`Answer::Foreign`] if another owner's was.
    ///
    /// # Errors
    ///
    /// If the store is in memory, or cannot be reached or written.
    pub async fn import(&self, imports: Vec<Import>, now_ms: u64) -> Result<Vec<Answer>, StoreError> {
        match &self.0 {
            Backend::Memory(_) => Err(out_of_reach()),
            Backend::Sqlite(sqlite) => sqlite.import(imports, now_ms).await,
            Backend::Valkey(valkey) => valkey.import(&imports).await,
        }
    }

    /// Starts a walk through the records that are live at `now_ms`, or only those with this `id`.
    ///
    /// # Errors
    ///
    /// If the store is in memory.
    pub fn scan(&self, id: Option<&str>, now_ms: u64) -> Result<Scan<'_>, StoreError> {
        match &self.0 {
            Backend::Memory(_) => Err(out_of_reach()),
            Backend::Sqlite(sqlite) => Ok(Scan(Walk::Sqlite(sqlite::Scan::new(sqlite, id, now_ms)))),
            Backend::Valkey(valkey) => Ok(Scan(Walk::Valkey(valkey::Scan::new(valkey, id)))),
        }
    }

    async fn at(location: Location) -> Result<Self, StoreError> {
        Ok(Self(match location {
            Location::Memory { capacity } => {
                Backend::Memory(Box::new(MemoryLedger::new(capacity, rand::random()).into()))
            }
            Location::Sqlite(path) => Backend::Sqlite(Sqlite::open(path).await?),
            Location::Valkey(client) => Backend::Valkey(Box::new(Valkey::open(*client).await?)),
        }))
    }
}

impl Scan<'_> {
    /// The next records, which may be none, or `None` at the end.
    ///
    /// # Errors
    ///
    /// If the store cannot be read.
    pub async fn next_page(&mut self) -> Result<Option<Vec<Record>>, StoreError> {
        match &mut self.0 {
            Walk::Sqlite(scan) => scan.next_page().await,
            Walk::Valkey(scan) => scan.next_page().await,
        }
    }
}

fn out_of_reach() -> StoreError {
    StoreError("a ledger in memory is seen only by the process that holds it; name sqlite:FILE or redis://…".into())
}

/// For an operation that the core has gained and a store has not.
fn unknown_operation() -> StoreError {
    StoreError("this store does not know the operation".into())
}
