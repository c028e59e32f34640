//! Lists a gateway's operations, and counts its traffic.

use std::collections::BTreeMap;
use std::sync::Arc;

use agentwicket_core::config::AdminGateway;
use agentwicket_runtime::StoreError;
use axum::Json;
use axum::extract::{Query, State};
use axum::http::{Method, StatusCode};
use schemars::JsonSchema;
use serde_json::value::RawValue;

use super::access::Reader;
use super::{Api, ApiError};
use crate::gateway::Gateway;
use crate::observe::{History, Id, Interval, Shown, View};

const DEFAULT_LIMIT: u32 = 50;
const MAX_LIMIT: u32 = 200;

type Parameters = BTreeMap<String, String>;

#[derive(JsonSchema)]
struct Scope {
    /// Only this resource's.
    resource_id: Option<String>,
}

#[derive(JsonSchema)]
struct Page {
    /// How many at most.
    #[schemars(range(min = 1, max = MAX_LIMIT), extend("default" = DEFAULT_LIMIT))]
    limit: u32,
    /// Only those before the operation with this `id`.
    #[schemars(with = "Option<String>")]
    before: Option<Id>,
}

pub fn add(api: &mut Api) {
    api.route(Method::GET, "/gateways/{gateway_id}/protocol-gateway/operations", "listOperations", list)
        .summary("List operations, newest first")
        .query::<Scope>()
        .query::<Page>()
        .reply::<Vec<Shown<'_>>>(StatusCode::OK);
    api.route(Method::GET, "/gateways/{gateway_id}/protocol-gateway/traffic", "getTraffic", traffic)
        .summary("Count the requests of the last ten minutes, oldest first")
        .query::<Scope>()
        .reply::<Vec<Interval>>(StatusCode::OK);
}

async fn list(
    State(gateway): State<Arc<Gateway>>,
    Reader(named): Reader,
    Query(parameters): Query<Parameters>,
) -> Result<Json<Vec<Box<RawValue>>>, ApiError> {
    let (view, page) = (Scope::of(&parameters).within(named), Page::of(&parameters)?);
    history(&gateway).await?.operations(&view, page.before, page.limit).await.map(Json).map_err(unreadable)
}

async fn traffic(
    State(gateway): State<Arc<Gateway>>,
    Reader(named): Reader,
    Query(parameters): Query<Parameters>,
) -> Result<Json<Vec<Interval>>, ApiError> {
    history(&gateway).await?.traffic(&Scope::of(&parameters).within(named)).await.map(Json).map_err(unreadable)
}

impl Scope {
    fn of(parameters: &Parameters) -> Self {
        Self { resource_id: parameters.get("resource_id").filter(|id| !id.is_empty()).cloned() }
    }

    fn within(self, gateway: AdminGateway) -> View {
        View { tenant: gateway.tenant, gateway: gateway.id, resource: self.resource_id }
    }
}

impl Page {
    fn of(parameters: &Parameters) -> Result<Self, ApiError> {
        let limit = parameters.get("limit").map_or(Some(DEFAULT_LIMIT), |text| text.parse().ok());
        let limit = limit.filter(|limit| (1..=MAX_LIMIT).contains(limit));
        let id = |text| Id::parse(text).ok_or_else(|| ApiError::invalid("before", "must be the id of an operation"));
        Ok(Self {
            limit: limit.ok_or_else(|| ApiError::invalid("limit", format!("must be from 1 to {MAX_LIMIT}")))?,
            before: parameters.get("before").map(|text| id(text)).transpose()?,
        })
    }
}

async fn history(gateway: &Gateway) -> Result<&History, ApiError> {
    let none = || ApiError::unavailable("this process keeps no operations");
    gateway.observer.as_ref().ok_or_else(none)?.history().await.ok_or_else(none)
}

fn unreadable(error: StoreError) -> ApiError {
    tracing::error!("operations cannot be read: {error}");
    ApiError::unavailable("the store cannot be reached; try again")
}
