//! The ledger that `state` names.

use agentwicket_core::config::Secret;
use agentwicket_core::ledger::{Answer, Consult, MemoryLedger};
use parking_lot::Mutex;

use crate::{Settings, SettingsError};

/// A place where the ledger is kept.
#[derive(Debug)]
#[non_exhaustive]
pub enum Store {
    /// In this process, until it ends.
    Memory(Mutex<MemoryLedger>),
}

/// Why a consult could not be run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {}

impl Store {
    /// Opens the store that the settings name.
    ///
    /// # Errors
    ///
    /// If `state` is not understood, or its store cannot be used.
    pub async fn open(settings: &Settings) -> Result<Self, SettingsError> {
        let config = settings.config()?;
        match config.state.as_ref().map_or("memory", Secret::expose) {
            "memory" => {
                let capacity = config.max_records.unwrap_or(MemoryLedger::DEFAULT_CAPACITY);
                Ok(Self::Memory(Mutex::new(MemoryLedger::new(capacity, rand::random()))))
            }
            _ => Err(settings.error(&["state"], "expected `memory`")),
        }
    }

    /// Runs a consult. When it returns, what it wrote is as lasting as the store is.
    ///
    /// # Errors
    ///
    /// If the store cannot be reached or written.
    pub async fn consult(&self, consult: Consult, now_ms: u64) -> Result<Vec<Answer>, StoreError> {
        match self {
            Self::Memory(ledger) => Ok(ledger.lock().consult(consult, now_ms)),
        }
    }
}
