//! One shared connection, which is made again when it fails.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, ErrorKind, InfoDict, RedisError, RedisResult, ServerErrorKind};
use tokio::sync::Mutex;

use crate::run::store::StoreError;

/// The version of the key layout, which is also in the prefix of every other key.
const VERSION: u32 = 1;
const VERSION_KEY: &str = "agentwicket:version";
const TIMEOUT: Duration = Duration::from_secs(2);
/// For this long after connecting has failed, callers get the same error at once.
const RETRY_PAUSE: Duration = Duration::from_millis(200);

pub(super) struct Connection {
    client: Client,
    state: Mutex<State>,
}

enum State {
    Closed,
    Open(Arc<MultiplexedConnection>),
    Failed(Instant, StoreError),
}

impl Connection {
    pub async fn open(client: Client) -> Result<Self, StoreError> {
        // The client uses the process's default provider. If there already is one, it will do.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let connection = Self { client, state: State::Closed.into() };
        connection.current().await?;
        Ok(connection)
    }

    /// Sends what `request` sends. If the server has hung up, as it does on idle clients, it is sent once more; a
    /// repeat can at worst count a request twice against its quota.
    pub async fn send<T, F: Future<Output = RedisResult<T>>>(
        &self,
        request: impl Fn(MultiplexedConnection) -> F,
    ) -> Result<T, StoreError> {
        let mut may_repeat = true;
        loop {
            let used = self.current().await?;
            let error = match request((*used).clone()).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            // After a failover the old primary is read-only, and its name leads to the new one.
            let is_demoted = error.kind() == ErrorKind::Server(ServerErrorKind::ReadOnly);
            if error.is_io_error() || error.is_unrecoverable_error() || is_demoted {
                let mut state = self.state.lock().await;
                if matches!(&*state, State::Open(open) if Arc::ptr_eq(open, &used)) {
                    *state = State::Closed;
                }
            }
            if error.is_timeout() || !error.is_connection_dropped() || !std::mem::take(&mut may_repeat) {
                return Err(self.explain(&error));
            }
        }
    }

    async fn current(&self) -> Result<Arc<MultiplexedConnection>, StoreError> {
        let mut state = self.state.lock().await;
        match &*state {
            State::Open(open) => return Ok(open.clone()),
            State::Failed(at, error) if at.elapsed() < RETRY_PAUSE => return Err(error.clone()),
            _ => {}
        }
        let result = match self.connect().await {
            Ok(Ok(open)) => Ok(Arc::new(open)),
            Ok(Err(unfit)) => Err(StoreError(unfit)),
            Err(error) => Err(self.explain(&error)),
        };
        *state = result.clone().map_or_else(|error| State::Failed(Instant::now(), error), State::Open);
        result
    }

    /// The inner error says why a server that answers cannot keep a ledger.
    async fn connect(&self) -> RedisResult<Result<MultiplexedConnection, String>> {
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(Some(TIMEOUT)).set_response_timeout(Some(TIMEOUT));
        let mut open = self.client.get_multiplexed_async_connection_with_config(&config).await?;
        let info: InfoDict = redis::cmd("INFO").query_async(&mut open).await?;
        if let Some(unfit) = unfitness(&info) {
            return Ok(Err(unfit));
        }
        match redis::cmd("GET").arg(VERSION_KEY).query_async::<Option<String>>(&mut open).await? {
            None => redis::cmd("SET").arg(VERSION_KEY).arg(VERSION).arg("NX").exec_async(&mut open).await?,
            Some(version) if version == VERSION.to_string() => {}
            Some(version) => {
                return Ok(Err(format!(
                    "the server's ledger has version {version:?}; upgrade agentwicket, which knows version {VERSION}"
                )));
            }
        }
        if info.get::<u8>("aof_enabled") == Some(0) {
            tracing::warn!("Valkey has `appendonly no`, so its restart would forget who owns the latest tasks");
        }
        Ok(Ok(open))
    }

    fn explain(&self, error: &RedisError) -> StoreError {
        let info = self.client.get_connection_info();
        let mut cause = error.to_string();
        // A server repeats the arguments of a command that it does not know.
        if let Some(password) = info.redis_settings().password().filter(|password| !password.is_empty()) {
            cause = cause.replace(password, "…");
        }
        StoreError(format!("Valkey at {}: {cause}", info.addr()))
    }
}

fn unfitness(info: &InfoDict) -> Option<String> {
    let field = |name| info.get::<String>(name).unwrap_or_default();
    let major = field("redis_version").split('.').next().and_then(|major| major.parse::<u32>().ok());
    let policy = field("maxmemory_policy");
    if major.is_some_and(|major| major < 7) {
        Some("the server is too old; use Valkey, or Redis 7 or later".into())
    } else if field("cluster_enabled") == "1" {
        Some("the server is in cluster mode; use a single primary".into())
    } else if field("role") == "slave" {
        Some("the server is a read-only replica; name its primary".into())
    } else if policy != "noeviction" {
        Some(format!(
            "the server's maxmemory-policy is {policy:?}, so it may evict the records of who owns what; \
             set it to noeviction"
        ))
    } else {
        None
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Connection({})", self.client.get_connection_info().addr())
    }
}
