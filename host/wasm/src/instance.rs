//! One running copy of the component.

use std::fmt;
use std::time::Duration;

use parking_lot::Mutex;
use wasmtime::component::ResourceAny;
use wasmtime::{Store, StoreLimits, StoreLimitsBuilder};

use crate::component::TICK;
use crate::{Component, Error, cross, wit};

/// What each instance may use. An instance that passes a limit traps.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The size of its memory, which holds the config and every exchange that runs on it. The default is 2 GiB.
    pub memory_bytes: usize,
    /// How long one call into it may take, to within 20 ms. The default is 10 seconds.
    pub call_time: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self { memory_bytes: 2 << 30, call_time: Duration::from_secs(10) }
    }
}

pub(crate) type Context = Store<StoreLimits>;

/// An instance with an engine in it. Its first trap frees its memory, and every later call fails.
pub(crate) struct Instance {
    store: Mutex<Option<Context>>,
    exports: wit::Agentwicket,
    pub engine: ResourceAny,
    ticks: u64,
}

impl Instance {
    pub fn new(Component(component): &Component, config: &str, limits: Limits) -> Result<Self, Error> {
        let memory = StoreLimitsBuilder::new().memory_size(limits.memory_bytes).trap_on_grow_failure(true).build();
        // One more, since the next tick may be about to come.
        let ticks = (limits.call_time.div_duration_f64(TICK).ceil() as u32) as u64 + 1;
        let mut store = Store::new(component.engine(), memory);
        store.limiter(|memory| memory);
        store.set_epoch_deadline(ticks);
        let exports = component.instantiate(&mut store).map_err(Error::trap)?;
        match exports.agentwicket_engine_engine().engine().call_create(&mut store, config).map_err(Error::trap)? {
            Ok(engine) => Ok(Self { store: Mutex::new(Some(store)), exports, engine, ticks }),
            Err(error) => Err(cross(error).map_or_else(Error::trap, Error::Config)),
        }
    }

    pub fn is_alive(&self) -> bool {
        self.store.lock().is_some()
    }

    pub fn call<T>(&self, call: impl FnOnce(&wit::Guest, &mut Context) -> wasmtime::Result<T>) -> Result<T, Error> {
        let mut slot = self.store.lock();
        let store = slot.as_mut().ok_or_else(|| Error::Trap("an earlier call on this instance trapped".into()))?;
        store.set_epoch_deadline(self.ticks);
        call(self.exports.agentwicket_engine_engine(), store).map_err(|error| {
            *slot = None;
            let error = Error::trap(error);
            tracing::error!("{error}");
            error
        })
    }
}

impl fmt::Debug for Instance {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Instance").finish_non_exhaustive()
    }
}
