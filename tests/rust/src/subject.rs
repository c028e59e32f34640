//! What an embedding must offer for the vectors to run on it.

use agentwicket_core::{Decision, Engine, Event, Exchange, Replica, RequestHead, Start, Step, Summary, Topology};
use serde_json::{Map, Value, json};

/// A compiled engine with its topology.
pub trait Subject {
    /// One running exchange.
    type Exchange;

    /// As [`Engine::inspect`], in the shape that [`describe`] gives.
    fn inspect(&mut self, head: Option<&RequestHead<'_>>, body: &[u8]) -> Value;

    /// As [`Topology::set_replicas`].
    fn set_replicas(&mut self, resource: &str, replicas: Vec<Replica>);

    /// As [`Exchange::begin`].
    fn begin(&mut self, start: Start<'_>) -> (Self::Exchange, Step);

    /// As [`Exchange::advance`], followed by [`Topology::learn`].
    fn advance(&mut self, exchange: &mut Self::Exchange, event: Event<'_>, now_ms: u64) -> Step;

    /// As [`Exchange::summary`].
    fn summary(&mut self, exchange: &Self::Exchange) -> Summary;
}

/// The engine, linked in.
#[derive(Debug)]
pub struct Native {
    engine: Engine,
    topology: Topology,
}

impl Native {
    /// Compiles a JSON config.
    ///
    /// # Errors
    ///
    /// What is wrong with it.
    pub fn compile(config: &str) -> Result<Self, String> {
        let engine = Engine::from_json(config).map_err(|error| error.to_string())?;
        Ok(Self { engine, topology: Topology::default() })
    }
}

impl Subject for Native {
    type Exchange = Exchange;

    fn inspect(&mut self, head: Option<&RequestHead<'_>>, body: &[u8]) -> Value {
        describe(&self.engine.inspect(head, body))
    }

    fn set_replicas(&mut self, resource: &str, replicas: Vec<Replica>) {
        self.topology.set_replicas(resource, replicas);
    }

    fn begin(&mut self, start: Start<'_>) -> (Exchange, Step) {
        Exchange::begin(&self.engine, &self.topology, start)
    }

    fn advance(&mut self, exchange: &mut Exchange, event: Event<'_>, now_ms: u64) -> Step {
        let step = exchange.advance(event, now_ms);
        self.topology.learn(exchange);
        step
    }

    fn summary(&mut self, exchange: &Exchange) -> Summary {
        exchange.summary()
    }
}

/// One of a decision's two outputs, as the vectors spell it.
///
/// # Panics
///
/// If it is not JSON.
pub fn parse(output: &str) -> Value {
    serde_json::from_str(output).unwrap()
}

/// A decision as the vectors spell it.
pub fn describe(decision: &Decision<'_>) -> Value {
    let refusal = decision.refusal();
    json!({
        "valid": decision.valid(),
        "protocol": decision.protocol(),
        "binding": decision.binding(),
        "method": decision.method(),
        "original_method": decision.original_method(),
        "family": decision.family(),
        "kind": decision.kind(),
        "streaming": decision.streaming(),
        "version": decision.version(),
        "request_id": decision.request_id(),
        "name": decision.name(),
        "task_id": decision.task_id(),
        "context_id": decision.context_id(),
        "attributes": decision.attributes().map(|(name, text)| (name.into(), text.into())).collect::<Map<_, _>>(),
        "metadata": decision.metadata().map(parse),
        "filter_state": decision.filter_state().map(parse),
        "reason": refusal.map(|it| it.reason),
        "code": refusal.map(|it| it.reason.code()),
        "status": refusal.map(|it| it.reason.status()),
        "message": refusal.map(|it| &*it.message),
        "offset": refusal.and_then(|it| it.offset),
    })
}
