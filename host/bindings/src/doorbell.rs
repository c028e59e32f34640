//! Wakes a language's event loop from another thread.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::task::{Wake, Waker};

use parking_lot::Mutex;

/// Gathers the passages that can go on. Waking a loop is dear, so it rings once for all that come before the loop
/// gets to [`take`](Self::take) them.
pub struct Doorbell {
    ring: Box<dyn Fn() + Send + Sync>,
    ready: Mutex<Vec<u32>>,
    next_ticket: AtomicU32,
}

struct Ticket {
    number: u32,
    bell: Arc<Doorbell>,
}

impl Doorbell {
    /// `ring` is called on any thread.
    pub fn new(ring: impl Fn() + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { ring: Box::new(ring), ready: Mutex::default(), next_ticket: AtomicU32::new(0) })
    }

    /// The tickets of the passages that are worth polling again.
    pub fn take(&self) -> Vec<u32> {
        std::mem::take(&mut self.ready.lock())
    }

    pub(crate) fn ticket(self: &Arc<Self>) -> (u32, Waker) {
        let number = self.next_ticket.fetch_add(1, Ordering::Relaxed);
        (number, Arc::new(Ticket { number, bell: self.clone() }).into())
    }
}

impl Wake for Ticket {
    fn wake(self: Arc<Self>) {
        let mut ready = self.bell.ready.lock();
        ready.push(self.number);
        let is_first = ready.len() == 1;
        // Ringing may wait for the GIL, whose holder may be waiting for this lock.
        drop(ready);
        if is_first {
            (self.bell.ring)();
        }
    }
}

impl fmt::Debug for Doorbell {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Doorbell").finish_non_exhaustive()
    }
}
