//! What is particular to a file.

use std::fs;
use std::path::Path;

use agentwicket_core::ledger::{Answer, Lifetime, Operation};
use agentwicket_runtime::{Settings, Store};
use rusqlite::Connection;
use tokio::task::JoinSet;

use crate::rig::{Rig, found, key, open, task};

fn state(path: &Path) -> String {
    format!("sqlite:{}", path.display())
}

async fn assert_refused_and_untouched(path: &Path, cause: &str) {
    let before = fs::read(path).unwrap();
    let error = open(&state(path)).await.unwrap_err().to_string();
    assert!(error.contains(cause) && error.contains(&*path.to_string_lossy()), "{error}");
    assert!(fs::read(path).unwrap() == before);
}

#[tokio::test]
async fn the_default_is_a_private_file_beside_the_config() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("agentwicket.yaml"), "{}").unwrap();
    let settings = Settings::load(&folder.path().join("agentwicket.yaml")).unwrap();
    Store::check(&settings).unwrap();
    assert!(!folder.path().join("agentwicket.db").exists());
    let _store = Store::open(&settings).await.unwrap();
    for name in ["agentwicket.db", "agentwicket.db-wal", "agentwicket.db-shm"] {
        let _permissions = folder.path().join(name).metadata().unwrap().permissions();
        #[cfg(unix)]
        assert_eq!(std::os::unix::fs::PermissionsExt::mode(&_permissions) & 0o777, 0o600, "{name}");
    }
}

#[tokio::test]
async fn other_files_are_refused_and_left_untouched() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [("byte", "\n".to_owned()), ("notes", "some notes\n".repeat(99))] {
        fs::write(folder.path().join(name), text).unwrap();
        assert_refused_and_untouched(&folder.path().join(name), "not an agentwicket ledger").await;
    }
    let other = folder.path().join("other.db");
    Connection::open(&other).unwrap().execute_batch("CREATE TABLE records (id)").unwrap();
    assert_refused_and_untouched(&other, "not an agentwicket ledger").await;
}

#[tokio::test]
async fn newer_and_corrupt_ledgers_are_refused_and_left_untouched() {
    let rig = Rig::sqlite().await;
    for id in 0..300 {
        rig.ask("ann", Operation::Record(task(&id.to_string(), None, Lifetime::Forever))).await;
    }
    let folder = tempfile::tempdir().unwrap();
    let [newer, cut, damaged] = ["newer", "cut", "damaged"].map(|name| folder.path().join(name));
    let source = Connection::open(rig.state.strip_prefix("sqlite:").unwrap()).unwrap();
    source.execute("VACUUM INTO ?", [newer.to_str()]).unwrap();
    Connection::open(&newer).unwrap().pragma_update(None, "journal_mode", "WAL").unwrap();
    let mut bytes = fs::read(&newer).unwrap();

    Connection::open(&newer).unwrap().pragma_update(None, "user_version", 99).unwrap();
    assert_refused_and_untouched(&newer, "version 99").await;
    fs::write(&cut, &bytes[..bytes.len() / 2]).unwrap();
    assert_refused_and_untouched(&cut, "corrupt").await;
    bytes.last_chunk_mut::<4096>().unwrap().fill(0xee);
    fs::write(&damaged, bytes).unwrap();
    assert_refused_and_untouched(&damaged, "corrupt").await;
}

#[tokio::test]
async fn the_first_schema_is_migrated_with_its_records() {
    let folder = tempfile::tempdir().unwrap();
    let [old, new] = ["old.db", "new.db"].map(|name| folder.path().join(name));
    let record = "INSERT INTO records VALUES (1, 'agent', 'task', 't', NULL, 'c', 'a', NULL, NULL);
                  PRAGMA application_id = 0x61776b74; PRAGMA user_version = 1";
    let first = [include_str!("../../src/run/store/sqlite/schema_1.sql"), record].concat();
    Connection::open(&old).unwrap().execute_batch(&first).unwrap();
    assert_eq!(Rig::at(&state(&old)).await.ask("", Operation::Lookup(key("t"))).await, found(Some("c")));

    open(&state(&new)).await.unwrap();
    let query = "SELECT user_version, group_concat(sql) FROM sqlite_schema, pragma_user_version";
    let schema = |path| Connection::open(path).unwrap().query_row(query, [], |row| <(u32, String)>::try_from(row));
    assert_eq!(schema(&old).unwrap(), schema(&new).unwrap());
}

#[tokio::test(flavor = "multi_thread")]
async fn first_opens_may_race_and_then_share_an_exact_quota() {
    for _ in 0..10 {
        let folder = tempfile::tempdir().unwrap();
        let take = |state: String| async move {
            let (rig, mut taken) = (Rig::at(&state).await, 0);
            while rig.ask("", Operation::Count { caller: None, limit: 100 }).await == Answer::Done {
                taken += 1;
            }
            taken
        };
        let users: JoinSet<u32> = (0..6).map(|_| take(state(&folder.path().join("ledger.db")))).collect();
        assert_eq!(users.join_all().await.iter().sum::<u32>(), 100);
    }
}
