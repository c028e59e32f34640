//! The upstream side: connections to replicas, and which of them are up.

mod dialer;
mod dns;
mod fleet;
mod guard;
mod pool;

use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
pub use dialer::{Address, Dialer};
pub use dns::Dns;
pub use fleet::{Fleet, Lookups};
pub use guard::Guard;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::{HeaderMap, Response, StatusCode};
use pool::{Pool, Sender};

type Sending = Pin<Box<dyn Future<Output = Result<(Response<Incoming>, Lease), Arrival>> + Send>>;

/// One request to a replica. Dropping it before the response's end closes the connection.
pub enum Upstream {
    Sending(Sending),
    Receiving(Incoming, Lease),
    /// Another proxy carries it, and tells what arrives.
    #[cfg(feature = "ext-proc")]
    Carried(tokio::sync::mpsc::Receiver<Arrival>),
    Over,
}

/// A connection that is in use, and the pool that it goes back to.
pub struct Lease {
    sender: Sender,
    pool: Arc<Pool>,
}

pub enum Arrival {
    Head(StatusCode, HeaderMap),
    Chunk(Bytes),
    End,
    /// Nothing was sent.
    Unreachable,
    Failed,
}

impl Upstream {
    /// What comes next from the replica. Nothing is lost if this is cancelled.
    pub async fn next(&mut self) -> Arrival {
        let last = loop {
            match self {
                Self::Sending(sending) => match sending.await {
                    Ok((response, lease)) => {
                        let (head, body) = response.into_parts();
                        *self = Self::Receiving(body, lease);
                        return Arrival::Head(head.status, head.headers);
                    }
                    Err(failure) => break failure,
                },
                Self::Receiving(body, _) if body.is_end_stream() => break Arrival::End,
                Self::Receiving(body, _) => {
                    match body.frame().await.map(|frame| frame.map(|frame| frame.into_data())) {
                        Some(Ok(Ok(chunk))) => return Arrival::Chunk(chunk),
                        Some(Ok(Err(_trailers))) => {}
                        Some(Err(_)) => break Arrival::Failed,
                        None => break Arrival::End,
                    }
                }
                #[cfg(feature = "ext-proc")]
                Self::Carried(arrivals) => return arrivals.recv().await.unwrap_or(Arrival::Failed),
                Self::Over => break Arrival::Failed,
            }
        };
        if let (Self::Receiving(_, lease), Arrival::End) = (std::mem::replace(self, Self::Over), &last) {
            lease.pool.put_back(lease.sender);
        }
        last
    }
}
