//! Keeps published upstreams out of the operator's network.
//!
//! A name can change its addresses at any time, so each connection goes to an address that was checked just before.

#[cfg(test)]
mod tests;

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use agentwicket_core::config::Segment;
use agentwicket_core::{ConfigError, is_public_address};
use agentwicket_runtime::{Settings, SettingsError};
use futures_util::future::BoxFuture;
use ipnet::IpNet;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::dialer::Address;

const LOOKUP: Duration = Duration::from_secs(5);

/// The only way to an upstream.
trait Network: Send + Sync {
    /// Looks up a `host:port`.
    fn resolve<'a>(&'a self, socket: &'a str) -> BoxFuture<'a, io::Result<Vec<SocketAddr>>>;

    fn connect(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<TcpStream>>;
}

struct System;

impl Network for System {
    fn resolve<'a>(&'a self, socket: &'a str) -> BoxFuture<'a, io::Result<Vec<SocketAddr>>> {
        Box::pin(async move { Ok(tokio::net::lookup_host(socket).await?.collect()) })
    }

    fn connect(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<TcpStream>> {
        Box::pin(TcpStream::connect(address))
    }
}

pub struct Guard {
    allowed: Vec<IpNet>,
    network: Arc<dyn Network>,
}

impl Guard {
    pub fn new(settings: &Settings) -> Result<Self, SettingsError> {
        let networks = settings.config()?.admin.unwrap_or_default().allow_upstream_networks;
        let allowed = networks.iter().enumerate().map(|(index, text)| {
            text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).map_err(|_| {
                let message = "expected an address or a range, such as 10.2.0.0/16";
                let mut error = ConfigError::new(&["admin", "allow_upstream_networks"], message);
                error.path.push(Segment::Index(index));
                settings.explain(error)
            })
        });
        Ok(Self { allowed: allowed.collect::<Result<_, _>>()?, network: Arc::new(System) })
    }

    /// The addresses at which an upstream may be reached, at least one. An error is shown to the tenant, and so it
    /// names no address.
    pub async fn addresses(&self, upstream: &Address) -> io::Result<Vec<SocketAddr>> {
        let refuse = |why: &str| io::Error::new(io::ErrorKind::PermissionDenied, why);
        let needs_tls = "use https://; plain HTTP is only for the networks in allow_upstream_networks";
        if self.allowed.is_empty() && !upstream.is_tls() {
            return Err(refuse(needs_tls));
        }
        let found = match upstream.socket.parse() {
            Ok(literal) => vec![literal],
            Err(_) => timeout(LOOKUP, self.network.resolve(&upstream.socket)).await?.unwrap_or_default(),
        };
        let is_allowed = |it: &SocketAddr| self.allowed.iter().any(|range| range.contains(&it.ip().to_canonical()));
        let inside: Vec<SocketAddr> = found.iter().copied().filter(is_allowed).collect();
        if !inside.is_empty() {
            Ok(inside)
        } else if found.is_empty() {
            Err(io::Error::new(io::ErrorKind::NotFound, "the host cannot be resolved"))
        } else if !found.iter().all(|it| is_public_address(it.ip())) {
            Err(refuse("the host has an address that is neither public nor in allow_upstream_networks"))
        } else if !upstream.is_tls() {
            Err(refuse(needs_tls))
        } else {
            Ok(found)
        }
    }

    /// An upstream of the operator's own file may be anywhere.
    pub async fn connect(&self, upstream: &Address) -> io::Result<TcpStream> {
        let addresses = match upstream.is_published {
            true => self.addresses(upstream).await?,
            false => self.network.resolve(&upstream.socket).await?,
        };
        let mut result = Err(io::ErrorKind::NotFound.into());
        for address in addresses {
            result = self.network.connect(address).await;
            if result.is_ok() {
                break;
            }
        }
        result
    }
}
