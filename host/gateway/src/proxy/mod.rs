//! Takes an exchange's steps on hyper.

mod alarm;
mod body;
mod client;
mod downstream;
pub mod headers;

use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use agentwicket_core::{Event, Fetched, Forward, Outcome, ResponseHead, Step};
use agentwicket_runtime::{Call, Reservation};
use alarm::Alarm;
#[cfg(feature = "ext-proc")]
pub use body::Kept;
pub use body::Outgoing;
use client::Client;
pub use downstream::{Downstream, Original};
use futures_util::future::{OptionFuture, join_all};
use hyper::body::Incoming;
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, HeaderValue};
use hyper::{Request, Response};
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::gateway::Gateway;
use crate::observe::{Observer, OpenStream, Trace};
use crate::upstream::{Arrival, Upstream};

type Task = Pin<Box<dyn Future<Output = ()> + Send>>;

/// Runs an exchange inside the connection's task until the response starts, which for most is the end. What is left
/// then, or when hyper drops the request because the client has gone, goes on as a task of its own.
pub async fn handle(
    gateway: Arc<Gateway>,
    peer: HeaderValue,
    request: Request<Incoming>,
) -> Result<Response<Outgoing>, oneshot::error::RecvError> {
    struct Detach(Option<Task>);

    impl Drop for Detach {
        fn drop(&mut self) {
            if let (Some(rest), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
                runtime.spawn(rest);
            }
        }
    }

    let (respond, mut response) = oneshot::channel();
    let client = Client::new(request, peer, respond, gateway.client_idle);
    let mut exchange = Detach(Some(Box::pin(run(gateway, client))));
    std::future::poll_fn(move |context| {
        exchange.0.take_if(|exchange| exchange.as_mut().poll(context).is_ready());
        match response.try_recv() {
            Err(oneshot::error::TryRecvError::Empty) => Poll::Pending,
            Ok(response) => Poll::Ready(Ok(response)),
            Err(_) => Pin::new(&mut response).poll(context),
        }
    })
    .await
}

/// Runs one exchange to its end.
pub async fn run(gateway: Arc<Gateway>, client: impl Downstream) {
    let (trace, (call, mut step)) = {
        let original = client.original();
        let lines = headers::lines(&original.headers);
        let (head, trace) = (original.head(&lines), gateway.observer.as_ref().map(|_| Trace::of(&lines)));
        let identity = gateway.identify(&head).await;
        (trace, gateway.runtime.begin_as(head, identity).await)
    };
    let mut proxy = Proxy {
        gateway,
        call,
        client,
        upstream: None,
        upstream_headers: HeaderMap::new(),
        alarm: Alarm::default(),
        drain: None,
        stream: None,
    };
    let complete = loop {
        step = match step {
            Step::Finish { complete } => break complete,
            step => proxy.take(step).await,
        };
    };
    let Proxy { gateway, call, mut client, upstream, stream, .. } = proxy;
    drop((upstream, stream));
    client.note(&call);
    report(&call, gateway.observer.as_deref().zip(trace));
    drop(call);
    client.finish(complete).await;
}

struct Proxy<C> {
    gateway: Arc<Gateway>,
    call: Call,
    client: C,
    upstream: Option<Upstream>,
    upstream_headers: HeaderMap,
    alarm: Alarm,
    /// Completes when a shutdown wants the stream to end. It is there from the stream's start until then.
    drain: Option<Task>,
    stream: Option<OpenStream>,
}

impl<C: Downstream> Proxy<C> {
    async fn take(&mut self, step: Step) -> Step {
        let event = match step {
            Step::ReadRequest { timeout_ms } => {
                let patience = Duration::from_millis(timeout_ms).min(self.gateway.client_idle);
                match self.alarm.within(Some(patience), self.client.read()).await {
                    Some(Ok(Some(chunk))) => return self.call.advance(Event::RequestChunk(&chunk)).await,
                    Some(Ok(None)) => Event::RequestEnd,
                    Some(Err(_)) => Event::ClientLeft,
                    None => Event::TimedOut,
                }
            }
            Step::Forward(forward) => {
                let timeout_ms = forward.timeout_ms;
                self.upstream = None;
                self.client.note(&self.call);
                self.upstream = Some(self.client.forward(&self.gateway.fleet, forward).await);
                return self.read_response(Some(timeout_ms)).await;
            }
            Step::ReadResponse { timeout_ms } => return self.read_response(timeout_ms).await,
            Step::Fetch { requests, max_bytes } => Box::pin(self.fetch(requests, max_bytes)).await,
            Step::Reply { head, body } => {
                let head = self.response_head(head);
                self.client.note(&self.call);
                self.client.reply(head, body).await
            }
            Step::Respond(head) => {
                let head = self.response_head(head);
                if let Some(observer) = self.gateway.observer.as_ref().filter(|_| is_event_stream(head.headers())) {
                    self.stream = Some(observer.open_stream());
                }
                let (gateway, lane) = (self.gateway.clone(), self.call.lane());
                self.drain = Some(Box::pin(async move { gateway.shutdown.reached(lane).await }));
                self.client.respond(head).await
            }
            Step::Emit(bytes) => self.client.emit(bytes).await,
            _ => return Step::Finish { complete: false },
        };
        self.call.advance(event).await
    }

    fn send(&mut self, forward: Forward) -> Upstream {
        let replica = forward.replica.clone();
        self.gateway.fleet.send(&replica, self.client.original().request(forward, None))
    }

    async fn read_response(&mut self, timeout_ms: Option<u64>) -> Step {
        let Some(upstream) = &mut self.upstream else { return Step::Finish { complete: false } };
        let drain = OptionFuture::from(self.drain.as_mut().filter(|_| self.client.is_streaming()));
        let event = tokio::select! {
            biased;
            Some(()) = drain => {
                self.drain = None;
                Event::Draining
            }
            arrival = self.alarm.within(timeout_ms.map(Duration::from_millis), upstream.next()) => match arrival {
                Some(Arrival::Head(status, headers)) => {
                    self.upstream_headers = headers;
                    headers::remove_hop_by_hop(&mut self.upstream_headers);
                    let lines = headers::lines(&self.upstream_headers);
                    return self.call.advance(Event::ResponseHead { status: status.as_u16(), headers: &lines }).await;
                }
                Some(Arrival::Chunk(chunk)) => Event::ResponseChunk(chunk),
                Some(Arrival::End) => Event::ResponseEnd,
                Some(Arrival::Unreachable) => Event::Unreachable,
                Some(Arrival::Failed) => Event::UpstreamFailed,
                None => Event::TimedOut,
            },
            () = self.client.left() => Event::ClientLeft,
        };
        self.call.advance(event).await
    }

    async fn fetch(&mut self, requests: Vec<Forward>, max_bytes: usize) -> Event<'static> {
        let fetches = requests.into_iter().map(|forward| {
            let patience = Duration::from_millis(forward.timeout_ms);
            timeout(patience, read_whole(self.send(forward), max_bytes, self.gateway.runtime.reserve_memory()))
        });
        let fetches = join_all(fetches.collect::<Vec<_>>());
        tokio::select! {
            responses = fetches => Event::Fetched(responses.into_iter().map(|response| Some(response.ok()??.0)).collect()),
            () = self.client.left() => Event::ClientLeft,
        }
    }

    fn response_head(&mut self, head: ResponseHead) -> Response<()> {
        let mut response = Response::new(());
        *response.status_mut() = head.status.try_into().unwrap_or(hyper::StatusCode::BAD_GATEWAY);
        if head.relayed {
            *response.headers_mut() = std::mem::take(&mut self.upstream_headers);
        }
        headers::apply(response.headers_mut(), head.headers);
        response
    }
}

async fn read_whole(
    mut upstream: Upstream,
    max_bytes: usize,
    mut memory: Reservation,
) -> Option<(Fetched, Reservation)> {
    let Arrival::Head(status, headers) = upstream.next().await else { return None };
    let encoding = headers.get(CONTENT_ENCODING).map(|coding| String::from_utf8_lossy(coding.as_bytes()).into_owned());
    let mut body = Vec::new();
    loop {
        match upstream.next().await {
            Arrival::Chunk(chunk)
                if body.len() + chunk.len() <= max_bytes && memory.resize(body.len() + chunk.len()) =>
            {
                body.extend_from_slice(&chunk);
            }
            Arrival::End => return Some((Fetched { status: status.as_u16(), encoding, body: body.into() }, memory)),
            _ => return None,
        }
    }
}

fn is_event_stream(headers: &HeaderMap) -> bool {
    const MEDIA_TYPE: &[u8] = b"text/event-stream";
    let start = headers.get(CONTENT_TYPE).and_then(|value| value.as_bytes().get(..MEDIA_TYPE.len()));
    start.is_some_and(|start| start.eq_ignore_ascii_case(MEDIA_TYPE))
}

/// Records the exchange. Logs what went wrong or would have been refused, and at the debug level everything else.
fn report(call: &Call, observer: Option<(&Observer, Trace)>) {
    let summary = call.borrowed_summary();
    if let Some((observer, trace)) = observer {
        observer.record(&summary, &trace, call.elapsed());
    }
    let is_notable = matches!(summary.outcome, Outcome::Refused | Outcome::Failed) || summary.would_refuse.is_some();
    if is_notable || tracing::enabled!(tracing::Level::DEBUG) {
        // As JSON, an ID that a client chose cannot break the line.
        let mut fields = serde_json::to_value(summary).unwrap_or_default();
        fields.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        if is_notable { tracing::warn!("{fields}") } else { tracing::debug!("{fields}") }
    }
}
