//! Stores to test, and short ways to talk to them.

use std::time::{Duration, SystemTime};

use agentwicket_core::Owner;
use agentwicket_core::ledger::{Answer, Consult, Entry, Key, Kind, Lifetime, Operation};
use agentwicket_runtime::{Settings, SettingsError, Store};
pub use agentwicket_tests::valkey::Server;
use serde_json::json;
use tempfile::TempDir;

/// A store and its clock.
pub struct Rig {
    pub store: Store,
    pub state: String,
    pub server: Option<Server>,
    pub now_ms: u64,
    _folder: Option<TempDir>,
}

impl Rig {
    pub async fn memory() -> Self {
        Self::at("memory").await
    }

    pub async fn sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let rig = Self::at(&format!("sqlite:{}/ledger.db", folder.path().display())).await;
        Self { _folder: Some(folder), ..rig }
    }

    pub async fn valkey() -> Self {
        let server = Server::start(&[]);
        let rig = Self::at(&server.url()).await;
        Self { server: Some(server), ..rig }
    }

    pub async fn at(state: &str) -> Self {
        // Ahead of the wall clock, by which SQLite is purged.
        let now_ms = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64 + 600_000;
        Self { store: open(state).await.unwrap(), state: state.into(), server: None, now_ms, _folder: None }
    }

    /// Lets time pass. A server has its own clock, which has to be waited for.
    pub async fn pass(&mut self, milliseconds: u64) {
        self.now_ms += milliseconds;
        if self.server.is_some() {
            tokio::time::sleep(Duration::from_millis(milliseconds)).await;
        }
    }

    pub async fn ask(&self, who: &str, operation: Operation) -> Answer {
        self.store.consult(consult(who, vec![operation]), self.now_ms).await.unwrap().remove(0)
    }

    pub async fn listed(&self, who: &str, context: Option<&str>, after: Option<&str>, limit: u32) -> Vec<String> {
        let list = Operation::ListTasks { context: context.map(Into::into), after: after.map(Into::into), limit };
        let Answer::Tasks { tasks, .. } = self.ask(who, list).await else { panic!("not a listing") };
        tasks.into_iter().map(|task| task.id).collect()
    }
}

pub async fn open(state: &str) -> Result<Store, SettingsError> {
    Store::open(&Settings::from_value(json!({"state": state}))).await
}

/// The empty name is no owner.
pub fn owner(who: &str) -> Option<Owner> {
    (!who.is_empty()).then(|| Owner::caller("https://id.example", "acme", who))
}

pub fn consult(who: &str, operations: Vec<Operation>) -> Consult {
    Consult { resource: "agent".into(), owner: owner(who), operations }
}

pub fn key(id: &str) -> Key {
    Key { kind: Kind::Task, id: id.into() }
}

pub fn task(id: &str, context: Option<&str>, lifetime: Lifetime) -> Entry {
    Entry { key: key(id), replica: "a".into(), data: context.map(Into::into), lifetime }
}

pub fn found(data: Option<&str>) -> Answer {
    Answer::Found { replica: "a".into(), data: data.map(Into::into) }
}
