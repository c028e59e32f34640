//! Turns a request's credentials into a caller. No message here quotes a credential or anything read from one.

mod api_keys;
mod claims;
mod issuer;
mod key_set;
mod key_source;
mod key_watch;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use agentwicket_core::config::{Auth, Credentials, Segment};
use agentwicket_core::{API_KEY_HEADER, Caller, ConfigError, Header, Identity};
use issuer::{Issuer, Verified};
use quick_cache::sync::Cache;
use siphasher::sip128::SipHasher24;

use crate::{Settings, SettingsError};

const CACHED_TOKENS: usize = 100_000;
const DEFAULT_TENANT: &str = "default";

/// Checks tokens and API keys against the `auth` settings.
pub struct Authenticator {
    /// Credentials are looked up by a hash with a secret key. So none is kept, and the time that a lookup takes says
    /// nothing of how close a guess was.
    fingerprints: SipHasher24,
    api_keys: HashMap<u128, Arc<Caller>>,
    issuers: Vec<Issuer>,
    tokens: Cache<u128, Verified>,
}

/// Why a credential names no caller.
enum Failure {
    Rejected(String),
    Unavailable,
}

impl<T: Into<String>> From<T> for Failure {
    fn from(why: T) -> Self {
        Self::Rejected(why.into())
    }
}

impl Authenticator {
    /// Checks the `auth` settings and reads the key files that they name. It makes no connection.
    ///
    /// # Errors
    ///
    /// If a key is weak or repeated, an issuer is incomplete, or a key file cannot be used.
    pub fn new(settings: &Settings) -> Result<Self, SettingsError> {
        let credentials = match settings.config()?.auth {
            Some(Auth::Credentials(credentials)) => credentials,
            _ => Credentials::default(),
        };
        let fingerprints = SipHasher24::new_with_key(&rand::random());
        let api_keys = api_keys::callers(settings, &credentials.api_keys, |key| fingerprints.hash(key).as_u128())?;
        let mut issuers: Vec<Issuer> = Vec::new();
        for (index, jwt) in credentials.jwt.into_iter().enumerate() {
            let item = Item { settings, list: "jwt", index };
            let is_new = issuers.iter().all(|other| other.name() != jwt.issuer);
            item.require(is_new, "issuer", "this issuer is listed twice; give it once, with a list of audiences")?;
            issuers.push(Issuer::new(&item, jwt)?);
        }
        Ok(Self { fingerprints, api_keys, issuers, tokens: Cache::new(CACHED_TOKENS) })
    }

    /// Keeps every issuer's keys current, for as long as this lives.
    pub(super) fn watch_keys(&self) {
        self.issuers.iter().for_each(Issuer::watch_keys);
    }

    pub(super) async fn identify(&self, headers: &[Header<'_>]) -> Identity {
        if self.issuers.is_empty() && self.api_keys.is_empty() {
            return Identity::Anonymous;
        }
        match self.caller(headers).await {
            Ok(caller) => caller.map_or(Identity::Anonymous, Identity::Verified),
            Err(Failure::Rejected(why)) => Identity::Rejected(why),
            Err(Failure::Unavailable) => Identity::Unavailable,
        }
    }

    async fn caller(&self, headers: &[Header<'_>]) -> Result<Option<Arc<Caller>>, Failure> {
        // Where no keys are set, that header is the backend's business.
        let api_key = if self.api_keys.is_empty() { None } else { only(headers, API_KEY_HEADER)? };
        let by_key = api_key.map(|key| self.api_keys.get(&self.fingerprint(key)).ok_or(UNKNOWN_KEY)).transpose()?;
        let Some(authorization) = only(headers, "authorization")? else { return Ok(by_key.cloned()) };
        let caller = self.bearer(authorization).await?;
        if by_key.is_some_and(|other| *other != caller) {
            return Err(format!("Authorization and {API_KEY_HEADER} name different callers; send one of them").into());
        }
        Ok(Some(caller))
    }

    async fn bearer(&self, authorization: &[u8]) -> Result<Arc<Caller>, Failure> {
        const SCHEME: &[u8] = b"bearer ";
        let parts = authorization.split_at_checked(SCHEME.len()).filter(|it| it.0.eq_ignore_ascii_case(SCHEME));
        let token = parts.ok_or("write the Authorization header as `Bearer`, a space and the token")?.1.trim_ascii();
        let fingerprint = self.fingerprint(token);
        if let Some(caller) = self.api_keys.get(&fingerprint) {
            return Ok(caller.clone());
        }
        if self.issuers.is_empty() {
            return Err(UNKNOWN_KEY.into());
        }
        if let Some(verified) = self.tokens.get(&fingerprint).filter(Verified::still_holds) {
            return Ok(verified.caller);
        }
        self.tokens.remove(&fingerprint);
        // Boxed, so that every call does not carry the room for the slow path.
        let verified = Box::pin(issuer::verify(&self.issuers, token)).await?;
        self.tokens.insert(fingerprint, verified.clone());
        Ok(verified.caller)
    }

    fn fingerprint(&self, credential: &[u8]) -> u128 {
        self.fingerprints.hash(credential).as_u128()
    }
}

impl fmt::Debug for Authenticator {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Authenticator").finish_non_exhaustive()
    }
}

const UNKNOWN_KEY: &str = "the API key is not known";

/// The value of a header that may come once.
fn only<'a>(headers: &[Header<'a>], name: &str) -> Result<Option<&'a [u8]>, Failure> {
    let mut values = headers.iter().filter(|line| line.0.eq_ignore_ascii_case(name)).map(|line| line.1.trim_ascii());
    match (values.next(), values.next()) {
        (value, None) => Ok(value.filter(|value| !value.is_empty())),
        _ => Err(format!("the {name} header is repeated; send one").into()),
    }
}

/// One item of a list under `auth`, for errors to point at.
struct Item<'a> {
    settings: &'a Settings,
    list: &'static str,
    index: usize,
}

impl Item<'_> {
    fn error(&self, field: &str, message: impl fmt::Display) -> SettingsError {
        let mut error = ConfigError::new(&["auth", self.list], message);
        // A list of one may be written without its brackets.
        let is_list = self.settings.document["auth"][self.list].is_array();
        error.path.extend(is_list.then_some(Segment::Index(self.index)));
        error.path.extend(field.split('.').map(|key| Segment::Key(key.into())));
        self.settings.explain(error)
    }

    fn require(&self, holds: bool, field: &str, message: &str) -> Result<(), SettingsError> {
        if holds { Ok(()) } else { Err(self.error(field, message)) }
    }
}
