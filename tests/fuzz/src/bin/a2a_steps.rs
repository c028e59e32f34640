//! Over any sequence of A2A calls, replies and faults, a task stays with the caller that first received it.

#![no_main]

use std::sync::LazyLock;

use agentwicket_core::Engine;
use agentwicket_fuzz::{Owners, Rig, read_calls};
use serde_json::{Value, json};

static ENGINE: LazyLock<Engine> = LazyLock::new(|| {
    let upstreams = ["http://a", "http://b"];
    let resource = json!({"upstreams": upstreams, "rpc_path": "/", "rest_path": "/rest", "max_response_bytes": 2048});
    Engine::from_json(&json!({"auth": "external", "resources": [resource]}).to_string()).unwrap()
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (mut rig, mut owners) = (Rig::new(&ENGINE), Owners::default());
    for call in read_calls(input) {
        let (seen, request) = (rig.play(&call), call.json());
        let is_rpc = matches!(call.target.split('?').next(), Some("" | "/"));
        let (method, params) = (request["method"].as_str().filter(|_| is_rpc).unwrap_or(""), &request["params"]);
        let sends = ["SendMessage", "SendStreamingMessage", "message/send", "message/stream"].contains(&method);
        let named: Vec<&Value> = match method {
            _ if sends => {
                let message = &params["message"];
                let referred = ["referenceTaskIds", "reference_task_ids"].map(|key| message[key].as_array());
                [&message["taskId"], &message["task_id"]]
                    .into_iter()
                    .chain(referred.into_iter().flatten().flatten())
                    .collect()
            }
            "GetTask" | "CancelTask" | "SubscribeToTask" | "tasks/get" | "tasks/cancel" | "tasks/resubscribe" => {
                vec![&params["id"]]
            }
            _ if method.contains("TaskPushNotificationConfig") => vec![&params["taskId"], &params["task_id"]],
            _ => Vec::new(),
        };
        let messages = if sends { seen.messages() } else { Vec::new() };
        let received = messages.iter().map(|message| &message["result"]).flat_map(|result| {
            let legacy_task = (result["kind"] == "task").then_some(&result["id"]);
            [&result["task"]["id"], &result["statusUpdate"]["taskId"]].into_iter().chain(legacy_task)
        });
        owners.check(&call, &seen, &ids(named), &ids(received));
    }
});

fn ids<'a>(values: impl IntoIterator<Item = &'a Value>) -> Vec<&'a str> {
    values.into_iter().filter_map(Value::as_str).filter(|id| !id.is_empty()).collect()
}
