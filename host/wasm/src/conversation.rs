//! An exchange inside an instance, and how it ends when that instance is lost.

use std::sync::Arc;

use agentwicket_core::{Event, Outcome, Reason, Start, Step, Summary};
use agentwicket_runtime::Conversation;
use wasmtime::component::ResourceAny;

use crate::instance::{Context, Instance};
use crate::{cross, wit};

#[derive(Debug)]
pub(crate) struct WasmConversation {
    exchange: Option<(Arc<Instance>, ResourceAny)>,
    /// The status, once the client has been given one.
    status: Option<u16>,
    /// Whether the client has been given all of its response.
    complete: bool,
}

impl WasmConversation {
    pub fn begin(instance: Option<Arc<Instance>>, start: Start<'_>) -> (Self, Step) {
        let begun = instance.and_then(|instance| {
            let begun = instance.call(|guest, store| {
                let start = wit::Start {
                    head: cross(&start.head)?,
                    identity: cross(start.identity)?,
                    now_ms: start.now_ms,
                    entropy: cross(start.entropy)?,
                    can_fetch: start.can_fetch,
                };
                let (exchange, step) = guest.engine().call_begin(store, instance.engine, &start)?;
                Ok((exchange, cross::<Step>(step)?))
            });
            begun.ok().map(|(exchange, step)| ((instance, exchange), step))
        });
        let (exchange, step) = begun.unzip();
        let mut conversation = Self { exchange, status: None, complete: false };
        let step = conversation.follow(step);
        (conversation, step)
    }

    /// `None` if the instance is lost.
    fn call<T>(
        &self,
        call: impl FnOnce(wit::GuestExchange<'_>, &mut Context, ResourceAny) -> wasmtime::Result<T>,
    ) -> Option<T> {
        let (instance, exchange) = self.exchange.as_ref()?;
        instance.call(|guest, store| call(guest.exchange(), store, *exchange)).ok()
    }

    /// Notes how far the response has come. With no step from the engine, it ends the response as well as it can.
    fn follow(&mut self, step: Option<Step>) -> Step {
        let step = step.unwrap_or_else(|| match self.status {
            None => Step::engine_failed(),
            Some(_) => Step::Finish { complete: self.complete },
        });
        match &step {
            Step::Reply { head, .. } => (self.status, self.complete) = (Some(head.status), true),
            Step::Respond(head) => self.status = Some(head.status),
            Step::Finish { complete } => self.complete = *complete,
            _ => {}
        }
        step
    }
}

impl Conversation for WasmConversation {
    fn advance(&mut self, event: Event<'_>, now_ms: u64) -> Step {
        let step = self.call(|guest, store, exchange| {
            let event = match event {
                Event::RequestChunk(chunk) => wit::Event::RequestChunk(chunk.into()),
                Event::ResponseHead { status, headers } => {
                    wit::Event::ResponseHead(wit::UpstreamHead { status, headers: cross(headers)? })
                }
                owned => cross(owned)?,
            };
            cross(guest.call_advance(store, exchange, &event, now_ms)?)
        });
        self.follow(step)
    }

    fn held_bytes(&self) -> usize {
        self.call(|guest, store, exchange| cross(guest.call_held_bytes(store, exchange)?)).unwrap_or(0)
    }

    fn summary(&self) -> Summary {
        let summary = self.call(|guest, store, exchange| cross(guest.call_summary(store, exchange)?));
        summary.unwrap_or_else(|| Summary {
            outcome: Outcome::Failed,
            status: self.status,
            reason: Some(Reason::EngineFailed),
            message: Some("the component's instance was lost".into()),
            resource: None,
            protocol: None,
            binding: None,
            version: None,
            method: None,
            family: None,
            tenant: None,
            principal: None,
            task_id: None,
            context_id: None,
            task_state: None,
            replica: None,
            affinity: None,
            would_refuse: None,
            error_code: None,
            first_event_ms: None,
            request_bytes: 0,
            response_bytes: 0,
            events: 0,
            duration_ms: 0,
            usage: Vec::new(),
            attributes: Vec::new(),
        })
    }
}

impl Drop for WasmConversation {
    fn drop(&mut self) {
        self.call(|_, store, exchange| exchange.resource_drop(store));
    }
}
