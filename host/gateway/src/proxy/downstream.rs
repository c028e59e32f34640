//! What an exchange needs of the client's side, whether that is a connection of ours or one of Envoy's.

use std::sync::Arc;

use agentwicket_core::{Event, Forward, Header, RequestHead};
use agentwicket_runtime::Call;
use bytes::Bytes;
use hyper::body::Body;
use hyper::header::{CONTENT_LENGTH, HOST, HeaderMap};
use hyper::http::uri::PathAndQuery;
use hyper::{Method, Request, Response, Uri};

use super::{Outgoing, headers};
use crate::upstream::{Fleet, Upstream};

pub trait Downstream {
    /// Why the body broke off.
    type Gone;

    fn original(&self) -> &Original;

    /// The next chunk of the body, which is also kept.
    async fn read(&mut self) -> Result<Option<Bytes>, Self::Gone>;

    /// Is shown the call before its request or its reply goes out, and at its end.
    fn note(&mut self, _: &Call) {}

    /// Starts to send the client's request to a replica.
    async fn forward(&mut self, fleet: &Arc<Fleet>, forward: Forward) -> Upstream;

    async fn reply(&mut self, head: Response<()>, body: Bytes) -> Event<'static>;

    async fn respond(&mut self, head: Response<()>) -> Event<'static>;

    fn is_streaming(&self) -> bool;

    async fn emit(&mut self, bytes: Bytes) -> Event<'static>;

    /// Completes when the client leaves, and only once.
    async fn left(&mut self);

    async fn finish(self, complete: bool);
}

/// The head of the client's request, as the engine is shown it.
#[derive(Debug, Default)]
pub struct Original {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
}

impl Original {
    pub fn head<'a>(&'a self, headers: &'a [Header<'a>]) -> RequestHead<'a> {
        RequestHead {
            method: self.method.as_str(),
            target: self.uri.path_and_query().map_or("/", PathAndQuery::as_str),
            headers,
        }
    }

    /// The request with the engine's changes. `None` if those do not make a valid one, or it needs the client's `body`
    /// and that is gone.
    pub fn request(&self, forward: Forward, body: Option<Outgoing>) -> Option<Request<Outgoing>> {
        let mut request = Request::new(forward.body.map(Outgoing::from).or(body)?);
        *request.method_mut() = forward.method.map_or(Some(self.method.clone()), |method| method.parse().ok())?;
        *request.uri_mut() = forward.target.try_into().ok()?;
        let mut headers = self.headers.clone();
        headers.remove(HOST);
        headers.remove(CONTENT_LENGTH);
        // hyper states every length but this one, without which some servers refuse a POST.
        if request.method() == Method::POST && request.body().is_end_stream() {
            headers.insert(CONTENT_LENGTH, 0.into());
        }
        headers::apply(&mut headers, forward.headers);
        *request.headers_mut() = headers;
        Some(request)
    }
}
