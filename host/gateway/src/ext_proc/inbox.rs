//! Sorts Envoy's messages into the client's body and the replica's response.

use std::sync::{Arc, OnceLock};

use agentwicket_core::Replica;
use bytes::Bytes;
use envoy_types::pb::envoy::service::ext_proc::v3::processing_request::Request as Message;
use envoy_types::pb::envoy::service::ext_proc::v3::{HttpTrailers, ProcessingRequest};
use envoy_types::pb::google::protobuf::value::Kind;
use hyper::StatusCode;
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};
use tokio::task::AbortHandle;
use tonic::Streaming;

use super::wire::Head;
use crate::upstream::{Arrival, Fleet};

const DETAILS: &str = "response.code_details";
/// The details of a local reply that was made before any of the request was sent.
const NOT_CONNECTED: [&str; 3] = ["connection_failure", "connection_timeout", "no_healthy_upstream"];

pub enum Upload {
    Chunk(Bytes),
    /// With the names of the trailers, if there were any.
    End(Option<Vec<String>>),
}

/// The response that Envoy has, and is holding until it is told what to send instead.
#[derive(Debug)]
pub struct Held {
    pub head: Head,
    pub has_body: bool,
    pub trailers: Option<Vec<String>>,
    pub source: Source,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Replica,
    /// Envoy tried to reach the replica, and could not.
    NotConnected,
    /// Envoy lost the replica after it may have sent the request.
    BrokenOff,
    /// Envoy answered by itself: it had no route, or one of its filters refused.
    Envoy,
}

type Destination = Arc<OnceLock<(Arc<Fleet>, Arc<Replica>)>>;

pub struct Inbox {
    pub upload: Option<mpsc::Receiver<Upload>>,
    pub arrivals: Option<mpsc::Receiver<Arrival>>,
    pub held: Arc<Mutex<Option<Held>>>,
    destination: Destination,
    open: watch::Receiver<()>,
    sorter: AbortHandle,
}

impl Inbox {
    /// Reads on in a task of its own. What goes to a receiver that has been dropped is discarded.
    pub fn start(messages: Streaming<ProcessingRequest>) -> Self {
        let ((to_upload, upload), (to_arrivals, arrivals)) = (mpsc::channel(1), mpsc::channel(1));
        let (is_open, open) = watch::channel(());
        let (held, destination) = (Arc::default(), Destination::default());
        let sorter = Sorter {
            upload: to_upload,
            arrivals: to_arrivals,
            held: Arc::clone(&held),
            destination: destination.clone(),
            is_open,
        };
        let sorter = tokio::spawn(sorter.run(messages)).abort_handle();
        Self { upload: Some(upload), arrivals: Some(arrivals), held, destination, open, sorter }
    }

    /// Has the fleet check the replica if Envoy cannot connect to it.
    pub fn watch(&self, fleet: Arc<Fleet>, replica: Arc<Replica>) {
        self.destination.get_or_init(|| (fleet, replica));
    }

    /// Stops reading, so that whoever waits for the response hears that it is lost.
    pub fn abandon(&self) {
        self.sorter.abort();
    }

    pub fn is_closed(&self) -> bool {
        self.open.has_changed().is_err()
    }

    /// Completes when Envoy is done with the exchange, for whatever reason.
    pub async fn closed(&mut self) {
        self.open.changed().await.ok();
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        self.abandon();
    }
}

struct Sorter {
    destination: Destination,
    upload: mpsc::Sender<Upload>,
    arrivals: mpsc::Sender<Arrival>,
    held: Arc<Mutex<Option<Held>>>,
    is_open: watch::Sender<()>,
}

impl Sorter {
    async fn run(self, mut messages: Streaming<ProcessingRequest>) {
        while let Ok(Some(message)) = messages.message().await {
            self.sort(message).await;
        }
        // The exchange must hear that the client has left before it hears that the response is lost.
        let Self { arrivals, is_open, upload, .. } = self;
        drop((is_open, upload));
        arrivals.closed().await;
    }

    async fn sort(&self, message: ProcessingRequest) {
        let source = source(&message);
        match message.request {
            Some(Message::RequestBody(body)) => {
                self.upload.send(Upload::Chunk(body.body.into())).await.ok();
                if body.end_of_stream {
                    self.upload.send(Upload::End(None)).await.ok();
                }
            }
            Some(Message::RequestTrailers(trailers)) => drop(self.upload.send(Upload::End(names(trailers))).await),
            Some(Message::ResponseHeaders(response)) => {
                let Some(head) = Head::new(response.headers) else { return self.tell(Arrival::Failed).await };
                let status = head.pseudo(":status").and_then(|status| StatusCode::from_bytes(status).ok());
                let arrival = match (source, status) {
                    (Source::NotConnected, _) => Arrival::Unreachable,
                    (Source::BrokenOff, _) | (_, None) => Arrival::Failed,
                    (_, Some(status)) => Arrival::Head(status, head.headers.clone()),
                };
                if let (Source::NotConnected, Some((fleet, replica))) = (source, self.destination.get().cloned()) {
                    tokio::spawn(async move { fleet.check(&replica).await });
                }
                *self.held.lock() = Some(Held { head, has_body: !response.end_of_stream, trailers: None, source });
                self.tell(arrival).await;
                if response.end_of_stream {
                    self.tell(Arrival::End).await;
                }
            }
            Some(Message::ResponseBody(body)) => {
                if !body.body.is_empty() {
                    self.tell(Arrival::Chunk(body.body.into())).await;
                }
                if body.end_of_stream {
                    self.tell(Arrival::End).await;
                }
            }
            Some(Message::ResponseTrailers(trailers)) => {
                if let Some(held) = &mut *self.held.lock() {
                    held.trailers = names(trailers);
                }
                self.tell(Arrival::End).await;
            }
            Some(Message::RequestHeaders(_)) | None => {}
        }
    }

    async fn tell(&self, arrival: Arrival) {
        self.arrivals.send(arrival).await.ok();
    }
}

fn source(message: &ProcessingRequest) -> Source {
    let details = message.attributes.values().find_map(|attributes| attributes.fields.get(DETAILS)?.kind.as_ref());
    let Some(Kind::StringValue(details)) = details else { return Source::Replica };
    // An upstream's own words may follow the first `|`.
    match details.split('|').next().unwrap_or_default() {
        "via_upstream" => Source::Replica,
        cause if NOT_CONNECTED.iter().any(|known| cause.contains(known)) => Source::NotConnected,
        cause if cause.starts_with("upstream_reset") => Source::BrokenOff,
        _ => Source::Envoy,
    }
}

fn names(trailers: HttpTrailers) -> Option<Vec<String>> {
    Some(trailers.trailers.unwrap_or_default().headers.into_iter().map(|line| line.key).collect())
}
