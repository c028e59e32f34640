//! What must not cross a fork: threads, connections and the state of the random generator.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle};

use crate::Error;

/// A value that each process makes for itself when it first needs it.
#[derive(Debug)]
pub(crate) struct PerProcess<T>(Mutex<Option<(u32, Arc<T>)>>);

impl<T> PerProcess<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(None))
    }

    pub fn get(&self, make: impl FnOnce() -> Result<T, Error>) -> Result<Arc<T>, Error> {
        let (mut slot, process) = (self.0.lock(), std::process::id());
        if let Some((_, value)) = slot.as_ref().filter(|(maker, _)| *maker == process) {
            return Ok(value.clone());
        }
        let value = Arc::new(make()?);
        // Closing the parent's files and sockets here would disturb the parent.
        std::mem::forget(slot.replace((process, value.clone())));
        Ok(value)
    }
}

/// The thread that waits for the ledger and for keys.
pub(crate) fn worker() -> Result<Arc<Handle>, Error> {
    static WORKER: PerProcess<Handle> = PerProcess::new();
    WORKER.get(|| {
        let failed = |cause: &dyn std::fmt::Display| Error(format!("the ledger's thread cannot start: {cause}"));
        // Forked workers would otherwise hand out the same session IDs.
        rand::rng().reseed().map_err(|cause| failed(&cause))?;
        // It tells why the ledger or the keys fail. A parent process may have set it up already.
        tracing_subscriber::fmt().with_writer(std::io::stderr).try_init().ok();
        let runtime = Builder::new_current_thread().enable_all().build().map_err(|cause| failed(&cause))?;
        let handle = runtime.handle().clone();
        let run = move || runtime.block_on(std::future::pending::<()>());
        std::thread::Builder::new().name("agentwicket".into()).spawn(run).map_err(|cause| failed(&cause))?;
        Ok(handle)
    })
}
