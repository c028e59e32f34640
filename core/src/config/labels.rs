//! The settings that pass what the engine found on to a backend, a proxy or a choice of replica.

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;

use serde::Deserialize;
use serde_json::Value;

use super::forms::one_or_list;
use crate::decision::Family;

/// The name of Envoy's A2A filter, under which access logs and routes already look for its metadata.
pub(super) const ENVOY_FILTER: &str = "envoy.filters.http.a2a";

crate::named_enum! {
    /// Whose way of recognising calls and wording refusals is followed.
    Style {
        /// The protocol's own.
        Protocol = "protocol",
        /// That of Envoy's A2A filter.
        Envoy = "envoy",
        /// That of Praxis's A2A filter.
        Praxis = "praxis",
    }
}

crate::named_enum! {
    /// How much of a call is checked. With `auth` it is always all of it.
    Checks {
        /// The path, the version, the envelope, the method and its parameters.
        Params = "params",
        /// That the body is JSON-RPC, and can be read in only one way.
        Envelope = "envelope",
    }
}

crate::named_enum! {
    /// What becomes of a request that is not a call. With `auth` it is always refused.
    OtherTraffic {
        /// It is refused.
        Refuse = "refuse",
        /// It is forwarded, with no labels.
        Forward = "forward",
        /// It is refused with HTTP 500.
        Error = "error",
    }
}

crate::named_enum! {
    /// A fact about a request that can be sent to the backend in a header.
    Label {
        /// The method's 1.0 name.
        Method = "method",
        /// The method's family.
        Family = "family",
        /// `request` or `notification`.
        Kind = "kind",
        /// `true` or `false`.
        Streaming = "streaming",
        /// The task that the request names.
        TaskId = "task_id",
        /// The context that the request names.
        ContextId = "context_id",
        /// The version that the request states.
        Version = "version",
        /// The name of the replica, when the ledger knew it.
        Replica = "replica",
    }
}

crate::named_enum! {
    /// The layout of a decision's metadata.
    MetadataFormat {
        /// A copy of the request with only the chosen paths in it.
        Envoy = "envoy",
        /// Labels under flat keys such as `a2a.method`. The filter state is the same labels under `a2a`.
        Praxis = "praxis",
    }
}

crate::named_enum! {
    /// One of a decision's two outputs.
    Output {
        /// The decision's `metadata`.
        Metadata = "metadata",
        /// The decision's `filter_state`.
        FilterState = "filter_state",
    }
}

/// What a decision says about an A2A call, for a proxy to pass on.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a mapping of metadata settings")]
#[non_exhaustive]
pub struct Metadata {
    /// Its layout.
    pub format: MetadataFormat,
    /// The outputs that are filled.
    pub outputs: Vec<Output>,
    /// The namespace under which Envoy is given it.
    pub namespace: String,
    /// Paths to copy from every call.
    pub always: Vec<String>,
    /// The key under which the method's group is written. With none, it is not.
    pub group_key: Option<String>,
    /// What is different for some methods.
    pub methods: BTreeMap<String, MethodMetadata>,
}

impl Default for Metadata {
    fn default() -> Self {
        Self {
            format: MetadataFormat::Envoy,
            outputs: [Output::Metadata].into(),
            namespace: ENVOY_FILTER.into(),
            always: Vec::new(),
            group_key: None,
            methods: BTreeMap::new(),
        }
    }
}

/// One method's metadata.
#[derive(Clone, Debug, Default, Deserialize, serde::Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a mapping with group or paths")]
#[non_exhaustive]
pub struct MethodMetadata {
    /// Its group, in place of the first part of its 0.3 name.
    pub group: Option<String>,
    /// The paths to copy, in place of its default ones.
    pub paths: Vec<String>,
}

/// Sends new work that meets every condition given to some of the upstreams. The first route that fits is taken.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a mapping with conditions and upstreams")]
#[non_exhaustive]
pub struct Route {
    /// The method is one of these.
    #[serde(deserialize_with = "one_or_list")]
    #[cfg_attr(feature = "schema", schemars(with = "super::forms::OneOrList<String>"))]
    pub method: Vec<String>,
    /// The method's family is one of these.
    #[serde(deserialize_with = "one_or_list")]
    #[cfg_attr(feature = "schema", schemars(with = "super::forms::OneOrList<Family>"))]
    pub family: Vec<Family>,
    /// Whether the method streams.
    pub streaming: Option<bool>,
    /// The protocol's version.
    pub version: Option<Value>,
    /// The values that `attributes` have.
    pub attributes: BTreeMap<String, Value>,
    /// The names of the upstreams.
    #[serde(deserialize_with = "one_or_list")]
    #[cfg_attr(feature = "schema", schemars(with = "super::forms::OneOrList<String>"))]
    pub upstreams: Vec<String>,
}
