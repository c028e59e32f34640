//! Puts a gateway together from its settings.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use agentwicket_core::config::{AdminGateway, Auth, ResourceKind};
use agentwicket_core::{Config, Engine};
use agentwicket_runtime::{Authenticator, Runtime, Settings, SettingsError, Store};
use anyhow::Context;
use tokio_rustls::TlsAcceptor;

use crate::listener::{self, Front, Server};
use crate::observe::{Observer, Plan};
use crate::shutdown::Shutdown;
use crate::upstream::{Dialer, Dns, Fleet};
use crate::{admin, decider, tls};

const DEFAULT_LISTEN: &str = "127.0.0.1:8080";
/// Kubernetes kills a pod 30 seconds after SIGTERM.
const DEFAULT_GRACE_SECONDS: f64 = 25.0;

/// What every request needs.
#[derive(Debug)]
pub struct Gateway {
    pub runtime: Arc<Runtime>,
    pub fleet: Arc<Fleet>,
    pub shutdown: Shutdown,
    pub client_idle: Duration,
    /// `None` with neither an admin listener nor an access log.
    pub observer: Option<Arc<Observer>>,
    gateways: Vec<AdminGateway>,
}

impl Gateway {
    /// The `admin.gateways` that are in force.
    pub fn gateways(&self) -> Vec<AdminGateway> {
        self.gateways.clone()
    }
}

/// Settings that have passed every check that needs no socket and no ledger.
pub struct Blueprint {
    settings: Settings,
    config: Config,
    engine: Engine,
    address: SocketAddr,
    admin_address: Option<SocketAddr>,
    acceptor: Option<TlsAcceptor>,
    dialer: Dialer,
    pub dns: Dns,
    grace: Duration,
    observing: Plan,
    /// A WebAssembly component to run in place of the linked-in engine.
    pub component: Option<PathBuf>,
    pub front: Front,
}

impl Blueprint {
    pub fn new(settings: Settings) -> Result<Self, SettingsError> {
        let (config, engine) = (settings.config()?, settings.engine()?);
        let address = socket_address(&settings, &["listen"], config.listen.as_deref(), DEFAULT_LISTEN)?;
        let admin_address = config
            .admin
            .as_ref()
            .map(|it| socket_address(&settings, &["admin", "listen"], it.listen.as_deref(), admin::DEFAULT_LISTEN))
            .transpose()?;
        if admin_address == Some(address) && address.port() != 0 {
            return Err(settings.error(&["admin", "listen"], "clients are served at this address; choose another port"));
        }
        check_for_serving(&settings, &config, address)?;
        Authenticator::new(&settings)?;
        Store::check(&settings)?;
        listener::client_idle(&settings)?;
        let grace = Duration::try_from_secs_f64(config.shutdown_grace_seconds.unwrap_or(DEFAULT_GRACE_SECONDS));
        Ok(Self {
            acceptor: config.tls.as_ref().map(|files| tls::acceptor(&settings, files)).transpose()?,
            dialer: Dialer::new(tls::extra_roots(&settings, config.upstream_ca.as_deref())?),
            grace: grace.map_err(|_| settings.error(&["shutdown_grace_seconds"], "must be 0 or more"))?,
            observing: Plan::new(&settings, &config)?,
            settings,
            config,
            engine,
            address,
            admin_address,
            dns: Dns::default(),
            component: None,
            front: Front::Clients,
        })
    }

    /// One line for each resource.
    pub fn describe(&self) -> impl Iterator<Item = String> {
        self.config.resources.iter().map(|resource| {
            let urls: Vec<&str> = resource.upstreams.iter().map(|upstream| &*upstream.url).collect();
            let mut line = format!("{} ({}) at {} -> {}", resource.name, resource.kind, resource.path, urls.join(", "));
            let lists = [
                ("tool", &resource.tool_allowlist),
                ("resource", &resource.resource_allowlist),
                ("prompt", &resource.prompt_allowlist),
            ];
            for (what, _) in
                lists.iter().filter(|(_, list)| list.is_empty() && resource.kind == ResourceKind::McpUpstream)
            {
                line += &format!("; {what}_allowlist is empty, so no {what} is allowed");
            }
            line
        })
    }

    /// Opens the ledger and the listening socket.
    pub async fn bind(mut self) -> anyhow::Result<Server> {
        let bind = |address| listener::bind(address).with_context(|| format!("cannot listen on {address}"));
        let (socket, admin_socket) = (bind(self.address)?, self.admin_address.map(bind).transpose()?);
        // With port 0 the address, and so the default public URL, is known only now.
        // Behind Envoy it is not where clients arrive, so the engine is not told of it.
        let listen = matches!(self.front, Front::Clients).then_some(socket.local_addr()?.to_string());
        self.settings.document["listen"] = listen.into();
        let decider = decider::open(&self.settings, self.component.as_deref())?;
        let runtime = Runtime::start(&self.settings, decider).await?;
        let fleet = Fleet::start(runtime.clone(), self.dialer, &self.dns, &self.engine).await;
        let observer = self.observing.start(&self.settings).await?;
        let client_idle = listener::client_idle(&self.settings)?;
        let gateways = self.config.admin.map(|admin| admin.gateways).unwrap_or_default();
        let gateway =
            Arc::new(Gateway { runtime, fleet, shutdown: Shutdown::new(self.grace), client_idle, observer, gateways });
        gateway.observer.iter().for_each(|observer| observer.attach(&gateway));
        if let Some(socket) = admin_socket {
            tracing::info!("admin listening on http://{}", socket.local_addr()?);
            admin::start(gateway.clone(), socket);
        }
        Ok(Server::new(gateway, self.front, socket, self.acceptor)?)
    }
}

fn socket_address(
    settings: &Settings,
    field: &[&str],
    text: Option<&str>,
    default: &str,
) -> Result<SocketAddr, SettingsError> {
    let resolved = text.unwrap_or(default).to_socket_addrs().ok();
    let address = resolved.and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    address.ok_or_else(|| {
        settings.error(field, format!("expected an address of this machine and a port, such as {default}"))
    })
}

fn check_for_serving(settings: &Settings, config: &Config, address: SocketAddr) -> Result<(), SettingsError> {
    if config.resources.is_empty() {
        return Err(settings
            .error(&["resources"], "there is nothing to serve; list a resource, or pass --a2a URL or --mcp URL"));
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
