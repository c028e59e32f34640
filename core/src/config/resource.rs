//! The settings of one guarded agent or server.

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::auth::Secret;
use super::forms::{WordOrMapping, one_or_list, word_or_mapping};
use super::labels::{Checks, Label, Metadata, OtherTraffic, Route, Style};
use super::mcp::ToolRule;

/// One agent or MCP server, on any number of replicas.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a mapping of a resource's settings")]
#[non_exhaustive]
pub struct Resource {
    /// The name under which its routes and owners are kept.
    pub name: String,
    /// The protocol that it speaks.
    pub kind: ResourceKind,
    /// Where it is served. What follows this path is appended to the upstream's URL.
    pub path: String,
    /// Its replicas.
    #[serde(deserialize_with = "one_or_list")]
    #[cfg_attr(feature = "schema", schemars(with = "super::forms::OneOrList<Upstream>"))]
    pub upstreams: Vec<Upstream>,
    /// The `Host` that replicas are sent. The default is the one in their URL.
    pub upstream_host: Option<String>,
    /// The token that replicas are sent.
    pub upstream_bearer_token: Option<Secret>,
    /// Whether replicas are sent the caller's credential even though `auth` is set.
    pub forward_authorization: bool,
    /// The JSON-RPC endpoint, under `path`. The default is the one in the Agent Card.
    pub rpc_path: Option<String>,
    /// The base of the HTTP+JSON endpoints, under `path`. The default is the one in the Agent Card.
    pub rest_path: Option<String>,
    /// The A2A versions that are served.
    pub a2a_versions: Vec<A2aVersion>,
    /// The JSON-RPC methods of extensions, which are let through.
    pub extra_methods: Vec<String>,
    /// Values to read from each JSON-RPC request: a name, and a path such as `params.metadata.tier`.
    pub attributes: BTreeMap<String, String>,
    /// The attributes, or keys of the metadata, that the log shows.
    pub log_attributes: Vec<String>,
    /// More names for A2A methods, each with the 1.0 name that it stands for.
    pub method_aliases: BTreeMap<String, String>,
    /// How much of an A2A call is checked.
    pub checks: Checks,
    /// What becomes of other requests, with `checks: envelope`.
    pub other_traffic: OtherTraffic,
    /// Whose way of recognising calls and wording refusals is followed.
    pub style: Style,
    /// The headers in which replicas are told about each call.
    pub promote_headers: BTreeMap<Label, String>,
    /// What a decision says about each call, for a proxy to pass on.
    pub metadata: Option<Metadata>,
    /// Which upstreams take which new work.
    pub routes: Vec<Route>,
    /// Whether follow-ups go to the replica that holds their task or context. With `auth` they always do.
    pub affinity: bool,
    /// How long the route of a finished task is kept, when it has no owner. The default is as long as any other.
    pub terminal_ttl_seconds: Option<u32>,
    /// How much of a reply or event is gathered before it starts to be passed on, where it need not be held whole.
    pub hold_response_bytes: usize,
    /// Who may use a task or context, when `auth` is set.
    pub ownership: Ownership,
    /// How long owners are kept.
    pub retention: Retention,
    /// How long a route that has no owner is kept after its last use.
    pub route_ttl_seconds: u32,
    /// The scopes that a caller needs, all of them.
    pub required_scopes: Vec<String>,
    /// The exact origins from which browsers may call.
    pub allowed_origins: Vec<String>,
    /// Patterns for webhook URLs that are allowed though they are not public HTTPS.
    pub webhook_allowlist: Vec<String>,
    /// Whether every public HTTPS webhook URL is allowed.
    pub public_webhooks: bool,
    /// Shell patterns for the MCP tools that may be listed and called. With none, no tool may.
    pub tool_allowlist: Vec<String>,
    /// The same for the URIs of MCP resources.
    pub resource_allowlist: Vec<String>,
    /// The same for MCP prompts.
    pub prompt_allowlist: Vec<String>,
    /// More demands on some tools.
    pub tool_rules: Vec<ToolRule>,
    /// How many requests each caller may make in a minute.
    pub quota_requests_per_minute: Option<u32>,
    /// How many calls one process carries at once.
    pub max_concurrency: u32,
    /// How many streams that only listen one process carries at once.
    pub max_listeners: u32,
    /// How long a replica has to reply, or to start a stream.
    pub timeout_seconds: f64,
    /// How long a stream may be quiet before a comment is sent. Zero sends none.
    pub keep_alive_seconds: f64,
    /// The largest request body.
    pub max_request_bytes: usize,
    /// The largest reply or event, where it must be held to be checked.
    pub max_response_bytes: usize,
    /// How deeply a request's JSON may nest.
    pub max_depth: u32,
    /// How many values a request's JSON may have.
    pub max_values: Option<u32>,
    /// The longest key in a request's JSON.
    pub max_key_chars: Option<u32>,
    /// The longest string in a request's JSON.
    pub max_string_chars: Option<u32>,
}

const NINETY_DAYS: u32 = 90 * 24 * 60 * 60;

impl Default for Resource {
    fn default() -> Self {
        Self {
            name: "agent".into(),
            kind: ResourceKind::A2aAgent,
            path: "/".into(),
            upstreams: Vec::new(),
            upstream_host: None,
            upstream_bearer_token: None,
            forward_authorization: false,
            rpc_path: None,
            rest_path: None,
            a2a_versions: [A2aVersion::V0_3, A2aVersion::V1_0].into(),
            extra_methods: Vec::new(),
            attributes: BTreeMap::new(),
            log_attributes: Vec::new(),
            method_aliases: BTreeMap::new(),
            checks: Checks::Params,
            other_traffic: OtherTraffic::Refuse,
            style: Style::Protocol,
            promote_headers: BTreeMap::new(),
            metadata: None,
            routes: Vec::new(),
            affinity: true,
            terminal_ttl_seconds: None,
            hold_response_bytes: 64 << 10,
            ownership: Ownership::Caller,
            retention: Retention::default(),
            route_ttl_seconds: NINETY_DAYS,
            required_scopes: Vec::new(),
            allowed_origins: Vec::new(),
            webhook_allowlist: Vec::new(),
            public_webhooks: true,
            tool_allowlist: Vec::new(),
            resource_allowlist: Vec::new(),
            prompt_allowlist: Vec::new(),
            tool_rules: Vec::new(),
            quota_requests_per_minute: None,
            max_concurrency: 10_000,
            max_listeners: 100_000,
            timeout_seconds: 300.0,
            keep_alive_seconds: 15.0,
            max_request_bytes: 8 << 20,
            max_response_bytes: 32 << 20,
            max_depth: 128,
            max_values: None,
            max_key_chars: None,
            max_string_chars: None,
        }
    }
}

crate::named_enum! {
    /// The protocol that a resource speaks.
    ResourceKind {
        /// A2A, over JSON-RPC and HTTP+JSON.
        A2aAgent = "a2a_agent",
        /// MCP, over Streamable HTTP.
        McpUpstream = "mcp_upstream",
    }
}

crate::named_enum! {
    /// Who may use a task or context.
    Ownership {
        /// The caller who started it.
        Caller = "caller",
        /// Everyone in that caller's tenant.
        Tenant = "tenant",
        /// Anyone. Owners are learned, and what `caller` would refuse is reported.
        Observe = "observe",
    }
}

/// How long owners are kept after the last use.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a mapping with task_seconds or context_seconds")]
#[non_exhaustive]
pub struct Retention {
    /// For tasks. `null` keeps them for good.
    pub task_seconds: Option<u32>,
    /// For contexts. The default keeps them for good, since anyone may claim a context that is forgotten.
    pub context_seconds: Option<u32>,
}

impl Default for Retention {
    fn default() -> Self {
        Self { task_seconds: Some(NINETY_DAYS), context_seconds: None }
    }
}

/// A replica, or with `dns+http://` a name whose every address is one. It may be written as its URL alone.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Upstream {
    /// The name that routes refer to. The default is the URL.
    pub name: Option<String>,
    /// Where it listens.
    pub url: String,
}

impl Upstream {
    /// An upstream named by its URL.
    pub fn new(url: impl Into<String>) -> Self {
        Self { name: None, url: url.into() }
    }
}

#[derive(Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(super) struct NamedUpstream {
    /// The name that routes refer to. The default is the URL.
    name: Option<String>,
    /// Where it listens. With `dns+http://` or `dns+https://`, every address of the name is a replica.
    url: String,
}

impl WordOrMapping<'_> for Upstream {
    const EXPECTING: &'static str = "a URL, or a mapping with name and url";
    type Mapping = NamedUpstream;

    fn from_word(url: &str) -> Option<Self> {
        Some(Self::new(url))
    }

    fn from_mapping(NamedUpstream { name, url }: NamedUpstream) -> Self {
        Self { name, url }
    }
}

impl<'de> Deserialize<'de> for Upstream {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        word_or_mapping(input)
    }
}

impl Serialize for Upstream {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.clone() {
            Self { name: None, url } => url.serialize(out),
            Self { name, url } => NamedUpstream { name, url }.serialize(out),
        }
    }
}

#[cfg(feature = "schema")]
impl schemars::JsonSchema for Upstream {
    fn schema_name() -> alloc::borrow::Cow<'static, str> {
        "Upstream".into()
    }

    fn json_schema(schemas: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"anyOf": [{"type": "string"}, NamedUpstream::json_schema(schemas)]})
    }
}

#[cfg(feature = "schema")]
impl schemars::JsonSchema for A2aVersion {
    fn schema_name() -> alloc::borrow::Cow<'static, str> {
        "A2aVersion".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"enum": ["0.3", "1.0", 0.3, 1.0]})
    }
}

impl Serialize for A2aVersion {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(self.as_str())
    }
}

/// A version of A2A.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum A2aVersion {
    /// 0.3
    V0_3,
    /// 1.0
    V1_0,
}

impl A2aVersion {
    /// The version as `major.minor`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::V0_3 => "0.3",
            Self::V1_0 => "1.0",
        }
    }

    /// A patch number plays no role in matching (A2A 1.0 section 3.6).
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let is_patch = |rest: &str| rest.strip_prefix('.').is_some_and(|patch| patch.parse::<u32>().is_ok());
        let is_it =
            |version: &Self| text.strip_prefix(version.as_str()).is_some_and(|it| it.is_empty() || is_patch(it));
        [Self::V1_0, Self::V0_3].into_iter().find(is_it)
    }
}

impl<'de> Deserialize<'de> for A2aVersion {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        // YAML reads an unquoted version as a number, and JavaScript writes 1.0 as 1.
        let version = match Value::deserialize(input)? {
            Value::String(text) => Self::parse(&text),
            Value::Number(number) if number.as_f64() == Some(1.0) => Some(Self::V1_0),
            Value::Number(number) if number.as_f64() == Some(0.3) => Some(Self::V0_3),
            _ => None,
        };
        version.ok_or_else(|| D::Error::custom("expected 0.3 or 1.0"))
    }
}
