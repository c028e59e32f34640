//! What the head decides: whether this host, origin and caller may use the resource, and what the upstream is told.

use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use core::net::IpAddr;

use bytes::Bytes;

use super::embedded::locate;
use super::{Exchange, Step};
use crate::a2a::{Endpoint, Lenient, Opening, VERSION_HEADER};
use crate::decision::Binding;
use crate::http::{HeaderEdit, Headers, RequestHead, header_value};
use crate::identity::{API_KEY_HEADER, Caller, Identity};
use crate::protocol;
use crate::refusal::{Reason, Refusal, unknown_path};
use crate::url::{Url, has_dot_segments};

const OWN_HEADER_PREFIX: &str = "x-agentwicket-";
const ON_BEHALF_OF: &str = "x-agentwicket-on-behalf-of";
const DELEGATE_SCOPE: &str = "agentwicket:delegate";
const MAX_PRINCIPAL_BYTES: usize = 1024;
/// Headers that backends commonly take a tenant from.
pub(crate) const TENANT_HEADERS: [&str; 2] = ["x-tenant-id", "x-tenant"];
/// Some frameworks let these turn one operation into another.
pub(crate) const OVERRIDE_HEADERS: [&str; 5] =
    ["x-http-method-override", "x-http-method", "x-method-override", "x-original-url", "x-rewrite-url"];

impl Exchange {
    /// `suffix` is the path under the resource, if the path is any resource's.
    pub(super) fn open(
        &mut self,
        head: &RequestHead<'_>,
        suffix: Option<&str>,
        identity: Identity,
    ) -> Result<Step, Refusal> {
        self.check_host(Headers(head.headers))?;
        let Some(suffix) = suffix else { return self.no_endpoint() };
        self.edit_upstream_headers(Headers(head.headers));
        self.remove_forged_labels(Headers(head.headers));
        if self.policy.site.public_url.is_none() {
            self.inbound.host = Headers(head.headers).one("host")?.map(String::from);
        }
        if self.policy.mcp.is_some() {
            return self.open_mcp(head, suffix, identity);
        }
        if self.policy.is_lenient()
            && let Some(opening) = Lenient::new(&self.policy, head, suffix, &mut self.decision)
        {
            if self.check_origin(Headers(head.headers))? && head.method == "OPTIONS" {
                return Ok(self.answer_preflight("GET, POST".into(), Headers(head.headers)));
            }
            self.inbound.suffix = [suffix, head.target.strip_prefix(head.path()).unwrap_or_default()].concat();
            if has_dot_segments(suffix) {
                return Err(Refusal::new(Reason::AmbiguousPath, "the path must have no dot segments"));
            }
            return self.read_body(Headers(head.headers), protocol::Opening::Lenient(opening));
        }
        if self.needs_card(locate(&self.policy, &self.endpoints, head, suffix).as_ref()) {
            return self.search_card(head, suffix, identity);
        }
        self.judge_head(head, suffix, identity)
    }

    pub(super) fn judge_head(
        &mut self,
        head: &RequestHead<'_>,
        suffix: &str,
        identity: Identity,
    ) -> Result<Step, Refusal> {
        let (endpoints, headers) = (self.endpoints.clone(), Headers(head.headers));
        let Some(endpoint) = locate(&self.policy, &endpoints, head, suffix) else { return self.no_endpoint() };
        Opening::classify(&endpoint, &mut self.decision);
        if self.check_origin(headers)? && head.method == "OPTIONS" {
            return Ok(self.answer_preflight(endpoint.methods(), headers));
        }
        if self.policy.site.has_auth && endpoint.binding() != Binding::Discovery {
            self.authorize(headers, identity)?;
        }
        let opening = Opening::new(&self.policy, &endpoint, head, &mut self.decision).inspect_err(|refusal| {
            if refusal.reason == Reason::MethodNotAllowed {
                self.inbound.response_headers.push(HeaderEdit::set("allow", endpoint.methods()));
            }
        })?;
        self.keep_head(head, suffix, &endpoint, &opening)?;
        if matches!(endpoint, Endpoint::Card)
            && let Some(tenancy) = &self.policy.clone().tenancy
        {
            return Ok(self.answer_with_card(&tenancy.publication));
        }
        self.read_body(headers, protocol::Opening::A2a(opening))
    }

    /// Where this client reaches the host, with no trailing slash.
    pub(super) fn site_url(&self) -> Option<String> {
        let by_host = || Url::parse(&format!("http://{}", self.inbound.host.as_ref()?)).map(|url| url.origin());
        self.policy.site.public_url.clone().or_else(by_host)
    }

    /// A tenant in a request is never identity, so it may only be one that changes nothing.
    pub(super) fn check_tenant(&self, named: Option<&str>) -> Result<(), Refusal> {
        match (named, &self.caller) {
            (Some(named), Some(caller))
                if named != caller.tenant() && !self.endpoints.tenants.iter().any(|it| it == named) =>
            {
                Err(Refusal::new(
                    Reason::ForeignTenant,
                    "the tenant is neither the caller's nor one that the card advertises",
                ))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn no_endpoint(&mut self) -> Result<Step, Refusal> {
        if self.policy.site.embedded {
            return self.leave_to_app();
        }
        let reads_card = self.policy.mcp.is_none() && self.policy.tenancy.is_none() && self.can_fetch;
        if self.has_resource && reads_card && self.endpoints.checked_ms.is_none() {
            return Err(Refusal::new(
                Reason::NoReplica,
                "no replica can be reached to say where its endpoints are; try again",
            ));
        }
        Err(unknown_path())
    }

    /// A page in the user's browser can reach loopback under a name that it controls, by DNS rebinding.
    fn check_host(&self, headers: Headers<'_>) -> Result<(), Refusal> {
        let (Some(hosts), Some(host)) = (&self.policy.site.hosts, headers.one("host")?) else { return Ok(()) };
        let name = host.rsplit_once(':').filter(|(_, port)| !port.contains(']')).map_or(host, |(name, _)| name);
        let is_known = |known: &str| known.eq_ignore_ascii_case(name);
        if hosts.iter().any(|known| is_known(known))
            || is_known("localhost")
            || name.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
        {
            return Ok(());
        }
        Err(Refusal::new(
            Reason::ForeignHost,
            "the Host is not this gateway's; set public_url or allowed_hosts to accept it",
        ))
    }

    /// Returns whether the request comes from another origin, one that is allowed.
    pub(super) fn check_origin(&mut self, headers: Headers<'_>) -> Result<bool, Refusal> {
        let Some(origin) = headers.one("origin")? else { return Ok(false) };
        if self.policy.origins.iter().any(|allowed| allowed == origin) {
            self.inbound.response_headers.extend([
                HeaderEdit::set("access-control-allow-origin", String::from(origin)),
                HeaderEdit::set("access-control-expose-headers", "*"),
                HeaderEdit::set("vary", "origin, a2a-version"),
            ]);
            return Ok(true);
        }
        let site = &self.policy.site;
        // The filters of Envoy and Praxis leave browsers to the backend, which only a gateway on loopback must not do.
        if self.policy.is_lenient() && site.hosts.is_none() && self.policy.origins.is_empty() {
            return Ok(false);
        }
        // The Host vouches for the Origin only where a rebound name would be refused, or would lack credentials.
        let host = headers.one("host")?.filter(|_| site.hosts.is_some() || site.embedded && site.has_auth);
        if site.public_origin.as_deref() == Some(origin)
            || host.is_some() && origin.split_once("://").map(|it| it.1) == host
        {
            return Ok(false);
        }
        Err(Refusal::new(Reason::ForeignOrigin, "the Origin is not in allowed_origins"))
    }

    pub(super) fn answer_preflight(&mut self, methods: String, headers: Headers<'_>) -> Step {
        let asked = headers.one("access-control-request-headers").ok().flatten();
        let asked = asked.filter(|names| names.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' '));
        self.inbound.response_headers.extend([
            HeaderEdit::set("access-control-allow-methods", methods),
            HeaderEdit::set("access-control-allow-headers", String::from(asked.unwrap_or("content-type"))),
            HeaderEdit::set("access-control-max-age", "600"),
        ]);
        self.reply(204, Bytes::new())
    }

    pub(super) fn authorize(&mut self, headers: Headers<'_>, identity: Identity) -> Result<(), Refusal> {
        let mut caller = match identity {
            Identity::Verified(caller) => caller,
            Identity::Anonymous => {
                let scopes = self.policy.settings.required_scopes.join(" ");
                self.challenge(&if scopes.is_empty() { scopes } else { format!(", scope=\"{scopes}\"") });
                return Err(Refusal::new(Reason::MissingCredentials, "send a token or an API key"));
            }
            Identity::Rejected(why) => {
                self.challenge(", error=\"invalid_token\"");
                return Err(Refusal::new(Reason::InvalidCredentials, why));
            }
            Identity::Unavailable => {
                return Err(Refusal::new(
                    Reason::IdentityUnavailable,
                    "credentials cannot be checked just now; try again",
                ));
            }
        };
        self.caller = Some(caller.clone());
        self.check_tenancy(&caller)?;
        self.require_scopes(&self.policy.clone().settings.required_scopes)?;
        if let Some(user) = headers.one(ON_BEHALF_OF)? {
            self.require_scopes(&[DELEGATE_SCOPE.into()])?;
            caller = Arc::new(delegate(&caller, user)?);
            self.caller = Some(caller.clone());
        }
        for name in TENANT_HEADERS {
            self.check_tenant(headers.one(name)?.filter(|tenant| !tenant.is_empty()))?;
        }
        self.inbound.upstream_headers.extend([
            HeaderEdit::set("x-agentwicket-tenant", header_value(caller.tenant())),
            HeaderEdit::set("x-agentwicket-principal", header_value(caller.subject())),
        ]);
        Ok(())
    }

    pub(super) fn require_scopes(&mut self, scopes: &[String]) -> Result<(), Refusal> {
        if scopes.iter().all(|scope| self.caller.as_ref().is_some_and(|caller| caller.has_scope(scope))) {
            return Ok(());
        }
        let scopes = scopes.join(" ");
        self.challenge(&format!(", error=\"insufficient_scope\", scope=\"{scopes}\""));
        Err(Refusal::new(Reason::InsufficientScope, format!("the caller needs these scopes: {scopes}")))
    }

    /// RFC 6750 section 3.
    fn challenge(&mut self, parameters: &str) {
        let metadata = self.metadata_url().map(|url| format!(", resource_metadata=\"{url}\"")).unwrap_or_default();
        let challenge = format!("Bearer realm=\"agentwicket\"{parameters}{metadata}");
        self.inbound.response_headers.push(HeaderEdit::set("www-authenticate", challenge));
    }

    fn edit_upstream_headers(&mut self, headers: Headers<'_>) {
        let (policy, edits) = (&self.policy, &mut self.inbound.upstream_headers);
        edits.reserve(6);
        for (name, _) in headers.0.iter().filter(|(name, _)| name.starts_with(['x', 'X'])) {
            // CGI and WSGI read `_` in a header's name as `-`.
            let plain = |byte: u8| if byte == b'_' { b'-' } else { byte.to_ascii_lowercase() };
            let is_own = name.bytes().map(plain).take(OWN_HEADER_PREFIX.len()).eq(OWN_HEADER_PREFIX.bytes());
            let spells = |known: &&str| name.bytes().map(plain).eq(known.bytes());
            let hides_tenant = policy.site.has_auth && name.contains('_') && TENANT_HEADERS.iter().any(spells);
            if is_own || hides_tenant || OVERRIDE_HEADERS.iter().any(spells) {
                edits.push(HeaderEdit::remove(name.to_ascii_lowercase()));
            }
        }
        edits.extend(policy.has_affinity().then(|| HeaderEdit::set("accept-encoding", "identity")));
        if policy.site.embedded {
            return;
        }
        edits.extend(policy.settings.upstream_host.clone().map(|host| HeaderEdit::set("host", host)));
        if !policy.forwards_credentials() {
            edits.extend(["authorization", API_KEY_HEADER].map(HeaderEdit::remove));
        }
        if let Some(token) = &policy.settings.upstream_bearer_token {
            edits.push(HeaderEdit::set("authorization", ["Bearer ", token.expose()].concat()));
        }
    }

    fn keep_head(
        &mut self,
        head: &RequestHead<'_>,
        suffix: &str,
        endpoint: &Endpoint<'_>,
        opening: &Opening,
    ) -> Result<(), Refusal> {
        let (inbound, headers) = (&mut self.inbound, Headers(head.headers));
        let (path, endpoint_len) = match *endpoint {
            Endpoint::Rpc(exact) => (exact, exact.len()),
            Endpoint::Rest { base, .. } => (suffix, base.len()),
            Endpoint::Card => {
                inbound.if_none_match = headers.one("if-none-match").ok().flatten().map(String::from);
                inbound.upstream_headers.extend(CONDITIONAL_HEADERS.map(HeaderEdit::remove));
                (suffix, 0)
            }
        };
        let query = head.query();
        inbound.suffix = [path, if query.is_empty() { "" } else { "?" }, query].concat();
        inbound.endpoint_len = endpoint_len;
        // Neither SDK reads the version from the query.
        if let Some(version) =
            opening.stated_version().filter(|_| !query.is_empty() && headers.all(VERSION_HEADER).all(<[u8]>::is_empty))
        {
            inbound.upstream_headers.push(HeaderEdit::set(VERSION_HEADER, version.as_str()));
        }
        // Caches know `Authorization` as a reason to keep a response private, but not an API key.
        if self.caller.is_some() && head.method == "GET" {
            inbound.response_headers.push(HeaderEdit::set("cache-control", "no-store"));
        }
        Ok(())
    }
}

/// These would have the upstream answer with less than the whole body.
pub(super) const CONDITIONAL_HEADERS: [&str; 4] = ["if-none-match", "if-modified-since", "if-range", "range"];

/// The user that an orchestrator acts for: its issuer and tenant, with the name that it gave.
fn delegate(orchestrator: &Caller, user: &str) -> Result<Caller, Refusal> {
    let user = percent_encoding::percent_decode_str(user).decode_utf8().ok();
    let user = user.filter(|user| (1..=MAX_PRINCIPAL_BYTES).contains(&user.len())).ok_or_else(|| {
        Refusal::new(
            Reason::InvalidHeader,
            format!("{ON_BEHALF_OF} must name a user in 1 to 1024 bytes of percent-encoded UTF-8"),
        )
    })?;
    Ok(Caller::new(orchestrator.issuer(), orchestrator.tenant(), user).with_scopes(orchestrator.scopes().into()))
}
