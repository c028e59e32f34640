//! The ledger on Valkey or Redis. Each consult is one call of a script, which the server runs atomically.

mod connection;
pub(super) mod journal;
mod scan;
pub(super) mod shelf;

use agentwicket_core::Owner;
use agentwicket_core::ledger::{Answer, Consult, Entry, Key, ListedTask, Operation, QUOTA_WINDOW_MS};
use connection::Connection;
use redis::{Client, FromRedisValue, Script};
pub(super) use scan::Scan;

use super::record::encode_lifetime;
use super::{Import, StoreError, unknown_operation};

#[derive(Debug)]
pub(super) struct Valkey {
    connection: Connection,
    script: Script,
}

/// The arguments of `ledger.lua`: each operation's name, and then its own.
#[derive(Default)]
struct Call(Vec<String>);

impl Valkey {
    pub async fn open(client: Client) -> Result<Self, StoreError> {
        let valkey =
            Self { connection: Connection::open(client).await?, script: Script::new(include_str!("ledger.lua")) };
        // Loads the script, and shows at once if this user may not run it.
        valkey.answers(&Call::default()).await?;
        Ok(valkey)
    }

    pub async fn consult(&self, consult: Consult) -> Result<Vec<Answer>, StoreError> {
        let mut call = Call::default();
        call.scope(&consult.resource, consult.owner.as_ref());
        if consult.operations.iter().any(|operation| matches!(operation, Operation::ListTasks { .. })) {
            call.push(["sweep"]);
        }
        for operation in &consult.operations {
            match operation {
                Operation::Count { caller, limit } => {
                    call.push(["count", owner_text(caller.as_ref()), &limit.to_string(), &QUOTA_WINDOW_MS.to_string()]);
                }
                Operation::CheckRoom => call.push(["room"]),
                Operation::Lookup(key) => call.key("lookup", key),
                Operation::Claim(entry) => call.entry("claim", entry),
                Operation::Record(entry) => call.entry("record", entry),
                Operation::Forget(key) => call.key("forget", key),
                Operation::ListTasks { context, after, limit } => {
                    call.push(["list", &optional(context.as_deref()), &optional(after.as_deref()), &limit.to_string()]);
                }
                _ => return Err(unknown_operation()),
            }
        }
        let mut answers = self.answers(&call).await?;
        if answers.last() == Some(&Answer::OverQuota) {
            answers.resize(consult.operations.len(), Answer::OverQuota);
        }
        Ok(answers)
    }

    pub async fn import(&self, imports: &[Import]) -> Result<Vec<Answer>, StoreError> {
        let mut call = Call::default();
        for Import { record, is_fallback } in imports {
            call.scope(&record.resource, record.owner.as_ref());
            call.entry("import", &record.entry);
            call.push([&number(record.expires_ms), if *is_fallback { "fallback" } else { "" }]);
        }
        self.answers(&call).await
    }

    async fn answers(&self, call: &Call) -> Result<Vec<Answer>, StoreError> {
        loop {
            // The script gives way to other clients when it has many expired tasks to clear before a listing.
            if let Some(replies) = self.run::<Option<Vec<Vec<String>>>>(call).await? {
                return replies.iter().map(|reply| answer(reply).ok_or_else(unreadable)).collect();
            }
        }
    }

    async fn run<T: FromRedisValue>(&self, call: &Call) -> Result<T, StoreError> {
        let invocation = &self.script.arg(&call.0);
        self.connection.send(|mut connection| async move { invocation.invoke_async(&mut connection).await }).await
    }
}

impl Call {
    fn push<const N: usize>(&mut self, arguments: [&str; N]) {
        self.0.extend(arguments.map(String::from));
    }

    fn scope(&mut self, resource: &str, owner: Option<&Owner>) {
        self.push(["scope", &escape_resource(resource), owner_text(owner)]);
    }

    fn key(&mut self, name: &str, key: &Key) {
        self.push([name, key.kind.as_str(), &key.id]);
    }

    fn entry(&mut self, name: &str, entry: &Entry) {
        self.key(name, &entry.key);
        self.push([&entry.replica, &optional(entry.data.as_deref()), &number(encode_lifetime(entry.lifetime))]);
    }
}

fn answer(reply: &[String]) -> Option<Answer> {
    let (name, fields) = reply.split_first()?;
    Some(match (&**name, fields) {
        ("done", []) => Answer::Done,
        ("missing", []) => Answer::Missing,
        ("full", []) => Answer::Full,
        ("over", []) => Answer::OverQuota,
        ("found", [replica, data]) => {
            Answer::Found { replica: (**replica).into(), data: from_optional(data).map(Into::into) }
        }
        ("foreign", [replica]) => Answer::Foreign { replica: (**replica).into() },
        ("tasks", [total, tasks @ ..]) => {
            let task = |[id, replica]: &[String; 2]| ListedTask { id: id.clone(), replica: (**replica).into() };
            Answer::Tasks { tasks: tasks.as_chunks().0.iter().map(task).collect(), total: total.parse().ok()? }
        }
        _ => return None,
    })
}

/// A colon ends the resource's name in a key.
fn escape_resource(resource: &str) -> String {
    resource.replace('%', "%25").replace(':', "%3A")
}

fn unescape_resource(escaped: &str) -> String {
    escaped.replace("%3A", ":").replace("%25", "%")
}

fn owner_text(owner: Option<&Owner>) -> &str {
    owner.map_or("", Owner::as_str)
}

/// Text that is present, even if empty, has a mark before it.
fn optional(text: Option<&str>) -> String {
    text.map(|text| format!("={text}")).unwrap_or_default()
}

fn from_optional(text: &str) -> Option<&str> {
    text.strip_prefix('=')
}

fn number(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn unreadable() -> StoreError {
    StoreError("Valkey holds a record that agentwicket did not write".into())
}
