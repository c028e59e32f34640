//! Where published resources are kept, in the store that `state` names.
//!
//! A resource is a text under an ID. It holds claims, which no other resource can hold at the same time. Each write
//! leaves a random mark in a short log, so a reader asks what has changed since the last mark that it saw. If the store
//! does not know that mark, as after a restore or a failover, the reader starts over.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use parking_lot::Mutex;

use super::location::Location;
use super::{StoreError, sqlite, valkey};
use crate::{Settings, SettingsError};

/// How many writes the log remembers.
pub(super) const LOG_LENGTH: usize = 1000;

/// The published resources of a store.
#[derive(Debug)]
pub struct Shelf(Backend);

#[derive(Debug)]
enum Backend {
    Memory(Mutex<Memory>),
    Sqlite(sqlite::shelf::Shelf),
    Valkey(Box<valkey::shelf::Shelf>),
}

/// Who can see a shelf.
#[derive(Clone, Copy, Debug)]
pub enum Reach<'a> {
    /// This process.
    Process,
    /// Those that open this file.
    File(&'a Path),
    /// Other machines too.
    Fleet,
}

/// One state of a resource.
#[derive(Clone, Debug)]
pub struct Version {
    /// What is stored.
    pub text: String,
    /// What must be unique to it.
    pub claims: Vec<String>,
}

/// A change that is made only if the resource is still as `before`. `None` stands for no resource.
#[derive(Clone, Debug)]
pub struct Write {
    /// The resource's ID.
    pub id: String,
    /// What the writer saw.
    pub before: Option<Version>,
    /// What takes its place.
    pub after: Option<Version>,
}

/// What came of a [`Write`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Written {
    /// It is as lasting as the store is.
    Done,
    /// Someone else has changed the resource since.
    Stale,
    /// Another resource holds the claim at this index.
    Taken(usize),
}

/// The resources that may differ from what a reader has.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Changes {
    /// What to ask with next time.
    pub mark: String,
    /// The IDs to read again, perhaps with repeats.
    pub ids: Vec<String>,
    /// Whether `ids` are all that exist, so that any other is gone.
    pub is_whole: bool,
}

impl Shelf {
    /// A shelf that lasts as long as the process.
    pub fn in_memory() -> Self {
        Self(Backend::Memory(Mutex::default()))
    }

    /// Opens the store that the settings name.
    ///
    /// # Errors
    ///
    /// If `state` is not understood, or its store cannot be used.
    pub async fn open(settings: &Settings) -> Result<Self, SettingsError> {
        let backend = match Location::of(settings)? {
            Location::Memory { .. } => return Ok(Self::in_memory()),
            Location::Sqlite(path) => sqlite::shelf::Shelf::open(path).await.map(Backend::Sqlite),
            Location::Valkey(client) => valkey::shelf::Shelf::open(*client).await.map(Box::new).map(Backend::Valkey),
        };
        backend.map(Self).map_err(|error| settings.error(&["state"], error))
    }

    /// Who can see it.
    pub fn reach(&self) -> Reach<'_> {
        match &self.0 {
            Backend::Memory(_) => Reach::Process,
            Backend::Sqlite(sqlite) => Reach::File(sqlite.path()),
            Backend::Valkey(_) => Reach::Fleet,
        }
    }

    /// What has been written since `mark`, which is empty at first.
    ///
    /// # Errors
    ///
    /// If the store cannot be read.
    pub async fn changes(&self, mark: &str) -> Result<Changes, StoreError> {
        match &self.0 {
            Backend::Memory(memory) => Ok(memory.lock().changes(mark)),
            Backend::Sqlite(sqlite) => sqlite.changes(mark.into()).await,
            Backend::Valkey(valkey) => valkey.changes(mark).await,
        }
    }

    /// The text of each resource, or `None` for one that does not exist.
    ///
    /// # Errors
    ///
    /// If the store cannot be read.
    pub async fn read(&self, ids: &[String]) -> Result<Vec<Option<String>>, StoreError> {
        match &self.0 {
            _ if ids.is_empty() => Ok(Vec::new()),
            Backend::Memory(memory) => Ok(ids.iter().map(|id| memory.lock().texts.get(id).cloned()).collect()),
            Backend::Sqlite(sqlite) => sqlite.read(ids.into()).await,
            Backend::Valkey(valkey) => valkey.read(ids).await,
        }
    }

    /// Makes a change as one atomic step.
    ///
    /// # Errors
    ///
    /// If the store cannot be reached or written.
    pub async fn write(&self, write: Write) -> Result<Written, StoreError> {
        let mark = format!("{:032x}", rand::random::<u128>());
        match &self.0 {
            Backend::Memory(memory) => Ok(memory.lock().write(write, mark)),
            Backend::Sqlite(sqlite) => sqlite.write(write, mark).await,
            Backend::Valkey(valkey) => valkey.write(&write, &mark).await,
        }
    }
}

impl Write {
    pub(super) fn old_claims(&self) -> &[String] {
        self.before.as_ref().map_or(&[], |version| &version.claims)
    }

    pub(super) fn new_claims(&self) -> &[String] {
        self.after.as_ref().map_or(&[], |version| &version.claims)
    }

    pub(super) fn follows(&self, stored: Option<&str>) -> bool {
        self.before.as_ref().map(|version| &*version.text) == stored
    }
}

#[derive(Debug, Default)]
struct Memory {
    texts: BTreeMap<String, String>,
    claims: BTreeSet<String>,
    /// Marks and IDs, newest first.
    log: std::collections::VecDeque<(String, String)>,
}

impl Memory {
    fn changes(&self, mark: &str) -> Changes {
        let unseen = self.log.iter().position(|(known, _)| known == mark);
        let ids = match unseen {
            Some(unseen) => self.log.iter().take(unseen).map(|(_, id)| id.clone()).collect(),
            None => self.texts.keys().cloned().collect(),
        };
        Changes { mark: self.log.front().map(|it| it.0.clone()).unwrap_or_default(), ids, is_whole: unseen.is_none() }
    }

    fn write(&mut self, write: Write, mark: String) -> Written {
        if !write.follows(self.texts.get(&write.id).map(String::as_str)) {
            return Written::Stale;
        }
        let is_taken = |claim: &String| self.claims.contains(claim) && !write.old_claims().contains(claim);
        if let Some(index) = write.new_claims().iter().position(is_taken) {
            return Written::Taken(index);
        }
        write.old_claims().iter().for_each(|claim| _ = self.claims.remove(claim));
        self.claims.extend(write.new_claims().iter().cloned());
        self.texts.remove(&write.id);
        self.texts.extend(write.after.map(|version| (write.id.clone(), version.text)));
        self.log.push_front((mark, write.id));
        self.log.truncate(LOG_LENGTH);
        Written::Done
    }
}
