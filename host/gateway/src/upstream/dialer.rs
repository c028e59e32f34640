//! Opens connections to replicas.

use std::io;
use std::sync::OnceLock;
use std::time::Duration;

use agentwicket_core::Replica;
use hyper::Uri;
use hyper::client::conn::http1;
use hyper::header::HeaderValue;
use hyper_util::rt::TokioIo;
use rustls::RootCertStore;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::pool::Sender;
use super::{Guard, dns};
use crate::{listener, tls};

const CONNECT: Duration = Duration::from_secs(5);
/// Bounds a response's head, and what each open stream keeps allocated after a large event.
const BUFFER_BYTES: usize = 16 << 10;

/// Where a replica is, taken apart once.
#[derive(Debug)]
pub struct Address {
    /// The `host:port` to connect to.
    pub socket: String,
    /// The name that its certificate must have, if it speaks TLS.
    server_name: Option<ServerName<'static>>,
    pub host_header: HeaderValue,
    /// Whether a tenant chose it, so that it has to pass the guard.
    pub is_published: bool,
}

impl Address {
    pub fn of(replica: &Replica) -> Option<Self> {
        let url: Uri = replica.url.parse().ok()?;
        let (host, is_tls) = (url.host()?, url.scheme_str()? == "https");
        let port = url.port_u16().unwrap_or(if is_tls { 443 } else { 80 });
        Some(Self {
            socket: replica.address.clone().unwrap_or_else(|| format!("{host}:{port}")),
            server_name: is_tls.then(|| host.trim_matches(['[', ']']).to_owned().try_into()).transpose().ok()?,
            host_header: url.authority()?.as_str().try_into().ok()?,
            is_published: replica.is_published(),
        })
    }

    /// Where a published resource's URL leads, be it a `dns+` one or not.
    pub fn published(url: &str) -> Option<Self> {
        let address = Self::of(&Replica::new(dns::without_prefix(url).unwrap_or(url)))?;
        Some(Self { is_published: true, ..address })
    }

    pub fn is_tls(&self) -> bool {
        self.server_name.is_some()
    }
}

pub struct Dialer {
    extra_roots: RootCertStore,
    pub guard: Guard,
    /// Made when first needed, since reading the system's certificates takes a while.
    tls: OnceLock<Result<TlsConnector, rustls::Error>>,
}

impl Dialer {
    pub fn new(extra_roots: RootCertStore, guard: Guard) -> Self {
        Self { extra_roots, guard, tls: OnceLock::new() }
    }

    pub async fn connect(&self, address: &Address) -> io::Result<Sender> {
        let connecting = async {
            let stream = self.guard.connect(address).await?;
            listener::tune(&stream)?;
            let Some(name) = address.server_name.clone() else { return speak_http(stream).await };
            let tls =
                self.tls.get_or_init(|| tls::connector(self.extra_roots.clone())).clone().map_err(io::Error::other)?;
            speak_http(tls.connect(name, stream).await?).await
        };
        timeout(CONNECT, connecting).await?
    }
}

async fn speak_http(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> io::Result<Sender> {
    let handshake = http1::Builder::new().max_buf_size(BUFFER_BYTES).handshake(TokioIo::new(stream));
    let (sender, connection) = handshake.await.map_err(io::Error::other)?;
    tokio::spawn(connection);
    Ok(sender)
}

impl std::fmt::Debug for Dialer {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Dialer").finish_non_exhaustive()
    }
}
