//! Finds rows by their key, and tasks by their owner.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hasher;

use agentwicket_core::Owner;
use agentwicket_core::ledger::Kind;
use hashbrown::HashTable;
use siphasher::sip::SipHasher13;

use crate::Record;

/// Each part grows by itself, so that no growth holds up requests for long.
const PARTS: usize = 256;

pub(super) struct Index {
    hasher: SipHasher13,
    /// The hash of a key, and the number of a row.
    parts: Vec<HashTable<(i64, i64)>>,
    listings: HashMap<i64, Listing>,
}

/// The numbers of one owner's tasks, with the hashes of their contexts.
pub(super) type Listing = BTreeMap<i64, i64>;

/// What the index holds for one row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Mark {
    pub number: i64,
    pub key: i64,
    /// Only tasks are in a listing.
    pub listing: Option<i64>,
    pub context: i64,
}

/// The columns that a [`Mark`] is made from.
pub(super) struct Indexed<'a> {
    pub resource: &'a str,
    pub kind: &'a str,
    pub id: &'a str,
    pub owner: Option<&'a str>,
    pub data: Option<&'a str>,
}

impl<'a> From<&'a Record> for Indexed<'a> {
    fn from(Record { resource, owner, entry, .. }: &'a Record) -> Self {
        let (owner, data) = (owner.as_ref().map(Owner::as_str), entry.data.as_deref());
        Self { resource, kind: entry.key.kind.as_str(), id: &entry.key.id, owner, data }
    }
}

impl Index {
    /// The key is the file's secret, so that clients cannot choose IDs that collide.
    pub fn new(key: &[u8; 16]) -> Self {
        Self { hasher: SipHasher13::new_with_key(key), parts: vec![HashTable::new(); PARTS], listings: HashMap::new() }
    }

    /// These hashes are stored, so they do not rest on `std::hash::Hash`, which may change.
    pub fn hash(&self, texts: &[&str]) -> i64 {
        let mut hasher = self.hasher;
        for text in texts {
            hasher.write(text.as_bytes());
            hasher.write(&[0xff]);
        }
        hasher.finish().cast_signed()
    }

    pub fn holder_hash(&self, resource: &str, owner: Option<&str>) -> i64 {
        self.hash(&[resource, owner.unwrap_or_default()])
    }

    pub fn mark(&self, number: i64, row: Indexed<'_>) -> Mark {
        let listing = (row.kind == Kind::Task.as_str()).then(|| self.holder_hash(row.resource, row.owner));
        let context = listing.map_or(0, |_| self.hash(row.data.as_slice()));
        Mark { number, key: self.hash(&[row.resource, row.kind, row.id]), listing, context }
    }

    /// The rows that may have this key.
    pub fn candidates(&self, resource: &str, kind: Kind, id: &str) -> Vec<i64> {
        let key = self.hash(&[resource, kind.as_str(), id]);
        let near = self.parts[part(key)].iter_hash(key.cast_unsigned());
        near.filter(|(other, _)| *other == key).map(|(_, number)| *number).collect()
    }

    pub fn listing(&self, resource: &str, owner: Option<&str>) -> &Listing {
        static EMPTY: Listing = Listing::new();
        self.listings.get(&self.holder_hash(resource, owner)).unwrap_or(&EMPTY)
    }

    pub fn add(&mut self, Mark { number, key, listing, context }: Mark) {
        self.parts[part(key)]
            .entry(key.cast_unsigned(), |entry| *entry == (key, number), |(key, _)| key.cast_unsigned())
            .or_insert((key, number));
        if let Some(listing) = listing {
            self.listings.entry(listing).or_default().insert(number, context);
        }
    }

    pub fn remove(&mut self, Mark { number, key, listing, .. }: Mark) {
        if let Ok(entry) = self.parts[part(key)].find_entry(key.cast_unsigned(), |entry| *entry == (key, number)) {
            entry.remove();
        }
        if let Some(listing) = listing
            && let Some(tasks) = self.listings.get_mut(&listing)
        {
            tasks.remove(&number);
            if tasks.is_empty() {
                self.listings.remove(&listing);
            }
        }
    }

    pub fn clear(&mut self) {
        self.parts.iter_mut().for_each(HashTable::clear);
        self.listings.clear();
    }
}

/// A table uses the lowest and the highest bits of a hash.
fn part(key: i64) -> usize {
    (key >> 40) as usize % PARTS
}
