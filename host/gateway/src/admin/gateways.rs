//! What a token may do, and where.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{Method, StatusCode};
use schemars::JsonSchema;
use serde::Serialize;

use super::Api;
use super::access::Operator;
use crate::gateway::Gateway;

/// Whom a token names, and the gateways that it may use.
#[derive(Serialize, JsonSchema)]
struct Access {
    principal: String,
    tenant_id: String,
    /// Those of `viewer`, `admin` and `super_admin` that it has.
    roles: Vec<&'static str>,
    /// Whether it may create, change and delete resources.
    can_write: bool,
    gateways: Vec<GatewayEntry>,
}

#[derive(Serialize, JsonSchema)]
struct GatewayEntry {
    id: String,
    tenant_id: String,
}

pub fn add(api: &mut Api) {
    api.route(Method::GET, "/gateways", "listGateways", list)
        .summary("List the gateways that the token may use, and its roles")
        .reply::<Access>(StatusCode::OK);
}

async fn list(State(gateway): State<Arc<Gateway>>, operator: Operator) -> Json<Access> {
    Json(Access {
        principal: operator.0.subject().into(),
        tenant_id: operator.0.tenant().into(),
        roles: operator.roles().collect(),
        can_write: operator.can_write(),
        gateways: operator.gateways(&gateway).map(|it| GatewayEntry { id: it.id, tenant_id: it.tenant }).collect(),
    })
}
