use agentwicket_core::{self as core, Event, Replica, RequestHead, Start, Step, Summary};
use agentwicket_runtime::{Conversation, Decider};
use agentwicket_tests::{Subject, parse, run_vectors};
use agentwicket_wasm::{Limits, WasmEngine};
use serde_json::{Map, Value, json};

use crate::COMPONENT;

struct InComponent(WasmEngine);

impl Subject for InComponent {
    type Exchange = Box<dyn Conversation>;

    fn inspect(&mut self, head: Option<&RequestHead<'_>>, body: &[u8]) -> Value {
        let decision = self.0.inspect(head, body).unwrap();
        let refusal = decision.refusal.as_ref();
        json!({
            "valid": decision.valid,
            // The WIT enums have the core's cases, in the same order.
            "protocol": decision.protocol.map(|it| core::Protocol::ALL[it as usize]),
            "binding": decision.binding.map(|it| core::Binding::ALL[it as usize]),
            "kind": decision.kind.map(|it| core::MessageKind::ALL[it as usize]),
            "method": decision.method,
            "original_method": decision.original_method,
            "family": decision.family,
            "streaming": decision.streaming,
            "version": decision.version,
            "request_id": decision.request_id,
            "name": decision.name,
            "task_id": decision.task_id,
            "context_id": decision.context_id,
            "attributes": decision.attributes.into_iter().map(|(name, text)| (name, text.into())).collect::<Map<_, _>>(),
            "metadata": decision.metadata.as_deref().map(parse),
            "filter_state": decision.filter_state.as_deref().map(parse),
            "reason": refusal.map(|it| &it.reason),
            "code": refusal.map(|it| it.code),
            "status": refusal.map(|it| it.status),
            "message": refusal.map(|it| &it.message),
            "offset": refusal.and_then(|it| it.offset),
        })
    }

    fn set_replicas(&mut self, resource: &str, replicas: Vec<Replica>) {
        self.0.set_replicas(resource, replicas);
    }

    fn begin(&mut self, start: Start<'_>) -> (Self::Exchange, Step) {
        self.0.begin(start)
    }

    fn advance(&mut self, exchange: &mut Self::Exchange, event: Event<'_>, now_ms: u64) -> Step {
        exchange.advance(event, now_ms)
    }

    fn summary(&mut self, exchange: &Self::Exchange) -> Summary {
        exchange.summary()
    }
}

#[test]
fn the_component_passes_the_vectors() {
    run_vectors(|config| {
        WasmEngine::new(&COMPONENT, config, Limits::default()).map(InComponent).map_err(|error| error.to_string())
    });
}
