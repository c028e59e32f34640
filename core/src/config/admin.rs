//! The `admin` settings.

use alloc::string::String;
use alloc::vec::Vec;

use serde::Deserialize;

use super::forms::one_or_list;
use super::{ConfigError, Place, Secret};

/// The gateway's listener for operators, and what may be published through it.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a mapping with listen and gateways")]
#[non_exhaustive]
pub struct Admin {
    /// Its address. The default is `127.0.0.1:9090`.
    pub listen: Option<String>,
    /// The groups of resources that the admin API manages and this process serves.
    pub gateways: Vec<AdminGateway>,
    /// Ranges such as `10.2.0.0/16`, in which a published upstream may be private and may speak plain HTTP.
    pub allow_upstream_networks: Vec<String>,
    /// The keys of stored upstream tokens. The first encrypts, and any decrypts.
    #[serde(deserialize_with = "one_or_list")]
    #[cfg_attr(feature = "schema", schemars(with = "super::forms::OneOrList<Secret>"))]
    pub encryption_keys: Vec<Secret>,
    /// A file with those keys, one on each line. With SQLite the default is a file that is made beside the database.
    pub encryption_key_file: Option<String>,
    /// How many of the newest operations are kept for each resource, and for each gateway. The default is 1,000.
    pub operations_kept: Option<u32>,
}

/// A group of published resources, and the tenant that it belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a mapping with id and tenant")]
#[non_exhaustive]
pub struct AdminGateway {
    /// Its name in the admin API's paths.
    pub id: String,
    /// The tenant whose operators manage it and whose callers use it. The default is `default`.
    #[serde(default = "default_tenant")]
    pub tenant: String,
}

fn default_tenant() -> String {
    "default".into()
}

impl Admin {
    pub(crate) fn check(&self, place: &Place, takes_credentials: bool) -> Result<(), ConfigError> {
        place.key("gateways").require(
            takes_credentials || self.gateways.is_empty(),
            "the admin API is never open without a token; give jwt or api_keys under `auth`",
        )?;
        let mut ids = Vec::new();
        place.each("gateways", &self.gateways, |place, gateway| {
            place.key("id").require(is_path_segment(&gateway.id), "use letters, digits, - and _")?;
            place.key("id").require(!ids.contains(&gateway.id), "another gateway has this id; give each its own")?;
            ids.push(gateway.id.clone());
            place.key("tenant").require(!gateway.tenant.is_empty(), "give the tenant, or remove the field")
        })?;
        place.key("encryption_key_file").require(
            self.encryption_keys.is_empty() || self.encryption_key_file.is_none(),
            "give either this or encryption_keys",
        )
    }
}

pub(crate) fn is_path_segment(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}
