//! Who is calling. Hosts check credentials; the engine receives the result.

use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;

/// The header that may carry an API key, in place of `Authorization: Bearer`.
pub const API_KEY_HEADER: &str = "x-api-key";

/// What a host made of a request's credentials. It is ignored when the config has no `auth`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Identity {
    /// None were sent.
    #[default]
    Anonymous,
    /// They were not accepted. The text says why and reaches the client, so it must not quote them.
    Rejected(String),
    /// They could not be checked, for example because the keys cannot be fetched.
    Unavailable,
    /// They name this caller.
    Verified(Arc<Caller>),
}

/// A verified caller: an issuer, a tenant and a subject. A refreshed token gives an equal one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caller {
    issuer: String,
    tenant: String,
    subject: String,
    scopes: Vec<String>,
    roles: Vec<String>,
    owner: Owner,
}

impl Caller {
    /// A caller with no scopes or roles.
    pub fn new(issuer: impl Into<String>, tenant: impl Into<String>, subject: impl Into<String>) -> Self {
        let (issuer, tenant, subject) = (issuer.into(), tenant.into(), subject.into());
        let owner = Owner::caller(&issuer, &tenant, &subject);
        Self { issuer, tenant, subject, scopes: Vec::new(), roles: Vec::new(), owner }
    }

    /// The same caller with these scopes.
    #[must_use]
    pub fn with_scopes(self, scopes: Vec<String>) -> Self {
        Self { scopes, ..self }
    }

    /// The same caller with these roles.
    #[must_use]
    pub fn with_roles(self, roles: Vec<String>) -> Self {
        Self { roles, ..self }
    }

    /// Who vouches for the caller.
    pub fn issuer(&self) -> &str {
        &self.issuer
    }

    /// The caller's tenant.
    pub fn tenant(&self) -> &str {
        &self.tenant
    }

    /// The caller's name, also called the principal.
    pub fn subject(&self) -> &str {
        &self.subject
    }

    /// What the caller may do with resources.
    pub fn scopes(&self) -> &[String] {
        &self.scopes
    }

    /// What the caller may do in the admin API.
    pub fn roles(&self) -> &[String] {
        &self.roles
    }

    pub(crate) fn owner(&self) -> &Owner {
        &self.owner
    }

    pub(crate) fn has_scope(&self, scope: &str) -> bool {
        self.scopes.iter().any(|held| held == scope)
    }
}

/// Whom a ledger record belongs to: a caller, or a whole tenant.
///
/// Ledgers store and compare its text, a JSON array: `[issuer, tenant, subject]` or `[tenant]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Owner(Arc<str>);

impl Owner {
    /// One caller.
    pub fn caller(issuer: &str, tenant: &str, subject: &str) -> Self {
        Self::of(&[issuer, tenant, subject])
    }

    /// Everyone in a tenant.
    pub fn tenant(tenant: &str) -> Self {
        Self::of(&[tenant])
    }

    /// The owner whose [`as_str`](Self::as_str) was `text`.
    pub fn from_stored(text: &str) -> Self {
        Self(text.into())
    }

    /// The text to store.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The issuer, tenant and subject, or just the tenant.
    pub fn parts(&self) -> Vec<String> {
        serde_json::from_str(&self.0).unwrap_or_default()
    }

    fn of(parts: &[&str]) -> Self {
        Self(serde_json::to_string(parts).unwrap_or_default().into())
    }
}
