//! The client's side of an exchange, with Envoy in between.
//!
//! Envoy carries the first forward. It cannot make a second, so the processor sends that one itself, and puts its
//! response in the place of the one that Envoy is holding.

use std::sync::Arc;

use agentwicket_core::{Event, Forward};
use agentwicket_runtime::Call;
use bytes::Bytes;
use envoy_types::pb::envoy::extensions::filters::http::ext_proc::v3::processing_mode::BodySendMode;
use envoy_types::pb::envoy::service::ext_proc::v3::processing_request::Request as Message;
use envoy_types::pb::envoy::service::ext_proc::v3::processing_response::Response as Answer;
use envoy_types::pb::envoy::service::ext_proc::v3::{ImmediateResponse, ProcessingRequest};
use envoy_types::pb::envoy::r#type::v3::HttpStatus;
use http_body_util::BodyExt;
use hyper::body::Body;
use hyper::header::{CONTENT_LENGTH, HOST, HeaderValue};
use hyper::{Method, Request, Response, Uri};
use tokio::sync::mpsc;
use tonic::{Status, Streaming};

use super::Addresses;
use super::inbox::{Inbox, Source, Upload};
use super::metadata::Metadata;
use super::outbox::{Gone, Outbox, Side};
use super::wire::Head;
use crate::proxy::{Downstream, Kept, Original, Outgoing, headers};
use crate::upstream::{Address, Arrival, Fleet, Upstream};

/// Names the replica, for a route's `cluster_header`.
const REPLICA_HEADER: &str = "x-agentwicket-replica";

pub struct Client {
    head: Head,
    original: Original,
    has_body: bool,
    kept: Kept,
    /// The names of the trailers, if any, once the whole body has been read.
    upload_end: Option<Option<Vec<String>>>,
    inbox: Inbox,
    outbox: Outbox,
    addresses: Arc<Addresses>,
    metadata: Metadata,
    way_back: WayBack,
    /// Whether the request has gone to a second replica, over a connection of our own.
    sent_directly: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum WayBack {
    Head,
    Stream,
    /// The whole response has been sent.
    Done,
    Closed,
}

impl Client {
    pub async fn open(
        mut messages: Streaming<ProcessingRequest>,
        outbox: Outbox,
        addresses: Arc<Addresses>,
    ) -> Result<Self, Status> {
        let first = messages.message().await?.unwrap_or_default();
        let modes = first.protocol_config.map(|modes| [modes.request_body_mode, modes.response_body_mode]);
        let is_duplex = modes == Some([BodySendMode::FullDuplexStreamed as i32; 2]) && !first.observability_mode;
        let (Some(Message::RequestHeaders(request)), true) = (first.request, is_duplex) else {
            return Err(Status::failed_precondition(
                "Envoy must send both heads, and both bodies as FULL_DUPLEX_STREAMED; see docs/envoy.md",
            ));
        };
        let invalid = || Status::invalid_argument("Envoy sent a request head that is not valid HTTP");
        let head = Head::new(request.headers).ok_or_else(invalid)?;
        Ok(Self {
            original: original(&head).ok_or_else(invalid)?,
            head,
            has_body: !request.end_of_stream,
            kept: Kept::default(),
            upload_end: request.end_of_stream.then_some(None),
            inbox: Inbox::start(messages),
            outbox,
            addresses,
            metadata: Metadata::default(),
            sent_directly: false,
            way_back: WayBack::Head,
        })
    }

    /// Has Envoy send `request`. Unless `replaces_body`, the rest of the client's body follows its body.
    async fn hand_over(&mut self, request: Request<Outgoing>, replaces_body: bool) -> Result<(), Gone> {
        let (mut parts, mut body) = request.into_parts();
        // Envoy frames the body by this header as we state it, so it must be exact or absent.
        if self.has_body {
            let length = match replaces_body || self.upload_end.is_some() {
                true => body.size_hint().exact().map(HeaderValue::from),
                false => self.original.headers.get(CONTENT_LENGTH).cloned(),
            };
            parts.headers.remove(CONTENT_LENGTH);
            parts.headers.extend(length.map(|length| (CONTENT_LENGTH, length)));
        }
        let target = parts.uri.to_string();
        let host = parts.headers.get(HOST).map(HeaderValue::as_bytes).unwrap_or_default();
        let pseudo =
            [(":method", parts.method.as_str().as_bytes()), (":path", target.as_bytes()), (":authority", host)];
        self.outbox.head(Side::Request, self.head.mutation(&pseudo, &parts.headers), self.metadata.take()).await?;
        if !self.has_body {
            return Ok(());
        }
        while let Some(Ok(frame)) = body.frame().await {
            self.outbox.body(Side::Request, &frame.into_data().unwrap_or_default()).await?;
        }
        match (self.upload_end.clone(), self.inbox.upload.take()) {
            (None, Some(rest)) if !replaces_body => drop(tokio::spawn(relay(rest, self.outbox.clone()))),
            (trailers, _) => self.outbox.end(Side::Request, trailers.flatten(), None).await?,
        }
        Ok(())
    }

    /// The client's body, if all of it was kept.
    fn whole_body(&mut self) -> Option<Outgoing> {
        self.upload_end.is_some().then(|| self.kept.body())
    }

    fn source(&self) -> Option<Source> {
        self.inbox.held.lock().as_ref().map(|held| held.source)
    }

    /// Turns the head that Envoy is holding into `head`. Returns whether a body can follow it.
    async fn release(&mut self, head: &Response<()>) -> Result<bool, Gone> {
        let status = head.status();
        let pseudo = [(":status", status.as_str().as_bytes())];
        let held = self.inbox.held.lock().as_ref().map(|it| (it.head.mutation(&pseudo, head.headers()), it.has_body));
        let (mutation, has_body) = held.ok_or(Gone)?;
        self.outbox.head(Side::Response, mutation, self.metadata.take()).await?;
        Ok(has_body)
    }

    async fn end_response(&mut self) -> Result<(), Gone> {
        let trailers = self.inbox.held.lock().as_mut().and_then(|held| held.trailers.take());
        self.outbox.end(Side::Response, trailers, self.metadata.take()).await
    }

    async fn send_whole(&mut self, mut head: Response<()>, body: Bytes) -> Result<(), Gone> {
        let fits = self.inbox.held.lock().as_ref().is_some_and(|held| held.has_body || body.is_empty());
        // Envoy states the length of its own replies, and none for a body that a processor streams.
        head.headers_mut().remove(CONTENT_LENGTH);
        if !fits {
            let reply = ImmediateResponse {
                status: Some(HttpStatus { code: head.status().as_u16().into() }),
                headers: Some(Head::default().mutation(&[], head.headers())),
                body: body.into(),
                details: "agentwicket".into(),
                ..Default::default()
            };
            return self.outbox.send(Answer::ImmediateResponse(reply), self.metadata.take()).await;
        }
        if self.release(&head).await? {
            self.outbox.body(Side::Response, &body).await?;
            self.end_response().await?;
        }
        Ok(())
    }

    fn outcome(&mut self, result: Result<WayBack, Gone>) -> Event<'static> {
        self.way_back = result.unwrap_or(WayBack::Closed);
        if self.way_back != WayBack::Closed {
            return Event::Sent;
        }
        self.inbox.abandon();
        Event::ClientLeft
    }
}

impl Downstream for Client {
    type Gone = Gone;

    fn original(&self) -> &Original {
        &self.original
    }

    async fn read(&mut self) -> Result<Option<Bytes>, Gone> {
        if self.upload_end.is_none() {
            match self.inbox.upload.as_mut().ok_or(Gone)?.recv().await.ok_or(Gone)? {
                Upload::Chunk(chunk) => {
                    self.kept.push(&chunk);
                    return Ok(Some(chunk));
                }
                Upload::End(trailers) => self.upload_end = Some(trailers),
            }
        }
        Ok(None)
    }

    fn note(&mut self, call: &Call) {
        self.metadata.note(call);
    }

    async fn forward(&mut self, fleet: &Arc<Fleet>, forward: Forward) -> Upstream {
        let replica = forward.replica.clone();
        if self.inbox.arrivals.is_none() {
            // What Envoy turned away, by its routes or its filters, must not go round it.
            if self.source() == Some(Source::Envoy) || self.inbox.is_closed() {
                return unreachable();
            }
            self.sent_directly = true;
            let body = self.whole_body();
            return fleet.send(&replica, self.original.request(forward, body));
        }
        let Some(address) = Address::of(&replica) else { return Upstream::Over };
        let socket = match address.is_published {
            true => fleet.guarded_socket(&address).await,
            false => self.addresses.resolve(&address.socket).await,
        };
        let Some(socket) = socket else { return unreachable() };
        self.metadata.set("address", socket.to_string());
        self.metadata.set("scheme", replica.url.split(':').next().unwrap_or_default().to_ascii_lowercase());
        let replaces_body = forward.body.is_some();
        let request = self.original.request(forward, Some(self.kept.body()));
        // Envoy has no way to add a body to a request that came without one.
        let Some(mut request) = request.filter(|it| self.has_body || it.body().is_end_stream()) else {
            return Upstream::Over;
        };
        request.headers_mut().entry(HOST).or_insert(address.host_header);
        if let Ok(name) = HeaderValue::try_from(&*replica.name) {
            request.headers_mut().insert(REPLICA_HEADER, name);
        }
        self.inbox.watch(fleet.clone(), replica);
        // If Envoy has gone, the exchange hears of it while it waits for the response.
        self.hand_over(request, replaces_body).await.ok();
        self.inbox.arrivals.take().map_or(Upstream::Over, Upstream::Carried)
    }

    async fn reply(&mut self, head: Response<()>, body: Bytes) -> Event<'static> {
        let sent = self.send_whole(head, body).await;
        self.outcome(sent.map(|()| WayBack::Done))
    }

    async fn respond(&mut self, mut head: Response<()>) -> Event<'static> {
        // A stream may last for hours, and needs nothing of its request.
        (self.head, self.original, self.kept) = Default::default();
        head.headers_mut().remove(CONTENT_LENGTH);
        // Envoy cannot add a body to the empty response that it holds, and must not pass that off as this one.
        if self.sent_directly && self.inbox.held.lock().as_ref().is_some_and(|held| !held.has_body) {
            head = Response::new(());
            *head.status_mut() = hyper::StatusCode::BAD_GATEWAY;
        }
        let released = self.release(&head).await;
        self.outcome(released.map(|has_body| if has_body { WayBack::Stream } else { WayBack::Done }))
    }

    fn is_streaming(&self) -> bool {
        self.way_back == WayBack::Stream
    }

    async fn emit(&mut self, bytes: Bytes) -> Event<'static> {
        let sent = if self.is_streaming() { self.outbox.body(Side::Response, &bytes).await } else { Err(Gone) };
        self.outcome(sent.map(|()| WayBack::Stream))
    }

    async fn left(&mut self) {
        match self.way_back {
            WayBack::Head | WayBack::Stream => self.inbox.closed().await,
            WayBack::Done | WayBack::Closed => std::future::pending().await,
        }
        self.way_back = WayBack::Closed;
        // Envoy has dropped its request to the replica too, so there is nothing to read on in.
        self.inbox.abandon();
    }

    async fn finish(mut self, complete: bool) {
        (self.inbox.upload, self.inbox.arrivals, self.kept) = Default::default();
        if self.is_streaming() && complete {
            self.end_response().await.ok();
        }
        if complete {
            self.inbox.closed().await;
        }
        if self.inbox.is_closed() {
            self.outbox.close().await;
        }
    }
}

fn original(head: &Head) -> Option<Original> {
    let mut headers = head.headers.clone();
    headers::remove_hop_by_hop(&mut headers);
    headers::remove_forwarding_claims(&mut headers);
    headers.insert(HOST, HeaderValue::from_bytes(head.pseudo(":authority")?).ok()?);
    let (method, uri) = (Method::from_bytes(head.pseudo(":method")?).ok()?, Uri::try_from(head.pseudo(":path")?).ok()?);
    Some(Original { method, uri, headers })
}

/// Hands back the part of the client's body that the engine does not read.
async fn relay(mut rest: mpsc::Receiver<Upload>, outbox: Outbox) -> Result<(), Gone> {
    loop {
        match rest.recv().await.ok_or(Gone)? {
            Upload::Chunk(chunk) => outbox.body(Side::Request, &chunk).await?,
            Upload::End(trailers) => return outbox.end(Side::Request, trailers, None).await,
        }
    }
}

fn unreachable() -> Upstream {
    Upstream::Sending(Box::pin(async { Err(Arrival::Unreachable) }))
}
