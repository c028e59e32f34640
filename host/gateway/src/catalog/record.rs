//! A published resource as it is stored.

use std::collections::BTreeSet;

use agentwicket_core::config::{AdminGateway, Publication, Published, Secret};
use agentwicket_runtime::shelf::Version;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::keys::{Keys, Opened};
use crate::upstream::Address;

const FORMAT: u32 = 1;
/// The fields that must be unique, in the order of a record's claims.
pub const UNIQUE_FIELDS: [&str; 2] = ["name", "discovery_host"];

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Record {
    format: u32,
    pub id: String,
    pub gateway_id: String,
    pub tenant_id: String,
    pub created_ms: i64,
    pub updated_ms: i64,
    /// Its token is never serialized.
    pub resource: Publication,
    pub sealed_token: Option<String>,
}

impl Record {
    pub fn new(gateway: &AdminGateway, resource: Publication, now_ms: i64) -> Self {
        Self {
            format: FORMAT,
            id: uuid::Builder::from_random_bytes(rand::random()).into_uuid().to_string(),
            gateway_id: gateway.id.clone(),
            tenant_id: gateway.tenant.clone(),
            created_ms: now_ms,
            updated_ms: now_ms,
            resource,
            sealed_token: None,
        }
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }

        match serde_json::from_str(text) {
            Ok(Header { format }) if format != FORMAT => {
                Err(format!("it has format {format}; upgrade agentwicket, which knows format {FORMAT}"))
            }
            _ => serde_json::from_str(text).map_err(|error| format!("it is damaged: {error}")),
        }
    }

    pub fn is_of(&self, gateway: &AdminGateway) -> bool {
        self.gateway_id == gateway.id && self.tenant_id == gateway.tenant
    }

    pub fn version(&self) -> Version {
        Version { text: json!(self).to_string(), claims: self.claims() }
    }

    pub fn claims(&self) -> Vec<String> {
        let name = json!(["name", self.tenant_id, self.gateway_id, self.resource.name]);
        let host = self.resource.discovery_host.as_ref().map(|host| json!(["host", host]));
        [name].into_iter().chain(host).map(|claim| claim.to_string()).collect()
    }

    pub fn published(&self, token: Option<Secret>) -> Published {
        let mut resource = self.resource.clone();
        resource.upstream_bearer_token = token;
        Published { id: self.id.clone(), tenant_id: self.tenant_id.clone(), resource }
    }

    /// The scheme, host and port of each upstream.
    pub fn origins(&self) -> BTreeSet<(bool, String)> {
        let addresses = self.resource.upstream_urls().filter_map(|(_, url)| Address::published(url));
        addresses.map(|address| (address.is_tls(), address.socket.to_ascii_lowercase())).collect()
    }

    /// `None` if there is no key.
    pub fn seal(&self, keys: &Keys, token: &Secret) -> Option<String> {
        keys.seal(token, &self.context())
    }

    /// `None` if there is no token, or no key opens it.
    pub fn unseal(&self, keys: &Keys) -> Option<Opened> {
        keys.unseal(self.sealed_token.as_ref()?, &self.context())
    }

    /// So that even someone who can write to the store cannot have a token sent elsewhere, or lend it to another tenant.
    fn context(&self) -> String {
        json!([self.id, self.tenant_id, self.origins()]).to_string()
    }
}
