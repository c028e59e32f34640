//! Walks the keys in short steps, so that the server goes on serving.

use agentwicket_core::Owner;
use agentwicket_core::ledger::{Entry, Key, Kind};

use super::{Call, Valkey, from_optional, unescape_resource, unreadable};
use crate::run::store::record::decode_lifetime;
use crate::{Record, StoreError};

#[derive(Debug)]
pub(in crate::run::store) struct Scan<'a> {
    valkey: &'a Valkey,
    id: Option<String>,
    stage: Stage,
    cursor: String,
    /// Listings that have been found and not yet read to their end, and how far the last one has been read.
    listings: Vec<String>,
    after: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Records,
    /// Tasks are read through their listings, which have their order.
    Listings,
    Done,
}

/// The resource, kind, ID, owner, replica, data, lifetime and expiry.
type Fields = [String; 8];

impl<'a> Scan<'a> {
    pub fn new(valkey: &'a Valkey, id: Option<&str>) -> Self {
        let (id, cursor) = (id.map(String::from), "0".into());
        Self { valkey, id, stage: Stage::Records, cursor, listings: Vec::new(), after: String::new() }
    }

    pub async fn next_page(&mut self) -> Result<Option<Vec<Record>>, StoreError> {
        let mut call = Call::default();
        let mut found = Vec::new();
        if let Some(listing) = self.listings.last() {
            call.push(["read_listing", listing, &self.after]);
            (self.after, found) = self.step(&call).await?;
            self.listings.pop_if(|_| self.after.is_empty());
        } else if self.stage == Stage::Records {
            call.push(["scan_records", &self.cursor, &super::optional(self.id.as_deref())]);
            (self.cursor, found) = self.step(&call).await?;
            if self.cursor == "0" {
                self.stage = if self.id.is_some() { Stage::Done } else { Stage::Listings };
            }
        } else if self.stage == Stage::Listings {
            call.push(["scan_listings", &self.cursor]);
            (self.cursor, self.listings) = self.step(&call).await?;
            if self.cursor == "0" {
                self.stage = Stage::Done;
            }
        } else {
            return Ok(None);
        }
        found
            .as_chunks()
            .0
            .iter()
            .map(|fields| record(fields).ok_or_else(unreadable))
            .collect::<Result<_, _>>()
            .map(Some)
    }

    /// Where to go on from, and what was found.
    async fn step(&self, call: &Call) -> Result<(String, Vec<String>), StoreError> {
        let mut reply = self.valkey.run::<Vec<Vec<String>>>(call).await?.into_iter().flatten();
        Ok((reply.next().ok_or_else(unreadable)?, reply.collect()))
    }
}

fn record([resource, kind, id, owner, replica, data, lifetime, expires_ms]: &Fields) -> Option<Record> {
    let entry = Entry {
        key: Key { kind: Kind::from_name(kind)?, id: id.clone() },
        replica: (**replica).into(),
        data: from_optional(data).map(Into::into),
        lifetime: decode_lifetime(lifetime.parse().ok()),
    };
    let owner = (!owner.is_empty()).then(|| Owner::from_stored(owner));
    Some(Record { resource: unescape_resource(resource).into(), owner, entry, expires_ms: expires_ms.parse().ok() })
}
