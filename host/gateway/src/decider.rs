//! The engine that is in force, be it linked in or the WebAssembly component, and the way to change it.

use std::path::Path;
use std::sync::Arc;

use agentwicket_core::config::Published;
use agentwicket_core::{Engine, Replica, Start, Step};
use agentwicket_runtime::{Conversation, Decider, Native, Settings};
use parking_lot::{RwLock, RwLockWriteGuard};

/// Makes engines of one kind.
#[derive(Clone)]
pub enum Maker {
    Native,
    #[cfg(feature = "wasm")]
    Component(agentwicket_wasm::Component),
}

#[derive(Debug)]
pub enum Running {
    Native(Native),
    #[cfg(feature = "wasm")]
    Component(Box<agentwicket_wasm::WasmEngine>),
}

/// Starts each exchange on the engine that is in force. An exchange keeps what it started with.
#[derive(Clone, Debug)]
pub struct Switch(Arc<RwLock<Running>>);

impl Maker {
    pub fn open(component: Option<&Path>) -> anyhow::Result<Self> {
        match component {
            None => Ok(Self::Native),
            #[cfg(feature = "wasm")]
            Some(file) => {
                let component = agentwicket_wasm::Component::load(file)?;
                tracing::info!("the engine is the component {}", file.display());
                Ok(Self::Component(component))
            }
            #[cfg(not(feature = "wasm"))]
            Some(_) => {
                anyhow::bail!("--engine needs a build with wasmtime in it: cargo build --release --features wasm")
            }
        }
    }

    /// `engine` is `settings` and `published`, compiled.
    #[cfg_attr(not(feature = "wasm"), expect(unused_variables, reason = "only the component compiles for itself"))]
    pub fn make(&self, engine: Engine, settings: &Settings, published: &[Published]) -> anyhow::Result<Running> {
        match self {
            Self::Native => Ok(Running::Native(Native::new(engine))),
            #[cfg(feature = "wasm")]
            Self::Component(component) => instantiate(component, settings, published),
        }
    }
}

#[cfg(feature = "wasm")]
fn instantiate(
    component: &agentwicket_wasm::Component,
    settings: &Settings,
    published: &[Published],
) -> anyhow::Result<Running> {
    let mut limits = agentwicket_wasm::Limits::default();
    // The gateway's budget must run out first: it refuses one request, where a trap would end many.
    let budget = settings.config()?.max_memory_bytes.unwrap_or(0);
    limits.memory_bytes = limits.memory_bytes.max(budget.saturating_mul(2));
    let mut document = settings.document.clone();
    document["published"] = published.iter().map(Published::with_token).collect();
    let engine = agentwicket_wasm::WasmEngine::new(component, &document.to_string(), limits)?;
    Ok(Running::Component(Box::new(engine)))
}

impl Running {
    pub fn decider(&self) -> &dyn Decider {
        match self {
            Self::Native(native) => native,
            #[cfg(feature = "wasm")]
            Self::Component(component) => &**component,
        }
    }

    /// `None` for an engine that cannot be changed in place.
    pub fn native(&mut self) -> Option<&mut Native> {
        match self {
            Self::Native(native) => Some(native),
            #[cfg(feature = "wasm")]
            Self::Component(_) => None,
        }
    }
}

impl Switch {
    pub fn new(engine: Engine) -> Self {
        Self(Arc::new(Running::Native(Native::new(engine)).into()))
    }

    /// No exchange begins while this is held.
    pub fn hold(&self) -> RwLockWriteGuard<'_, Running> {
        self.0.write()
    }
}

impl Decider for Switch {
    fn begin(&self, start: Start<'_>) -> (Box<dyn Conversation>, Step) {
        self.0.read().decider().begin(start)
    }

    fn set_replicas(&self, resource: &str, replicas: Vec<Replica>) {
        self.0.read().decider().set_replicas(resource, replicas);
    }
}
