//! The journal behaves alike in every store.

use agentwicket_runtime::Settings;
use agentwicket_runtime::journal::{Addition, Batch, Journal};
use serde_json::json;

use crate::rig::Rig;

const HOUR_MS: u64 = 3_600_000;

async fn open(rig: &Rig) -> Journal {
    Journal::open(&Settings::from_value(json!({"state": rig.state}))).await.unwrap()
}

fn addition(series: &str, count: u32, bytes: &'static [u8]) -> Addition {
    Addition { series: series.into(), count, bytes: bytes.into(), keep: 10, lifetime_ms: HOUR_MS }
}

async fn positions(journal: &Journal, series: &str, below: Option<u64>, count: u32) -> Vec<u64> {
    journal.read(series, below, count).await.unwrap().iter().map(|batch| batch.position).collect()
}

async fn keeps_the_contract(rig: Rig) {
    let (journal, now_ms) = (open(&rig).await, rig.now_ms);
    assert_eq!(journal.read("a", None, 5).await.unwrap(), []);

    let bytes: &[u8] = b"12:\0\xff";
    let same = addition("a", 3, bytes);
    journal.add([same.clone(), addition("b", 1, b"quiet"), same.clone(), same].into(), now_ms).await.unwrap();
    assert_eq!(
        journal.read("a", None, 3).await.unwrap(),
        [Batch { position: 9, added_ms: now_ms, bytes: bytes.into() }]
    );
    assert_eq!(positions(&journal, "a", None, 4).await, [9, 6]);
    assert_eq!(positions(&journal, "a", Some(9), 3).await, [6]);
    assert_eq!(positions(&journal, "a", Some(3), 3).await, [0; 0]);

    // The first batch stays while it has one of the ten newest records.
    journal.add([addition("a", 3, b"")].into(), now_ms).await.unwrap();
    assert_eq!(positions(&journal, "a", None, 100).await, [12, 9, 6, 3]);
    journal.add([addition("a", 1, b"")].into(), now_ms + 1).await.unwrap();
    assert_eq!(positions(&journal, "a", None, 100).await, [13, 12, 9, 6]);
    assert_eq!(positions(&journal, "b", None, 100).await, [1]);

    assert_eq!(Vec::from_iter(journal.series().await.unwrap()), ["a", "b"]);
    let quiet = journal.read("b", None, 1).await.unwrap().remove(0);
    assert!(journal.rewrite("b", quiet.clone(), bytes.into()).await.unwrap());
    assert!(!journal.rewrite("b", quiet.clone(), "late".into()).await.unwrap());
    assert_eq!(journal.read("b", None, 9).await.unwrap(), [Batch { bytes: bytes.into(), ..quiet }]);

    journal.add([addition("a", 1, b"")].into(), now_ms + HOUR_MS).await.unwrap();
    assert_eq!(positions(&journal, "a", None, 100).await, [14, 13]);
    match &rig.server {
        Some(server) => {
            let mut connection = redis::Client::open(server.url()).unwrap().get_connection().unwrap();
            let left: u64 = redis::cmd("PTTL").arg("agentwicket:1:journal:b").query(&mut connection).unwrap();
            assert!((1..=HOUR_MS).contains(&left));
        }
        None => assert_eq!(positions(&journal, "b", None, 100).await, [0; 0]),
    }
}

#[tokio::test]
async fn in_memory() {
    keeps_the_contract(Rig::memory().await).await;
}

#[tokio::test]
async fn in_sqlite() {
    keeps_the_contract(Rig::sqlite().await).await;
}

#[tokio::test]
async fn in_valkey() {
    keeps_the_contract(Rig::valkey().await).await;
}
