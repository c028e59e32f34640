//! The engine as an external processor of Envoy. Each gRPC stream is one exchange.
//!
//! Both bodies are `FULL_DUPLEX_STREAMED`, the one mode in which a processor may hold a head back while it reads the
//! body, and may write when nothing has arrived. So the exchange runs as it does in the proxy.

mod addresses;
mod client;
mod inbox;
mod metadata;
mod outbox;
mod wire;

use std::io;
use std::sync::Arc;
use std::time::Duration;

pub use addresses::Addresses;
use envoy_types::pb::envoy::service::ext_proc::v3::external_processor_server::{
    ExternalProcessor, ExternalProcessorServer,
};
use envoy_types::pb::envoy::service::ext_proc::v3::{ProcessingRequest, ProcessingResponse};
use futures_util::stream::BoxStream;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::server::graceful::Watcher;
use tokio::io::{AsyncRead, AsyncWrite};
use tonic::codegen::Service;
use tonic::{Request, Response, Status, Streaming};

use self::client::Client;
use self::outbox::Outbox;
use crate::gateway::Gateway;
use crate::proxy;

const STREAMS: u32 = 1024;
const STREAM_WINDOW: u32 = 256 << 10;
/// One message holds whatever Envoy has read at once, which its buffer limit bounds.
const MAX_MESSAGE_BYTES: usize = 64 << 20;
const PING_INTERVAL: Duration = Duration::from_secs(60);

/// Serves one of Envoy's connections.
pub async fn serve(
    gateway: Arc<Gateway>,
    addresses: Arc<Addresses>,
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    watcher: Watcher,
) -> io::Result<()> {
    let server =
        ExternalProcessorServer::new(Processor { gateway, addresses }).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let service = service_fn(move |request| server.clone().call(request));
    let mut http = auto::Builder::new(TokioExecutor::new());
    // Many clients share the connection. None may use up its window, or have it closed by hanging up often.
    http.http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(PING_INTERVAL)
        .max_concurrent_streams(STREAMS)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(STREAM_WINDOW * STREAMS)
        .max_pending_accept_reset_streams(usize::MAX);
    watcher.watch(http.serve_connection(TokioIo::new(stream), service)).await.map_err(io::Error::other)
}

struct Processor {
    gateway: Arc<Gateway>,
    addresses: Arc<Addresses>,
}

#[tonic::async_trait]
impl ExternalProcessor for Processor {
    type ProcessStream = BoxStream<'static, Result<ProcessingResponse, Status>>;

    async fn process(
        &self,
        request: Request<Streaming<ProcessingRequest>>,
    ) -> Result<Response<Self::ProcessStream>, Status> {
        let (outbox, responses) = Outbox::new();
        let opened = Client::open(request.into_inner(), outbox, self.addresses.clone()).await;
        let client = opened.inspect_err(|status| tracing::error!("{}", status.message()))?;
        tokio::spawn(proxy::run(self.gateway.clone(), client));
        Ok(Response::new(responses))
    }
}
