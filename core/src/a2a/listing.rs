//! `ListTasks` answered from the ledger: page through the caller's tasks there, and fetch each from its replica.
//!
//! Pages follow the order in which tasks were created, newest first, which no update can disturb. Within a page the
//! most recently updated task comes first, as section 3.1.4 asks.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bytes::Bytes;
use chrono::{DateTime, FixedOffset};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::operations::{GET_TASK, LIST_TASKS, Operation as Method};
use super::params::LIST_PARAMETERS;
use super::reply::state_named;
use crate::decision::{Binding, Decision};
use crate::http::url_component;
use crate::json::object;
use crate::jsonrpc;
use crate::ledger::{Answer, ListedTask, Operation};
use crate::refusal::{Reason, Refusal, code};

/// How many tasks are fetched at once, and for one page at most.
const BATCH: usize = 32;
const MAX_FETCHES: usize = 1000;

type Object<'a> = BTreeMap<String, &'a RawValue>;
/// When a task was last updated, and its text.
type Selected = (Option<DateTime<FixedOffset>>, String);

/// The parameters as the client wrote them, in the order of [`LIST_PARAMETERS`].
#[derive(Clone, Debug, Default)]
pub(crate) struct ListParameters([Option<String>; 6]);

impl ListParameters {
    pub const NONE: Self = Self([const { None }; 6]);

    pub(super) fn set(&mut self, index: u8, text: String) {
        if let Some(slot) = self.0.get_mut(usize::from(index)) {
            *slot = Some(text);
        }
    }

    pub fn page_token(&self) -> Option<&str> {
        self.0[2].as_deref()
    }
}

/// A 1.0 call that the engine makes itself, in the binding that the client used.
pub(crate) struct Call {
    pub method: &'static str,
    /// What follows the endpoint's path.
    pub suffix: String,
    pub body: Vec<u8>,
}

impl Call {
    fn new(decision: &Decision<'_>, method: &Method, task: Option<&str>, mut params: Map<String, Value>) -> Self {
        let tenant = decision.rare().tenant.as_deref();
        if decision.binding == Some(Binding::JsonRpc) {
            params.extend(
                [("id", task), ("tenant", tenant)]
                    .into_iter()
                    .filter_map(|(key, text)| Some((key.into(), text?.into()))),
            );
            let id = decision.request_id().unwrap_or("0");
            let body =
                format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{}","params":{}}}"#, method.name, Value::from(params));
            return Self { method: "POST", suffix: String::new(), body: body.into() };
        }
        let mut suffix = tenant.map(|tenant| format!("/{}", url_component(tenant))).unwrap_or_default();
        suffix += &method.rest.1.replace('*', &url_component(task.unwrap_or_default()));
        for (index, (name, value)) in params.iter().enumerate() {
            let text = value.as_str().map_or_else(|| value.to_string(), String::from);
            suffix += &format!("{}{name}={}", if index == 0 { '?' } else { '&' }, url_component(&text));
        }
        Self { method: "GET", suffix, body: Vec::new() }
    }

    /// The client's own `ListTasks`, with the backend's page token in place of the one that stood in for it.
    pub fn list_from(decision: &Decision<'_>, page_token: &str) -> Self {
        let mut parameters = decision.rare().list.clone();
        parameters.0[2] = None;
        // Numbers and booleans were kept as text.
        let typed = |text: String| serde_json::from_str(&text).unwrap_or(Value::String(text));
        let given =
            LIST_PARAMETERS.into_iter().zip(parameters.0).filter_map(|(name, text)| Some((name.into(), typed(text?))));
        let mut params = object(given);
        params.insert(LIST_PARAMETERS[2].into(), page_token.into());
        params.extend(decision.context_id().map(|context| ("contextId".into(), context.into())));
        Self::new(decision, &LIST_TASKS, None, params)
    }
}

/// What a listing needs next.
pub(crate) enum Progress {
    Consult(Operation),
    /// Each task's replica, and the call that fetches it.
    Fetch(Vec<(ListedTask, Call)>),
    /// The whole response body.
    Done(Vec<u8>),
}

/// A place in the caller's own listing. As a page token it tells nothing of anyone else.
#[derive(Clone, Debug, Default)]
struct Position {
    after: Option<String>,
    /// How many tasks before it the filters passed over, or the agent no longer has.
    passed_over: u64,
}

#[derive(Debug)]
pub(crate) struct Listing {
    state: Option<&'static str>,
    updated_since: Option<DateTime<FixedOffset>>,
    page_size: usize,
    history_length: Option<u32>,
    include_artifacts: bool,
    max_bytes: usize,

    scanned: Position,
    fetches: usize,
    in_ledger: u64,
    batch: Vec<String>,
    page: Vec<Selected>,
    bytes: usize,
    /// Where the next page starts, once a task is known that did not fit on this one.
    next_page: Option<Position>,
}

impl Listing {
    pub fn new(decision: &Decision<'_>, max_bytes: usize) -> Result<Self, Refusal> {
        fn parse<T>(text: Option<String>, rule: &str, read: impl Fn(&str) -> Option<T>) -> Result<Option<T>, Refusal> {
            text.map(|text| read(&text).ok_or_else(|| Refusal::new(Reason::InvalidParams, rule.to_string())))
                .transpose()
        }
        let [status, page_size, token, history, since, artifacts] = decision.rare().list.clone().0;
        let whole = |text: &str| text.strip_suffix(".0").unwrap_or(text).parse::<u32>().ok();
        let size = |text: &str| whole(text).filter(|size| (1..=100).contains(size));
        let time = |text: &str| DateTime::parse_from_rfc3339(text).ok();
        let state = parse(status, "status must be a task state", |text| state_named(text.as_bytes()))?;
        let boolean = |text: &str| text.to_ascii_lowercase().parse().ok();
        Ok(Self {
            state: state.filter(|&state| state != "unknown"),
            updated_since: parse(since, "statusTimestampAfter must be an RFC 3339 time", time)?,
            page_size: parse(page_size, "pageSize must be from 1 to 100", size)?.unwrap_or(50) as usize,
            history_length: parse(history, "historyLength must be a whole number, 0 or more", whole)?,
            include_artifacts: parse(artifacts, "includeArtifacts must be true or false", boolean)?.unwrap_or(false),
            max_bytes,
            scanned: parse(token, BAD_TOKEN, Position::decode)?.unwrap_or_default(),
            fetches: 0,
            in_ledger: 0,
            batch: Vec::new(),
            page: Vec::new(),
            bytes: 0,
            next_page: None,
        })
    }

    pub fn held_bytes(&self) -> usize {
        self.bytes
    }

    pub fn consult(&self, decision: &Decision<'_>) -> Progress {
        // One task beyond the page shows whether there is another page.
        let wanted = if self.is_filtered() { BATCH } else { BATCH.min(self.page_size + 1 - self.page.len()) };
        let context = decision.context_id().map(String::from);
        Progress::Consult(Operation::ListTasks { context, after: self.scanned.after.clone(), limit: wanted as u32 })
    }

    pub fn listed(&mut self, decision: &Decision<'_>, answer: Option<Answer>) -> Result<Progress, Refusal> {
        let Some(Answer::Tasks { tasks, total }) = answer else {
            return Err(Refusal::new(Reason::InvalidParams, BAD_TOKEN));
        };
        self.in_ledger = total;
        if tasks.is_empty() {
            return Ok(self.finish(decision));
        }
        self.batch = tasks.iter().map(|task| task.id.clone()).collect();
        // Past the page, tasks are fetched only to be counted.
        let history_length = if self.next_page.is_some() { Some(0) } else { self.history_length };
        let params: Map<_, _> = object(history_length.map(|length| (LIST_PARAMETERS[3].into(), length.into())));
        let fetch = |task: ListedTask| {
            let call = Call::new(decision, &GET_TASK, Some(&task.id), params.clone());
            (task, call)
        };
        Ok(Progress::Fetch(tasks.into_iter().map(fetch).collect()))
    }

    /// Takes the status and body that each task's fetch gave.
    pub fn fetched(&mut self, decision: &Decision<'_>, replies: &[(u16, Bytes)]) -> Result<Progress, Refusal> {
        for (id, (status, body)) in core::mem::take(&mut self.batch).into_iter().zip(replies) {
            let task = fetched_task(decision, *status, body).ok_or_else(|| {
                Refusal::new(
                    Reason::InvalidResponse,
                    format!("a replica answered a fetch of one of the tasks badly, with HTTP {status}"),
                )
            })?;
            match task.map(|task| self.select(&id, task)).transpose()?.flatten() {
                None => self.scanned.passed_over += 1,
                Some(_) if self.next_page.is_some() => {}
                Some((_, text))
                    if self.page.len() == self.page_size
                        || self.bytes > 0 && self.bytes + text.len() > self.max_bytes =>
                {
                    self.next_page = Some(self.scanned.clone());
                }
                Some(entry) => {
                    self.bytes += entry.1.len();
                    self.page.push(entry);
                }
            }
            self.scanned.after = Some(id);
            self.fetches += 1;
        }
        if self.fetches >= MAX_FETCHES {
            self.next_page.get_or_insert(self.scanned.clone());
        }
        // With a filter, only looking at every task gives the total.
        let is_done = self.next_page.is_some() && (!self.is_filtered() || self.fetches >= MAX_FETCHES);
        Ok(if is_done { self.finish(decision) } else { self.consult(decision) })
    }

    fn is_filtered(&self) -> bool {
        self.state.is_some() || self.updated_since.is_some()
    }

    /// The task, if it passes the filters.
    fn select(&self, id: &str, mut task: Object<'_>) -> Result<Option<Selected>, Refusal> {
        let member = |name: &str| {
            task.get(name).and_then(|raw| serde_json::from_str::<Value>(raw.get()).ok()).unwrap_or_default()
        };
        if member("id") != id {
            return Err(Refusal::new(
                Reason::InvalidResponse,
                "a replica answered with another task than the one asked for",
            ));
        }
        let status = member("status");
        let state = status.get("state").and_then(|state| state_named(state.to_string().trim_matches('"').as_bytes()));
        let updated =
            status.get("timestamp").and_then(Value::as_str).and_then(|time| DateTime::parse_from_rfc3339(time).ok());
        if self.state.is_some_and(|wanted| state != Some(wanted)) || updated < self.updated_since {
            return Ok(None);
        }
        if !self.include_artifacts {
            task.remove("artifacts");
        }
        Ok(serde_json::to_string(&task).ok().map(|text| (updated, text)))
    }

    fn finish(&mut self, decision: &Decision<'_>) -> Progress {
        self.page.sort_by_key(|(updated, _)| core::cmp::Reverse(*updated));
        let tasks: Vec<&str> = self.page.iter().map(|(_, text)| &**text).collect();
        let token = self.next_page.as_ref().map(Position::encode).unwrap_or_default();
        let total = self.in_ledger.saturating_sub(self.scanned.passed_over);
        Progress::Done(page_body(decision, &tasks, &token, self.page_size, total))
    }
}

const BAD_TOKEN: &str = "pageToken is not one that this listing gave; start again without it";

impl Position {
    fn encode(&self) -> String {
        URL_SAFE_NO_PAD.encode(json!([self.after, self.passed_over]).to_string())
    }

    fn decode(token: &str) -> Option<Self> {
        let (after, passed_over): (String, u32) = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(token).ok()?).ok()?;
        Some(Self { after: Some(after), passed_over: passed_over.into() })
    }
}

/// The task in a reply to `GetTask`; `Some(None)` if the agent no longer has it.
fn fetched_task<'a>(decision: &Decision<'_>, status: u16, body: &'a [u8]) -> Option<Option<Object<'a>>> {
    #[derive(Deserialize)]
    struct Response<'a> {
        #[serde(borrow)]
        result: Option<Object<'a>>,
        error: Option<Value>,
    }
    match (decision.binding, status) {
        (Some(Binding::JsonRpc), _) => match serde_json::from_slice(body).ok()? {
            Response { error: Some(error), .. } => (*error.get("code")? == code::TASK_NOT_FOUND).then_some(None),
            Response { result, .. } => result.map(Some),
        },
        (_, 404) => Some(None),
        (_, 200) => serde_json::from_slice(body).ok().map(Some),
        _ => None,
    }
}

fn page_body(decision: &Decision<'_>, tasks: &[&str], token: &str, page_size: usize, total: u64) -> Vec<u8> {
    let tasks = tasks.join(",");
    let page = format!(r#"{{"tasks":[{tasks}],"nextPageToken":"{token}","pageSize":{page_size},"totalSize":{total}}}"#);
    match decision.binding {
        Some(Binding::JsonRpc) => jsonrpc::response(decision.id.as_deref(), "result", page.as_bytes()),
        _ => page.into(),
    }
}

/// A page that the backend made, for a host that cannot fetch and so has it filtered instead.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct BackendPage<'a> {
    #[serde(borrow, default)]
    tasks: Vec<&'a RawValue>,
    #[serde(alias = "next_page_token")]
    next_page_token: Option<String>,
}

impl<'a> BackendPage<'a> {
    pub fn read(result: &'a [u8]) -> Option<Self> {
        serde_json::from_slice(result).ok()
    }

    pub fn next_page_token(&self) -> Option<&str> {
        self.next_page_token.as_deref().filter(|token| !token.is_empty())
    }

    /// One ID for each task, empty where it has none.
    pub fn task_ids(&self) -> impl Iterator<Item = String> {
        #[derive(Deserialize)]
        struct Task {
            id: String,
        }
        self.tasks.iter().map(|task| serde_json::from_str::<Task>(task.get()).map(|task| task.id).unwrap_or_default())
    }

    /// The response with only the tasks that were found to be own. The backend's total would count everyone's.
    pub fn filtered(&self, decision: &Decision<'_>, answers: &[Answer], token: &str) -> Vec<u8> {
        let own = self.tasks.iter().zip(answers).filter(|(_, answer)| matches!(answer, Answer::Found { .. }));
        let tasks: Vec<&str> = own.map(|(task, _)| task.get()).collect();
        page_body(decision, &tasks, token, tasks.len(), tasks.len() as u64)
    }
}
