//! The journal on Valkey or Redis.

use std::collections::BTreeSet;

use redis::{Client, FromRedisValue, Script, ScriptInvocation};

use super::Connection;
use crate::run::store::StoreError;
use crate::run::store::journal::{Addition, Batch};

const PREFIX: &str = "agentwicket:1:journal:";

#[derive(Debug)]
pub struct Valkey {
    connection: Connection,
    script: Script,
}

impl Valkey {
    pub async fn open(client: Client) -> Result<Self, StoreError> {
        Ok(Self { connection: Connection::open(client).await?, script: Script::new(include_str!("journal.lua")) })
    }

    /// A series that nothing is added to expires by itself.
    pub async fn add(&self, additions: &[Addition], now_ms: u64) -> Result<(), StoreError> {
        if additions.is_empty() {
            return Ok(());
        }
        let mut invocation = self.script.arg("add");
        invocation.arg(now_ms);
        for Addition { series, count, bytes, keep, lifetime_ms } in additions {
            invocation.key(format!("{PREFIX}{series}")).arg(count).arg(keep).arg(lifetime_ms).arg(&**bytes);
        }
        self.run(&invocation).await
    }

    pub async fn read(&self, series: &str, below: u64, count: u32) -> Result<Vec<Batch>, StoreError> {
        let mut invocation = self.script.key(format!("{PREFIX}{series}"));
        let batches: Vec<(u64, u64, Vec<u8>)> = self.run(invocation.arg("read").arg(below).arg(count)).await?;
        Ok(batches
            .into_iter()
            .map(|(position, added_ms, bytes)| Batch { position, added_ms, bytes: bytes.into() })
            .collect())
    }

    pub async fn series(&self) -> Result<BTreeSet<String>, StoreError> {
        let (mut names, mut cursor) = (BTreeSet::new(), 0);
        loop {
            let mut invocation = self.script.arg("scan");
            let (next, keys): (u64, Vec<String>) = self.run(invocation.arg(cursor).arg(PREFIX)).await?;
            names.extend(keys.iter().filter_map(|key| key.strip_prefix(PREFIX)).map(String::from));
            if next == 0 {
                return Ok(names);
            }
            cursor = next;
        }
    }

    pub async fn rewrite(&self, series: &str, old: &Batch, bytes: &[u8]) -> Result<bool, StoreError> {
        let mut invocation = self.script.key(format!("{PREFIX}{series}"));
        self.run(invocation.arg("rewrite").arg(old.added_ms).arg(old.position).arg(&*old.bytes).arg(bytes)).await
    }

    async fn run<T: FromRedisValue>(&self, invocation: &ScriptInvocation<'_>) -> Result<T, StoreError> {
        self.connection.send(|mut connection| async move { invocation.invoke_async(&mut connection).await }).await
    }
}
