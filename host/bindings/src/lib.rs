//! What the Python and Node packages share, so that each is left with converting its language's values.
//!
//! [`Engine`], [`Exchange`] and [`Ledger`] are the core's types with a clock and entropy. [`exchange_types!`] and
//! [`ledger_types!`] declare steps, events and ledger operations as plain data in a binding's own crate, where pyo3 or
//! napi can derive classes and type declarations from them.

mod engine;
mod exchange_types;
mod head;
mod ledger_types;
mod patterns;

pub use agentwicket_core as core;
pub use agentwicket_runtime::{Settings, SettingsError};
pub use engine::{Engine, Exchange, Ledger, Options, settings_from_json};
pub use head::{Head, HeaderLines};
pub use patterns::{Patterns, own_texts};

/// A call that cannot be carried out as it was made.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

impl Error {
    /// The core's enums can grow, and a variant that the bindings lack must not pass for another.
    pub fn unknown(what: &str) -> Self {
        Self(format!("this package has no such {what}"))
    }
}

/// Converts each item of a list.
///
/// # Errors
///
/// The first that a conversion gives.
pub fn convert_all<T, U: TryFrom<T>>(items: Vec<T>) -> Result<Vec<U>, U::Error> {
    items.into_iter().map(U::try_from).collect()
}
