//! A resource's settings, checked and compiled.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;

use crate::a2a::{Endpoints, Extraction, Schemas, Secrets, Webhooks, check_aliases};
use crate::config::{
    self, Auth, Checks, Config, ConfigError, MetadataFormat, OtherTraffic, Ownership, Place, ResourceKind, Style,
};
use crate::directory::Tenancy;
use crate::json::{Limits, Path};
use crate::labels::check_header_names;
use crate::ledger::{Kind, Lifetime};
use crate::mcp::Server;
use crate::routes::Routes;
use crate::topology::Replica;
use crate::url::{self, Url};

/// What all resources share.
#[derive(Debug)]
pub(crate) struct Site {
    /// With no trailing slash.
    pub public_url: Option<String>,
    pub public_origin: Option<String>,
    /// The names that a `Host` may have, besides those of loopback. `None` allows any.
    pub hosts: Option<Vec<String>>,
    pub has_auth: bool,
    pub takes_tokens: bool,
    pub takes_api_keys: bool,
    pub embedded: bool,
    /// Who issues the tokens that are taken.
    pub issuers: Vec<String>,
    schemas: Arc<Schemas>,
}

#[derive(Debug)]
pub(crate) struct Policy {
    pub site: Arc<Site>,
    pub settings: config::Resource,
    pub name: Arc<str>,
    /// `path` with no trailing slash.
    pub prefix: String,
    pub replicas: Arc<[Arc<Replica>]>,
    /// The endpoints until a card says otherwise.
    pub endpoints: Arc<Endpoints>,
    pub origins: Vec<String>,
    pub webhooks: Webhooks,
    /// `None` for an A2A agent.
    pub mcp: Option<Server>,
    pub attributes: Vec<Attribute>,
    pub extraction: Option<Extraction>,
    pub routes: Routes,
    pub schemas: Arc<Schemas>,
    pub limits: Limits,
    pub timeout_ms: u64,
    pub keep_alive_ms: Option<u64>,
    /// `None` unless the resource is published.
    pub tenancy: Option<Box<Tenancy>>,
}

#[derive(Debug)]
pub(crate) struct Attribute {
    pub name: Arc<str>,
    pub path: Path,
    pub secrets: Secrets,
}

impl Site {
    pub fn compile(config: &Config) -> Result<Self, ConfigError> {
        let root = Place::ROOT;
        let scheme = if config.tls.is_some() { "https" } else { "http" };
        let listen = config.listen.as_ref().filter(|_| !config.embedded).map(|address| {
            let url = Url::parse(&format!("{scheme}://{address}"));
            let url = url.filter(|url| url.port.is_some() && url.path.is_empty() && !url.has_userinfo);
            url.ok_or_else(|| root.key("listen").error("expected an address and a port, such as 127.0.0.1:8080"))
        });
        let listen = listen.transpose()?;
        let public = config.public_url.as_ref().map(|url| plain_url(&root.key("public_url"), url, &[]));
        let public = public.transpose()?.or_else(|| listen.clone());

        let credentials = match &config.auth {
            Some(Auth::Credentials(credentials)) => Some(credentials),
            _ => None,
        };
        let takes_tokens = credentials.is_some_and(|credentials| !credentials.jwt.is_empty());
        let takes_api_keys = credentials.is_some_and(|credentials| !credentials.api_keys.is_empty());
        let has_source = credentials.is_none() || takes_tokens || takes_api_keys;
        root.key("auth").require(has_source, "give jwt or api_keys, or write `auth: none`")?;
        config.admin.iter().try_for_each(|admin| admin.check(&root.key("admin"), credentials.is_some()))?;
        let has_auth = !matches!(config.auth, None | Some(Auth::None));

        let mut hosts = root.each("allowed_hosts", &config.allowed_hosts, |place, host| {
            let url = Url::parse(&format!("http://{host}")).filter(|url| url.path.is_empty());
            url.map(|url| url.host).ok_or_else(|| place.error("expected a host name, such as agents.test"))
        })?;
        hosts.extend(public.as_ref().map(|url| url.host.clone()));
        Ok(Self {
            public_url: public.as_ref().map(|url| url.origin() + url.path.trim_end_matches('/')),
            public_origin: public.as_ref().map(Url::origin),
            hosts: listen.is_some_and(|url| url.is_loopback() && !has_auth).then_some(hosts),
            has_auth,
            takes_tokens,
            takes_api_keys,
            issuers: credentials.iter().flat_map(|it| &it.jwt).map(|jwt| jwt.issuer.clone()).collect(),
            embedded: config.embedded,
            schemas: Arc::new(Schemas::new(&[]).map_err(|error| root.error(error))?),
        })
    }
}

impl Policy {
    pub fn compile(site: &Arc<Site>, place: &Place, settings: &config::Resource) -> Result<Self, ConfigError> {
        check_text(place, settings)?;
        check_ranges(place, settings)?;
        check_kind(place, settings)?;
        check_labels(place, settings)?;
        check_leniency(place, settings, site.has_auth)?;
        check_scopes(place, &settings.required_scopes, site.has_auth)?;

        let prefix = settings.path.trim_end_matches('/');
        let replicas = if site.embedded { [Replica::app(prefix)].into() } else { replicas(place, settings)? };
        let origins = place.each("allowed_origins", &settings.allowed_origins, |place, origin| {
            let url = Url::parse(origin).filter(|url| matches!(&*url.path, "" | "/") && !url.host.contains('*'));
            url.map(|url| url.origin())
                .ok_or_else(|| place.error("expected one exact origin, such as https://app.example.com"))
        })?;
        let attributes = settings.attributes.iter().map(|(name, path)| {
            let path = Path::parse_one(&place.key("attributes").key(name), path)?;
            Ok(Attribute { name: name.as_str().into(), secrets: Secrets::except(core::slice::from_ref(&path)), path })
        });
        let attributes = attributes.collect::<Result<Vec<_>, _>>()?;
        let copies =
            settings.metadata.as_ref().filter(|it| it.format == MetadataFormat::Envoy && !it.outputs.is_empty());
        let extraction =
            copies.map(|it| Extraction::compile(&place.key("metadata"), it, attributes.len() as u16)).transpose()?;
        let paths =
            attributes.iter().map(|attribute| &attribute.path).chain(extraction.iter().flat_map(|it| &it.paths));
        let paths: Vec<Path> = paths.cloned().collect();
        let is_mcp = settings.kind == ResourceKind::McpUpstream;
        let mcp = is_mcp.then(|| Server::compile(place, settings, site.has_auth, &paths)).transpose()?;
        let schemas = match &*paths {
            paths if paths.is_empty() || is_mcp => site.schemas.clone(),
            paths => Arc::new(Schemas::new(paths).map_err(|error| place.key("attributes").error(error))?),
        };
        let milliseconds = |seconds: f64| (seconds * 1000.0) as u64;
        Ok(Self {
            site: site.clone(),
            settings: settings.clone(),
            name: settings.name.as_str().into(),
            prefix: prefix.into(),
            replicas: replicas.into_iter().map(Arc::new).collect(),
            endpoints: Arc::new(Endpoints::without_card(settings)),
            origins,
            webhooks: Webhooks::compile(place, settings)?,
            attributes,
            extraction,
            routes: Routes::compile(place, settings)?,
            schemas,
            mcp,
            limits: Limits {
                values: settings.max_values,
                key_chars: settings.max_key_chars,
                string_chars: settings.max_string_chars,
                ..Limits::new(settings.max_depth, usize::MAX)
            },
            timeout_ms: milliseconds(settings.timeout_seconds),
            keep_alive_ms: Some(milliseconds(settings.keep_alive_seconds)).filter(|&interval| interval > 0),
            tenancy: None,
        })
    }

    /// The settings, and the replicas that they list by URL.
    pub fn listing(&self) -> (&config::Resource, Vec<Replica>) {
        (&self.settings, self.replicas.iter().map(|replica| Replica::clone(replica)).collect())
    }

    /// Whether owners are enforced, so that a reply must be checked before any of it is passed on.
    pub fn is_guarded(&self) -> bool {
        self.site.has_auth && self.settings.ownership != Ownership::Observe
    }

    /// Whether only the envelope is checked. Owners cannot be enforced on what is not understood.
    #[inline(always)]
    pub fn is_lenient(&self) -> bool {
        self.settings.checks == Checks::Envelope && !self.site.has_auth
    }

    pub fn has_affinity(&self) -> bool {
        self.settings.affinity || self.site.has_auth
    }

    /// Whether the backend is shown the caller's own credential.
    pub fn forwards_credentials(&self) -> bool {
        self.site.embedded || !self.site.has_auth || self.settings.forward_authorization
    }

    /// Where clients reach the resource, with no trailing slash.
    pub fn public_base(&self) -> Option<String> {
        Some([self.site.public_url.as_deref()?, &self.prefix].concat())
    }

    /// A record has one lifetime. With owners it is the owner's, so that no route's expiry ends ownership.
    pub fn lifetime(&self, kind: Kind) -> Lifetime {
        let retention = &self.settings.retention;
        let seconds = match kind {
            Kind::Cursor => return Lifetime::Fixed(60 * 60),
            Kind::Session => return Lifetime::Fixed(8 * 60 * 60),
            _ if !self.site.has_auth => Some(self.settings.route_ttl_seconds),
            Kind::Task => retention.task_seconds,
            Kind::Context => retention.context_seconds,
        };
        seconds.map_or(Lifetime::Forever, Lifetime::Idle)
    }
}

/// An `http` or `https` URL, or one of `more_schemes`, that can have a path appended.
pub(crate) fn plain_url(place: &Place, text: &str, more_schemes: &[&str]) -> Result<Url, ConfigError> {
    let url = Url::parse(text).filter(|url| text.is_ascii() && (url.is_http() || more_schemes.contains(&&*url.scheme)));
    let url = url.ok_or_else(|| place.error("expected a URL that starts with http:// or https://"))?;
    place.require(!url.has_userinfo, "remove the user name and password from the URL")?;
    place.require(!url.has_query_or_fragment, "remove the query or fragment from the URL")?;
    Ok(url)
}

/// The replicas that the config lists. Those behind a `dns+` name are the host's to find.
fn replicas(place: &Place, settings: &config::Resource) -> Result<Vec<Replica>, ConfigError> {
    let mut names = Vec::new();
    let replicas = place.each("upstreams", &settings.upstreams, |place, upstream| {
        let url = plain_url(place, &upstream.url, &["dns+http", "dns+https"])?;
        let mut replica = Replica::new(&upstream.url);
        if let Some(name) = &upstream.name {
            place.key("name").require(is_visible_ascii(name), "use letters, digits and punctuation, with no spaces")?;
            replica.name = name.as_str().into();
        }
        place
            .require(!names.contains(&replica.name), "this replica is listed twice; remove one, or name them apart")?;
        names.push(replica.name.clone());
        Ok(url.is_http().then_some(replica))
    })?;
    Ok(replicas.into_iter().flatten().collect())
}

fn is_visible_ascii(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())
}

/// Checks the `required_scopes` under `place`.
pub(crate) fn check_scopes(place: &Place, scopes: &[String], has_auth: bool) -> Result<(), ConfigError> {
    let needs_auth = "this needs callers to be identified; set `auth`, or remove it";
    place.key("required_scopes").require(has_auth || scopes.is_empty(), needs_auth)?;
    let is_scope = |scope: &str| is_visible_ascii(scope) && !scope.contains(['"', '\\']);
    let check = |place: &Place, scope: &String| {
        place.require(is_scope(scope), "give one scope in each item, with no spaces or quotes")
    };
    place.each("required_scopes", scopes, check).map(drop)
}

/// A setting of the other protocol would do nothing, and its author would believe that it did.
fn check_kind(place: &Place, settings: &config::Resource) -> Result<(), ConfigError> {
    let (a2a, mcp) = (ResourceKind::A2aAgent, ResourceKind::McpUpstream);
    let given = [
        (a2a, "rpc_path", settings.rpc_path.is_some()),
        (a2a, "method_aliases", !settings.method_aliases.is_empty()),
        (a2a, "checks", settings.checks != Checks::Params),
        (a2a, "style", settings.style != Style::Protocol),
        (a2a, "metadata", settings.metadata.is_some()),
        (a2a, "affinity", !settings.affinity),
        (a2a, "terminal_ttl_seconds", settings.terminal_ttl_seconds.is_some()),
        (a2a, "rest_path", settings.rest_path.is_some()),
        (a2a, "webhook_allowlist", !settings.webhook_allowlist.is_empty()),
        (mcp, "tool_allowlist", !settings.tool_allowlist.is_empty()),
        (mcp, "resource_allowlist", !settings.resource_allowlist.is_empty()),
        (mcp, "prompt_allowlist", !settings.prompt_allowlist.is_empty()),
        (mcp, "tool_rules", !settings.tool_rules.is_empty()),
    ];
    let misplaced = given.into_iter().find(|(kind, _, is_given)| *is_given && *kind != settings.kind);
    misplaced.map_or(Ok(()), |(kind, key, _)| {
        Err(place.key(key).error(format!("this is for `kind: {kind}`; set that, or remove it")))
    })
}

fn check_labels(place: &Place, settings: &config::Resource) -> Result<(), ConfigError> {
    check_aliases(&place.key("method_aliases"), &settings.method_aliases)?;
    check_header_names(&place.key("promote_headers"), &settings.promote_headers)?;
    let metadata = settings.metadata.as_ref();
    // Envoy takes the replica's address from there.
    let is_apart = metadata.is_none_or(|it| it.namespace != "agentwicket");
    place
        .key("metadata")
        .key("namespace")
        .require(is_apart, "ext-proc keeps this namespace for itself; choose another")?;
    let is_stored = metadata.is_some_and(|it| !it.outputs.is_empty());
    let check = |place: &Place, name: &String| {
        let mend = "define it under `attributes`, or have metadata stored (in Envoy's block, by storage_mode)";
        place.require(is_stored || settings.attributes.contains_key(name), mend)
    };
    place.each("log_attributes", &settings.log_attributes, check).map(drop)
}

/// A restriction that `checks: envelope` would not enforce must not seem to hold.
fn check_leniency(place: &Place, settings: &config::Resource, has_auth: bool) -> Result<(), ConfigError> {
    let is_envelope = settings.checks == Checks::Envelope;
    let can_tell = is_envelope || settings.other_traffic == OtherTraffic::Refuse;
    place.key("other_traffic").require(can_tell, "this needs `checks: envelope`")?;
    let restrictions = [
        ("webhook_allowlist", !settings.webhook_allowlist.is_empty()),
        ("public_webhooks", !settings.public_webhooks),
        ("a2a_versions", settings.a2a_versions.len() == 1),
    ];
    restrictions.into_iter().try_for_each(|(key, is_given)| {
        let mend = "only the envelope is checked; set `checks: params` and `other_traffic: refuse`, or remove this";
        place.key(key).require(!is_given || !is_envelope || has_auth, mend)
    })
}

fn check_text(place: &Place, settings: &config::Resource) -> Result<(), ConfigError> {
    place.key("name").require(!settings.name.is_empty(), "the name must not be empty")?;
    let paths = [
        ("path", Some(&settings.path)),
        ("rpc_path", settings.rpc_path.as_ref()),
        ("rest_path", settings.rest_path.as_ref()),
    ];
    for (key, path) in paths.into_iter().filter_map(|(key, path)| Some((key, path?))) {
        let is_plain =
            Url::parse(&format!("http://host{path}")).is_some_and(|url| url.path == *path && path.is_ascii());
        let is_path = path.starts_with('/') && is_plain && !path.contains("//") && !url::has_dot_segments(path);
        place.key(key).require(is_path, "expected a plain path that starts with /, such as /support")?;
    }
    if let Some(host) = &settings.upstream_host {
        let is_host = host.is_ascii() && Url::parse(&format!("http://{host}")).is_some_and(|url| url.path.is_empty());
        place
            .key("upstream_host")
            .require(is_host, "expected a host and an optional port, such as agent.internal:9001")?;
    }
    if let Some(token) = &settings.upstream_bearer_token {
        let place = place.key("upstream_bearer_token");
        place.require(is_visible_ascii(token.expose()), "give the token alone: no `Bearer`, spaces or line breaks")?;
        place.require(
            !settings.forward_authorization,
            "only one credential can be sent; remove forward_authorization",
        )?;
    }
    place.each("extra_methods", &settings.extra_methods, |place, method| {
        place.require(!method.is_empty(), "the method's name must not be empty")
    })?;
    place.key("a2a_versions").require(!settings.a2a_versions.is_empty(), "list 0.3, 1.0 or both")
}

fn check_ranges(place: &Place, settings: &config::Resource) -> Result<(), ConfigError> {
    let counts = [
        ("route_ttl_seconds", Some(settings.route_ttl_seconds as usize)),
        ("quota_requests_per_minute", settings.quota_requests_per_minute.map(|limit| limit as usize)),
        ("max_concurrency", Some(settings.max_concurrency as usize)),
        ("max_request_bytes", Some(settings.max_request_bytes)),
        ("max_response_bytes", Some(settings.max_response_bytes)),
        ("max_depth", Some(settings.max_depth as usize)),
    ];
    let at_least_one = "must be at least 1; remove it to get the default";
    counts.into_iter().try_for_each(|(key, count)| place.key(key).require(count != Some(0), at_least_one))?;
    let retention = &settings.retention;
    for (key, seconds) in [("task_seconds", retention.task_seconds), ("context_seconds", retention.context_seconds)] {
        place.key("retention").key(key).require(seconds != Some(0), at_least_one)?;
    }
    const WEEK: f64 = 7.0 * 24.0 * 60.0 * 60.0;
    place
        .key("timeout_seconds")
        .require((0.001..=WEEK).contains(&settings.timeout_seconds), "must be from 0.001 to 604800")?;
    place
        .key("keep_alive_seconds")
        .require((0.0..=WEEK).contains(&settings.keep_alive_seconds), "must be from 0 to 604800")
}
