//! Stores to test, and short ways to talk to them.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant, SystemTime};

use agentwicket_core::Owner;
use agentwicket_core::ledger::{Answer, Consult, Entry, Key, Kind, Lifetime, Operation};
use agentwicket_runtime::{Settings, SettingsError, Store};
use serde_json::json;
use tempfile::TempDir;

pub struct Server {
    process: Child,
    pub port: u16,
    _folder: TempDir,
}

impl Server {
    pub fn start(options: &[&str]) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let folder = tempfile::tempdir().unwrap();
        let start = |program| {
            Command::new(program)
                .args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""])
                .args(options)
                .current_dir(&folder)
                .stdout(Stdio::null())
                .spawn()
        };
        let process = start("valkey-server").or_else(|_| start("redis-server"));
        let server = Self { process: process.expect("install valkey-server or redis-server"), port, _folder: folder };
        let deadline = Instant::now() + Duration::from_secs(20);
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            assert!(Instant::now() < deadline, "the server did not start");
            std::thread::sleep(Duration::from_millis(10));
        }
        server
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn command<T: redis::FromRedisValue>(&self, words: &[&str]) -> T {
        let mut connection = redis::Client::open(self.url()).unwrap().get_connection().unwrap();
        redis::cmd(words[0]).arg(&words[1..]).query(&mut connection).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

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
