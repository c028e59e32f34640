//! The messages that go to Envoy.

use envoy_types::pb::envoy::service::ext_proc::v3::body_mutation::Mutation;
use envoy_types::pb::envoy::service::ext_proc::v3::processing_response::Response as Answer;
use envoy_types::pb::envoy::service::ext_proc::v3::{
    BodyMutation, BodyResponse, CommonResponse, HeaderMutation, HeadersResponse, ProcessingResponse,
    StreamedBodyResponse, TrailersResponse,
};
use envoy_types::pb::google::protobuf::Struct;
use futures_util::stream::{self, BoxStream, StreamExt};
use tokio::sync::mpsc;
use tonic::Status;

/// The size that Envoy's API recommends.
const PIECE_BYTES: usize = 64 << 10;

/// Envoy has closed the stream.
#[derive(Debug)]
pub struct Gone;

#[derive(Clone, Copy, Debug)]
pub enum Side {
    Request,
    Response,
}

/// `None` ends the stream cleanly.
#[derive(Clone, Debug)]
pub struct Outbox(mpsc::Sender<Option<ProcessingResponse>>);

impl Outbox {
    /// Envoy takes a clean end as leave to pass the rest on unchecked. So the stream ends with an error unless
    /// [`close`](Self::close) is called, even after a panic.
    pub fn new() -> (Self, BoxStream<'static, Result<ProcessingResponse, Status>>) {
        let (sender, mut messages) = mpsc::channel(4);
        let responses = stream::poll_fn(move |context| {
            messages.poll_recv(context).map(|message| match message {
                Some(message) => Option::map(message, Ok),
                None => Some(Err(Status::aborted("the exchange was broken off"))),
            })
        });
        (Self(sender), responses.boxed())
    }

    pub async fn send(&self, answer: Answer, dynamic_metadata: Option<Struct>) -> Result<(), Gone> {
        let message = ProcessingResponse { response: Some(answer), dynamic_metadata, ..Default::default() };
        self.0.send(Some(message)).await.map_err(|_| Gone)
    }

    pub async fn head(&self, side: Side, mutation: HeaderMutation, metadata: Option<Struct>) -> Result<(), Gone> {
        let clear_route_cache = matches!(side, Side::Request);
        let common = CommonResponse { header_mutation: Some(mutation), clear_route_cache, ..Default::default() };
        let response = HeadersResponse { response: Some(common) };
        let answer = match side {
            Side::Request => Answer::RequestHeaders(response),
            Side::Response => Answer::ResponseHeaders(response),
        };
        self.send(answer, metadata).await
    }

    pub async fn body(&self, side: Side, bytes: &[u8]) -> Result<(), Gone> {
        for piece in bytes.chunks(PIECE_BYTES) {
            self.send(streamed(side, piece, false), None).await?;
        }
        Ok(())
    }

    /// Ends a body. If Envoy's copy ended with `trailers`, they go no further, as in the proxy.
    pub async fn end(&self, side: Side, trailers: Option<Vec<String>>, metadata: Option<Struct>) -> Result<(), Gone> {
        let removal = |remove_headers| HeaderMutation { remove_headers, ..Default::default() };
        let answer = match (trailers.map(|names| TrailersResponse { header_mutation: Some(removal(names)) }), side) {
            (Some(response), Side::Request) => Answer::RequestTrailers(response),
            (Some(response), Side::Response) => Answer::ResponseTrailers(response),
            (None, _) => streamed(side, &[], true),
        };
        self.send(answer, metadata).await
    }

    pub async fn close(&self) {
        self.0.send(None).await.ok();
    }
}

fn streamed(side: Side, bytes: &[u8], end_of_stream: bool) -> Answer {
    let piece = StreamedBodyResponse { body: bytes.into(), end_of_stream, ..Default::default() };
    let body_mutation = Some(BodyMutation { mutation: Some(Mutation::StreamedResponse(piece)) });
    let response = BodyResponse { response: Some(CommonResponse { body_mutation, ..Default::default() }) };
    match side {
        Side::Request => Answer::RequestBody(response),
        Side::Response => Answer::ResponseBody(response),
    }
}
