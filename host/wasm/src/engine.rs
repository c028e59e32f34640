//! Spreads work over one instance for each core, and replaces those that trap.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use agentwicket_core::{Replica, RequestHead, Start, Step};
use agentwicket_runtime::{Conversation, Decider};
use parking_lot::Mutex;

use crate::conversation::WasmConversation;
use crate::instance::Instance;
use crate::{Component, Decision, Error, Limits, cross, wit};

/// The component at work on one config.
pub struct WasmEngine {
    component: Component,
    config: String,
    limits: Limits,
    slots: Vec<Mutex<Arc<Instance>>>,
    /// What a fresh instance has to be told. It is never locked while waiting for a slot.
    replicas: Mutex<BTreeMap<String, Vec<Arc<Replica>>>>,
}

impl WasmEngine {
    /// Starts the instances, with a config in JSON text.
    ///
    /// # Errors
    ///
    /// If the component refuses the config, or cannot compile it within the limits.
    pub fn new(component: &Component, config: &str, limits: Limits) -> Result<Self, Error> {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let slots = (0..cores).map(|_| Ok(Mutex::new(Instance::new(component, config, limits)?.into())));
        let slots = slots.collect::<Result<_, Error>>()?;
        Ok(Self { component: component.clone(), config: config.into(), limits, slots, replicas: Mutex::default() })
    }

    /// As [`Engine::inspect`](agentwicket_core::Engine::inspect). The body is copied into the instance.
    ///
    /// # Errors
    ///
    /// If the instance traps. The next call gets a fresh one.
    pub fn inspect(&self, head: Option<&RequestHead<'_>>, body: &[u8]) -> Result<Decision, Error> {
        let head: Option<wit::RequestHead> = cross(head).map_err(Error::trap)?;
        let instance = self.instance()?;
        instance.call(|guest, store| guest.engine().call_inspect(store, instance.engine, head.as_ref(), body))
    }

    /// The instance that this thread starts its work on.
    fn instance(&self) -> Result<Arc<Instance>, Error> {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static THREAD: usize = THREADS.fetch_add(1, Ordering::Relaxed));

        let mut slot = self.slots[THREAD.with(|thread| thread % self.slots.len())].lock();
        if !slot.is_alive() {
            let fresh = Instance::new(&self.component, &self.config, self.limits)?;
            self.replicas.lock().iter().try_for_each(|(resource, replicas)| tell(&fresh, resource, replicas))?;
            *slot = fresh.into();
        }
        Ok(slot.clone())
    }
}

impl Decider for WasmEngine {
    fn begin(&self, start: Start<'_>) -> (Box<dyn Conversation>, Step) {
        let instance = self.instance().inspect_err(|error| tracing::error!("cannot replace an instance: {error}"));
        let (conversation, step) = WasmConversation::begin(instance.ok(), start);
        (Box::new(conversation), step)
    }

    fn set_replicas(&self, resource: &str, replicas: Vec<Replica>) {
        self.replicas.lock().insert(resource.into(), replicas.into_iter().map(Arc::new).collect());
        for slot in &self.slots {
            // Read under the slot's lock, so that of two updates at once the later one stands everywhere.
            let instance = slot.lock();
            let replicas = self.replicas.lock()[resource].clone();
            // If this fails the instance is gone, and its successor is told.
            _ = tell(&instance, resource, &replicas);
        }
    }
}

fn tell(instance: &Instance, resource: &str, replicas: &[Arc<Replica>]) -> Result<(), Error> {
    instance.call(|guest, store| {
        let replicas: Vec<wit::Replica> = cross(replicas.to_vec())?;
        guest.engine().call_set_replicas(store, instance.engine, resource, &replicas)
    })
}

/// Leaves out the config, which may hold credentials.
impl fmt::Debug for WasmEngine {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("WasmEngine").field("limits", &self.limits).finish_non_exhaustive()
    }
}
