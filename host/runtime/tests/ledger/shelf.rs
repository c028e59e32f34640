//! What every store does with published resources.

use agentwicket_runtime::Settings;
use agentwicket_runtime::shelf::{Shelf, Version, Write, Written};
use serde_json::json;

use crate::rig::Rig;

fn version(text: &str, claims: &[&str]) -> Option<Version> {
    Some(Version { text: text.into(), claims: claims.iter().map(|claim| claim.to_string()).collect() })
}

async fn contract(rig: Rig) {
    let shelf = Shelf::open(&Settings::from_value(json!({"state": rig.state}))).await.unwrap();
    let write = async |id: &str, before, after| shelf.write(Write { id: id.into(), before, after }).await.unwrap();

    assert_eq!(write("a", None, version("1", &["x", "y"])).await, Written::Done);
    let first = shelf.changes("").await.unwrap();
    assert_eq!((&*first.ids, first.is_whole), (&["a".to_owned()][..], true));

    assert_eq!(write("a", None, version("2", &[])).await, Written::Stale);
    assert_eq!(write("a", version("0", &[]), None).await, Written::Stale);
    assert_eq!(write("b", None, version("1", &["z", "y"])).await, Written::Taken(1));
    let unchanged = shelf.changes(&first.mark).await.unwrap();
    assert_eq!((unchanged.ids.len(), unchanged.is_whole, &unchanged.mark), (0, false, &first.mark));

    assert_eq!(write("a", version("1", &["x", "y"]), version("2", &["x"])).await, Written::Done);
    assert_eq!(write("b", None, version("1", &["z", "y"])).await, Written::Done);
    let second = shelf.changes(&first.mark).await.unwrap();
    assert_eq!(write("a", version("2", &["x"]), None).await, Written::Done);
    assert_eq!(shelf.changes(&second.mark).await.unwrap().ids, ["a"]);
    assert_eq!(shelf.read(&["a".into(), "b".into()]).await.unwrap(), [None, Some("1".into())]);

    // A reader that has missed more writes than the log holds starts over.
    let ids: Vec<String> = (0..1000).map(|number| number.to_string()).collect();
    for id in &ids {
        assert_eq!(write(id, None, version(id, &[])).await, Written::Done);
    }
    let late = shelf.changes(&second.mark).await.unwrap();
    assert_eq!((late.ids.len(), late.is_whole), (1001, true));
    assert_eq!(shelf.read(&ids).await.unwrap(), ids.into_iter().map(Some).collect::<Vec<_>>());
}

#[tokio::test]
async fn in_memory() {
    contract(Rig::memory().await).await;
}

#[tokio::test]
async fn in_sqlite() {
    contract(Rig::sqlite().await).await;
}

#[tokio::test]
async fn on_valkey() {
    contract(Rig::valkey().await).await;
}
