//! The core behind the `agentwicket:engine` WIT package.

#![cfg_attr(not(target_family = "wasm"), allow(dead_code, unused_imports, reason = "only the exports use this code"))]

#[path = "../../convert.rs"]
mod convert;

#[allow(unsafe_code, missing_docs, missing_debug_implementations, reason = "generated glue for the canonical ABI")]
mod wit {
    wit_bindgen::generate!({ path: "..", world: "agentwicket", disable_run_ctors_once_workaround: true });

    pub use self::exports::agentwicket::engine::engine::*;
    pub use self::exports::agentwicket::engine::ledger::{
        Entry, Guest as LedgerGuest, GuestMemoryLedger, Key, Lifetime, ListedTask, Operation, OwnRecord, Quota,
        TaskPage, TaskQuery,
    };
    #[cfg(target_family = "wasm")]
    use crate::Component;

    // A native linker cannot take the names of these exports.
    #[cfg(target_family = "wasm")]
    export!(Component with_types_in self);
}

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use agentwicket_core::ledger::MemoryLedger;
use agentwicket_core::{Engine, Event, Exchange, Header, Replica, RequestHead, Start, Topology};
use convert::Cross;

struct Component;

impl wit::Guest for Component {
    type Engine = SharedEngine;
    type Exchange = RunningExchange;
}

impl wit::LedgerGuest for Component {
    type MemoryLedger = RefCell<MemoryLedger>;
}

struct SharedEngine {
    engine: Engine,
    topology: Rc<RefCell<Topology>>,
}

impl wit::GuestEngine for SharedEngine {
    fn create(config: String) -> Result<wit::Engine, wit::ConfigError> {
        let engine = Engine::from_json(&config).map_err(cross::<_, wit::ConfigError>)?;
        Ok(wit::Engine::new(Self { engine, topology: Rc::default() }))
    }

    fn inspect(&self, head: Option<wit::RequestHead>, body: Vec<u8>) -> wit::Decision {
        cross(&match head {
            Some(head) => with_head(&head, |head| self.engine.inspect(Some(&head), &body)),
            None => self.engine.inspect(None, &body),
        })
    }

    fn begin(&self, given: wit::Start) -> (wit::Exchange, wit::Step) {
        let (exchange, step) = with_head(&given.head, |head| {
            let mut start = Start::new(head, given.now_ms, cross(given.entropy));
            (start.identity, start.can_fetch) = (cross(given.identity), given.can_fetch);
            Exchange::begin(&self.engine, &self.topology.borrow(), start)
        });
        let exchange = RunningExchange { exchange: exchange.into(), topology: self.topology.clone() };
        (wit::Exchange::new(exchange), cross(step))
    }

    fn set_replicas(&self, resource: String, replicas: Vec<wit::Replica>) {
        let replicas: Vec<Arc<Replica>> = cross(replicas);
        self.topology.borrow_mut().set_replicas(&resource, replicas.into_iter().map(Arc::unwrap_or_clone));
    }
}

struct RunningExchange {
    exchange: RefCell<Exchange>,
    topology: Rc<RefCell<Topology>>,
}

impl wit::GuestExchange for RunningExchange {
    fn advance(&self, event: wit::Event, now_ms: u64) -> wit::Step {
        let mut exchange = self.exchange.borrow_mut();
        let step = match event {
            wit::Event::RequestChunk(chunk) => exchange.advance(Event::RequestChunk(&chunk), now_ms),
            wit::Event::ResponseHead(wit::UpstreamHead { status, headers }) => {
                exchange.advance(Event::ResponseHead { status, headers: &borrow(&headers) }, now_ms)
            }
            owned => exchange.advance(cross(owned), now_ms),
        };
        self.topology.borrow_mut().learn(&mut exchange);
        cross(step)
    }

    fn decision(&self) -> wit::Decision {
        cross(self.exchange.borrow().decision())
    }

    fn held_bytes(&self) -> u64 {
        cross(self.exchange.borrow().held_bytes())
    }

    fn summary(&self) -> wit::Summary {
        cross(self.exchange.borrow().summary())
    }
}

impl wit::GuestMemoryLedger for RefCell<MemoryLedger> {
    fn new(capacity: u32, entropy: wit::Entropy) -> Self {
        MemoryLedger::new(capacity as usize, cross(entropy)).into()
    }

    fn consult(&self, consult: wit::Consult, now_ms: u64) -> Vec<wit::Answer> {
        cross(self.borrow_mut().consult(cross(consult), now_ms))
    }
}

/// Traps on a value that the WIT package does not allow.
#[inline]
fn cross<A: Cross<B>, B>(value: A) -> B {
    value.cross().unwrap_or_else(|| std::process::abort())
}

fn borrow(headers: &[wit::Header]) -> Vec<Header<'_>> {
    headers.iter().map(|(name, value)| (&**name, &**value)).collect()
}

fn with_head<T>(head: &wit::RequestHead, run: impl FnOnce(RequestHead<'_>) -> T) -> T {
    run(RequestHead { method: &head.method, target: &head.target, headers: &borrow(&head.headers) })
}
