//! Paging through `ListTasks`.

use agentwicket_tests::{Host, Native};
use serde_json::{Value, json};

use crate::{assert_matches, call, create_task, host};

const TASKS: usize = 70;

fn state(number: usize) -> &'static str {
    if number.is_multiple_of(3) { "TASK_STATE_COMPLETED" } else { "TASK_STATE_WORKING" }
}

/// Alice's tasks, each followed by one of Bob's.
fn seeded_host() -> Host<Native> {
    let mut host = host("external", json!({}));
    for number in 0..TASKS {
        create_task(&mut host, "alice", &number.to_string(), "mine");
        create_task(&mut host, "bob", &format!("bob{number}"), "theirs");
    }
    host
}

/// The engine fetches from the newest task down, so the replies are those of the tasks below `below`.
fn list(host: &mut Host<Native>, caller: &str, params: Value, below: usize) -> Value {
    let tasks = (0..below).rev().map(|it| json!({"result": {"id": it.to_string(), "status": {"state": state(it)}}}));
    host.exchange(&call(json!({"caller": caller, "rpc": ["ListTasks", params], "fetched": tasks.collect::<Value>()})))
}

#[test]
fn pages_hold_each_task_once() {
    let mut host = seeded_host();
    for status in [None, Some("TASK_STATE_COMPLETED")] {
        let expected: Vec<_> = (0..TASKS).rev().filter(|&it| status.is_none_or(|status| status == state(it))).collect();
        for size in [1, 7, 31, 32, 33, 69, 70, 100] {
            let (mut listed, mut token, mut below) = (Vec::<usize>::new(), json!(""), TASKS);
            for page in expected.chunks(size) {
                let seen =
                    list(&mut host, "alice", json!({"pageSize": size, "pageToken": token, "status": status}), below);
                let tasks: Value = page.iter().map(|it| json!({"id": it.to_string()})).collect();
                assert_matches(&seen, json!({"json": {"result": {"tasks": tasks, "totalSize": expected.len()}}}));
                listed.extend(page);
                token = seen["json"]["result"]["nextPageToken"].clone();
                below = expected.get(listed.len()).map_or(0, |next| next + 1);
                assert_eq!(token == "", listed == expected, "size {size}");
            }
        }
    }
}

#[test]
fn a_page_token_is_of_no_use_to_another_caller() {
    let mut host = seeded_host();
    let token = list(&mut host, "alice", json!({"pageSize": 1}), TASKS)["json"]["result"]["nextPageToken"].take();
    let seen = list(&mut host, "bob", json!({"pageToken": token}), TASKS);
    assert_matches(&seen, json!({"sent": [], "json": {"error": {"code": -32602}}}));
}
