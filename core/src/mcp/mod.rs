//! MCP over Streamable HTTP, in the revisions with sessions (up to 2025-11-25) and the stateless one (2026-07-28).

mod allowlist;
mod errors;
mod filter;
mod methods;
mod reply;
mod request;
mod rules;

pub(crate) use errors::error_body;
pub(crate) use filter::Filter;
pub(crate) use methods::{Method, Revision};
pub(crate) use reply::Message;
pub(crate) use request::{Opening, SESSION_HEADER, VERSION_HEADER};

use self::allowlist::Allowlists;
use self::rules::Rules;
use crate::config::{self, ConfigError, Ownership, Place};
use crate::json::{Path, Schema};
use crate::role::Role;

/// Where RFC 9728 metadata is served. The resource's own path follows it.
pub(crate) const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

/// The compiled settings of an MCP resource.
#[derive(Debug)]
pub(crate) struct Server {
    pub allowlists: Allowlists,
    pub rules: Rules,
    pub request_schema: Schema<Role>,
    pub reply_schema: Schema<Role>,
}

impl Server {
    pub fn compile(
        place: &Place,
        settings: &config::Resource,
        has_auth: bool,
        attributes: &[Path],
    ) -> Result<Self, ConfigError> {
        let is_callers = settings.ownership == Ownership::Caller;
        place.key("ownership").require(is_callers, "an MCP session is always its caller's; remove this")?;
        let allowlists = Allowlists::compile(place, settings)?;
        let reads_arguments = settings.tool_rules.iter().any(|rule| !rule.arguments.is_empty());
        Ok(Self {
            rules: Rules::compile(place, settings, has_auth, &allowlists)?,
            allowlists,
            request_schema: methods::schema(attributes, reads_arguments)
                .map_err(|error| place.key("attributes").error(error))?,
            reply_schema: reply::schema().map_err(|error| place.error(error))?,
        })
    }
}
