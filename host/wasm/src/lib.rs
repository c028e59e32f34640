//! Runs agentwicket's WebAssembly component in wasmtime.
//!
//! A [`Component`] is the compiled file. A [`WasmEngine`] runs it with one config, on an instance for each core and
//! within [`Limits`]. It is a [`Decider`](agentwicket_runtime::Decider), so a runtime drives it like the native engine
//! and keeps the ledger outside it. A trap therefore costs only the exchanges that were running on that instance.

mod component;
mod conversation;
#[path = "../../../wit/convert.rs"]
mod convert;
mod engine;
mod instance;

#[allow(missing_docs, missing_debug_implementations, reason = "generated from the WIT package")]
mod wit {
    wasmtime::component::bindgen!({ path: "../../wit", world: "agentwicket" });

    pub use self::exports::agentwicket::engine::engine::*;
    pub use self::exports::agentwicket::engine::ledger::{
        Entry, Key, Lifetime, ListedTask, Operation, OwnRecord, Quota, TaskPage, TaskQuery,
    };
}

use agentwicket_core::ConfigError;
pub use component::Component;
pub use engine::WasmEngine;
pub use instance::Limits;
pub use wit::{Binding, Decision, MessageKind, Protocol, Refusal};

/// Why the component could not be loaded or gave no answer.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file cannot be read, or is not this version's component.
    #[error("cannot load the component: {0}")]
    Load(String),
    /// The component refused the config.
    #[error(transparent)]
    Config(ConfigError),
    /// The instance trapped, as it does when it passes a limit, and has been discarded.
    #[error("the component failed: {0}")]
    Trap(String),
}

impl Error {
    fn trap(error: wasmtime::Error) -> Self {
        Self::Trap(match error.downcast_ref() {
            Some(wasmtime::Trap::Interrupt) => "a call passed the time limit".into(),
            _ => error.root_cause().to_string(),
        })
    }
}

/// Converts a value, or fails the call that it belongs to.
fn cross<T>(value: impl convert::Cross<T>) -> wasmtime::Result<T> {
    value.cross().ok_or_else(|| wasmtime::format_err!("it does not match this version of agentwicket"))
}
