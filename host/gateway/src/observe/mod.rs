//! Operations, metrics and the access log.
//!
//! A request only appends one compact record to a buffer. A task digests the buffer a moment later: it counts the
//! records, sorts them into the backlog and hands them to the access log. Another stores the backlog every second.

mod access_log;
mod audience;
mod backlog;
pub mod erasure;
mod history;
mod metrics;
mod record;
mod trace;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use access_log::{AccessLog, Destination};
use agentwicket_core::{Config, Summary};
use agentwicket_runtime::journal::Journal;
use agentwicket_runtime::{Settings, SettingsError};
use audience::Audience;
use backlog::Run;
pub use backlog::View;
pub use history::{History, Interval};
use metrics::Metrics;
pub use metrics::OpenStream;
use parking_lot::Mutex;
pub use record::{Id, Shown};
use record::{Operation, Private};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
pub use trace::Trace;

use crate::catalog::Catalog;

const DEFAULT_KEPT: u32 = 1000;
const MAX_KEPT: u32 = 1_000_000;
/// The buffer is digested after this long, or once it is this large and so still in the processor's cache.
const DIGEST_PAUSE: Duration = Duration::from_millis(100);
const DIGEST_BYTES: usize = 64 << 10;
const WRITE_PAUSE: Duration = Duration::from_secs(1);
const WRITES_PER_PURGE: u64 = 60;
const LAST_WRITE: Duration = Duration::from_secs(3);

/// The settings, checked.
#[derive(Debug)]
pub struct Plan {
    access_log: Option<Destination>,
    /// `None` with no admin listener, where nobody could ask for operations.
    kept: Option<u32>,
}

#[derive(Debug)]
pub struct Observer {
    inbox: Mutex<Inbox>,
    is_due: Notify,
    /// Trades places with the inbox's buffer. Its lock is held throughout a digest.
    spare: Mutex<Vec<u8>>,
    metrics: Metrics,
    access_log: Option<AccessLog>,
    history: Option<History>,
    catalog: Arc<Catalog>,
}

#[derive(Debug)]
struct Inbox {
    /// Each [`Operation`] is followed by its [`Private`] part if there is an access log.
    records: Vec<u8>,
    /// It starts anywhere, so that processes do not give out the same IDs.
    serial: u32,
}

impl Plan {
    pub fn new(settings: &Settings, config: &Config) -> Result<Self, SettingsError> {
        let kept = config.admin.as_ref().map(|admin| admin.operations_kept.unwrap_or(DEFAULT_KEPT));
        if kept.is_some_and(|kept| !(1..=MAX_KEPT).contains(&kept)) {
            return Err(settings.error(&["admin", "operations_kept"], "must be from 1 to 1,000,000"));
        }
        let access_log = config.access_log.as_deref().map(|text| Destination::of(settings, text)).transpose()?;
        Ok(Self { access_log, kept })
    }

    /// `None` if nothing would read the records.
    pub async fn start(&self, settings: &Settings, catalog: Arc<Catalog>) -> anyhow::Result<Option<Arc<Observer>>> {
        if self.access_log.is_none() && self.kept.is_none() {
            return Ok(None);
        }
        let metrics = Metrics::new()?;
        let access_log = self.access_log.clone().map(|to| AccessLog::start(to, metrics.lost_log_lines.clone()));
        let unwritable = |error| settings.error(&["access_log"], format!("cannot be written: {error}"));
        let observer = Arc::new(Observer {
            inbox: Inbox { records: Vec::new(), serial: rand::random() }.into(),
            is_due: Notify::new(),
            spare: Mutex::default(),
            metrics,
            access_log: access_log.transpose().map_err(unwritable)?,
            history: match self.kept {
                Some(kept) => Some(History::new(Journal::open(settings).await?, kept)),
                None => None,
            },
            catalog,
        });
        tokio::spawn(observer.clone().keep_digesting());
        tokio::spawn(observer.clone().keep_writing());
        Ok(Some(observer))
    }
}

impl Observer {
    /// Takes an exchange that has just ended.
    pub fn record(&self, summary: &Summary<Cow<'_, str>>, trace: &Trace, latency: Duration) {
        let mut operation =
            Operation::new(Id { ended_us: now().as_micros() as u64, serial: 0 }, summary, trace, latency);
        let mut inbox = self.inbox.lock();
        inbox.serial = inbox.serial.wrapping_add(1);
        operation.id.serial = inbox.serial;
        let before = inbox.records.len();
        record::write(&operation, &mut inbox.records);
        if self.access_log.is_some() {
            record::write(&Private::new(summary), &mut inbox.records);
        }
        if before == 0 || (before..inbox.records.len()).contains(&DIGEST_BYTES) {
            self.is_due.notify_one();
        }
    }

    pub fn open_stream(&self) -> OpenStream {
        self.metrics.open_stream()
    }

    /// The metrics, with every exchange that has ended.
    pub fn metrics(&self) -> prometheus::Result<String> {
        self.digest();
        self.metrics.text()
    }

    /// The history, with every exchange that this process has ended if the store takes them.
    pub async fn history(&self) -> Option<&History> {
        let history = self.history.as_ref()?;
        self.digest();
        history.write().await.ok();
        Some(history)
    }

    /// Writes what is waiting, before the process ends.
    pub async fn close(&self) {
        self.digest();
        let stored = async { if let Some(history) = &self.history { history.write().await.is_ok() } else { true } };
        let logged = futures_util::future::OptionFuture::from(self.access_log.as_ref().map(AccessLog::written));
        if !timeout(LAST_WRITE, async { tokio::join!(stored, logged).0 }).await.unwrap_or(false) {
            tracing::warn!("the last operations could not all be written");
        }
    }

    fn digest(&self) {
        let mut records = self.spare.lock();
        records.clear();
        std::mem::swap(&mut *records, &mut self.inbox.lock().records);

        let (mut counter, mut runs) = (self.metrics.counter(), foldhash::HashMap::<_, Run>::default());
        let (mut rest, mut count) = (&records[..], 0);
        while let Some((operation, bytes)) = record::take::<Operation<'_>>(&mut rest) {
            counter.count(&operation.facts);
            if self.history.is_some() {
                runs.entry((operation.facts.tenant_id, operation.facts.resource_id))
                    .or_default()
                    .push(&operation, bytes);
            }
            if self.access_log.is_some() {
                record::take::<Private<'_>>(&mut rest);
            }
            count += 1;
        }
        if let Some(history) = &self.history {
            let audience = Audience::of(&self.catalog);
            for ((tenant, resource), run) in runs {
                audience.views(tenant, resource).into_iter().for_each(|view| history.add(view, &run));
            }
        }
        if let Some(access_log) = self.access_log.as_ref().filter(|_| count > 0) {
            access_log.send(&records, count);
        }
    }

    async fn keep_digesting(self: Arc<Self>) {
        loop {
            self.is_due.notified().await;
            if self.inbox.lock().records.len() < DIGEST_BYTES {
                timeout(DIGEST_PAUSE, self.is_due.notified()).await.ok();
            }
            self.digest();
        }
    }

    async fn keep_writing(self: Arc<Self>) {
        let Some(history) = &self.history else { return };
        let mut is_failing = false;
        for round in 0_u64.. {
            sleep(WRITE_PAUSE).await;
            let mut written = history.write().await;
            if written.is_ok() && round.is_multiple_of(WRITES_PER_PURGE) {
                written = history.purge().await;
            }
            if let Err(error) = &written {
                self.metrics.failed_writes.inc();
                if !is_failing {
                    tracing::warn!("operations cannot be stored, so the newest wait in memory: {error}");
                }
            }
            is_failing = written.is_err();
        }
    }
}

fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
