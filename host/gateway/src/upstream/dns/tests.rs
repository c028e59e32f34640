//! Real gateways and toy agents on loopback, joined by records that the tests write.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use agentwicket_runtime::Settings;
use axum::extract::Request;
use axum::middleware::map_request;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::*;
use crate::commands::demo::agent::{self, Tasks};
use crate::gateway::Blueprint;

const ALICE: &str = "the-key-of-alice-0123";
const BOB: &str = "the-key-of-bob-012345";
const NAME: &str = "dns+http://agents.invalid:9001";
const PATIENCE: Duration = Duration::from_secs(30);

/// `None` makes lookups fail.
#[derive(Default)]
struct Records {
    addresses: Mutex<Option<Vec<SocketAddr>>>,
    lookups: AtomicUsize,
}

impl Resolver for Records {
    fn resolve<'a>(&'a self, host: &'a str, port: u16) -> BoxFuture<'a, io::Result<Vec<SocketAddr>>> {
        assert_eq!((host, port), ("agents.invalid", 9001));
        self.lookups.fetch_add(1, Relaxed);
        Box::pin(std::future::ready(self.addresses.lock().clone().ok_or(io::ErrorKind::TimedOut.into())))
    }
}

impl Records {
    fn of(agents: &[&Running]) -> Arc<Self> {
        Arc::new(Self { addresses: Mutex::new(Some(addresses(agents))), ..Self::default() })
    }

    /// Returns once the gateway that asks here has acted on the change.
    async fn change(&self, addresses: Option<Vec<SocketAddr>>) {
        *self.addresses.lock() = addresses;
        let before = self.lookups.load(Relaxed);
        until(async || self.lookups.load(Relaxed) >= before + 2).await;
    }
}

struct Running {
    address: SocketAddr,
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Running {
    async fn agent(name: &str, tasks: &Tasks) -> Self {
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, (stop, stopped)) = (socket.local_addr().unwrap(), oneshot::channel());
        let check_host = |request: Request| async move {
            assert_eq!(request.headers()["host"], "agents.invalid:9001");
            request
        };
        let routes = agent::router(name, "http://agents.invalid:9001", tasks.clone()).layer(map_request(check_host));
        let serving = axum::serve(socket, routes).with_graceful_shutdown(async { stopped.await.unwrap_or(()) });
        Self { address, stop, task: tokio::spawn(async { serving.await.unwrap() }) }
    }

    async fn gateway(records: &Arc<Records>, state: &str, settle: Duration) -> Self {
        Self::gateway_to(json!({"upstreams": [NAME]}), records, state, settle).await
    }

    async fn gateway_to(resource: Value, records: &Arc<Records>, state: &str, settle: Duration) -> Self {
        let settings = Settings::from_value(json!({
            "listen": "127.0.0.1:0",
            "state": state,
            "auth": {"api_keys": [{"key": ALICE, "principal": "alice"}, {"key": BOB, "principal": "bob"}]},
            "resources": [resource],
        }));
        let mut blueprint = Blueprint::new(settings).unwrap();
        blueprint.dns = Dns { resolver: records.clone(), refresh: Duration::from_millis(10), settle, linger: PATIENCE };
        let (server, (stop, stopped)) = (blueprint.bind().await.unwrap(), oneshot::channel());
        let address = server.url().trim_start_matches("http://").parse().unwrap();
        Self { address, stop, task: tokio::spawn(server.run(async { stopped.await.unwrap_or(()) })) }
    }

    async fn stop(self) {
        drop(self.stop);
        self.task.await.unwrap();
    }
}

fn addresses(servers: &[&Running]) -> Vec<SocketAddr> {
    servers.iter().map(|server| server.address).collect()
}

async fn until(mut condition: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !condition().await {
        assert!(started.elapsed() < PATIENCE, "gave up waiting");
        sleep(Duration::from_millis(5)).await;
    }
}

/// Sends a message. `None` is a failure that a client would retry.
async fn send(gateway: SocketAddr, key: &str, task: Option<&str>) -> Option<Value> {
    static MESSAGES: AtomicUsize = AtomicUsize::new(0);
    let id = MESSAGES.fetch_add(1, Relaxed).to_string();
    let message = json!({"messageId": id, "taskId": task.unwrap_or(""), "role": "ROLE_USER", "parts": [{"text": "x"}]});
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}});
    let request = hyper::Request::post("/").header("host", "localhost").header("x-api-key", key);
    let request = request.header("content-type", "application/json").header("a2a-version", "1.0");
    let stream = TokioIo::new(TcpStream::connect(gateway).await.ok()?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await.ok()?;
    tokio::spawn(connection);
    let response = sender.send_request(request.body(Full::new(Bytes::from(call.to_string()))).unwrap()).await.ok()?;
    if [502, 503].contains(&response.status().as_u16()) {
        return None;
    }
    Some(serde_json::from_slice(&response.collect().await.ok()?.to_bytes()).unwrap())
}

/// The task in a reply, and the replica that answered.
fn read(reply: &Value) -> (String, String) {
    let task = &reply["result"]["task"];
    let text = task["status"]["message"]["parts"][0]["text"].as_str().unwrap_or_else(|| panic!("no task in {reply}"));
    (task["id"].as_str().unwrap().into(), text.split([' ', ':']).nth(1).unwrap().into())
}

async fn start_tasks(gateway: &Running) -> Vec<(String, String)> {
    let replies = join_all((0..40).map(|_| send(gateway.address, ALICE, None))).await;
    replies.iter().map(|reply| read(reply.as_ref().unwrap())).collect()
}

async fn replicas_in_use(gateway: &Running) -> String {
    BTreeSet::from_iter(start_tasks(gateway).await.into_iter().map(|(_, replica)| replica)).into_iter().collect()
}

#[tokio::test]
async fn failed_and_empty_lookups_keep_the_last_set() {
    let (a, b) = (Running::agent("a", &Tasks::default()).await, Running::agent("b", &Tasks::default()).await);
    let records = Arc::new(Records::default());
    let gateway = Running::gateway(&records, "memory", PATIENCE).await;
    assert_eq!(send(gateway.address, ALICE, None).await, None);
    for answer in [Some(addresses(&[&a, &b])), None, Some(Vec::new())] {
        records.change(answer).await;
        assert_eq!(replicas_in_use(&gateway).await, "ab");
    }
}

#[tokio::test]
async fn a_new_address_waits_for_work_until_it_is_needed() {
    let (a, b) = (Running::agent("a", &Tasks::default()).await, Running::agent("b", &Tasks::default()).await);
    let records = Records::of(&[&a]);
    let gateway = Running::gateway(&records, "memory", PATIENCE).await;
    records.change(Some(addresses(&[&a, &b]))).await;
    assert_eq!(replicas_in_use(&gateway).await, "a");
    records.change(Some(addresses(&[&b]))).await;
    assert_eq!(replicas_in_use(&gateway).await, "b");
}

#[tokio::test]
async fn an_address_that_left_keeps_its_tasks_while_it_answers() {
    let tasks = Tasks::default();
    let (a, b) = (Running::agent("a", &tasks).await, Running::agent("b", &tasks).await);
    let records = Records::of(&[&a]);
    let gateway = Running::gateway(&records, "memory", Duration::ZERO).await;
    let started = start_tasks(&gateway).await;
    let (early, late) = (Some(&*started[0].0), Some(&*started[1].0));

    records.change(Some(addresses(&[&b]))).await;
    assert_eq!(read(&send(gateway.address, ALICE, early).await.unwrap()).1, "a");
    a.stop().await;
    records.change(Some(addresses(&[&b]))).await;
    assert_eq!(send(gateway.address, BOB, late).await.unwrap()["error"]["code"], -32001);
    assert_eq!(read(&send(gateway.address, ALICE, late).await.unwrap()).1, "b");
}

#[tokio::test]
async fn a_task_waits_for_the_first_lookup_of_its_upstream() {
    let tasks = Tasks::default();
    let (a, b) = (Running::agent("a", &tasks).await, Running::agent("b", &tasks).await);
    let folder = tempfile::tempdir().unwrap();
    let state = format!("sqlite:{}/ledger.db", folder.path().display());
    let informed = Running::gateway(&Records::of(&[&a]), &state, PATIENCE).await;
    let (task, _) = read(&send(informed.address, ALICE, None).await.unwrap());

    let records = Arc::new(Records::default());
    let both = json!({"upstreams": [NAME, format!("http://{}", b.address)], "upstream_host": "agents.invalid:9001"});
    let gateway = Running::gateway_to(both, &records, &state, PATIENCE).await;
    assert_eq!(send(gateway.address, ALICE, Some(&task)).await, None);
    assert_eq!(send(gateway.address, BOB, Some(&task)).await.unwrap()["error"]["code"], -32001);
    assert_eq!(replicas_in_use(&gateway).await, "b");
    records.change(Some(addresses(&[&a]))).await;
    assert_eq!(read(&send(gateway.address, ALICE, Some(&task)).await.unwrap()).1, "a");
}

#[derive(Default)]
struct Load {
    gateways: Mutex<Vec<SocketAddr>>,
    stopped_replicas: Mutex<BTreeSet<String>>,
    turns: AtomicUsize,
    conversations: AtomicUsize,
    is_over: AtomicBool,
}

impl Load {
    /// Each try goes to the next gateway.
    async fn send(&self, key: &str, task: Option<&str>) -> Value {
        for _ in 0..3000 {
            let gateways = self.gateways.lock().clone();
            if let Some(reply) = send(gateways[self.turns.fetch_add(1, Relaxed) % gateways.len()], key, task).await {
                return reply;
            }
            sleep(Duration::from_millis(10)).await;
        }
        panic!("the gateways never recovered");
    }

    /// Keeps some conversations open, so that they outlive replicas and gateways.
    async fn converse(self: Arc<Self>, owner: &str, stranger: &str) {
        let mut open = std::collections::VecDeque::new();
        while !self.is_over.load(Relaxed) || !open.is_empty() {
            while open.len() < 8 && !self.is_over.load(Relaxed) {
                open.push_back(read(&self.send(owner, None).await));
            }
            let Some((task, asker)) = open.pop_front() else { break };
            assert_eq!(self.send(stranger, Some(&task)).await["error"]["code"], -32001);
            let (_, answerer) = read(&self.send(owner, Some(&task)).await);
            let may_move = self.stopped_replicas.lock().contains(&asker);
            assert!(answerer == asker || may_move, "{task} went from {asker}, which lives, to {answerer}");
            self.conversations.fetch_add(1, Relaxed);
        }
    }

    async fn go_on(&self) {
        let before = self.conversations.load(Relaxed);
        until(async || self.conversations.load(Relaxed) >= before + 12).await;
    }
}

/// Replaces every replica under load, and with them each gateway if there are several.
async fn roll_out(state: &str, gateway_count: usize) {
    let tasks = Tasks::default();
    let mut agents = vec![Running::agent("0", &tasks).await, Running::agent("1", &tasks).await];
    let listed = |agents: &[Running]| Some(agents.iter().map(|agent| agent.address).collect::<Vec<_>>());
    // Each gateway has its own view of the records, and hears of a change after the one before it.
    let views: Vec<_> = (0..gateway_count).map(|_| Records::of(&[&agents[0], &agents[1]])).collect();
    let start_gateway = |index: usize| Running::gateway(&views[index], state, Duration::from_secs(2));
    let mut gateways = Vec::new();
    for index in 0..gateway_count {
        gateways.push(start_gateway(index).await);
    }
    let load = Arc::new(Load { gateways: Mutex::new(listed(&gateways).unwrap()), ..Load::default() });
    let callers = [(ALICE, BOB), (BOB, ALICE), (ALICE, BOB), (BOB, ALICE)];
    let callers = callers.map(|(owner, stranger)| tokio::spawn(load.clone().converse(owner, stranger)));

    for round in 0..3 {
        load.go_on().await;
        agents.push(Running::agent(&(round + 2).to_string(), &tasks).await);
        for view in &views {
            view.change(listed(&agents)).await;
        }
        let old = agents.remove(0);
        for view in &views {
            view.change(listed(&agents)).await;
        }
        load.go_on().await;
        load.stopped_replicas.lock().insert(round.to_string());
        old.stop().await;

        if gateway_count > 1 {
            let index = round % gateway_count;
            let old = std::mem::replace(&mut gateways[index], start_gateway(index).await);
            *load.gateways.lock() = listed(&gateways).unwrap();
            old.stop().await;
        }
    }
    load.go_on().await;
    load.is_over.store(true, Relaxed);
    for caller in callers {
        caller.await.unwrap();
    }
}

#[tokio::test]
async fn a_rollout_of_replicas_loses_no_conversation() {
    roll_out("memory", 1).await;
}

#[tokio::test]
async fn a_rollout_of_replicas_and_of_three_gateways_on_valkey_loses_no_conversation() {
    let valkey = agentwicket_tests::valkey::Server::start(&[]);
    roll_out(&valkey.url(), 3).await;
}
