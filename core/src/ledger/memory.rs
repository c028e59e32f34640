//! A bounded ledger in memory.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, VecDeque};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::hash::Hash;

use hashbrown::HashTable;
use siphasher::sip128::{Hasher128, SipHasher13};

use super::chain::{Chain, Link, Slot};
use super::{Answer, Consult, Entry, Key, Kind, Lifetime, ListedTask, Operation, QUOTA_WINDOW_MS};
use crate::identity::Owner;

/// A keyed 128-bit hash, which stands in for what was hashed.
type Digest = u128;

/// A ledger for one process. When it is full, it drops the least recently used record that has no owner; owned
/// records are never dropped, and new work is refused instead.
///
/// ```
/// use agentwicket_core::ledger::{Answer, Consult, Entry, Key, Kind, Lifetime, MemoryLedger, Operation};
///
/// let key = Key { kind: Kind::Task, id: "t1".into() };
/// let entry = Entry { key: key.clone(), replica: "a".into(), data: None, lifetime: Lifetime::Idle(60) };
/// let consult = |operation| Consult { resource: "agent".into(), owner: None, operations: vec![operation] };
///
/// let mut ledger = MemoryLedger::new(MemoryLedger::DEFAULT_CAPACITY, 0x5eed);
/// assert_eq!(ledger.consult(consult(Operation::Record(entry)), 0), [Answer::Done]);
/// assert_eq!(ledger.consult(consult(Operation::Lookup(key)), 61_000), [Answer::Missing]);
/// ```
#[derive(Debug)]
pub struct MemoryLedger {
    hasher: SipHasher13,
    capacity: usize,
    weight: usize,
    owned_weight: usize,
    index: HashTable<(u32, Slot)>,
    records: Vec<Option<Record>>,
    free: Vec<Slot>,
    classes: Vec<Class>,
    class_links: Vec<Link>,
    /// The tasks of each resource and owner.
    listings: BTreeMap<Digest, Chain>,
    listing_links: Vec<Link>,
    quotas: BTreeMap<Digest, u32>,
    /// The open quota windows and their ends, oldest first.
    windows: VecDeque<(Digest, u64)>,
}

#[derive(Debug)]
struct Record {
    digest: Digest,
    /// The digest of the resource and owner.
    holder: Digest,
    replica: Arc<str>,
    data: Option<Arc<str>>,
    /// Only tasks are listed, so only they keep their ID.
    task_id: Option<Box<str>>,
    used_ms: u64,
    class: usize,
}

/// Records with one lifetime. Their order of use is also their order of expiry.
#[derive(Debug)]
struct Class {
    lifetime: Lifetime,
    owned: bool,
    chain: Chain,
}

/// What the operations of one consult share.
struct Scope<'a> {
    resource: &'a str,
    owned: bool,
    holder: Digest,
    now_ms: u64,
}

impl MemoryLedger {
    /// About 200 MB when full.
    pub const DEFAULT_CAPACITY: usize = 1_000_000;

    /// A ledger for `capacity` records, where one with long IDs counts once more for every 256 bytes. `entropy` must
    /// be secret and random, so that clients cannot choose IDs that collide.
    pub fn new(capacity: usize, entropy: u128) -> Self {
        Self {
            hasher: SipHasher13::new_with_key(&entropy.to_le_bytes()),
            capacity: capacity.clamp(1, Slot::MAX as usize / 2),
            weight: 0,
            owned_weight: 0,
            index: HashTable::new(),
            records: Vec::new(),
            free: Vec::new(),
            classes: Vec::new(),
            class_links: Vec::new(),
            listings: BTreeMap::new(),
            listing_links: Vec::new(),
            quotas: BTreeMap::new(),
            windows: VecDeque::new(),
        }
    }

    /// How many records it holds, counting expired ones that have not been swept yet.
    pub fn len(&self) -> usize {
        self.index.len()
    }

    /// Whether it holds no records.
    pub fn is_empty(&self) -> bool {
        self.index.is_empty()
    }

    /// Runs a consult at `now_ms`.
    pub fn consult(&mut self, consult: Consult, now_ms: u64) -> Vec<Answer> {
        let Consult { resource, owner, operations } = consult;
        let holder = self.digest((&resource, &owner));
        let scope = Scope { resource: &resource, owned: owner.is_some(), holder, now_ms };
        self.sweep(now_ms, 8 + 2 * operations.len());
        let mut over_quota = false;
        let answer = |operation| {
            let answer = if over_quota { Answer::OverQuota } else { self.run(&scope, operation) };
            over_quota = matches!(answer, Answer::OverQuota);
            answer
        };
        operations.into_iter().map(answer).collect()
    }

    fn run(&mut self, scope: &Scope<'_>, operation: Operation) -> Answer {
        match operation {
            Operation::Count { caller, limit } => self.count(scope, caller.as_ref(), limit),
            Operation::CheckRoom if self.owned_weight >= self.capacity => Answer::Full,
            Operation::CheckRoom => Answer::Done,
            Operation::Lookup(key) => self.find(scope, &key).1.map_or(Answer::Missing, |slot| self.touch(scope, slot)),
            Operation::Claim(entry) => match self.find(scope, &entry.key) {
                (_, Some(slot)) => self.touch(scope, slot),
                (digest, None) => self.insert(scope, digest, entry, self.capacity),
            },
            Operation::Record(entry) => match self.find(scope, &entry.key) {
                (digest, Some(slot)) => self.replace(scope, digest, slot, entry),
                // Calls that were admitted while there was room may still finish.
                (digest, None) => self.insert(scope, digest, entry, self.capacity + self.capacity / 4 + 64),
            },
            Operation::Forget(key) => {
                if let Some(slot) = self.find(scope, &key).1.filter(|&slot| self.is_own(scope, slot)) {
                    self.remove(slot);
                }
                Answer::Done
            }
            Operation::ListTasks { context, after, limit } => {
                let after = after.map(|id| self.find(scope, &Key { kind: Kind::Task, id }).1);
                match after {
                    Some(slot) if !slot.is_some_and(|slot| self.is_own(scope, slot)) => Answer::Missing,
                    _ => self.list(scope, context.as_deref(), after.flatten(), limit as usize),
                }
            }
        }
    }

    fn count(&mut self, scope: &Scope<'_>, caller: Option<&Owner>, limit: u32) -> Answer {
        while let Some((closed, _)) = self.windows.pop_front_if(|(_, end)| *end <= scope.now_ms) {
            self.quotas.remove(&closed);
        }
        // Only a request that is taken opens a window.
        if limit == 0 {
            return Answer::OverQuota;
        }
        let digest = self.digest((scope.resource, caller));
        let taken = self.quotas.entry(digest).or_insert_with(|| {
            self.windows.push_back((digest, scope.now_ms.saturating_add(QUOTA_WINDOW_MS)));
            0
        });
        if *taken >= limit {
            return Answer::OverQuota;
        }
        *taken += 1;
        Answer::Done
    }

    fn find(&mut self, scope: &Scope<'_>, key: &Key) -> (Digest, Option<Slot>) {
        let digest = self.digest((scope.resource, key.kind as u8, &key.id));
        let tag = digest as u32;
        let is_it =
            |&(other, slot): &(u32, Slot)| other == tag && self.record(slot).is_some_and(|it| it.digest == digest);
        match self.index.find(spread(tag), is_it) {
            Some(&(_, slot)) if self.has_expired(slot, scope.now_ms) => {
                self.remove(slot);
                (digest, None)
            }
            found => (digest, found.map(|&(_, slot)| slot)),
        }
    }

    /// Reads a record, and renews it if it is own.
    fn touch(&mut self, scope: &Scope<'_>, slot: Slot) -> Answer {
        let Some(Some(record)) = self.records.get_mut(slot as usize) else { return Answer::Missing };
        if record.holder != scope.holder {
            return Answer::Foreign { replica: record.replica.clone() };
        }
        if let Some(class) = self.classes.get_mut(record.class).filter(|it| !matches!(it.lifetime, Lifetime::Fixed(_)))
        {
            record.used_ms = scope.now_ms;
            class.chain.remove(&mut self.class_links, slot);
            class.chain.push(&mut self.class_links, slot);
        }
        Answer::Found { replica: record.replica.clone(), data: record.data.clone() }
    }

    fn insert(&mut self, scope: &Scope<'_>, digest: Digest, entry: Entry, owned_limit: usize) -> Answer {
        if self.owned_weight >= owned_limit {
            return Answer::Full;
        }
        while self.weight >= self.capacity && self.evict() {}
        let slot = self.free.pop().unwrap_or_else(|| {
            self.records.push(None);
            self.class_links.push(Link::NONE);
            self.listing_links.push(Link::NONE);
            self.records.len() as Slot - 1
        });
        self.index.insert_unique(spread(digest as u32), (digest as u32, slot), |&(tag, _)| spread(tag));
        if entry.key.kind == Kind::Task {
            self.listings.entry(scope.holder).or_insert(Chain::EMPTY).push(&mut self.listing_links, slot);
        }
        self.fill(scope, digest, slot, entry);
        Answer::Done
    }

    fn replace(&mut self, scope: &Scope<'_>, digest: Digest, slot: Slot, entry: Entry) -> Answer {
        let Some(record) = self.record(slot) else { return Answer::Missing };
        let entry = Entry { data: entry.data.or_else(|| record.data.clone()), ..entry };
        if record.holder == scope.holder {
            self.empty(slot);
            self.fill(scope, digest, slot, entry);
            Answer::Done
        } else if self.classes.get(record.class).is_some_and(|class| class.owned) {
            Answer::Foreign { replica: record.replica.clone() }
        } else {
            self.remove(slot);
            self.insert(scope, digest, entry, usize::MAX)
        }
    }

    /// Puts a record in a slot and in its class.
    fn fill(&mut self, scope: &Scope<'_>, digest: Digest, slot: Slot, entry: Entry) {
        let Entry { key, replica, data, lifetime } = entry;
        let known = self.classes.iter().position(|class| class.lifetime == lifetime && class.owned == scope.owned);
        let class = known.unwrap_or_else(|| {
            self.classes.push(Class { lifetime, owned: scope.owned, chain: Chain::EMPTY });
            self.classes.len() - 1
        });
        let task_id = (key.kind == Kind::Task).then(|| key.id.into());
        let record = Record { digest, holder: scope.holder, replica, data, task_id, used_ms: scope.now_ms, class };
        self.weight += record.weight();
        self.owned_weight += if scope.owned { record.weight() } else { 0 };
        if let (Some(class), Some(place)) = (self.classes.get_mut(class), self.records.get_mut(slot as usize)) {
            class.chain.push(&mut self.class_links, slot);
            *place = Some(record);
        }
    }

    /// Undoes `fill`.
    fn empty(&mut self, slot: Slot) -> Option<Record> {
        let record = self.records.get_mut(slot as usize)?.take()?;
        let class = self.classes.get_mut(record.class)?;
        class.chain.remove(&mut self.class_links, slot);
        self.weight -= record.weight();
        self.owned_weight -= if class.owned { record.weight() } else { 0 };
        Some(record)
    }

    fn remove(&mut self, slot: Slot) {
        let Some(record) = self.empty(slot) else { return };
        if let Ok(entry) = self.index.find_entry(spread(record.digest as u32), |&(_, other)| other == slot) {
            entry.remove();
        }
        if let Some(listing) = self.listings.get_mut(&record.holder).filter(|_| record.task_id.is_some()) {
            listing.remove(&mut self.listing_links, slot);
            if listing.len == 0 {
                self.listings.remove(&record.holder);
            }
        }
        self.free.push(slot);
    }

    fn evict(&mut self) -> bool {
        let oldest = self.classes.iter().filter(|class| !class.owned).filter_map(|class| class.chain.oldest());
        let victim = oldest.min_by_key(|&slot| self.record(slot).map(|record| record.used_ms));
        victim.map(|slot| self.remove(slot)).is_some()
    }

    /// Removes up to `most` expired records from each class, which outpaces what a consult can add.
    fn sweep(&mut self, now_ms: u64, most: usize) {
        for class in 0..self.classes.len() {
            for _ in 0..most {
                match self.classes.get(class).and_then(|class| class.chain.oldest()) {
                    Some(slot) if self.has_expired(slot, now_ms) => self.remove(slot),
                    _ => break,
                }
            }
        }
    }

    fn list(&self, scope: &Scope<'_>, context: Option<&str>, after: Option<Slot>, limit: usize) -> Answer {
        let listing = self.listings.get(&scope.holder).unwrap_or(&Chain::EMPTY);
        let older = |slot: &Slot| self.listing_links.get(*slot as usize)?.older();
        let from = |first| {
            let live = core::iter::successors(first, older).filter(|&slot| !self.has_expired(slot, scope.now_ms));
            live.filter_map(|slot| self.record(slot)).filter(|it| context.is_none() || it.data.as_deref() == context)
        };
        let total = if context.is_some() { from(listing.newest()).count() as u64 } else { u64::from(listing.len) };
        let listed = |it: &Record| Some(ListedTask { id: it.task_id.as_deref()?.into(), replica: it.replica.clone() });
        let first = after.map_or(listing.newest(), |slot| older(&slot));
        Answer::Tasks { tasks: from(first).filter_map(listed).take(limit).collect(), total }
    }

    fn record(&self, slot: Slot) -> Option<&Record> {
        self.records.get(slot as usize)?.as_ref()
    }

    fn is_own(&self, scope: &Scope<'_>, slot: Slot) -> bool {
        self.record(slot).is_some_and(|record| record.holder == scope.holder)
    }

    fn has_expired(&self, slot: Slot, now_ms: u64) -> bool {
        let expiry = |record: &Record| self.classes.get(record.class)?.lifetime.expiry(record.used_ms);
        self.record(slot).and_then(expiry).is_some_and(|expiry| expiry <= now_ms)
    }

    fn digest(&self, value: impl Hash) -> Digest {
        let mut hasher = self.hasher;
        value.hash(&mut hasher);
        hasher.finish128().as_u128()
    }
}

impl Record {
    fn weight(&self) -> usize {
        1 + (self.task_id.as_deref().map_or(0, str::len) + self.data.as_deref().map_or(0, str::len)) / 256
    }
}

/// The index keeps 32 bits of each digest beside its slot, so that growing it reads no record.
fn spread(tag: u32) -> u64 {
    u64::from(tag).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
