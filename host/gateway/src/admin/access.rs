//! Who may use the admin API. A handler states what it needs by the extractor that it takes.

use std::collections::BTreeMap;
use std::sync::Arc;

use agentwicket_core::config::AdminGateway;
use agentwicket_core::{Caller, Identity};
use axum::extract::{FromRequestParts, Path};
use axum::http::StatusCode;
use axum::http::request::Parts;

use super::ApiError;
use crate::gateway::Gateway;
use crate::proxy::headers;

const READING_ROLES: [&str; 3] = ["viewer", "admin", "super_admin"];
const WRITING_ROLES: [&str; 2] = ["admin", "super_admin"];

/// A verified caller who has one of the admin API's roles.
pub struct Operator(pub Arc<Caller>);

/// The `{gateway_id}` of the path, which the caller may read.
pub struct Reader(pub AdminGateway);

/// The `{gateway_id}` of the path, which the caller may change, and the caller.
pub struct Writer(pub AdminGateway, pub Arc<Caller>);

impl Operator {
    pub fn roles(&self) -> impl Iterator<Item = &'static str> {
        READING_ROLES.into_iter().filter(|role| self.0.roles().iter().any(|held| held == role))
    }

    pub fn can_write(&self) -> bool {
        self.roles().any(|role| WRITING_ROLES.contains(&role))
    }

    /// No role reaches into another tenant.
    pub fn gateways(&self, gateway: &Gateway) -> impl Iterator<Item = AdminGateway> {
        gateway.gateways().into_iter().filter(|it| it.tenant == self.0.tenant())
    }

    async fn named_gateway(&self, parts: &mut Parts, gateway: &Gateway) -> Result<AdminGateway, ApiError> {
        let path = Path::<BTreeMap<String, String>>::from_request_parts(parts, &()).await.ok();
        let id = path.as_ref().and_then(|path| path.get("gateway_id"));
        let found = self.gateways(gateway).find(|it| Some(&it.id) == id);
        found.ok_or_else(|| ApiError::not_found("the token's tenant has no gateway with this id"))
    }
}

impl FromRequestParts<Arc<Gateway>> for Operator {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, gateway: &Arc<Gateway>) -> Result<Self, ApiError> {
        let unauthorized = |why: &str| ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", why);
        let operator = match gateway.runtime.identify(&headers::lines(&parts.headers)).await {
            Identity::Verified(caller) => Self(caller),
            Identity::Rejected(why) => return Err(unauthorized(&why)),
            Identity::Unavailable => return Err(ApiError::unavailable("tokens cannot be checked just now; try again")),
            _ => return Err(unauthorized("send a token or an API key that the gateway's `auth` accepts")),
        };
        if operator.roles().next().is_none() {
            return Err(ApiError::forbidden("this needs the role viewer, admin or super_admin"));
        }
        Ok(operator)
    }
}

impl FromRequestParts<Arc<Gateway>> for Reader {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, gateway: &Arc<Gateway>) -> Result<Self, ApiError> {
        let operator = Operator::from_request_parts(parts, gateway).await?;
        operator.named_gateway(parts, gateway).await.map(Self)
    }
}

impl FromRequestParts<Arc<Gateway>> for Writer {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, gateway: &Arc<Gateway>) -> Result<Self, ApiError> {
        let operator = Operator::from_request_parts(parts, gateway).await?;
        let named = operator.named_gateway(parts, gateway).await?;
        if !operator.can_write() {
            return Err(ApiError::forbidden("this needs the role admin or super_admin"));
        }
        Ok(Self(named, operator.0))
    }
}
