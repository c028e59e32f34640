//! A resource as the admin API takes it. Its fields, defaults and ranges are those of Kangal's protocol gateway.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{A2aVersion, ConfigError, Ownership, Place, Resource, ResourceKind, Secret, ToolRule, Upstream, error};
use crate::policy::plain_url;
use crate::topology::PUBLISHED_PREFIX;

const NAME_CHARS: RangeInclusive<usize> = 1..=120;
const MAX_TEXT_CHARS: usize = 1000;
const URL_CHARS: RangeInclusive<usize> = 8..=2048;
const MAX_TOKEN_CHARS: usize = 8192;
const MAX_VERSION_CHARS: usize = 80;
const MAX_ITEMS: usize = 50;
const MAX_PATTERNS: usize = 500;
const MAX_SKILLS: usize = 100;
const MAX_SAMPLES: usize = 20;
const REQUEST_BYTES: RangeInclusive<i64> = 1024..=4_194_304;
const RESPONSE_BYTES: RangeInclusive<i64> = 1024..=16_777_216;
const TIMEOUT_SECONDS: RangeInclusive<f64> = 0.1..=300.0;
const QUOTA: RangeInclusive<i64> = 1..=100_000;
const CONCURRENCY: RangeInclusive<i64> = 1..=1000;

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
#[cfg_attr(feature = "schema", schemars(extend("required" = ["id", "name", "description"])))]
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
        let mut read: Self = error::read(&Place::ROOT, fields.into()).map_err(|error| Vec::from([error]))?;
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

    /// What is out of range. What native settings share with these is checked when they are compiled.
    pub(crate) fn faults(&self, place: &Place) -> Vec<ConfigError> {
        let mut faults = Faults::default();
        faults.text(&place.key("name"), &self.name, NAME_CHARS);
        faults.text(&place.key("description"), &self.description, 0..=MAX_TEXT_CHARS);
        faults.text(&place.key("agent_version"), &self.agent_version, 0..=MAX_VERSION_CHARS);
        let token = self.upstream_bearer_token.as_ref().map_or("", Secret::expose);
        faults.text(&place.key("upstream_bearer_token"), token, 0..=MAX_TOKEN_CHARS);
        faults.number(&place.key("max_request_bytes"), self.max_request_bytes, REQUEST_BYTES);
        faults.number(&place.key("max_response_bytes"), self.max_response_bytes, RESPONSE_BYTES);
        faults.number(&place.key("timeout_seconds"), self.timeout_seconds, TIMEOUT_SECONDS);
        faults.number(&place.key("quota_requests_per_minute"), self.quota_requests_per_minute, QUOTA);
        faults.number(&place.key("max_concurrency"), self.max_concurrency, CONCURRENCY);
        for (key, list, most) in [
            ("required_scopes", &self.required_scopes, MAX_ITEMS),
            ("allowed_origins", &self.allowed_origins, MAX_ITEMS),
            ("webhook_allowlist", &self.webhook_allowlist, MAX_ITEMS),
            ("tool_allowlist", &self.tool_allowlist, MAX_PATTERNS),
            ("resource_allowlist", &self.resource_allowlist, MAX_PATTERNS),
            ("prompt_allowlist", &self.prompt_allowlist, MAX_PATTERNS),
        ] {
            faults.texts(&place.key(key), list, most);
        }
        faults.count(&place.key("tool_rules"), self.tool_rules.len(), MAX_PATTERNS);
        faults.count(&place.key("a2a_versions"), self.a2a_versions.len(), 2);
        let labels = place.key("labels");
        faults.count(&labels, self.labels.len(), MAX_ITEMS);
        let fits = |(name, value): (&String, &String)| {
            NAME_CHARS.contains(&name.chars().count()) && value.chars().count() <= MAX_TEXT_CHARS
        };
        let too_long = "a name must have 1 to 120 characters, and a value at most 1000";
        faults.note(labels.require(self.labels.iter().all(fits), too_long));
        self.check_upstreams(place, &mut faults);
        self.check_card(place, &mut faults);
        faults.0
    }

    fn check_upstreams(&self, place: &Place, faults: &mut Faults) {
        let (single, list) = (place.key("upstream_url"), place.key("upstreams"));
        match &self.upstream_url {
            Some(_) if !self.upstreams.is_empty() => faults.0.push(list.error("give either this or upstream_url")),
            Some(url) => faults.url(&single, url, &[]),
            None => faults.note(single.require(!self.upstreams.is_empty(), "give the upstream's URL")),
        }
        faults.count(&list, self.upstreams.len(), MAX_ITEMS);
        for (index, upstream) in self.upstreams.iter().enumerate().take(MAX_ITEMS) {
            faults.url(&list.index(index), &upstream.url, &["dns+http", "dns+https"]);
            upstream.name.iter().for_each(|name| faults.text(&list.index(index).key("name"), name, NAME_CHARS));
        }
    }

    fn check_card(&self, place: &Place, faults: &mut Faults) {
        let (host, skills) = (place.key("discovery_host"), place.key("skills"));
        if self.kind != ResourceKind::A2aAgent {
            let misplaced = "this is for `kind: a2a_agent`; set that, or remove it";
            faults.note(host.require(self.discovery_host.is_none(), misplaced));
            faults.note(skills.require(self.skills.is_empty(), misplaced));
            return;
        }
        faults.note(host.require(
            self.discovery_host.as_deref().is_some_and(|name| is_host_name(&host_key(name))),
            "give a DNS host name such as agent.example.com, with no scheme, user, port or path",
        ));
        faults.note(skills.require(!self.skills.is_empty(), "an agent needs at least one skill"));
        faults.count(&skills, self.skills.len(), MAX_SKILLS);
        for (index, skill) in self.skills.iter().enumerate().take(MAX_SKILLS) {
            let place = skills.index(index);
            faults.text(&place.key("id"), &skill.id, NAME_CHARS);
            faults.text(&place.key("name"), &skill.name, NAME_CHARS);
            faults.text(&place.key("description"), &skill.description, 1..=MAX_TEXT_CHARS);
            faults.texts(&place.key("tags"), &skill.tags, MAX_ITEMS);
            faults.texts(&place.key("examples"), &skill.examples, MAX_SAMPLES);
            faults.texts(&place.key("input_modes"), &skill.input_modes, MAX_SAMPLES);
            faults.texts(&place.key("output_modes"), &skill.output_modes, MAX_SAMPLES);
        }
    }
}

/// A host name in the one spelling that is compared.
pub(crate) fn host_key(name: &str) -> String {
    name.strip_suffix('.').unwrap_or(name).to_ascii_lowercase()
}

/// RFC 1123 section 2.1, where a name that ends in a number is an address.
fn is_host_name(name: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.trim_matches('-') == label
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    let is_number = |label: &str| label.bytes().all(|byte| byte.is_ascii_digit());
    name.len() <= 253 && name.split('.').all(is_label) && !name.rsplit('.').next().is_some_and(is_number)
}

#[derive(Default)]
struct Faults(Vec<ConfigError>);

impl Faults {
    fn note(&mut self, result: Result<(), ConfigError>) {
        self.0.extend(result.err());
    }

    fn text(&mut self, place: &Place, text: &str, chars: RangeInclusive<usize>) {
        let (least, most) = (*chars.start(), *chars.end());
        if !chars.contains(&text.chars().count()) {
            let range = if least == 0 { format!("at most {most}") } else { format!("{least} to {most}") };
            self.0.push(place.error(format_args!("must have {range} characters")));
        }
    }

    fn number<T: PartialOrd + core::fmt::Display>(&mut self, place: &Place, number: T, range: RangeInclusive<T>) {
        let (least, most) = (range.start(), range.end());
        self.note(place.require(range.contains(&number), format_args!("must be from {least} to {most}")));
    }

    fn count(&mut self, place: &Place, count: usize, most: usize) {
        self.note(place.require(count <= most, format_args!("must have at most {most} items")));
    }

    fn texts(&mut self, place: &Place, items: &[String], most: usize) {
        self.count(place, items.len(), most);
        for (index, item) in items.iter().enumerate().take(most) {
            self.text(&place.index(index), item, 0..=*URL_CHARS.end());
        }
    }

    fn url(&mut self, place: &Place, text: &str, more_schemes: &[&str]) {
        if !URL_CHARS.contains(&text.chars().count()) {
            return self.text(place, text, URL_CHARS);
        }
        let url = plain_url(place, text, more_schemes);
        self.note(url.and_then(|url| place.require(url.has_plain_host(), "write the host plainly, with no escapes")));
    }
}
