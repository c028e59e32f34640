//! Operation x version x binding x spelling: the owner is served, and nobody else reaches the backend.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{assert_matches, call, create_task, host, message};

const HOOK: &str = "https://hooks.example.com/x";

struct Request {
    version: &'static str,
    line: String,
    body: String,
}

/// Every place in which a request names the task `t1` or the context `c1`.
fn requests() -> Vec<Request> {
    let mut all = Vec::new();
    let mut add = |[current, legacy]: [&str; 2], line: &str, [params, legacy_params, legacy_body]: [Value; 3]| {
        let rpc = |method, params| json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        let under = |base: &str| line.replace(' ', &format!(" /rest{base}"));
        let forms = [
            ("1.0", "POST /".into(), rpc(current, &params)),
            ("0.3", "POST /".into(), rpc(legacy, &legacy_params)),
            ("1.0", under(""), params.clone()),
            ("1.0", under("/shared"), params.clone()),
            ("0.3", under("/v1"), legacy_body),
        ];
        for (version, line, body) in forms {
            let body = if line.starts_with("POST") { body.to_string() } else { String::new() };
            all.push(Request { version, line, body });
        }
    };
    for (names, line) in [
        (["SendMessage", "message/send"], "POST /message:send"),
        (["SendStreamingMessage", "message/stream"], "POST /message:stream"),
    ] {
        for ids in [json!({"taskId": "t1"}), json!({"contextId": "c1"}), json!({"referenceTaskIds": ["t1"]})] {
            let params = json!({"message": message(ids.clone())});
            add(names, line, [params.clone(), params.clone(), params.clone()]);
            add(names, line, [params.clone(), params, json!({"request": message(ids)})]);
        }
        let inline = ["taskPushNotificationConfig", "pushNotificationConfig", "pushNotification"]
            .map(|key| json!({"message": message(json!({})), "configuration": {key: {"taskId": "t1", "url": HOOK}}}));
        add(names, line, inline);
    }
    for (names, line) in [
        (["GetTask", "tasks/get"], "GET /tasks/t1"),
        (["CancelTask", "tasks/cancel"], "POST /tasks/t1:cancel"),
        (["SubscribeToTask", "tasks/resubscribe"], "GET /tasks/t1:subscribe"),
        (["SubscribeToTask", "tasks/resubscribe"], "POST /tasks/t1:subscribe"),
    ] {
        add(names, line, [json!({"id": "t1"}), json!({"id": "t1"}), json!({"name": "tasks/t1"})]);
    }
    let webhook = json!({"pushNotificationConfig": {"url": HOOK}});
    for legacy_body in [json!({"parent": "tasks/t1", "config": webhook}), webhook] {
        let legacy = json!({"taskId": "t1", "pushNotificationConfig": {"url": HOOK}});
        let names = ["CreateTaskPushNotificationConfig", "tasks/pushNotificationConfig/set"];
        add(
            names,
            "POST /tasks/t1/pushNotificationConfigs",
            [json!({"taskId": "t1", "url": HOOK}), legacy, legacy_body],
        );
    }
    for (name, verb, line) in [
        ("GetTaskPushNotificationConfig", "get", "GET /tasks/t1/pushNotificationConfigs/p"),
        ("ListTaskPushNotificationConfigs", "list", "GET /tasks/t1/pushNotificationConfigs"),
        ("DeleteTaskPushNotificationConfig", "delete", "DELETE /tasks/t1/pushNotificationConfigs/p"),
    ] {
        let params =
            [json!({"taskId": "t1", "id": "p"}), json!({"id": "t1", "pushNotificationConfigId": "p"}), json!({})];
        add([name, &format!("tasks/pushNotificationConfig/{verb}")], line, params);
    }
    all
}

fn respell_keys(body: &str, respell: fn(&str) -> String) -> String {
    let keys =
        ["taskId", "contextId", "referenceTaskIds", "taskPushNotificationConfig", "pushNotificationConfig", "id"];
    keys.iter().fold(body.into(), |body, key| body.replace(&format!("\"{key}\":"), &format!("\"{}\":", respell(key))))
}

fn snake_case(key: &str) -> String {
    key.chars().map(|it| if it.is_uppercase() { format!("_{}", it.to_lowercase()) } else { it.into() }).collect()
}

fn escaped(text: &str) -> String {
    text.bytes().map(|byte| format!("\\u{byte:04x}")).collect()
}

fn play(request: &Request, line: &str, body: &str, caller: Value) -> Value {
    let mut host = host("external", json!({}));
    let interface = json!({"url": "http://a/", "protocolBinding": "JSONRPC", "tenant": "shared"});
    let card = json!([{"body": {"supportedInterfaces": [interface]}}]);
    host.exchange(&json!({"request": "OPTIONS /", "fetched": card}));
    create_task(&mut host, "alice", "t1", "c1");
    let headers = json!({"content-type": "application/json", "a2a-version": request.version});
    let fields = json!({"request": line, "headers": headers, "body": body, "caller": caller, "upstream": [{"body": {"result": {}}}]});
    host.exchange(&call(fields))
}

#[test]
fn only_the_owner_is_served() {
    let mut covered = BTreeSet::new();
    for request in requests() {
        let (line, body) = (&request.line, &request.body);
        let spellings = [
            (line.clone(), body.clone()),
            (line.clone(), respell_keys(body, snake_case)),
            (line.clone(), respell_keys(body, escaped)),
            (line.replace("t1", "%74%31"), body.replace("t1", &escaped("t1")).replace("c1", &escaped("c1"))),
        ];
        let reason = if body.contains("c1") { "context_taken" } else { "task_not_found" };
        for (line, body) in spellings {
            println!("{} {line} {body}", request.version);
            let seen = play(&request, &line, &body, json!("alice"));
            assert_matches(&seen, json!({"sent": [{"text": body}], "unchanged": true, "summary": {"affinity": "hit"}}));
            covered.insert(["method", "version", "binding"].map(|key| seen["summary"][key].to_string()));
            for stranger in [json!("bob"), json!({"subject": "alice", "tenant": "other"})] {
                let seen = play(&request, &line, &body, stranger);
                assert_matches(&seen, json!({"sent": [], "summary": {"reason": reason, "outcome": "refused"}}));
            }
        }
    }
    assert_eq!(covered.len(), 9 * 2 * 2, "all operations but the listing and the card name a task");
}

#[test]
fn near_spellings_reach_no_backend() {
    for request in requests() {
        for respell in [str::to_uppercase, |key: &str| format!("_{key}")] {
            let body = respell_keys(&request.body, respell);
            if body != request.body {
                println!("{} {} {body}", request.version, request.line);
                let seen = play(&request, &request.line, &body, json!("bob"));
                assert_matches(&seen, json!({"sent": [], "summary": {"outcome": "refused"}}));
            }
        }
    }
}
