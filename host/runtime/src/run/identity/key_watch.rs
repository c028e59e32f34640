//! Keeps one issuer's keys current. A single task does all the reading, so readings never overlap.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Notify, watch};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::key_set::{self, KeySet};
use super::key_source::Source;

/// Known keys outlast an outage of their source by this much.
const MAX_STALENESS: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) struct KeyWatch {
    reader: Arc<Reader>,
    /// The task ends when this is dropped.
    state: watch::Receiver<State>,
}

struct Reader {
    issuer: String,
    source: Source,
    state: watch::Sender<State>,
    wanted: Notify,
}

struct State {
    keys: KeySet,
    /// When the last reading that worked began.
    as_of: Instant,
    is_failing: bool,
}

impl KeyWatch {
    /// Reads a file at once, so that a bad one stops the start. A URL may be down just now, and is left to the task.
    pub fn new(issuer: &str, source: Source) -> Result<Self, String> {
        let is_file = matches!(source, Source::File(_));
        let keys = if is_file { source.read()? } else { KeySet::default() };
        if is_file && keys.is_empty() {
            return Err("no key in the file can verify a signature; give RSA of 2048 bits or more, P-256, P-384, \
                Ed25519, or a secret of 32 bytes or more"
                .into());
        }
        let (sender, state) = watch::channel(State { keys, as_of: Instant::now(), is_failing: false });
        Ok(Self {
            reader: Arc::new(Reader { issuer: issuer.into(), source, state: sender, wanted: Notify::new() }),
            state,
        })
    }

    pub fn start(&self) {
        tokio::spawn(self.reader.clone().run());
    }

    pub fn current(&self) -> KeySet {
        self.state.borrow().keys.clone()
    }

    pub fn request_reading(&self) {
        self.reader.wanted.notify_one();
    }

    /// Waits for keys that are newer than this call, or for the first ones. Returns false if the source is failing.
    pub async fn read_again(&self) -> bool {
        let (asked, had_none) = (Instant::now(), self.current().is_empty());
        self.request_reading();
        let is_settled = |state: &State| state.is_failing || state.as_of >= asked || had_none && !state.keys.is_empty();
        self.state.clone().wait_for(is_settled).await.is_ok_and(|state| !state.is_failing)
    }
}

impl Reader {
    async fn run(self: Arc<Self>) {
        while !self.state.is_closed() {
            let (began, source) = (Instant::now(), self.source.clone());
            let reading = spawn_blocking(move || source.read()).await.unwrap_or_else(|error| Err(error.to_string()));
            self.state.send_modify(|state| self.record(state, began, reading));
            sleep(self.source.cooldown()).await;
            timeout(self.source.interval(), self.wanted.notified()).await.ok();
        }
    }

    fn record(&self, state: &mut State, began: Instant, reading: Result<KeySet, String>) {
        let was_failing = std::mem::replace(&mut state.is_failing, reading.is_err());
        match reading {
            Ok(keys) => {
                if was_failing {
                    tracing::info!("the keys of {} can be read again", self.issuer);
                }
                (state.keys, state.as_of) = (key_set::succeed(&state.keys, &keys), began);
            }
            Err(why) => {
                if !was_failing {
                    tracing::error!("the keys of {} cannot be read: {why}", self.issuer);
                }
                if state.as_of.elapsed() > MAX_STALENESS {
                    state.keys = key_set::succeed(&state.keys, &[]);
                }
                // Tokens are turned away without waiting now, so the next try cannot be left to them.
                self.wanted.notify_one();
            }
        }
    }
}
