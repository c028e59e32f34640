//! Accepts connections, and speaks HTTP/1.1 or HTTP/2 on them.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use agentwicket_runtime::{Settings, SettingsError};
use hyper::header::HeaderValue;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::TlsAcceptor;

use crate::gateway::Gateway;
use crate::{proxy, shutdown};

/// Longer than most load balancers keep their idle connections, so that they are the ones to close.
const DEFAULT_CLIENT_IDLE_SECONDS: f64 = 75.0;
/// Bounds a request's head, and what a connection holds in each direction outside `max_memory_bytes`.
const BUFFER_BYTES: usize = 128 << 10;
const HANDSHAKE: Duration = Duration::from_secs(10);

/// Who connects to a server.
#[derive(Clone, Debug)]
pub enum Front {
    Clients,
    /// Envoy, which carries the clients' requests and asks what to do with them.
    #[cfg(feature = "ext-proc")]
    Envoy(Arc<crate::ext_proc::Addresses>),
}

pub struct Server {
    gateway: Arc<Gateway>,
    front: Front,
    socket: TcpListener,
    address: SocketAddr,
}

pub fn client_idle(settings: &Settings) -> Result<Duration, SettingsError> {
    match settings.config()?.client_idle_seconds.unwrap_or(DEFAULT_CLIENT_IDLE_SECONDS) {
        seconds @ 0.001..=86_400.0 => Ok(Duration::from_secs_f64(seconds)),
        _ => Err(settings.error(&["client_idle_seconds"], "must be more than 0 and at most 86400")),
    }
}

pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows this option would let another program take the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(4096)
}

/// Has small writes go out at once, and a peer that vanished be noticed on a quiet stream.
pub fn tune(stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    SockRef::from(stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(Duration::from_secs(60)))
}

impl Server {
    pub fn new(gateway: Arc<Gateway>, front: Front, socket: TcpListener) -> io::Result<Self> {
        Ok(Self { gateway, front, address: socket.local_addr()?, socket })
    }

    pub fn url(&self) -> String {
        format!("{}://{}", if self.gateway.acceptor().is_some() { "https" } else { "http" }, self.address)
    }

    pub fn admin_url(&self) -> Option<String> {
        self.gateway.admin_address.map(|address| format!("http://{address}"))
    }

    /// Serves until `stop`, and then drains. A second signal cuts that short.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let connections = GracefulShutdown::new();
        tokio::select! {
            () = self.accept(&connections) => {}
            () = stop => {}
        }
        let Self { gateway, socket, .. } = self;
        drop(socket);
        tracing::info!("draining {} calls", gateway.runtime.running_calls());
        let idle = async {
            connections.shutdown().await;
            // A call whose client has left may still be waiting for its task's ID.
            while gateway.runtime.running_calls() > 0 {
                sleep(Duration::from_millis(20)).await;
            }
        };
        let again = async {
            match shutdown::signal() {
                Ok(signal) => signal.await,
                Err(_) => std::future::pending().await,
            }
        };
        let drained = tokio::select! {
            drained = gateway.shutdown.drain(idle) => drained,
            () = again => false,
        };
        if !drained {
            tracing::warn!("stopping with {} calls unfinished", gateway.runtime.running_calls());
        }
        if let Some(observer) = &gateway.observer {
            observer.close().await;
        }
    }

    async fn accept(&self, connections: &GracefulShutdown) {
        loop {
            match self.socket.accept().await {
                Ok((stream, peer)) => {
                    let (gateway, front) = (self.gateway.clone(), self.front.clone());
                    let connection = Connection { gateway, front, peer, watcher: connections.watcher() };
                    tokio::spawn(connection.open(stream, self.gateway.acceptor()));
                }
                Err(error) => {
                    // Usually the process is out of file descriptors, and retrying at once would spin.
                    tracing::error!("cannot accept a connection: {error}");
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }
}

struct Connection {
    gateway: Arc<Gateway>,
    front: Front,
    peer: SocketAddr,
    watcher: Watcher,
}

impl Connection {
    async fn open(self, stream: TcpStream, acceptor: Option<TlsAcceptor>) -> io::Result<()> {
        tune(&stream)?;
        // A connection that has sent nothing must not hold up a shutdown.
        tokio::select! {
            ready = timeout(self.gateway.client_idle, stream.readable()) => ready??,
            () = self.gateway.shutdown.reached(Some(agentwicket_core::Lane::Listen)) => return Ok(()),
        }
        match acceptor {
            // Boxed, so that plain connections do not carry the room for TLS.
            Some(acceptor) => {
                Box::pin(async { self.serve(timeout(HANDSHAKE, acceptor.accept(stream)).await??).await }).await
            }
            None => self.serve(stream).await,
        }
    }

    async fn serve(self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> io::Result<()> {
        let Self { gateway, front, peer, watcher } = self;
        match front {
            Front::Clients => {}
            #[cfg(feature = "ext-proc")]
            Front::Envoy(addresses) => {
                return Box::pin(crate::ext_proc::serve(gateway, addresses, stream, watcher)).await;
            }
        }
        let client = HeaderValue::try_from(peer.ip().to_canonical().to_string()).map_err(io::Error::other)?;
        let idle = gateway.client_idle;
        // hyper would wait for ever to write. A stalled exchange gives up first, so that it can say why.
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(2 * idle));
        let service = service_fn(move |request| proxy::handle(gateway.clone(), client.clone(), request));
        let mut http = auto::Builder::new(TokioExecutor::new());
        http.http1().timer(TokioTimer::new()).header_read_timeout(idle).max_buf_size(BUFFER_BYTES);
        http.http2()
            .timer(TokioTimer::new())
            .keep_alive_interval(idle)
            .max_header_list_size(64 << 10)
            .max_send_buf_size(BUFFER_BYTES);
        watcher.watch(http.serve_connection(TokioIo::new(Box::pin(stream)), service)).await.map_err(io::Error::other)
    }
}
