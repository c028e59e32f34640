//! The in-memory ledger's bound, eviction and expiry, against a plain map.

use std::collections::BTreeMap;

use agentwicket_core::Owner;
use agentwicket_core::ledger::{Answer, Consult, Entry, Key, Kind, Lifetime, MemoryLedger, Operation};
use rand::prelude::*;

fn key(number: u32) -> Key {
    Key { kind: [Kind::Task, Kind::Context][number as usize % 2], id: number.to_string() }
}

fn entry(number: u32, replica: &str, lifetime: Lifetime) -> Entry {
    Entry { key: key(number), replica: replica.into(), data: None, lifetime }
}

fn run(ledger: &mut MemoryLedger, owner: Option<&str>, operation: Operation, now_ms: u64) -> Answer {
    let consult = Consult { resource: "agent".into(), owner: owner.map(Owner::tenant), operations: vec![operation] };
    ledger.consult(consult, now_ms).remove(0)
}

struct Route {
    replica: String,
    lifetime: Lifetime,
    used_ms: u64,
}

#[test]
fn routes_expire_and_the_least_recently_used_is_evicted() {
    const CAPACITY: usize = 8;
    for seed in 0..20 {
        let mut random = StdRng::seed_from_u64(seed);
        let (mut ledger, mut model, mut now_ms) = (MemoryLedger::new(CAPACITY, seed.into()), BTreeMap::new(), 0);
        for _ in 0..1000 {
            now_ms += [1, 100, 500, 1000].choose(&mut random).unwrap();
            model.retain(|_, it: &mut Route| it.lifetime.expiry(it.used_ms).is_none_or(|expiry| expiry > now_ms));
            let (number, replica) = (random.random_range(0..20), now_ms.to_string());
            let lifetime = *[Lifetime::Idle(2), Lifetime::Idle(9), Lifetime::Forever].choose(&mut random).unwrap();
            let operation = match random.random_range(0..8) {
                0 => Operation::Forget(key(number)),
                1 | 2 => Operation::Claim(entry(number, &replica, lifetime)),
                3 | 4 => Operation::Record(entry(number, &replica, lifetime)),
                _ => Operation::Lookup(key(number)),
            };
            let expected = match (&operation, model.remove(&number)) {
                (Operation::Forget(_), _) => Answer::Done,
                (Operation::Lookup(_), None) => Answer::Missing,
                (Operation::Lookup(_) | Operation::Claim(_), Some(route)) => {
                    let found = Answer::Found { replica: route.replica.as_str().into(), data: None };
                    model.insert(number, Route { used_ms: now_ms, ..route });
                    found
                }
                _ => {
                    if model.len() == CAPACITY {
                        let oldest = *model.iter().min_by_key(|(_, route)| route.used_ms).unwrap().0;
                        model.remove(&oldest);
                    }
                    model.insert(number, Route { replica, lifetime, used_ms: now_ms });
                    Answer::Done
                }
            };
            assert_eq!(run(&mut ledger, None, operation, now_ms), expected, "seed {seed} at {now_ms}");
            assert_eq!(ledger.len(), model.len(), "seed {seed} at {now_ms}");
        }
    }
}

#[test]
fn owners_are_never_evicted_and_a_full_ledger_recovers_as_they_expire() {
    let (mut ledger, owner) = (MemoryLedger::new(100, 1), Some("acme"));
    let fresh = |number| entry(number, "a", Lifetime::Idle(10));
    for number in 0..100 {
        assert_eq!(run(&mut ledger, None, Operation::Record(fresh(1000 + number)), 0), Answer::Done);
        assert_eq!(run(&mut ledger, owner, Operation::Claim(fresh(number)), 0), Answer::Done);
    }
    assert_eq!(ledger.len(), 100);
    assert_eq!(run(&mut ledger, owner, Operation::CheckRoom, 0), Answer::Full);
    assert_eq!(run(&mut ledger, owner, Operation::Claim(fresh(100)), 0), Answer::Full);

    let late =
        (100..1000).filter(|&it| run(&mut ledger, owner, Operation::Record(fresh(it)), 0) == Answer::Done).count();
    assert!((1..100).contains(&late), "calls under way have some room, but {late} were taken");
    for number in 0..100 {
        assert!(matches!(run(&mut ledger, owner, Operation::Lookup(key(number)), 0), Answer::Found { .. }));
    }
    for _ in 0..20 {
        run(&mut ledger, owner, Operation::CheckRoom, 10_000);
    }
    assert!(ledger.is_empty());
    assert_eq!(run(&mut ledger, owner, Operation::CheckRoom, 10_000), Answer::Done);
}

#[test]
fn long_ids_count_for_their_size() {
    let mut ledger = MemoryLedger::new(160, 1);
    for number in 0..100 {
        let key = Key { kind: Kind::Task, id: format!("{number:4000}") };
        run(&mut ledger, None, Operation::Record(Entry { key, ..entry(0, "a", Lifetime::Forever) }), 0);
    }
    assert_eq!(ledger.len(), 10);
}
