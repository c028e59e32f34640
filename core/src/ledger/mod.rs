//! The ledger: which replica holds each task, context and session, whose it is, and how much each caller has used.
//!
//! An exchange asks its host to run a [`Consult`]. [`MemoryLedger`] can answer it; so can any store that keeps the
//! contract written on [`Operation`].

mod chain;
mod memory;

use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;

pub use memory::MemoryLedger;

use crate::identity::Owner;

/// The longest ID that the engine puts in a ledger.
pub const MAX_ID_BYTES: usize = 4096;

/// The length of a quota window. A window opens with a caller's first request after the last one closed.
pub const QUOTA_WINDOW_MS: u64 = 60_000;

/// Operations to run in order, as one atomic step. There is one [`Answer`] for each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Consult {
    /// The resource whose records are meant. The same key under another resource is another record.
    pub resource: Arc<str>,
    /// On whose behalf. `None` when there is no `auth`; records made that way have no owner.
    pub owner: Option<Owner>,
    /// What to do.
    pub operations: Vec<Operation>,
}

/// One operation. A record is *own* if its owner equals the consult's; an expired record does not exist.
///
/// Every operation that finds an own record with a [`Lifetime::Idle`] starts that lifetime again. A store may skip
/// the write while less than a hundredth of the lifetime has passed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operation {
    /// Takes one request from a quota: [`Answer::Done`], or [`Answer::OverQuota`] when `limit` have been taken in
    /// this window. After `OverQuota` the rest of the consult is not run, and is answered `OverQuota` too.
    Count {
        /// Whose quota, within the resource.
        caller: Option<Owner>,
        /// The requests allowed in a window.
        limit: u32,
    },
    /// [`Answer::Done`], or [`Answer::Full`] if there is no room for more owned records.
    CheckRoom,
    /// [`Answer::Found`], [`Answer::Foreign`] or [`Answer::Missing`].
    Lookup(Key),
    /// Adds the entry unless its key exists: [`Answer::Done`] if it did, otherwise as `Lookup`, or [`Answer::Full`].
    Claim(Entry),
    /// Adds the entry, or replaces a record that is own or has no owner: [`Answer::Done`]. Another owner's record is
    /// left as it is: [`Answer::Foreign`]. A replaced record keeps its `data` if the entry has none, and an own one
    /// keeps its place in listings. The IDs recorded here already exist upstream, so [`Answer::Full`] is a last resort.
    Record(Entry),
    /// Removes an own record, and answers [`Answer::Done`] whether or not there was one.
    Forget(Key),
    /// Lists own tasks, the most recently added first: [`Answer::Tasks`], or [`Answer::Missing`] if `after` is not an
    /// own task. Listing renews nothing.
    ListTasks {
        /// Only tasks whose `data` is this context ID.
        context: Option<String>,
        /// Only tasks that come after this one in the listing.
        after: Option<String>,
        /// The most to return.
        limit: u32,
    },
}

/// What a record is found by, within its resource.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    /// What the ID names.
    pub kind: Kind,
    /// The ID, exactly. It may hold any character.
    pub id: String,
}

crate::named_enum! {
    /// What an ID names.
    Kind {
        /// A task. Its `data` is its context's ID.
        Task = "task",
        /// An A2A context.
        Context = "context",
        /// An MCP session. Its `data` is the protocol version and the upstream's own session ID.
        Session = "session",
        /// A page token that stands in for an upstream's, which is its `data`; or the digest of an MCP `requestState`.
        Cursor = "cursor",
    }
}

/// A record to store. Its owner is the consult's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// What it is found by.
    pub key: Key,
    /// The name of the replica that holds it.
    pub replica: Arc<str>,
    /// Text whose meaning depends on the [`Kind`].
    pub data: Option<Arc<str>>,
    /// When it expires.
    pub lifetime: Lifetime,
}

/// When a record expires.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    /// This many seconds after its last use.
    Idle(u32),
    /// This many seconds after it was written.
    Fixed(u32),
    /// Never.
    Forever,
}

impl Lifetime {
    /// When a record that is written or renewed at `now_ms` expires.
    pub fn expiry(self, now_ms: u64) -> Option<u64> {
        match self {
            Self::Idle(seconds) | Self::Fixed(seconds) => Some(now_ms.saturating_add(u64::from(seconds) * 1000)),
            Self::Forever => None,
        }
    }
}

/// The result of one [`Operation`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Answer {
    /// It was carried out.
    Done,
    /// There is no such record.
    Missing,
    /// The record is own.
    Found {
        /// The replica that holds it.
        replica: Arc<str>,
        /// Its data.
        data: Option<Arc<str>>,
    },
    /// The record is not own.
    Foreign {
        /// The replica that holds it.
        replica: Arc<str>,
    },
    /// There is no room.
    Full,
    /// The quota is used up.
    OverQuota,
    /// A page of a listing.
    Tasks {
        /// The tasks on this page.
        tasks: Vec<ListedTask>,
        /// How many tasks the whole listing has, from its very start. It may count some that expired lately.
        total: u64,
    },
}

/// A task in a listing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListedTask {
    /// Its ID.
    pub id: String,
    /// The replica that holds it.
    pub replica: Arc<str>,
}
