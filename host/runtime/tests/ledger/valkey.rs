//! What is particular to a server.

use agentwicket_core::ledger::{Answer, Lifetime, Operation};

use crate::rig::{Rig, Server, consult, found, key, open, task};

#[tokio::test]
async fn a_server_that_evicts_or_has_a_newer_layout_is_refused() {
    let server = Server::start(&["--maxmemory-policy", "volatile-lru"]);
    let error = open(&server.url()).await.unwrap_err().to_string();
    assert!(error.contains("volatile-lru") && error.contains("noeviction"), "{error}");
    server.command::<()>(&["CONFIG", "SET", "maxmemory-policy", "noeviction"]);
    server.command::<()>(&["SET", "agentwicket:version", "2"]);
    assert!(open(&server.url()).await.unwrap_err().to_string().contains("upgrade agentwicket"));
}

#[tokio::test]
async fn a_user_with_few_rights_signs_in_and_no_password_is_shown() {
    let server = Server::start(&[]);
    let rights = "ACL SETUSER gateway on >s3cret/x ~agentwicket:* +@read +@write +@scripting +@connection +info +time";
    server.command::<()>(&rights.split(' ').collect::<Vec<_>>());
    let url = |password| format!("redis://gateway:{password}@127.0.0.1:{}/3", server.port);
    let rig = Rig::at(&url("s3cret%2Fx")).await;
    assert_eq!(rig.ask("ann", Operation::Record(task("t", None, Lifetime::Idle(9)))).await, Answer::Done);
    assert!(!format!("{:?}", rig.store).contains("s3cret"));
    for (password, cause) in [("s3cret", "password"), ("s3cret/x", "percent-encode")] {
        let error = open(&url(password)).await.unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("s3cret"), "{error}");
    }
}

#[tokio::test]
async fn a_full_server_refuses_new_work_and_still_answers() {
    let rig = Rig::valkey().await;
    let server = rig.server.as_ref().unwrap();
    rig.ask("ann", Operation::Record(task("t", None, Lifetime::Idle(600)))).await;
    server.command::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    assert_eq!(rig.ask("ann", Operation::CheckRoom).await, Answer::Full);
    assert_eq!(rig.ask("ann", Operation::Lookup(key("t"))).await, found(None));
    let record = consult("ann", vec![Operation::Record(task("u", None, Lifetime::Forever))]);
    assert!(rig.store.consult(record, 0).await.is_err());
    server.command::<()>(&["CONFIG", "SET", "maxmemory", "0"]);
    assert_eq!(rig.ask("ann", Operation::CheckRoom).await, Answer::Done);
}

#[tokio::test]
async fn a_closed_connection_and_a_lost_script_cost_no_request() {
    let rig = Rig::valkey().await;
    let server = rig.server.as_ref().unwrap();
    server.command::<()>(&["SCRIPT", "FLUSH"]);
    server.command::<()>(&["CLIENT", "KILL", "TYPE", "normal"]);
    assert_eq!(rig.ask("ann", Operation::Lookup(key("t"))).await, Answer::Missing);
}

#[tokio::test]
async fn what_expires_leaves_nothing_behind() {
    let mut rig = Rig::valkey().await;
    rig.ask("ann", Operation::Record(task("kept", None, Lifetime::Forever))).await;
    for who in ["ann", "bob"] {
        let record = |id| Operation::Record(task(&format!("{who}{id}"), Some("c"), Lifetime::Idle(1)));
        rig.store.consult(consult(who, (0..1200).map(record).collect()), 0).await.unwrap();
    }
    rig.ask("", Operation::Count { caller: None, limit: 1 }).await;
    rig.pass(1100).await;
    assert_eq!(rig.listed("ann", None, None, 9).await, ["kept"]);
    rig.ask("ann", Operation::Forget(key("kept"))).await;

    let server = rig.server.as_ref().unwrap();
    let mut keys: Vec<String> = server.command(&["KEYS", "*"]);
    keys.sort();
    assert_eq!(keys, ["agentwicket:1:position", "agentwicket:1:quota:agent:", "agentwicket:version"]);
    assert!((1..60_000).contains(&server.command::<i64>(&["PTTL", &keys[1]])));
}
