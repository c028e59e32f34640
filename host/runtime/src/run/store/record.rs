//! Whole records, as they move from one store to another.

use std::sync::Arc;

use agentwicket_core::Owner;
use agentwicket_core::ledger::{Entry, Lifetime};

/// All that a store knows about one ID.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// The resource that it belongs to.
    pub resource: Arc<str>,
    /// Whose it is.
    pub owner: Option<Owner>,
    /// What was recorded. The replica's name is empty if it is not known.
    pub entry: Entry,
    /// When it expires, in milliseconds since 1970.
    pub expires_ms: Option<u64>,
}

/// A record to store. It never displaces another owner's, nor one of the same owner that expires later, and the
/// replica and data that it lacks are kept.
#[derive(Clone, Debug)]
pub struct Import {
    /// The record.
    pub record: Record,
    /// Whether any record of the same owner is better than this one.
    pub is_fallback: bool,
}

/// How stores keep a lifetime: seconds, which are negative if use does not renew it.
pub(super) fn encode_lifetime(lifetime: Lifetime) -> Option<i64> {
    match lifetime {
        Lifetime::Idle(seconds) => Some(seconds.into()),
        Lifetime::Fixed(seconds) => Some(-i64::from(seconds)),
        Lifetime::Forever => None,
    }
}

pub(super) fn decode_lifetime(seconds: Option<i64>) -> Lifetime {
    seconds.map_or(Lifetime::Forever, |seconds| {
        let length = u32::try_from(seconds.unsigned_abs()).unwrap_or(u32::MAX);
        if seconds < 0 { Lifetime::Fixed(length) } else { Lifetime::Idle(length) }
    })
}
