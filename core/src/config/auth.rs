//! The `auth` settings. Hosts check credentials against them.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use serde::{Deserialize, Deserializer};

use super::forms::{WordOrMapping, one_or_list, word_or_mapping};

/// How callers are identified.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Auth {
    /// `none`: all callers are one owner.
    None,
    /// `external`: the program that embeds the engine names each caller.
    External,
    /// By the tokens and keys that they send.
    Credentials(Credentials),
}

/// The credentials that are accepted.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Credentials {
    /// One issuer of tokens, or a list of them.
    #[serde(deserialize_with = "one_or_list")]
    #[cfg_attr(feature = "schema", schemars(with = "super::forms::OneOrList<Jwt>"))]
    pub jwt: Vec<Jwt>,
    /// Fixed keys, each of which names a caller.
    pub api_keys: Vec<ApiKey>,
}

/// An issuer of JSON Web Tokens.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a mapping with issuer, audience and jwks")]
#[non_exhaustive]
pub struct Jwt {
    /// The exact `iss` of its tokens.
    pub issuer: String,
    /// A token's `aud` must have one of these.
    #[serde(deserialize_with = "one_or_list")]
    #[cfg_attr(feature = "schema", schemars(with = "super::forms::OneOrList<String>"))]
    pub audience: Vec<String>,
    /// The file or URL that has its keys.
    pub jwks: String,
    /// Where its tokens keep each fact.
    #[serde(default)]
    pub claims: Claims,
}

/// The names of claims. A dot reaches into a nested claim, as in `realm_access.roles`.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a mapping of claim names")]
#[non_exhaustive]
pub struct Claims {
    /// In place of `sub`.
    pub sub: Option<String>,
    /// In place of `tenant_id`.
    pub tenant_id: Option<String>,
    /// In place of `scope` and `scp`.
    pub scope: Option<String>,
    /// In place of `roles`.
    pub roles: Option<String>,
}

/// A fixed key, and the caller that it names.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a mapping with key and principal")]
#[non_exhaustive]
pub struct ApiKey {
    /// The key itself.
    pub key: Secret,
    /// The caller's name.
    pub principal: String,
    /// The caller's tenant. The default is `default`.
    pub tenant: Option<String>,
    /// The caller's scopes.
    #[serde(default)]
    pub scopes: Vec<String>,
    /// The caller's roles.
    #[serde(default)]
    pub roles: Vec<String>,
}

/// Text that may hold a credential, and so does not show in `Debug` output.
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    /// The text itself.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl<T: Into<String>> From<T> for Secret {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Secret(..)")
    }
}

impl WordOrMapping<'_> for Auth {
    const EXPECTING: &'static str = "`none`, `external`, or a mapping with jwt or api_keys";
    type Mapping = Credentials;

    fn from_word(word: &str) -> Option<Self> {
        match &*word.to_ascii_lowercase() {
            "none" => Some(Self::None),
            "external" => Some(Self::External),
            _ => None,
        }
    }

    fn from_mapping(credentials: Credentials) -> Self {
        Self::Credentials(credentials)
    }
}

impl<'de> Deserialize<'de> for Auth {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        word_or_mapping(input)
    }
}

#[cfg(feature = "schema")]
impl schemars::JsonSchema for Auth {
    fn schema_name() -> alloc::borrow::Cow<'static, str> {
        "Auth".into()
    }

    fn json_schema(schemas: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"anyOf": [{"enum": ["none", "external"]}, schemas.subschema_for::<Credentials>()]})
    }
}
