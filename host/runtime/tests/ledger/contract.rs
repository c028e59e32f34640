//! The contract written on `Operation`, which every store keeps.

use std::sync::Arc;

use agentwicket_core::ledger::Lifetime::{Fixed, Forever, Idle};
use agentwicket_core::ledger::Operation::{CheckRoom, Claim, Count, Forget, ListTasks, Lookup, Record};
use agentwicket_core::ledger::{Answer, Consult, Entry, Key, Kind, Lifetime, Operation};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::rig::{Rig, consult, found, key, owner, task};

macro_rules! for_every_store {
    ($($test:ident),*) => {
        for_every_store!(memory: $($test),*);
        for_every_store!(sqlite: $($test),*);
        for_every_store!(valkey: $($test),*);
    };
    ($store:ident: $($test:ident),*) => {
        mod $store {
            $(#[tokio::test]
            async fn $test() {
                super::$test(super::Rig::$store().await).await;
            })*
        }
    };
}

for_every_store!(owners_hold, listings_page, lifetimes_end, quotas_stop_a_consult, a_race_has_one_winner);

async fn owners_hold(rig: Rig) {
    let foreign = Answer::Foreign { replica: "a".into() };
    assert_eq!(rig.ask("", Record(task("t", Some("c"), Forever))).await, Answer::Done);
    assert_eq!(rig.ask("ann", Claim(task("t", None, Forever))).await, foreign);
    assert_eq!(rig.ask("ann", Record(task("t", None, Forever))).await, Answer::Done);
    for stranger in ["bob", ""] {
        assert_eq!(rig.ask(stranger, Record(task("t", Some("d"), Forever))).await, foreign);
        assert_eq!(rig.ask(stranger, Forget(key("t"))).await, Answer::Done);
        assert_eq!(rig.ask(stranger, Lookup(key("t"))).await, foreign);
        assert!(rig.listed(stranger, None, None, 9).await.is_empty());
    }
    assert_eq!(rig.ask("ann", Lookup(key("t"))).await, found(Some("c")));
    assert_eq!(rig.ask("ann", Lookup(Key { kind: Kind::Context, id: "t".into() })).await, Answer::Missing);
    assert_eq!(rig.ask("ann", Forget(key("t"))).await, Answer::Done);
    assert_eq!(rig.ask("ann", Lookup(key("t"))).await, Answer::Missing);
}

async fn listings_page(rig: Rig) {
    for (id, context) in [("1", "x"), ("2", "y"), ("3", "x"), ("4", "y"), ("2", "x")] {
        rig.ask("ann", Record(task(id, Some(context), Idle(600)))).await;
    }
    assert_eq!(rig.listed("ann", None, None, 3).await, ["4", "3", "2"]);
    assert_eq!(rig.listed("ann", None, Some("2"), 3).await, ["1"]);
    assert_eq!(rig.listed("ann", Some("x"), Some("4"), 9).await, ["3", "2", "1"]);
    assert_eq!(rig.ask("bob", ListTasks { context: None, after: Some("2".into()), limit: 1 }).await, Answer::Missing);
}

async fn lifetimes_end(mut rig: Rig) {
    for (id, lifetime) in [("used", Idle(4)), ("listed", Idle(4)), ("fixed", Fixed(4)), ("kept", Forever)] {
        rig.ask("ann", Record(task(id, None, lifetime))).await;
    }
    rig.pass(2000).await;
    assert_eq!(rig.listed("ann", None, None, 9).await.len(), 4);
    rig.ask("bob", Lookup(key("listed"))).await;
    for id in ["used", "fixed"] {
        assert_eq!(rig.ask("ann", Lookup(key(id))).await, found(None));
    }
    rig.pass(2100).await;
    assert_eq!(rig.listed("ann", None, None, 9).await, ["kept", "used"]);
    assert_eq!(rig.ask("ann", Lookup(key("fixed"))).await, Answer::Missing);
    assert_eq!(rig.ask("bob", Claim(task("listed", None, Forever))).await, Answer::Done);
}

async fn quotas_stop_a_consult(rig: Rig) {
    let call = |who, id| consult("ann", vec![Count { caller: owner(who), limit: 2 }, Record(task(id, None, Forever))]);
    for (who, id, answer) in [
        ("ann", "1", Answer::Done),
        ("ann", "2", Answer::Done),
        ("ann", "3", Answer::OverQuota),
        ("bob", "4", Answer::Done),
    ] {
        assert_eq!(rig.store.consult(call(who, id), rig.now_ms).await.unwrap(), [answer.clone(), answer]);
    }
    assert_eq!(rig.listed("ann", None, None, 9).await, ["4", "2", "1"]);
}

async fn a_race_has_one_winner(rig: Rig) {
    let rig = Arc::new(rig);
    let claim =
        |rig: Arc<Rig>, who: u32| async move { rig.ask(&who.to_string(), Claim(task("t", None, Forever))).await };
    let racers: tokio::task::JoinSet<_> = (0..50).map(|who| claim(rig.clone(), who)).collect();
    assert_eq!(racers.join_all().await.iter().filter(|answer| **answer == Answer::Done).count(), 1);
}

/// Few names, so that operations meet, and awkward ones, so that no store can join or quote them carelessly.
pub fn random_consult(random: &mut StdRng, lifetimes: &[Lifetime]) -> Consult {
    const IDS: &[&str] = &["", "a", "A", "task:a", "=", "*", "a\0b", "[é\\\"\r\n", "0000000000010"];
    let text = |random: &mut StdRng| String::from(*IDS.choose(random).unwrap());
    let maybe = |random: &mut StdRng| random.random_bool(0.5).then(|| text(random));
    let someone = |random: &mut StdRng| owner(["", "ann", "ann", "b:o\"b"].choose(random).unwrap());
    let operation = |random: &mut StdRng| -> Operation {
        let kind = if random.random_bool(0.7) { Kind::Task } else { *Kind::ALL.choose(random).unwrap() };
        let entry = Entry {
            key: Key { kind, id: text(random) },
            replica: (*["a", "http://b:1"].choose(random).unwrap()).into(),
            data: maybe(random).map(Into::into),
            lifetime: *lifetimes.choose(random).unwrap(),
        };
        match random.random_range(0..20) {
            0 => Count { caller: someone(random), limit: random.random_range(0..8) },
            1 => CheckRoom,
            2..5 => Lookup(entry.key),
            5..8 => Claim(entry),
            8..13 => Record(entry),
            13..15 => Forget(entry.key),
            _ => ListTasks { context: maybe(random), after: maybe(random), limit: random.random_range(0..5) },
        }
    };
    Consult {
        resource: (*["agent", "agent:task", "agent%3Atask"].choose(random).unwrap()).into(),
        owner: someone(random),
        operations: (0..random.random_range(0..5)).map(|_| operation(random)).collect(),
    }
}

#[tokio::test]
async fn random_operations_get_the_same_answers_everywhere() {
    let [memory, sqlite, valkey] = [Rig::memory().await, Rig::sqlite().await, Rig::valkey().await];
    let mut random = StdRng::seed_from_u64(1);
    for step in 0..3000 {
        let consult = random_consult(&mut random, &[Idle(3600), Fixed(3600), Forever]);
        let expected = memory.store.consult(consult.clone(), memory.now_ms).await.unwrap();
        for rig in [&sqlite, &valkey] {
            let answers = rig.store.consult(consult.clone(), rig.now_ms).await.unwrap();
            assert_eq!(answers, expected, "step {step} on {}: {consult:?}", rig.state);
        }
    }
}

#[tokio::test]
async fn two_users_of_one_file_agree_with_memory_as_time_passes() {
    let (mut memory, first) = (Rig::memory().await, Rig::sqlite().await);
    let second = Rig::at(&first.state).await;
    let mut random = StdRng::seed_from_u64(2);
    // A total may count tasks that have expired.
    let without_totals = |mut answers: Vec<Answer>| {
        for answer in &mut answers {
            if let Answer::Tasks { total, .. } = answer {
                *total = 0;
            }
        }
        answers
    };
    for step in 0..5000 {
        memory.pass(if random.random_bool(0.1) { 1000 } else { 0 }).await;
        let consult = random_consult(&mut random, &[Idle(5), Idle(30), Fixed(10), Forever]);
        let expected = memory.store.consult(consult.clone(), memory.now_ms).await.unwrap();
        let answers = [&first, &second].choose(&mut random).unwrap().store.consult(consult.clone(), memory.now_ms);
        assert_eq!(without_totals(answers.await.unwrap()), without_totals(expected), "step {step}: {consult:?}");
    }
}
