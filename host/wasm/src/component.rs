//! Compiles the component, and keeps the clock that interrupts its instances.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use wasmtime::component::Linker;
use wasmtime::{Cache, CacheConfig, Config, Engine, StoreLimits};

use crate::{Error, wit};

/// How often running calls learn that time has passed.
pub(crate) const TICK: Duration = Duration::from_millis(10);

/// The component, compiled for this machine. Clones share it.
#[derive(Clone)]
pub struct Component(pub(crate) wit::AgentwicketPre<StoreLimits>);

impl Component {
    /// Reads and compiles a component. The machine code is kept in wasmtime's cache folder, if that can be written,
    /// so the next start is quick.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, imports anything, or lacks this version's interfaces.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        Self::compile(path).map_err(|error| Error::Load(format!("{}: {error:#}", path.display())))
    }

    fn compile(path: &Path) -> wasmtime::Result<Self> {
        let bytes = std::fs::read(path)?;
        let engine = Engine::new(Config::new().epoch_interruption(true).cache(Cache::new(CacheConfig::new()).ok()))?;
        let component = wasmtime::component::Component::new(&engine, bytes)?;
        // The linker is empty, so a component that imports anything is refused.
        let component = wit::AgentwicketPre::new(Linker::new(&engine).instantiate_pre(&component)?)?;
        let engine = engine.weak();
        std::thread::Builder::new().name("wasm-clock".into()).spawn(move || {
            while engine.upgrade().map(|engine| engine.increment_epoch()).is_some() {
                std::thread::sleep(TICK);
            }
        })?;
        Ok(Self(component))
    }
}

impl fmt::Debug for Component {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Component").finish_non_exhaustive()
    }
}
