//! A resource as the admin API takes it. Its fields, defaults and ranges are those of Kangal's protocol gateway.

mod ranges;

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

#[cfg(feature = "schema")]
use self::ranges::*;
use super::{A2aVersion, ConfigError, Ownership, Place, Resource, ResourceKind, Secret, ToolRule, Upstream, error};
use crate::topology::PUBLISHED_PREFIX;

/// A resource that is served at `/a2a/{id}` or `/mcp/{id}`, to one tenant.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a mapping with id, tenant_id and resource")]
pub struct Published {
    /// The end of its path, and the name under which its routes and owners are kept.
    pub id: String,
    /// The tenant whose callers may use it.
    pub tenant_id: String,
    /// Its settings.
    pub resource: Publication,
}

/// The settings of a published agent or MCP server.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(transform = required(&["kind", "name"])))]
#[serde(default, deny_unknown_fields, expecting = "an object with a resource's fields")]
#[non_exhaustive]
pub struct Publication {
    /// The protocol that it speaks.
    pub kind: ResourceKind,
    /// Its name, which no other resource of its gateway has.
    #[cfg_attr(feature = "schema", schemars(length(min = *NAME_CHARS.start(), max = *NAME_CHARS.end())))]
    pub name: String,
    /// What it is for. An agent's card shows it.
    #[cfg_attr(feature = "schema", schemars(length(max = MAX_TEXT_CHARS)))]
    pub description: String,
    /// Whether it is served. A paused resource answers 404.
    pub enabled: bool,
    /// Notes for operators, which the gateway does not act on.
    pub labels: BTreeMap<String, String>,
    /// The upstream's JSON-RPC or MCP endpoint.
    #[cfg_attr(feature = "schema", schemars(length(min = *URL_CHARS.start(), max = *URL_CHARS.end())))]
    pub upstream_url: Option<String>,
    /// In place of `upstream_url`, the endpoints of several replicas.
    #[cfg_attr(feature = "schema", schemars(length(max = MAX_ITEMS)))]
    pub upstreams: Vec<Upstream>,
    /// The token that the upstream is sent. It is never returned.
    #[serde(skip_serializing)]
    #[cfg_attr(feature = "schema", schemars(with = "Option<String>", length(max = MAX_TOKEN_CHARS)))]
    pub upstream_bearer_token: Option<Secret>,
    /// The scopes that a caller needs, all of them.
    #[cfg_attr(feature = "schema", schemars(length(max = MAX_ITEMS)))]
    pub required_scopes: Vec<String>,
    /// The exact origins from which browsers may call.
    #[cfg_attr(feature = "schema", schemars(length(max = MAX_ITEMS)))]
    pub allowed_origins: Vec<String>,
    /// The largest request body.
    #[cfg_attr(feature = "schema", schemars(range(min = *REQUEST_BYTES.start(), max = *REQUEST_BYTES.end())))]
    pub max_request_bytes: i64,
    /// The largest reply or event.
    #[cfg_attr(feature = "schema", schemars(range(min = *RESPONSE_BYTES.start(), max = *RESPONSE_BYTES.end())))]
    pub max_response_bytes: i64,
    /// How long the upstream has to reply, or to start a stream.
    #[cfg_attr(feature = "schema", schemars(range(min = *TIMEOUT_SECONDS.start(), max = *TIMEOUT_SECONDS.end())))]
    pub timeout_seconds: f64,
    /// How many requests each caller may make in a minute.
    #[cfg_attr(feature = "schema", schemars(range(min = *QUOTA.start(), max = *QUOTA.end())))]
    pub quota_requests_per_minute: i64,
    /// How many calls one process carries at once.
    #[cfg_attr(feature = "schema", schemars(range(min = *CONCURRENCY.start(), max = *CONCURRENCY.end())))]
    pub max_concurrency: i64,
    /// MCP: shell patterns for the tools that may be listed and called. With none, no tool may.
    #[cfg_attr(feature = "schema", schemars(length(max = MAX_PATTERNS)))]
    pub tool_allowlist: Vec<String>,
    /// MCP: the same for the URIs of resources.
    #[cfg_attr(feature = "schema", schemars(length(max = MAX_PATTERNS)))]
    pub resource_allowlist: Vec<String>,
    /// MCP: the same for prompts.
    #[cfg_attr(feature = "schema", schemars(length(max = MAX_PATTERNS)))]
    pub prompt_allowlist: Vec<String>,
    /// MCP: more demands on some tools.
    #[cfg_attr(feature = "schema", schemars(length(max = MAX_PATTERNS)))]
    pub tool_rules: Vec<ToolRule>,
    /// A2A, required: the host name under which its card is found. No other resource has it.
    pub discovery_host: Option<String>,
    /// A2A: the version that its card states.
    #[cfg_attr(feature = "schema", schemars(length(max = MAX_VERSION_CHARS)))]
    pub agent_version: String,
    /// A2A, at least one: what its card offers.
    #[cfg_attr(feature = "schema", schemars(length(max = MAX_SKILLS)))]
    pub skills: Vec<Skill>,
    /// A2A: the versions that are served.
    pub a2a_versions: Vec<A2aVersion>,
    /// A2A: who may use a task or context.
    pub ownership: Ownership,
    /// A2A: patterns for webhook URLs that are allowed though they are not public HTTPS.
    #[cfg_attr(feature = "schema", schemars(length(max = MAX_ITEMS)))]
    pub webhook_allowlist: Vec<String>,
}

/// Something that an agent can do.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(transform = required(&["id", "name", "description"])))]
#[serde(default, deny_unknown_fields, expecting = "an object with id, name and description")]
#[non_exhaustive]
pub struct Skill {
    /// What programs call it.
    #[cfg_attr(feature = "schema", schemars(length(min = *NAME_CHARS.start(), max = *NAME_CHARS.end())))]
    pub id: String,
    /// What people call it.
    #[cfg_attr(feature = "schema", schemars(length(min = *NAME_CHARS.start(), max = *NAME_CHARS.end())))]
    pub name: String,
    /// What it does.
    #[cfg_attr(feature = "schema", schemars(length(min = 1, max = MAX_TEXT_CHARS)))]
    pub description: String,
    /// Keywords.
    #[cfg_attr(feature = "schema", schemars(length(max = MAX_ITEMS)))]
    pub tags: Vec<String>,
    /// Prompts that it handles.
    #[cfg_attr(feature = "schema", schemars(length(max = MAX_SAMPLES)))]
    pub examples: Vec<String>,
    /// The media types that it takes.
    #[serde(alias = "inputModes")]
    #[cfg_attr(feature = "schema", schemars(length(max = MAX_SAMPLES)))]
    pub input_modes: Vec<String>,
    /// The media types that it gives.
    #[serde(alias = "outputModes")]
    #[cfg_attr(feature = "schema", schemars(length(max = MAX_SAMPLES)))]
    pub output_modes: Vec<String>,
}

impl Published {
    /// Its place in a config's `published`, with its token.
    pub fn with_token(&self) -> Value {
        let mut resource = json!(self.resource);
        let token = self.resource.upstream_bearer_token.as_ref().map(Secret::expose);
        resource.as_object_mut().map(|fields| fields.insert("upstream_bearer_token".into(), token.into()));
        json!({"id": self.id, "tenant_id": self.tenant_id, "resource": resource})
    }
}

impl Default for Publication {
    fn default() -> Self {
        Self {
            kind: ResourceKind::A2aAgent,
            name: String::new(),
            description: String::new(),
            enabled: true,
            labels: BTreeMap::new(),
            upstream_url: None,
            upstreams: Vec::new(),
            upstream_bearer_token: None,
            required_scopes: Vec::new(),
            allowed_origins: Vec::new(),
            max_request_bytes: 256 << 10,
            max_response_bytes: 1 << 20,
            timeout_seconds: 30.0,
            quota_requests_per_minute: 120,
            max_concurrency: 16,
            tool_allowlist: Vec::new(),
            resource_allowlist: Vec::new(),
            prompt_allowlist: Vec::new(),
            tool_rules: Vec::new(),
            discovery_host: None,
            agent_version: "1.0.0".into(),
            skills: Vec::new(),
            a2a_versions: [A2aVersion::V1_0].into(),
            ownership: Ownership::Caller,
            webhook_allowlist: Vec::new(),
        }
    }
}

impl Publication {
    /// Reads the fields of a request's body. One that is `null` takes its default.
    ///
    /// # Errors
    ///
    /// The first field that is unknown or has the wrong type, or else every field that is out of range.
    pub fn read(mut fields: Map<String, Value>) -> Result<Self, Vec<ConfigError>> {
        fields.retain(|_, value| !value.is_null());
        if !fields.contains_key("kind") {
            return Err([ConfigError::new(&["kind"], "give a2a_agent or mcp_upstream")].into());
        }
        let mut read: Self = error::read(&Place::ROOT, &fields.into()).map_err(|error| Vec::from([error]))?;
        read.discovery_host = read.discovery_host.as_deref().map(host_key);
        read.upstream_bearer_token.take_if(|token| token.expose().is_empty());
        let faults = read.faults(&Place::ROOT);
        if faults.is_empty() { Ok(read) } else { Err(faults) }
    }

    /// Each upstream's URL, with the field that gives it.
    pub fn upstream_urls(&self) -> impl Iterator<Item = (String, &str)> {
        let listed = self.upstreams.iter().enumerate().map(|(index, it)| (format!("upstreams[{index}]"), &*it.url));
        self.upstream_url.as_deref().map(|url| ("upstream_url".into(), url)).into_iter().chain(listed)
    }

    /// The native settings that stand for these. They are not checked yet.
    pub(crate) fn lower(&self, id: &str) -> Resource {
        let upstreams = self.upstream_url.iter().map(Upstream::new).chain(self.upstreams.iter().cloned());
        let marked = |Upstream { name, url }| {
            let name = [PUBLISHED_PREFIX, name.as_deref().unwrap_or(url.trim_end_matches('/'))].concat();
            Upstream { name: Some(name), url }
        };
        Resource {
            name: id.into(),
            kind: self.kind,
            path: format!("/{}/{id}", if self.kind == ResourceKind::A2aAgent { "a2a" } else { "mcp" }),
            upstreams: upstreams.map(marked).collect(),
            upstream_bearer_token: self.upstream_bearer_token.clone(),
            a2a_versions: self.a2a_versions.clone(),
            ownership: self.ownership,
            required_scopes: self.required_scopes.clone(),
            allowed_origins: self.allowed_origins.clone(),
            webhook_allowlist: self.webhook_allowlist.clone(),
            tool_allowlist: self.tool_allowlist.clone(),
            resource_allowlist: self.resource_allowlist.clone(),
            prompt_allowlist: self.prompt_allowlist.clone(),
            tool_rules: self.tool_rules.clone(),
            quota_requests_per_minute: Some(self.quota_requests_per_minute as u32),
            max_concurrency: self.max_concurrency as u32,
            timeout_seconds: self.timeout_seconds,
            max_request_bytes: self.max_request_bytes as usize,
            max_response_bytes: self.max_response_bytes as usize,
            max_depth: 20,
            max_values: Some(10_000),
            max_key_chars: Some(512),
            max_string_chars: Some(1_000_000),
            ..Resource::default()
        }
    }
}

/// A host name in the one spelling that is compared.
pub(crate) fn host_key(name: &str) -> String {
    name.strip_suffix('.').unwrap_or(name).to_ascii_lowercase()
}

/// These fields have defaults only so that their absence is reported along with every other fault.
#[cfg(feature = "schema")]
fn required(names: &[&str]) -> impl FnMut(&mut schemars::Schema) {
    move |schema| {
        schema.insert("required".into(), json!(names));
        for name in names {
            let field = schema.pointer_mut(&format!("/properties/{name}")).and_then(Value::as_object_mut);
            field.and_then(|field| field.remove("default"));
        }
    }
}
