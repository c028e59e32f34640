//! The callers that `api_keys` name.

use std::collections::HashMap;
use std::sync::Arc;

use agentwicket_core::Caller;
use agentwicket_core::config::ApiKey;

use super::{DEFAULT_TENANT, Item};
use crate::{Settings, SettingsError};

/// The issuer of every caller that a key names. It is part of each owner in the ledger, so it must never change.
pub(super) const ISSUER: &str = "api-key";
const MIN_KEY_BYTES: usize = 16;

/// The callers, by the fingerprints of their keys.
pub(super) fn callers(
    settings: &Settings,
    keys: &[ApiKey],
    fingerprint: impl Fn(&[u8]) -> u128,
) -> Result<HashMap<u128, Arc<Caller>>, SettingsError> {
    let mut callers = HashMap::new();
    for (index, entry) in keys.iter().enumerate() {
        let item = Item { settings, list: "api_keys", index };
        let (key, tenant) = (entry.key.expose().as_bytes(), entry.tenant.as_deref().unwrap_or(DEFAULT_TENANT));
        let too_short =
            format!("a key needs at least {MIN_KEY_BYTES} characters; make one with `openssl rand -hex 32`");
        item.require(key.len() >= MIN_KEY_BYTES, "key", &too_short)?;
        let fits_header = key.iter().all(u8::is_ascii_graphic);
        item.require(fits_header, "key", "use ASCII letters, digits and punctuation, with no spaces or line breaks")?;
        item.require(!entry.principal.is_empty(), "principal", "give the name of the key's caller")?;
        item.require(!tenant.is_empty(), "tenant", "give the caller's tenant, or remove the field")?;
        let are_single = entry.scopes.iter().all(|scope| !scope.contains(char::is_whitespace));
        item.require(are_single, "scopes", "give one scope in each item, with no spaces")?;
        let caller = Caller::new(ISSUER, tenant, &entry.principal)
            .with_scopes(entry.scopes.clone())
            .with_roles(entry.roles.clone());
        let is_new = callers.insert(fingerprint(key), Arc::new(caller)).is_none();
        item.require(is_new, "key", "an earlier item has the same key; give each its own")?;
    }
    Ok(callers)
}
