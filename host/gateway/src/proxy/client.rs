//! The client's side of an exchange: its request, and the way back to it.

use std::sync::Arc;
use std::time::Duration;

use agentwicket_core::{Event, Forward};
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::header::{CONTENT_LENGTH, COOKIE, EXPECT, HOST, HeaderValue};
use hyper::{Request, Response, Version};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::body::{Kept, Outgoing};
use super::{Alarm, Downstream, Original, headers};
use crate::upstream::{Fleet, Upstream};

/// How long the rest of a refused upload is read and dropped. Closing sooner would reset the connection, and many
/// clients would never see the refusal.
const LINGER: Duration = Duration::from_secs(5);
/// More than this goes to hyper in copied pieces. So it counts against `max_memory_bytes` until the client has taken
/// it, and what a stalled connection still holds pins none of the rest.
const PIECE_BYTES: usize = 128 << 10;

pub struct Client {
    original: Original,
    /// Until it has been read to its end, or handed on.
    body: Option<Incoming>,
    /// `None` until reading starts.
    kept: Option<Kept>,
    waits_for_continue: bool,
    way_back: WayBack,
    /// How long it may take nothing of a response.
    idle: Duration,
}

enum WayBack {
    Head(oneshot::Sender<Response<Outgoing>>),
    Stream(mpsc::Sender<Option<Bytes>>),
    Closed,
}

impl Client {
    pub fn new(
        request: Request<Incoming>,
        peer: HeaderValue,
        respond: oneshot::Sender<Response<Outgoing>>,
        idle: Duration,
    ) -> Self {
        let (parts, body) = request.into_parts();
        let mut headers = parts.headers;
        headers::remove_hop_by_hop(&mut headers);
        headers::remove_forwarding_claims(&mut headers);
        headers::note_peer(&mut headers, peer);
        if let Some(authority) = parts.uri.authority().and_then(|authority| authority.as_str().try_into().ok()) {
            headers.insert(HOST, authority);
        }
        // HTTP/2 may split this header, and HTTP/1.1 may not.
        if parts.version == Version::HTTP_2 && headers.contains_key(COOKIE) {
            headers::join(&mut headers, &COOKIE, None, "; ");
        }
        let waits_for_continue = headers.remove(EXPECT).is_some();
        let way_back = WayBack::Head(respond);
        Self {
            original: Original { method: parts.method, uri: parts.uri, headers },
            body: Some(body),
            kept: None,
            waits_for_continue,
            way_back,
            idle,
        }
    }

    async fn send_piece(&mut self, piece: Bytes) -> Event<'static> {
        if let WayBack::Stream(chunks) = &self.way_back {
            match Alarm::default().within(Some(self.idle), chunks.send(Some(piece))).await {
                Some(Ok(())) => return Event::Sent,
                Some(Err(_closed)) => {}
                None => tracing::warn!("a client took nothing of its response for {:?}, and is dropped", self.idle),
            }
        }
        self.way_back = WayBack::Closed;
        Event::ClientLeft
    }

    fn send_head(&mut self, response: Response<Outgoing>, then: WayBack) -> Event<'static> {
        match std::mem::replace(&mut self.way_back, WayBack::Closed) {
            WayBack::Head(respond) if !respond.is_closed() => {
                self.way_back = then;
                respond.send(response).map_or(Event::ClientLeft, |()| Event::Sent)
            }
            _ => Event::ClientLeft,
        }
    }
}

impl Downstream for Client {
    type Gone = hyper::Error;

    fn original(&self) -> &Original {
        &self.original
    }

    async fn read(&mut self) -> hyper::Result<Option<Bytes>> {
        let kept = self.kept.get_or_insert_default();
        while let Some(body) = self.body.as_mut().filter(|body| !body.is_end_stream()) {
            match body.frame().await.transpose()?.map(|frame| frame.into_data()) {
                Some(Ok(chunk)) => {
                    kept.push(&chunk);
                    return Ok(Some(chunk));
                }
                Some(Err(_trailers)) => {}
                None => break,
            }
        }
        self.body = None;
        Ok(None)
    }

    async fn forward(&mut self, fleet: &Arc<Fleet>, forward: Forward) -> Upstream {
        let body = match &mut self.kept {
            Some(kept) => Some(kept.body()),
            None if self.body.as_ref().is_some_and(Body::is_end_stream) => Some(Bytes::new().into()),
            None => self.body.take().map(Outgoing::Relayed),
        };
        let replica = forward.replica.clone();
        fleet.send(&replica, self.original.request(forward, body))
    }

    async fn reply(&mut self, mut head: Response<()>, body: Bytes) -> Event<'static> {
        if body.len() <= PIECE_BYTES {
            head.headers_mut().remove(CONTENT_LENGTH);
            return self.send_head(head.map(|()| body.into()), WayBack::Closed);
        }
        head.headers_mut().insert(CONTENT_LENGTH, body.len().into());
        // Boxed, so that small replies do not carry the room for it.
        Box::pin(async {
            self.respond(head).await;
            self.emit(body).await
        })
        .await
    }

    async fn respond(&mut self, head: Response<()>) -> Event<'static> {
        // A stream may last for hours, and needs nothing of its request.
        (self.original, self.kept) = Default::default();
        let (sender, chunks) = mpsc::channel(1);
        self.send_head(head.map(|()| Outgoing::Stream(chunks)), WayBack::Stream(sender))
    }

    fn is_streaming(&self) -> bool {
        matches!(self.way_back, WayBack::Stream(_))
    }

    async fn emit(&mut self, bytes: Bytes) -> Event<'static> {
        if bytes.len() <= PIECE_BYTES {
            return self.send_piece(bytes).await;
        }
        for piece in bytes.chunks(PIECE_BYTES) {
            if let Event::ClientLeft = self.send_piece(Bytes::copy_from_slice(piece)).await {
                return Event::ClientLeft;
            }
        }
        Event::Sent
    }

    async fn left(&mut self) {
        match &mut self.way_back {
            WayBack::Head(respond) => respond.closed().await,
            WayBack::Stream(chunks) => chunks.closed().await,
            WayBack::Closed => std::future::pending().await,
        }
        self.way_back = WayBack::Closed;
    }

    async fn finish(self, complete: bool) {
        let Self { way_back, body, kept, waits_for_continue, idle, .. } = self;
        if let WayBack::Stream(chunks) = way_back {
            // Waiting for room lets what was emitted reach hyper before the body is broken off.
            if let (Ok(Ok(room)), true) = (timeout(idle, chunks.reserve()).await, complete) {
                room.send(None);
            }
        }
        let is_being_sent = kept.is_some() || !waits_for_continue;
        drop(kept);
        if let Some(mut body) = body.filter(|body| is_being_sent && !body.is_end_stream()) {
            timeout(LINGER, async { while let Some(Ok(_)) = body.frame().await {} }).await.ok();
        }
    }
}
