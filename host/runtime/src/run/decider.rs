//! The engine as a runtime sees it, whether it is linked in or runs as a WebAssembly component.

use std::borrow::Cow;
use std::fmt::Debug;
use std::sync::Arc;

use agentwicket_core::{
    Engine, Event, Exchange, Prepared, Replica, RequestHead, Start, Step, Summary, Topology, Triage,
};
use parking_lot::RwLock;

/// An [`Engine`] and its [`Topology`].
pub trait Decider: Debug + Send + Sync {
    /// As [`Exchange::begin`].
    fn begin(&self, start: Start<'_>) -> (Box<dyn Conversation>, Step);

    /// As [`Topology::set_replicas`].
    fn set_replicas(&self, resource: &str, replicas: Vec<Replica>);
}

/// An [`Exchange`].
pub trait Conversation: Debug + Send {
    /// As [`Exchange::advance`].
    fn advance(&mut self, event: Event<'_>, now_ms: u64) -> Step;

    /// As [`Exchange::held_bytes`].
    fn held_bytes(&self) -> usize;

    /// As [`Exchange::summary`].
    fn summary(&self) -> Summary;

    /// As [`Exchange::borrowed_summary`].
    fn borrowed_summary(&self) -> Summary<Cow<'_, str>> {
        self.summary().map(Cow::Owned)
    }

    /// The exchange itself, if it is in this program.
    fn exchange(&self) -> Option<&Exchange> {
        None
    }
}

/// The engine that is linked into this program. Clones share what it has found out.
#[derive(Clone, Debug)]
pub struct Native {
    engine: Engine,
    topology: Arc<RwLock<Topology>>,
}

#[derive(Debug)]
struct NativeConversation {
    exchange: Exchange,
    topology: Arc<RwLock<Topology>>,
}

impl Native {
    /// An engine that has found out nothing yet.
    pub fn new(engine: Engine) -> Self {
        Self { engine, topology: Arc::default() }
    }

    /// Publishes a resource anew, or with `None` withdraws it, and forgets its replicas.
    pub fn republish(&mut self, id: &str, prepared: Option<Prepared>) {
        match prepared {
            Some(prepared) => self.engine.publish(prepared),
            None => self.engine.withdraw(id),
        }
        self.topology.write().forget(id);
    }

    /// As [`Engine::triage`].
    pub fn triage(&self, head: &RequestHead<'_>) -> Triage {
        self.engine.triage(&self.topology.read(), head)
    }
}

impl Decider for Native {
    fn begin(&self, start: Start<'_>) -> (Box<dyn Conversation>, Step) {
        let (exchange, step) = Exchange::begin(&self.engine, &self.topology.read(), start);
        (Box::new(NativeConversation { exchange, topology: self.topology.clone() }), step)
    }

    fn set_replicas(&self, resource: &str, replicas: Vec<Replica>) {
        self.topology.write().set_replicas(resource, replicas);
    }
}

impl Conversation for NativeConversation {
    fn advance(&mut self, event: Event<'_>, now_ms: u64) -> Step {
        let may_have_found_endpoints = matches!(event, Event::Fetched(_));
        let step = self.exchange.advance(event, now_ms);
        if may_have_found_endpoints {
            self.topology.write().learn(&mut self.exchange);
        }
        step
    }

    fn held_bytes(&self) -> usize {
        self.exchange.held_bytes()
    }

    fn exchange(&self) -> Option<&Exchange> {
        Some(&self.exchange)
    }

    fn summary(&self) -> Summary {
        self.exchange.summary()
    }

    fn borrowed_summary(&self) -> Summary<Cow<'_, str>> {
        self.exchange.borrowed_summary()
    }
}
