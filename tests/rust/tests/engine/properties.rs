//! Key order and chunk sizes change nothing, and no input or order of events panics.

use agentwicket_core::ledger::{Answer, MemoryLedger};
use agentwicket_core::{Engine, Event, Fetched, Header, Identity, RequestHead, Start, Step};
use agentwicket_tests::{Native, Subject, WHOLE};
use rand::prelude::*;
use serde_json::{Value, json};

use crate::{call, config, host};

fn pick<'a>(random: &mut StdRng, words: &'a str) -> &'a str {
    words.split_whitespace().choose(random).unwrap()
}

/// JSON whose keys may repeat.
enum Node {
    Text(String),
    Object(Vec<(String, Node)>),
}

impl Node {
    /// `value`, with now and then a member added, dropped or given another type.
    fn mutated(value: &Value, random: &mut StdRng) -> Self {
        let other =
            |random: &mut StdRng| Self::Text(pick(random, r#"null "" "t1" "t2" 7 [] ["t3"] {} "\ud800" true"#).into());
        let Some(fields) = value.as_object() else {
            return if random.random_ratio(1, 20) { other(random) } else { Self::Text(value.to_string()) };
        };
        let mut members: Vec<_> =
            fields.iter().map(|(key, value)| (key.clone(), Self::mutated(value, random))).collect();
        members.retain(|_| random.random_ratio(29, 30));
        while random.random_ratio(1, 5) {
            let key =
                pick(random, "id taskId task_id TaskId contextId context_id tenant url method referenceTaskIds x y X");
            members.push((key.into(), other(random)));
        }
        Self::Object(members)
    }

    fn shuffled(&self, random: &mut StdRng) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Object(members) => {
                let mut members: Vec<_> =
                    members.iter().map(|(key, it)| format!(r#""{key}":{}"#, it.shuffled(random))).collect();
                members.shuffle(random);
                format!("{{{}}}", members.join(pick(random, ", ,\t")))
            }
        }
    }
}

fn request(random: &mut StdRng) -> Node {
    let method = pick(
        random,
        "SendMessage SendStreamingMessage GetTask ListTasks CreateTaskPushNotificationConfig message/send",
    );
    let (message, url) = (crate::message(json!({"contextId": "c1"})), "https://hooks.example.com/é");
    let params = match method {
        "GetTask" => json!({"id": "t1"}),
        "ListTasks" => json!({"contextId": "c1", "pageSize": 5}),
        "CreateTaskPushNotificationConfig" => json!({"taskId": "t1", "url": url}),
        _ => json!({"message": message, "configuration": {"taskPushNotificationConfig": {"url": url}}}),
    };
    Node::mutated(&json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), random)
}

fn reply(random: &mut StdRng) -> Node {
    let status = json!({"state": "working", "message": {"taskId": "t9"}});
    let results = [
        json!({"task": {"id": "t1", "contextId": "c1", "status": status}}),
        json!({"kind": "status-update", "taskId": "t1", "contextId": "c1", "status": status}),
    ];
    Node::mutated(&json!({"jsonrpc": "2.0", "id": 1, "result": results.choose(random)}), random)
}

fn damaged(text: &str, random: &mut StdRng) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    while !bytes.is_empty() && random.random_ratio(1, 3) {
        let at = random.random_range(0..bytes.len());
        match random.random_range(0..4) {
            0 => bytes[at] = random.random(),
            1 => bytes.insert(at, *b"{}[]\",:\\\r\n/%".choose(random).unwrap()),
            2 => drop(bytes.remove(at)),
            _ => bytes.truncate(at),
        }
    }
    bytes
}

#[test]
fn key_order_never_changes_a_decision() {
    let (mut random, mut host, mut valid) = (StdRng::seed_from_u64(1), host("none", json!({})), 0);
    for _ in 0..3000 {
        let request = request(&mut random);
        let bodies = [(); 2].map(|()| request.shuffled(&mut random));
        let [mut first, mut second] = bodies.each_ref().map(|body| host.inspect(&json!({"body": body})));
        if first["valid"] == true {
            valid += 1;
        } else {
            // Of several faults, the message names the first.
            (first, second) = (first["reason"].take(), second["reason"].take());
        }
        assert_eq!(first, second, "{bodies:#?}");
    }
    assert!((500..2500).contains(&valid), "{valid} were valid");
}

#[test]
fn chunk_sizes_never_change_an_exchange() {
    let mut random = StdRng::seed_from_u64(2);
    for _ in 0..400 {
        let body =
            String::from_utf8_lossy(&damaged(&request(&mut random).shuffled(&mut random), &mut random)).into_owned();
        let reply = reply(&mut random).shuffled(&mut random);
        let event = format!("data: {reply}{0}{0}", ["\n", "\r", "\r\n"].choose(&mut random).unwrap());
        let response = if random.random() { json!({"body": reply}) } else { json!({"stream": [{"raw": event}]}) };
        let (auth, call) = (pick(&mut random, "none external"), call(json!({"body": body, "upstream": [response]})));
        let [whole, split] = [WHOLE, random.random_range(1..70)].map(|size| {
            let mut host = host(auth, json!({}));
            host.chunk_size = size;
            let mut seen = host.exchange(&call);
            // A refusal does not wait for the rest of the body.
            seen["summary"]["request_bytes"].take();
            (seen, host.inspect(&call))
        });
        assert_eq!(whole.0, split.0, "{call}");
        assert!(whole.1["valid"] == true || whole.1["reason"] == whole.0["summary"]["reason"], "{call}");
    }
}

fn target(random: &mut StdRng) -> String {
    let pieces =
        "/ /tasks /tasks/t1 /v1 :cancel :subscribe /message:send /pushNotificationConfigs /card % %2F é .. ? & = id
        /.well-known/agent-card.json ?pageToken=WyJ0IiwxXQ ?A2A-Version=1.0 ?pageSize=1";
    let base = pick(random, "/rest /rest /rest é /");
    (0..random.random_range(0..4)).fold(base.into(), |path: String, _| path + pick(random, pieces))
}

fn headers(random: &mut StdRng) -> Vec<(&'static str, Vec<u8>)> {
    let mut lines = vec![("content-type", b"application/json".into()), ("a2a-version", b"1.0".into())];
    while random.random_ratio(1, 4) {
        let name = pick(
            random,
            "host origin content-type content-length content-encoding A2A-Version x-agentwicket-on-behalf-of",
        );
        let value = pick(random, "gzip text/event-stream [::1]:80 http://a 0.3 99999999999999999999 a;charset=");
        lines.insert(0, (name, damaged(value, random)));
    }
    lines
}

#[test]
fn no_request_or_order_of_events_panics_and_a_client_gets_one_response() {
    let mut random = StdRng::seed_from_u64(3);
    let random = &mut random;
    let settings = json!({"upstreams": ["http://a", "http://b/x"], "max_response_bytes": 400});
    let mut subjects =
        ["none", "external"].map(|auth| Native::compile(&config(auth, settings.clone()).to_string()).unwrap());
    let caller = Identity::Verified(agentwicket_core::Caller::new("idp", "acme", "alice").into());
    let (mut ledger, mut relayed) = (MemoryLedger::new(50, 1), 0);
    for _ in 0..6000 {
        let subject = subjects.choose_mut(random).unwrap();
        let (method, target) = match random.random() {
            true => ("POST", "/".into()),
            false => (pick(random, "GET GET POST DELETE OPTIONS HEAD"), target(random)),
        };
        let lines = headers(random);
        let lines: Vec<Header<'_>> = lines.iter().map(|(name, value)| (*name, &**value)).collect();
        let head = RequestHead { method, target: &target, headers: &lines };
        let body = if method == "POST" { damaged(&request(random).shuffled(random), random) } else { Vec::new() };
        subject.inspect(Some(&head), &body);

        let mut start = Start::new(head, *[0, 5000, u64::MAX].choose(random).unwrap(), random.random());
        (start.identity, start.can_fetch) = (caller.clone(), random.random());
        let (mut exchange, mut step) = subject.begin(start);
        let (mut unread, mut heads) = (Some(&*body), 0);
        for _ in 0..40 {
            heads += usize::from(matches!(step, Step::Reply { .. } | Step::Respond(_)));
            assert!(heads == 1 || heads == 0 && !matches!(step, Step::Emit(_)), "{step:?} after {heads} heads");
            relayed += usize::from(matches!(step, Step::Emit(_)));
            let text = reply(random).shuffled(random);
            let framed = [text.clone(), format!("data: {text}\n\n"), "\u{feff}".into()];
            let chunk = damaged(framed.choose(random).unwrap(), random);
            let kinds: [&[Header<'_>]; 2] = [&lines, &[("content-type", b"text/event-stream")]];
            let status = *[200, 200, 200, 200, 204, 302, 404, 500].choose(random).unwrap();
            let response = Event::ResponseHead { status, headers: kinds.choose(random).unwrap() };
            let fetched = Some(Fetched { status, encoding: None, body: chunk.clone().into() });
            let event = match step {
                Step::Finish { .. } => break,
                _ if random.random_ratio(1, 8) => {
                    let any = [
                        Event::RequestChunk(&body),
                        Event::RequestEnd,
                        Event::Admitted,
                        Event::Busy,
                        Event::Consulted(vec![Answer::Missing; random.random_range(0..3)]),
                        Event::LedgerFailed,
                        Event::Unreachable,
                        response,
                        Event::ResponseChunk(chunk.into()),
                        Event::ResponseEnd,
                        Event::UpstreamFailed,
                        Event::Fetched(vec![fetched; random.random_range(0..3)]),
                        Event::Sent,
                        Event::TimedOut,
                        Event::ClientLeft,
                        Event::Draining,
                        Event::Overloaded,
                    ];
                    any.into_iter().choose(random).unwrap()
                }
                Step::ReadRequest { .. } => unread.take().map_or(Event::RequestEnd, Event::RequestChunk),
                Step::Admit(_) => Event::Admitted,
                Step::Consult(consult) => Event::Consulted(ledger.consult(consult, 0)),
                Step::Forward(_) => response,
                Step::ReadResponse { .. } if random.random_ratio(1, 3) => Event::ResponseEnd,
                Step::ReadResponse { .. } => Event::ResponseChunk(chunk.into()),
                Step::Fetch { requests, .. } => Event::Fetched(vec![fetched; requests.len()]),
                _ => Event::Sent,
            };
            step = subject.advance(&mut exchange, event, *[0, 5000, u64::MAX].choose(random).unwrap());
        }
        subject.summary(&exchange);
    }
    assert!(relayed > 100, "only {relayed} chunks were relayed");
}

#[test]
fn no_config_panics() {
    let mut random = StdRng::seed_from_u64(4);
    let fields = "name path upstreams upstream_host rpc_path rest_path a2a_versions extra_methods attributes retention
        allowed_origins webhook_allowlist timeout_seconds keep_alive_seconds max_request_bytes max_depth max_values";
    let texts =
        "/ /a/ http://a:1/é dns+http://[::1] http://[a-]*:*/[!b] params.a[0].b params.message params.id id a..b [] 1.0";
    let mut accepted = 0;
    for _ in 0..1500 {
        let text = String::from_utf8_lossy(&damaged(pick(&mut random, texts), &mut random)).into_owned();
        let values = json!([text, [text], {"x": text, "y": "params.a"}, 0, 1, -1, u32::MAX, u64::MAX, 1e300, null, []]);
        let resource = json!({pick(&mut random, fields): values.as_array().unwrap().choose(&mut random)});
        match Engine::from_json(&json!({"resources": [resource]}).to_string()) {
            Ok(engine) => {
                engine.inspect(None, request(&mut random).shuffled(&mut random).as_bytes());
                accepted += 1;
            }
            Err(error) => assert!(error.field().starts_with("resources[0]."), "{error}"),
        }
    }
    assert!(accepted > 100, "only {accepted} configs were accepted");
}
