//! Chooses between the linked-in engine and the WebAssembly component.

use std::path::Path;

use agentwicket_runtime::{Decider, Native, Settings};

pub fn open(settings: &Settings, component: Option<&Path>) -> anyhow::Result<Box<dyn Decider>> {
    match component {
        None => Ok(Box::new(Native::new(settings.engine()?))),
        Some(file) => load(settings, file),
    }
}

#[cfg(feature = "wasm")]
fn load(settings: &Settings, file: &Path) -> anyhow::Result<Box<dyn Decider>> {
    use agentwicket_wasm::{Component, Limits, WasmEngine};

    let mut limits = Limits::default();
    // The gateway's budget must run out first: it refuses one request, where a trap would end many.
    let budget = settings.config()?.max_memory_bytes.unwrap_or(0);
    limits.memory_bytes = limits.memory_bytes.max(budget.saturating_mul(2));
    let engine = WasmEngine::new(&Component::load(file)?, &settings.document.to_string(), limits)?;
    tracing::info!("the engine is the component {}", file.display());
    Ok(Box::new(engine))
}

#[cfg(not(feature = "wasm"))]
fn load(_: &Settings, _: &Path) -> anyhow::Result<Box<dyn Decider>> {
    anyhow::bail!("--engine needs a build with wasmtime in it: cargo build --release --features wasm")
}
