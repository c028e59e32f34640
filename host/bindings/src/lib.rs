//! What the Python and Node packages share, so that each is left with converting its language's values.
//!
//! [`Engine`], [`Exchange`] and [`Ledger`] are the core's types with a clock and entropy. [`exchange_types!`] and
//! [`ledger_types!`] declare steps, events and ledger operations as plain data in a binding's own crate, where pyo3 or
//! napi can derive classes and type declarations from them.
//!
//! A [`Guard`] adds the ledger, credentials and limits, for middleware. Each request is a [`Passage`], which the
//! language's event loop polls, and polls again when a [`Doorbell`] says so.

mod doorbell;
mod engine;
mod exchange_types;
mod guard;
mod head;
mod ledger_types;
mod passage;
mod patterns;
mod process;

pub use agentwicket_core as core;
pub use agentwicket_runtime::{Settings, SettingsError};
pub use doorbell::Doorbell;
pub use engine::{Engine, Exchange, Ledger, Options, settings_from_json};
pub use guard::{Guard, Role, app_caller};
pub use head::{Head, HeaderLines};
pub use passage::{Input, Passage};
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

    pub(crate) fn no_resource(name: &str, known: &[String]) -> Self {
        Self(format!("no resource is named `{name}`; there are: {}", known.join(", ")))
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
