//! Verifies JSON Web Tokens.

use std::sync::Arc;
use std::time::SystemTime;

use agentwicket_core::Caller;
use agentwicket_core::config::Jwt;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Header, TokenData, Validation};
use serde_json::Value;

use super::key_set::Key;
use super::key_source::Source;
use super::key_watch::KeyWatch;
use super::{Failure, Item, api_keys, claims};
use crate::SettingsError;

/// How far an issuer's clock may be ahead of ours. Expiry gets no such allowance.
const CLOCK_SKEW_SECONDS: u64 = 60;

pub(super) struct Issuer {
    settings: Jwt,
    keys: KeyWatch,
}

/// What a token was found to say.
#[derive(Clone)]
pub(super) struct Verified {
    pub caller: Arc<Caller>,
    expires: f64,
    key: Arc<Key>,
}

impl Verified {
    pub fn still_holds(&self) -> bool {
        now() < self.expires && !self.key.is_withdrawn()
    }
}

pub(super) async fn verify(issuers: &[Issuer], token: &[u8]) -> Result<Verified, Failure> {
    // These unverified claims only choose whose keys to try.
    let TokenData { header, claims } = jsonwebtoken::dangerous::insecure_decode::<Value>(token)
        .map_err(|_| "the credential is neither a signed JWT nor a known API key")?;
    let issuer = issuers.iter().find(|issuer| claims["iss"] == issuer.name());
    issuer.ok_or("the token's issuer is not one that is accepted here")?.verify(&header, token).await
}

impl Issuer {
    pub fn new(item: &Item<'_>, settings: Jwt) -> Result<Self, SettingsError> {
        let is_named = !["", api_keys::ISSUER].contains(&&*settings.issuer);
        item.require(is_named, "issuer", "give the `iss` of its tokens, such as https://id.example.com")?;
        let has_audience = !settings.audience.is_empty() && !settings.audience.iter().any(String::is_empty);
        item.require(has_audience, "audience", "give the `aud` that tokens for this gateway have")?;
        let names = &settings.claims;
        for (field, name) in
            [("sub", &names.sub), ("tenant_id", &names.tenant_id), ("scope", &names.scope), ("roles", &names.roles)]
        {
            item.require(name.as_deref() != Some(""), &format!("claims.{field}"), "name a claim, or remove the field")?;
        }
        let keys =
            Source::new(item.settings, &settings.jwks).and_then(|source| KeyWatch::new(&settings.issuer, source));
        Ok(Self { keys: keys.map_err(|why| item.error("jwks", why))?, settings })
    }

    pub fn name(&self) -> &str {
        &self.settings.issuer
    }

    pub fn watch_keys(&self) {
        self.keys.start();
    }

    async fn verify(&self, header: &Header, token: &[u8]) -> Result<Verified, Failure> {
        if let Some(verdict) = self.try_keys(header, token) {
            return verdict;
        }
        let id = header.kid.as_deref();
        if id.is_some() && self.keys.current().iter().any(|key| key.id() == id) {
            // Almost surely a bad token, so it is not kept waiting. But an issuer may have reused the ID.
            self.keys.request_reading();
            return Err("the token's signature or algorithm does not match its key".into());
        }
        if !self.keys.read_again().await {
            return Err(Failure::Unavailable);
        }
        self.try_keys(header, token).ok_or("the token is not signed with any of its issuer's keys")?
    }

    /// `None` if no key made the signature.
    fn try_keys(&self, header: &Header, token: &[u8]) -> Option<Result<Verified, Failure>> {
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[self.name()]);
        validation.set_audience(&self.settings.audience);
        validation.set_required_spec_claims(&["iss", "aud", "exp"]);
        (validation.validate_exp, validation.validate_nbf, validation.leeway) = (false, true, CLOCK_SKEW_SECONDS);
        self.keys.current().iter().filter(|key| key.fits(header)).find_map(|key| {
            let why = match jsonwebtoken::decode(token, &key.material, &validation).map_err(|it| it.into_kind()) {
                Ok(data) => return Some(self.accept(&data.claims, key)),
                Err(ErrorKind::InvalidSignature) => return None,
                Err(ErrorKind::InvalidAudience) => "the token is meant for another audience".into(),
                Err(ErrorKind::ImmatureSignature) => "the token is not valid yet".into(),
                Err(ErrorKind::MissingRequiredClaim(claim) | ErrorKind::InvalidClaimFormat(claim)) => {
                    format!("the token's {claim} claim is missing or malformed")
                }
                Err(_) => "the token is malformed, or needs an extension that is not supported".into(),
            };
            Some(Err(Failure::Rejected(why)))
        })
    }

    fn accept(&self, claims: &Value, key: &Arc<Key>) -> Result<Verified, Failure> {
        let expires = claims["exp"].as_f64().filter(|&expires| now() < expires).ok_or("the token has expired")?;
        Ok(Verified { caller: Arc::new(claims::caller(&self.settings, claims)?), expires, key: key.clone() })
    }
}

fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}
