//! Puts a gateway together from its settings.

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use agentwicket_core::config::Auth;
use agentwicket_core::{Config, Engine};
use agentwicket_runtime::{Authenticator, Native, Runtime, Settings, SettingsError};
use anyhow::Context;
use tokio_rustls::TlsAcceptor;

use crate::listener::{self, Server};
use crate::shutdown::Shutdown;
use crate::tls;
use crate::upstream::{Dialer, Fleet};

const DEFAULT_LISTEN: &str = "127.0.0.1:8080";
/// Kubernetes kills a pod 30 seconds after SIGTERM.
const DEFAULT_GRACE_SECONDS: f64 = 25.0;

/// What every request needs.
#[derive(Debug)]
pub struct Gateway {
    pub runtime: Arc<Runtime>,
    pub fleet: Arc<Fleet>,
    pub shutdown: Shutdown,
}

/// Settings that have passed every check that needs no socket and no ledger.
pub struct Blueprint {
    settings: Settings,
    config: Config,
    engine: Engine,
    address: SocketAddr,
    acceptor: Option<TlsAcceptor>,
    dialer: Dialer,
    grace: Duration,
}

impl Blueprint {
    pub fn new(settings: Settings) -> Result<Self, SettingsError> {
        let (config, engine) = (settings.config()?, settings.engine()?);
        let resolved = config.listen.as_deref().unwrap_or(DEFAULT_LISTEN).to_socket_addrs().ok();
        let address = resolved.and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
        let address =
            address.ok_or_else(|| settings.error(&["listen"], "this host has no address; try 127.0.0.1:8080"))?;
        check_for_serving(&settings, &config, address)?;
        Authenticator::new(&settings)?;
        let grace = Duration::try_from_secs_f64(config.shutdown_grace_seconds.unwrap_or(DEFAULT_GRACE_SECONDS));
        Ok(Self {
            acceptor: config.tls.as_ref().map(|files| tls::acceptor(&settings, files)).transpose()?,
            dialer: Dialer::new(tls::extra_roots(&settings, config.upstream_ca.as_deref())?),
            grace: grace.map_err(|_| settings.error(&["shutdown_grace_seconds"], "must be 0 or more"))?,
            settings,
            config,
            engine,
            address,
        })
    }

    /// One line for each resource.
    pub fn describe(&self) -> impl Iterator<Item = String> {
        self.config.resources.iter().map(|resource| {
            let urls: Vec<&str> = resource.upstreams.iter().map(|upstream| &*upstream.url).collect();
            format!("{} ({}) at {} -> {}", resource.name, resource.kind, resource.path, urls.join(", "))
        })
    }

    /// Opens the ledger and the listening socket.
    pub async fn bind(mut self) -> anyhow::Result<Server> {
        let socket = listener::bind(self.address).with_context(|| format!("cannot listen on {}", self.address))?;
        // With port 0 the address, and so the default public URL, is known only now.
        self.settings.document["listen"] = socket.local_addr()?.to_string().into();
        let runtime = Runtime::start(&self.settings, Box::new(Native::new(self.settings.engine()?))).await?;
        let fleet = Fleet::start(runtime.clone(), self.dialer, &self.engine);
        let gateway = Gateway { runtime, fleet, shutdown: Shutdown::new(self.grace) };
        Ok(Server::new(Arc::new(gateway), socket, self.acceptor)?)
    }
}

fn check_for_serving(settings: &Settings, config: &Config, address: SocketAddr) -> Result<(), SettingsError> {
    if config.resources.is_empty() {
        return Err(settings.error(&["resources"], "there is nothing to serve; list a resource, or pass --a2a URL"));
    }
    if let Some(index) = config.resources.iter().position(|resource| resource.upstreams.is_empty()) {
        let mut error =
            agentwicket_core::ConfigError::new(&["resources"], "list the URLs of its replicas under `upstreams`");
        error.path.push(agentwicket_core::config::Segment::Index(index));
        return Err(settings.explain(error));
    }
    if config.embedded {
        return Err(settings.error(&["embedded"], "this is for middleware; remove it to run a gateway"));
    }
    if matches!(config.auth, Some(Auth::External)) {
        return Err(settings.error(&["auth"], "`external` is for embedding; give jwt or api_keys, or write `none`"));
    }
    let stated = [
        (config.auth.is_some(), "`auth` (tokens or keys, or `none` to let anyone in)"),
        (config.public_url.is_some(), "`public_url` (where clients reach the gateway)"),
        (config.state.is_some(), "`state` (such as sqlite:agentwicket.db)"),
    ];
    let missing: Vec<&str> = stated.iter().filter(|(is_stated, _)| !is_stated).map(|(_, what)| *what).collect();
    if !address.ip().is_loopback() && !missing.is_empty() {
        return Err(settings
            .error(&["listen"], format!("other machines can reach this address, so set {}", missing.join(", "))));
    }
    Ok(())
}
