//! An engine at work.

mod call;
mod decider;
mod identity;
mod limits;
mod store;

use std::sync::Arc;

use agentwicket_core::{Header, Identity, RequestHead, Start, Step};
pub use call::Call;
pub use decider::{Conversation, Decider, Native};
pub use identity::Authenticator;
pub use limits::Reservation;
use limits::{Places, Pool};
use parking_lot::RwLock;
pub use store::{Import, Record, Scan, Store, StoreError, journal, shelf};

use crate::{Settings, SettingsError};

/// The headers that a proxy's own connections decide (RFC 9110 section 7.6.1).
pub const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

const DEFAULT_MAX_MEMORY_BYTES: usize = 1 << 30;

/// An engine with its ledger, its credential checks and its limits.
#[derive(Debug)]
pub struct Runtime {
    decider: Box<dyn Decider>,
    authenticator: RwLock<Arc<Authenticator>>,
    store: Store,
    places: Places,
    memory: Arc<Pool>,
}

impl Runtime {
    /// Opens what `settings` name, for an engine that was made from the same settings.
    ///
    /// # Errors
    ///
    /// If the ledger or the keys cannot be opened.
    pub async fn start(settings: &Settings, decider: Box<dyn Decider>) -> Result<Arc<Self>, SettingsError> {
        let config = settings.config()?;
        let authenticator = Authenticator::new(settings)?;
        authenticator.watch_keys();
        Ok(Arc::new(Self {
            decider,
            authenticator: Arc::new(authenticator).into(),
            store: Store::open(settings).await?,
            places: Places::default(),
            memory: Arc::new(Pool::new(config.max_memory_bytes.unwrap_or(DEFAULT_MAX_MEMORY_BYTES))),
        }))
    }

    /// Checks the credentials among `headers`. With no `jwt` or `api_keys` in the settings, everyone is anonymous.
    pub async fn identify(&self, headers: &[Header<'_>]) -> Identity {
        let authenticator = self.authenticator.read().clone();
        authenticator.identify(headers).await
    }

    /// Checks credentials by other settings from now on.
    pub fn set_authenticator(&self, authenticator: Authenticator) {
        authenticator.watch_keys();
        *self.authenticator.write() = Arc::new(authenticator);
    }

    /// Starts on a request, and returns the first step that needs the host.
    pub async fn begin(self: &Arc<Self>, head: RequestHead<'_>) -> (Call, Step) {
        let identity = self.identify(head.headers).await;
        self.begin_as(head, identity).await
    }

    /// As [`begin`](Self::begin), for a caller that the host has identified itself, as with `auth: external`.
    pub async fn begin_as(self: &Arc<Self>, head: RequestHead<'_>, identity: Identity) -> (Call, Step) {
        let clock = call::Clock::start();
        let mut start = Start::new(head, clock.started_ms, rand::random());
        start.identity = identity;
        let (conversation, step) = self.decider.begin(start);
        let mut call = Call::new(self.clone(), conversation, clock);
        let step = call.settle(step, clock.started_ms).await;
        (call, step)
    }

    /// The engine, for the host to tell it of changes in its replicas.
    pub fn decider(&self) -> &dyn Decider {
        &*self.decider
    }

    /// An empty share of `max_memory_bytes`, for bodies that the host holds outside a [`Call`].
    pub fn reserve_memory(&self) -> Reservation {
        self.memory.reserve()
    }

    /// How many calls hold a place.
    pub fn running_calls(&self) -> usize {
        self.places.taken()
    }
}
