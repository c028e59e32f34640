//! The core's engine, exchange and ledger, with the clock and entropy that the core leaves to its host.

use std::sync::Arc;
use std::time::SystemTime;

use agentwicket_core::ledger::{Answer, Consult, MemoryLedger};
use agentwicket_core::{self as core, ConfigError, Decision, Event, Identity, Replica, Start, Step, Topology};
use agentwicket_runtime::{Settings, SettingsError};
use parking_lot::{Mutex, RwLock};

use crate::{Error, Head};

/// Settings that a program made, and wrote as JSON with its language's own library.
///
/// # Errors
///
/// If the text is not JSON.
pub fn settings_from_json(text: &str) -> Result<Settings, SettingsError> {
    let not_json = |cause| ConfigError::new(&[], format_args!("the config is not JSON: {cause}"));
    let document = serde_json::from_str(text);
    document.map(Settings::from_value).map_err(|cause| Settings::from_value(().into()).explain(not_json(cause)))
}

/// Compiled settings and what has been found out about their replicas. Clones share both.
#[derive(Clone, Debug)]
pub struct Engine {
    engine: core::Engine,
    topology: Arc<RwLock<Topology>>,
}

/// What an exchange starts from, besides its head.
#[derive(Debug)]
pub struct Options {
    /// What the host made of the credentials.
    pub identity: Identity,
    /// The default is the system's clock.
    pub now_ms: Option<u64>,
    /// The default is fresh from the system.
    pub entropy: Option<u128>,
    /// As [`Start::can_fetch`].
    pub can_fetch: bool,
}

impl Engine {
    /// Compiles settings.
    ///
    /// # Errors
    ///
    /// As [`Settings::engine`].
    pub fn new(settings: &Settings) -> Result<Self, SettingsError> {
        Ok(Self { engine: settings.engine()?, topology: Arc::default() })
    }

    /// As [`core::Engine::inspect`].
    #[inline]
    pub fn inspect<'a>(&self, head: &Head<'_>, body: &'a [u8]) -> Decision<'a> {
        if head.is_absent() {
            self.engine.inspect(None, body)
        } else {
            head.with(|head| self.engine.inspect(Some(&head), body))
        }
    }

    /// The names of the resources.
    pub fn resources(&self) -> Vec<String> {
        self.engine.resources().map(|(resource, _)| resource.name.clone()).collect()
    }

    /// The replicas that the config lists for a resource.
    ///
    /// # Errors
    ///
    /// If no resource has this name.
    pub fn configured_replicas(&self, resource: &str) -> Result<Vec<Replica>, Error> {
        let unknown = || Error::no_resource(resource, &self.resources());
        let found = self.engine.resources().find(|(settings, _)| settings.name == resource);
        found.map(|(_, replicas)| replicas).ok_or_else(unknown)
    }

    /// As [`Topology::set_replicas`].
    ///
    /// # Errors
    ///
    /// If no resource has this name.
    pub fn set_replicas(&self, resource: &str, replicas: Vec<Replica>) -> Result<(), Error> {
        self.configured_replicas(resource)?;
        self.topology.write().set_replicas(resource, replicas);
        Ok(())
    }

    /// As [`core::Exchange::begin`].
    ///
    /// # Errors
    ///
    /// If the system has no entropy.
    pub fn begin(&self, head: &Head<'_>, options: Options) -> Result<(Exchange, Step), Error> {
        let entropy = options.entropy.map_or_else(fresh_entropy, Ok)?;
        let (exchange, step) = head.with(|head| {
            let mut start = Start::new(head, or_now(options.now_ms), entropy);
            (start.identity, start.can_fetch) = (options.identity, options.can_fetch);
            core::Exchange::begin(&self.engine, &self.topology.read(), start)
        });
        Ok((Exchange { exchange, topology: self.topology.clone() }, step))
    }
}

/// An exchange that tells its engine what it learns from cards.
#[derive(Debug)]
pub struct Exchange {
    exchange: core::Exchange,
    topology: Arc<RwLock<Topology>>,
}

impl Exchange {
    /// As [`core::Exchange::advance`].
    pub fn advance(&mut self, event: Event<'_>, now_ms: Option<u64>) -> Step {
        let fetched = matches!(event, Event::Fetched(_));
        let step = self.exchange.advance(event, or_now(now_ms));
        if fetched {
            self.topology.write().learn(&mut self.exchange);
        }
        step
    }

    /// The summary as JSON text, so that its fields need no list here.
    pub fn summary_json(&self) -> String {
        serde_json::to_string(&self.exchange.summary()).expect("a summary is plain data")
    }
}

impl std::ops::Deref for Exchange {
    type Target = core::Exchange;

    fn deref(&self) -> &core::Exchange {
        &self.exchange
    }
}

/// A [`MemoryLedger`] that threads can share.
#[derive(Debug)]
pub struct Ledger(Mutex<MemoryLedger>);

impl Ledger {
    /// A ledger for `capacity` records, or the default number.
    ///
    /// # Errors
    ///
    /// If the system has no entropy.
    pub fn new(capacity: Option<usize>) -> Result<Self, Error> {
        Ok(Self(Mutex::new(MemoryLedger::new(capacity.unwrap_or(MemoryLedger::DEFAULT_CAPACITY), fresh_entropy()?))))
    }

    /// As [`MemoryLedger::consult`].
    pub fn consult(&self, consult: Consult, now_ms: Option<u64>) -> Vec<Answer> {
        self.0.lock().consult(consult, or_now(now_ms))
    }

    /// As [`MemoryLedger::len`].
    pub fn records(&self) -> usize {
        self.0.lock().len()
    }
}

fn or_now(now_ms: Option<u64>) -> u64 {
    now_ms.unwrap_or_else(|| SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64)
}

/// Straight from the system: a generator in the process would repeat itself in each forked worker.
fn fresh_entropy() -> Result<u128, Error> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|cause| Error(format!("the system gave no random bytes: {cause}")))?;
    Ok(u128::from_le_bytes(bytes))
}
