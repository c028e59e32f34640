//! A request and its reply, arriving in chunks.

use std::hint::black_box;

use agentwicket_core::ledger::MemoryLedger;
use agentwicket_core::{Bytes, Engine, Event, Exchange, Outcome, RequestHead, Start, Step, Topology};

use crate::peers::{Call, Peer, Response};

pub const CONFIG: &str = r#"{"resources": [{"upstreams": ["http://agent:9001"], "rpc_path": "/"}]}"#;

pub struct Traffic {
    pub request: Vec<Bytes>,
    pub reply: Vec<Bytes>,
    pub is_stream: bool,
}

impl Traffic {
    pub fn bytes(&self) -> usize {
        self.request.iter().chain(&self.reply).map(Bytes::len).sum()
    }

    /// The whole exchange, so also the checks on the head, the choice of a replica and the ledger.
    pub fn carry(&self, engine: &Engine, ledger: &mut MemoryLedger) {
        let headers = &[("content-type", &b"application/json"[..]), ("a2a-version", b"1.0")];
        let start = Start::new(RequestHead { method: "POST", target: "/", headers }, 0, 1);
        let media_type: &[u8] = if self.is_stream { b"text/event-stream" } else { b"application/json" };
        let reply_headers = &[("content-type", media_type)];
        let (mut request, mut reply) = (self.request.iter(), self.reply.iter().cloned());
        let (mut exchange, mut step) = Exchange::begin(engine, &Topology::default(), start);
        loop {
            let event = match black_box(step) {
                Step::ReadRequest { .. } => request.next().map_or(Event::RequestEnd, |it| Event::RequestChunk(it)),
                Step::Admit(_) => Event::Admitted,
                Step::Consult(consult) => Event::Consulted(ledger.consult(consult, 0)),
                Step::Forward(_) => Event::ResponseHead { status: 200, headers: reply_headers },
                Step::ReadResponse { .. } => reply.next().map_or(Event::ResponseEnd, Event::ResponseChunk),
                Step::Reply { .. } | Step::Respond(_) | Step::Emit(_) => Event::Sent,
                _ => return assert_eq!(exchange.outcome(), Outcome::Ok),
            };
            step = exchange.advance(event, 0);
        }
    }

    /// Only gathers each body or event and reads its IDs.
    pub fn read(&self, peer: Peer) {
        gathered(&self.request, |body| peer.read::<Call<'_>>(body));
        if !self.is_stream {
            return gathered(&self.reply, |body| peer.read::<Response<'_>>(body));
        }
        let mut pending = Vec::new();
        for chunk in &self.reply {
            let (known, mut start) = (pending.len(), 0);
            pending.extend_from_slice(chunk);
            for end in memchr::memchr_iter(b'\n', chunk).map(|end| known + end) {
                if let Some(data) = pending[start..end].strip_prefix(b"data: ") {
                    peer.read::<Response<'_>>(data);
                }
                start = end + 1;
            }
            pending.drain(..start);
        }
    }
}

fn gathered(chunks: &[Bytes], read: impl Fn(&[u8])) {
    match chunks {
        [whole] => read(whole),
        _ => read(&chunks.concat()),
    }
}
