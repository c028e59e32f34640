//! Puts a gateway together from its settings.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use agentwicket_core::config::{AdminGateway, Auth, ResourceKind};
use agentwicket_core::{Caller, Config, Engine, Identity, RequestHead};
use agentwicket_runtime::{Authenticator, Runtime, Settings, SettingsError, Store};
use anyhow::Context;
use parking_lot::RwLock;
use rustls::ServerConfig;
use tokio_rustls::TlsAcceptor;

use crate::catalog::{Catalog, Keys};
use crate::decider::{Maker, Switch};
use crate::listener::{self, Front, Server};
use crate::observe::{Observer, Plan};
use crate::reload::{Reloader, Source};
use crate::shutdown::Shutdown;
use crate::upstream::{Dialer, Dns, Fleet, Guard};
use crate::{admin, tls};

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
    pub catalog: Arc<Catalog>,
    pub admin_address: Option<SocketAddr>,
    guest: Option<Arc<Caller>>,
    tls: RwLock<Option<Arc<ServerConfig>>>,
}

impl Gateway {
    /// The `admin.gateways` that are in force.
    pub fn gateways(&self) -> Vec<AdminGateway> {
        self.catalog.gateways()
    }

    pub async fn identify(&self, head: &RequestHead<'_>) -> Identity {
        let is_published = || head.target.split(['/', '?']).any(|segment| self.catalog.entry(segment).is_some());
        match (self.runtime.identify(head.headers).await, &self.guest) {
            (Identity::Anonymous, Some(guest)) if !is_published() => Identity::Verified(guest.clone()),
            (identity, _) => identity,
        }
    }

    /// `None` for a gateway that serves plain HTTP.
    pub fn acceptor(&self) -> Option<TlsAcceptor> {
        self.tls.read().clone().map(TlsAcceptor::from)
    }
}

/// Settings that have passed every check that needs no socket and no ledger.
pub struct Blueprint {
    settings: Settings,
    config: Config,
    engine: Engine,
    address: SocketAddr,
    admin_address: Option<SocketAddr>,
    tls: Option<Arc<ServerConfig>>,
    authenticator: Authenticator,
    dialer: Dialer,
    pub dns: Dns,
    grace: Duration,
    observing: Plan,
    /// A WebAssembly component to run in place of the linked-in engine.
    pub component: Option<PathBuf>,
    pub front: Front,
    /// What SIGHUP reads again.
    pub source: Option<Source>,
    /// For the demo: who a client with no credentials is, except to published resources.
    pub guest: Option<Arc<Caller>>,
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
        let authenticator = Authenticator::new(&settings)?;
        Keys::stated(&settings)?;
        Store::check(&settings)?;
        listener::client_idle(&settings)?;
        let grace = Duration::try_from_secs_f64(config.shutdown_grace_seconds.unwrap_or(DEFAULT_GRACE_SECONDS));
        Ok(Self {
            tls: config.tls.as_ref().map(|files| tls::server_config(&settings, files)).transpose()?,
            authenticator,
            dialer: Dialer::new(tls::extra_roots(&settings, config.upstream_ca.as_deref())?, Guard::new(&settings)?),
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
            source: None,
            guest: None,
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
        let reloader =
            self.source.map(|source| Reloader { source, settings: self.settings.clone(), listen: listen.clone() });
        self.settings.document["listen"] = listen.into();
        let (maker, switch) = (Maker::open(self.component.as_deref())?, Switch::new(self.engine));
        let runtime = Runtime::start(&self.settings, Box::new(switch.clone())).await?;
        let fleet = Fleet::start(switch, self.dialer, self.dns);
        let catalog = Catalog::start(self.settings.clone(), maker, fleet.clone()).await?;
        let gateway = Arc::new(Gateway {
            runtime,
            fleet,
            shutdown: Shutdown::new(self.grace),
            client_idle: listener::client_idle(&self.settings)?,
            observer: self.observing.start(&self.settings, catalog.clone()).await?,
            catalog,
            admin_address: admin_socket.as_ref().map(|socket| socket.local_addr()).transpose()?,
            guest: self.guest,
            tls: self.tls.into(),
        });
        reloader.map(|reloader| reloader.start(gateway.clone())).transpose()?;
        if let Some(socket) = admin_socket {
            tracing::info!("admin listening on http://{}", socket.local_addr()?);
            admin::start(gateway.clone(), socket);
        }
        Ok(Server::new(gateway, self.front, socket)?)
    }

    /// Takes the place of the settings of a gateway that is running at `listen`, or fails and changes nothing.
    pub async fn replace(
        mut self,
        gateway: &Gateway,
        listen: Option<String>,
        has_new_auth: bool,
    ) -> anyhow::Result<()> {
        self.settings.document["listen"] = listen.into();
        let lookups = gateway.catalog.reload(self.settings).await?;
        if has_new_auth {
            gateway.runtime.set_authenticator(self.authenticator);
        }
        gateway.fleet.set_dialer(self.dialer);
        *gateway.tls.write() = self.tls;
        lookups.await.ok();
        gateway.catalog.reseal().await;
        Ok(())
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
    if !config.published.is_empty() {
        return Err(settings.error(&["published"], "publish these through the admin API, or list them as `resources`"));
    }
    if config.resources.is_empty() && config.admin.iter().all(|admin| admin.gateways.is_empty()) {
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
