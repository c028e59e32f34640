//! The settings, as plain data. One file serves every embedding, so it also holds what only hosts read.

mod admin;
mod auth;
mod document;
mod error;
mod filters;
mod forms;
mod labels;
mod mcp;
mod publication;
mod resource;

use alloc::string::String;
use alloc::vec::Vec;

pub(crate) use admin::is_path_segment;
pub use admin::{Admin, AdminGateway};
pub use auth::{ApiKey, Auth, Claims, Credentials, Jwt, Secret};
pub(crate) use error::Place;
pub use error::{ConfigError, Segment};
pub use filters::Lowered;
pub use labels::{Checks, Label, Metadata, MetadataFormat, MethodMetadata, OtherTraffic, Output, Route, Style};
pub use mcp::{Condition, ToolRule};
pub(crate) use publication::host_key;
pub use publication::{Publication, Published, Skill};
pub use resource::{A2aVersion, Ownership, Resource, ResourceKind, Retention, Upstream};
use serde::Deserialize;

/// Everything in `agentwicket.yaml`.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a mapping of settings")]
#[non_exhaustive]
pub struct Config {
    /// The address that the gateway listens on. The default is `127.0.0.1:8080`.
    pub listen: Option<String>,
    /// Where clients reach the gateway. Agent Cards are rewritten to it. The default is the listen address.
    pub public_url: Option<String>,
    /// More names for a gateway that is on loopback with no `auth`, where any other `Host` is refused.
    pub allowed_hosts: Vec<String>,
    /// The certificate with which the gateway serves HTTPS.
    pub tls: Option<Tls>,
    /// A PEM file of certificate authorities to trust for upstreams, besides the system's.
    pub upstream_ca: Option<String>,
    /// Where routes and owners are kept: `sqlite:FILE`, `memory` or a `redis://` URL. The default is
    /// `sqlite:agentwicket.db`.
    pub state: Option<Secret>,
    /// How many records `state: memory` holds. The default is 1,000,000.
    pub max_records: Option<usize>,
    /// How many bytes of requests and replies one process holds at once. The default is 1 GiB.
    pub max_memory_bytes: Option<usize>,
    /// How long a client may send nothing that is awaited, or take nothing that is sent, before it is dropped. The
    /// default is 75.
    pub client_idle_seconds: Option<f64>,
    /// How long running calls and streams get to finish after SIGTERM. The default is 25.
    pub shutdown_grace_seconds: Option<f64>,
    /// Where each exchange is written as a line of JSON: `stdout`, `stderr` or a file.
    pub access_log: Option<String>,
    /// How callers are identified.
    pub auth: Option<Auth>,
    /// Whether the engine runs inside the app that it guards, as middleware does.
    pub embedded: bool,
    /// What is guarded. With none, one A2A agent at `/`.
    pub resources: Vec<Resource>,
    /// Resources in the admin API's form, for a host that keeps them itself. The gateway fills this in from its store.
    pub published: Vec<Published>,
    /// The gateway's listener for operators. Without this there is none.
    pub admin: Option<Admin>,
}

/// The gateway's own certificate.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a mapping with certificate and key")]
#[non_exhaustive]
pub struct Tls {
    /// A PEM file with the certificate chain.
    pub certificate: String,
    /// A PEM file with the private key.
    pub key: String,
}

impl Config {
    /// Reads settings from JSON text.
    ///
    /// # Errors
    ///
    /// If the text is not JSON, or a field is unknown or has the wrong type.
    pub fn from_json(text: &str) -> Result<Self, ConfigError> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let not_json = |error| Place::ROOT.error(format_args!("the config is not JSON: {error}"));
        Self::from_value(serde_json::from_str(text).map_err(not_json)?)
    }

    /// Reads settings from a parsed document.
    ///
    /// # Errors
    ///
    /// If a field is unknown or has the wrong type.
    pub fn from_value(document: serde_json::Value) -> Result<Self, ConfigError> {
        error::read(&Place::ROOT, &Self::lower(document)?.document)
    }

    /// Turns the Envoy or Praxis filter blocks in a document into native settings. [`from_value`](Self::from_value)
    /// does this itself; it is for a host that wants to add to the result.
    ///
    /// # Errors
    ///
    /// If a block has a field that is unknown or out of range, or a file has several blocks that differ.
    pub fn lower(document: serde_json::Value) -> Result<Lowered, ConfigError> {
        filters::lower(document)
    }
}
