//! What agentwicket's native hosts share.
//!
//! [`Settings`] reads a config file. A [`Runtime`] joins an engine with its ledger, its credential checks and its
//! limits, and each [`Call`] takes the steps that need only those. The host is left with the I/O.

mod settings;

pub use settings::{Settings, SettingsError};

#[cfg(feature = "run")]
mod run;

#[cfg(feature = "run")]
pub use run::*;
