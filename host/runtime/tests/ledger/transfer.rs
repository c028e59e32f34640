//! Scanning and importing.

use agentwicket_core::ledger::{Answer, Kind, Lifetime, Operation};
use agentwicket_runtime::{Import, Record};
use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::contract::random_consult;
use crate::rig::{Rig, consult, found, owner, task};

async fn scan(rig: &Rig, id: Option<&str>) -> Vec<Record> {
    let (mut scan, mut records) = (rig.store.scan(id, rig.now_ms).unwrap(), Vec::new());
    while let Some(page) = scan.next_page().await.unwrap() {
        records.extend(page);
    }
    // The sort is stable, so each owner's tasks keep their order.
    records.sort_by_key(|Record { resource, owner, entry, .. }| {
        (resource.clone(), owner.clone(), (entry.key.kind != Kind::Task).then(|| entry.key.clone()))
    });
    records
}

#[tokio::test]
async fn records_cross_to_valkey_and_back_unchanged() {
    let rigs = [Rig::sqlite().await, Rig::valkey().await, Rig::sqlite().await];
    let mut random = StdRng::seed_from_u64(3);
    let lifetimes = [Lifetime::Idle(3600), Lifetime::Fixed(7200), Lifetime::Forever];
    let many = (0..2100).map(|id| Operation::Record(task(&id.to_string(), None, Lifetime::Idle(3600))));
    for consult in (0..500).map(|_| random_consult(&mut random, &lifetimes)).chain([consult("cy", many.collect())]) {
        rigs[0].store.consult(consult, rigs[0].now_ms).await.unwrap();
    }
    let records = scan(&rigs[0], None).await;
    assert!(records.len() > 2150);
    for [from, to] in rigs.array_windows() {
        let imports = scan(from, None).await.into_iter().map(|record| Import { record, is_fallback: false });
        to.store.import(imports.collect(), to.now_ms).await.unwrap();
        assert!(scan(to, None).await == records);
        for id in ["*", "a", "", "[é\\\"\r\n", "a\0b"] {
            let expected: Vec<_> = records.iter().filter(|record| record.entry.key.id == id).cloned().collect();
            assert_eq!(scan(to, Some(id)).await, expected);
        }
    }
}

#[tokio::test]
async fn an_import_takes_nothing_from_what_is_there() {
    for rig in [Rig::sqlite().await, Rig::valkey().await] {
        rig.ask("ann", Operation::Record(task("own", Some("c"), Lifetime::Idle(3600)))).await;
        rig.ask("", Operation::Record(task("free", Some("c"), Lifetime::Forever))).await;
        let import = |who, id, expires_ms, is_fallback| {
            let mut entry = task(id, None, Lifetime::Idle(3600));
            entry.replica = "".into();
            Import { record: Record { resource: "agent".into(), owner: owner(who), entry, expires_ms }, is_fallback }
        };
        let (soon, late) = (Some(rig.now_ms + 1000), Some(rig.now_ms + 9_000_000));
        let imports = vec![
            import("bob", "own", late, false),
            import("ann", "own", soon, false),
            import("ann", "own", late, true),
            import("ann", "own", late, false),
            import("ann", "free", late, true),
        ];
        let kept = found(Some("c"));
        assert_eq!(
            rig.store.import(imports, rig.now_ms).await.unwrap(),
            [Answer::Foreign { replica: "a".into() }, kept.clone(), kept, Answer::Done, Answer::Done]
        );
        let expected = ["own", "free"].map(|id| Record {
            resource: "agent".into(),
            owner: owner("ann"),
            entry: task(id, Some("c"), Lifetime::Idle(3600)),
            expires_ms: late,
        });
        assert_eq!(scan(&rig, None).await, expected);
    }
}
