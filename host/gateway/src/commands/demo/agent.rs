//! A toy agent that asks for a name and then greets it, over JSON-RPC in A2A 1.0 and 0.3.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::{Stream, StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::sleep;

/// What to try, with `{url}` for the gateway.
pub const TOUR: &str = include_str!("tour.txt");
const MAX_TASKS: usize = 100_000;
const PAUSE: Duration = Duration::from_millis(300);
const WAITING: &str = "input-required";

/// A task store, which replicas may share.
pub type Tasks = Arc<Mutex<BTreeMap<String, watch::Sender<Task>>>>;
type Error = (i32, &'static str);

#[derive(Clone, Debug)]
pub struct Task {
    id: String,
    context: String,
    /// As 0.3 writes it.
    state: &'static str,
    text: String,
}

#[derive(Clone)]
struct Agent {
    name: String,
    tasks: Tasks,
}

pub fn router(name: &str, url: &str, tasks: Tasks) -> Router {
    let interface = |version| json!({"url": url, "protocolBinding": "JSONRPC", "protocolVersion": version});
    let card = Json(json!({
        "name": "Greeter",
        "description": "Asks for your name, and greets you.",
        "version": "1.0.0",
        "supportedInterfaces": [interface("1.0"), interface("0.3")],
        "url": url,
        "preferredTransport": "JSONRPC",
        "protocolVersion": "0.3.0",
        "capabilities": {"streaming": true},
        "defaultInputModes": ["text/plain"],
        "defaultOutputModes": ["text/plain"],
        "skills": [{"id": "greet", "name": "Greet", "description": "Greets you by name.", "tags": ["demo"]}],
    }));
    Router::new()
        .route("/", post(call))
        .route("/.well-known/agent-card.json", get(card))
        .layer(DefaultBodyLimit::disable())
        .with_state(Agent { name: name.into(), tasks })
}

async fn call(State(agent): State<Agent>, Json(call): Json<Value>) -> Response {
    let method = call["method"].as_str().unwrap_or_default();
    let writer = Writer { id: call["id"].clone(), is_legacy: method.contains('/') };
    agent.perform(method, &call["params"], writer.clone()).unwrap_or_else(|(code, message)| {
        line(&json!({"jsonrpc": "2.0", "id": writer.id, "error": {"code": code, "message": message}}))
    })
}

impl Agent {
    fn perform(&self, method: &str, params: &Value, writer: Writer) -> Result<Response, Error> {
        let result = match method {
            "SendMessage" | "message/send" => {
                writer.event("task", "task", writer.task(&self.take(&params["message"])?))
            }
            "SendStreamingMessage" | "message/stream" => {
                let task = self.take(&params["message"])?;
                let working = |text: &str| Task { state: "working", text: text.into(), ..task.clone() };
                let steps = stream::iter([working("Reading..."), working("Thinking..."), task.clone()]);
                return Ok(writer.stream(steps.then(|step| async {
                    sleep(PAUSE).await;
                    step
                })));
            }
            "SubscribeToTask" | "tasks/resubscribe" => {
                let mut changes = self.find(&params["id"])?.subscribe();
                let now = Some(changes.borrow_and_update().clone()).filter(|task| task.state == WAITING);
                let now = now.ok_or((-32004, "The task is over"))?;
                let last = async move {
                    changes.changed().await.ok();
                    Task::clone(&changes.borrow())
                };
                return Ok(writer.stream(stream::iter([now]).chain(stream::once(last))));
            }
            "GetTask" | "tasks/get" => writer.task(&self.find(&params["id"])?.borrow()),
            "CancelTask" | "tasks/cancel" => {
                writer.task(&self.end(&params["id"], "canceled", "Goodbye.")?.ok_or((-32002, "The task is over"))?)
            }
            _ => return Err((-32004, "The toy agent does not do this")),
        };
        Ok(line(&writer.reply(result)))
    }

    fn take(&self, message: &Value) -> Result<Task, Error> {
        let given = |field: &str| message[field].as_str().filter(|text| !text.is_empty());
        if given("taskId").is_some() {
            let greeting = format!("Hello, {}!", message["parts"][0]["text"].as_str().unwrap_or("stranger"));
            return self.end(&message["taskId"], "completed", &greeting)?.ok_or((-32004, "The task is over"));
        }
        // IDs that can be foretold let the tour be printed beforehand. A real agent's are random.
        let seed = given("messageId").unwrap_or_default();
        let task = Task {
            id: format!("task-{seed}"),
            context: given("contextId").map_or(format!("context-{seed}"), String::from),
            state: WAITING,
            text: self.say("What is your name?"),
        };
        let mut tasks = self.tasks.lock();
        if tasks.len() >= MAX_TASKS {
            tasks.pop_first();
        }
        tasks.insert(task.id.clone(), watch::Sender::new(task.clone()));
        Ok(task)
    }

    fn find(&self, id: &Value) -> Result<watch::Sender<Task>, Error> {
        self.tasks.lock().get(id.as_str().unwrap_or_default()).cloned().ok_or((-32001, "Task not found"))
    }

    /// `None` if the task was over already.
    fn end(&self, id: &Value, state: &'static str, text: &str) -> Result<Option<Task>, Error> {
        let mut ended = None;
        self.find(id)?.send_if_modified(|task| {
            if task.state == WAITING {
                (task.state, task.text) = (state, self.say(text));
                ended = Some(task.clone());
            }
            ended.is_some()
        });
        Ok(ended)
    }

    fn say(&self, text: &str) -> String {
        format!("replica {}: {text}", self.name)
    }
}

/// Writes replies in the version that the call was in.
#[derive(Clone)]
struct Writer {
    id: Value,
    is_legacy: bool,
}

impl Writer {
    fn reply(&self, result: Value) -> Value {
        json!({"jsonrpc": "2.0", "id": self.id, "result": result})
    }

    fn stream(self, steps: impl Stream<Item = Task> + Send + 'static) -> Response {
        let events = steps.enumerate().map(move |(index, task)| {
            let result =
                if index == 0 { self.event("task", "task", self.task(&task)) } else { self.status_update(&task) };
            Ok::<_, Infallible>(Event::default().data(self.reply(result).to_string()))
        });
        Sse::new(events).into_response()
    }

    fn event(&self, key: &str, kind: &str, mut value: Value) -> Value {
        if !self.is_legacy {
            return json!({key: value});
        }
        value["kind"] = kind.into();
        value
    }

    fn task(&self, task: &Task) -> Value {
        let value = json!({"id": task.id, "contextId": task.context, "status": self.status(task)});
        if self.is_legacy { self.event("task", "task", value) } else { value }
    }

    fn status_update(&self, task: &Task) -> Value {
        let mut value = json!({"taskId": task.id, "contextId": task.context, "status": self.status(task)});
        if self.is_legacy {
            value["final"] = (task.state != "working").into();
        }
        self.event("statusUpdate", "status-update", value)
    }

    fn status(&self, Task { id, state, text, .. }: &Task) -> Value {
        let id = format!("{id}-{state}");
        if self.is_legacy {
            let parts = json!([{"kind": "text", "text": text}]);
            return json!({"state": state, "message": {"kind": "message", "messageId": id, "role": "agent", "parts": parts}});
        }
        let state = format!("TASK_STATE_{}", state.to_uppercase().replace('-', "_"));
        json!({"state": state, "message": {"messageId": id, "role": "ROLE_AGENT", "parts": [{"text": text}]}})
    }
}

/// The line break keeps a shell's prompt off the end of what curl prints.
fn line(body: &Value) -> Response {
    ([(CONTENT_TYPE, "application/json")], format!("{body}\n")).into_response()
}
