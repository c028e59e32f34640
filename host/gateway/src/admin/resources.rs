//! The routes that publish resources.

use std::sync::Arc;

use agentwicket_core::config::{AdminGateway, Publication};
use agentwicket_core::{Caller, ConfigError};
use agentwicket_runtime::Settings;
use axum::Json;
use axum::extract::{FromRequest, FromRequestParts, Path, Request, State};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use chrono::{DateTime, SecondsFormat};
use schemars::{JsonSchema, Schema};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::access::{Reader, Writer};
use super::error::FieldError;
use super::{Api, ApiError};
use crate::catalog::{EditError, Entry};
use crate::gateway::Gateway;

const ALL: &str = "/gateways/{gateway_id}/protocol-gateway/resources";
const ONE: &str = "/gateways/{gateway_id}/protocol-gateway/resources/{resource_id}";
const MAX_BODY_BYTES: usize = 4 << 20;
/// What a client that edits a resource and sends all of it back will include, besides its IDs.
const REPORTED_FIELDS: [&str; 5] = ["url", "has_upstream_bearer_token", "created_at", "updated_at", "problem"];

/// A published agent or MCP server.
#[derive(Serialize, JsonSchema)]
struct Resource {
    id: String,
    gateway_id: String,
    tenant_id: String,
    #[serde(flatten)]
    settings: Publication,
    /// Where clients reach it.
    url: Option<String>,
    has_upstream_bearer_token: bool,
    #[schemars(extend("format" = "date-time"))]
    created_at: String,
    #[schemars(extend("format" = "date-time"))]
    updated_at: String,
    /// Why this gateway cannot serve it.
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<String>,
}

/// A resource to publish.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "it describes a body that is read field by field")]
struct NewResource {
    /// If given, it must be the gateway's tenant.
    tenant_id: Option<String>,
    #[serde(flatten)]
    settings: Publication,
}

/// Each field replaces the stored one, and `null` restores its default.
#[derive(JsonSchema)]
#[schemars(transform = as_patch)]
#[expect(dead_code, reason = "it describes a body that is read field by field")]
struct ResourcePatch {
    #[serde(flatten)]
    fields: NewResource,
}

fn as_patch(schema: &mut Schema) {
    schema.remove("required");
    let fields = schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten();
    for (_, field) in fields {
        field.as_object_mut().and_then(|field| field.remove("default"));
        *field = json!({"anyOf": [field.take(), {"type": "null"}]});
    }
}

pub fn add(api: &mut Api) {
    api.route(Method::POST, ALL, "createResource", create)
        .summary("Publish an agent or an MCP server")
        .body::<NewResource>()
        .reply::<Resource>(StatusCode::CREATED);
    api.route(Method::GET, ALL, "listResources", list)
        .summary("List a gateway's resources, oldest first")
        .reply::<Vec<Resource>>(StatusCode::OK);
    api.route(Method::GET, ONE, "getResource", get).summary("Get a resource").reply::<Resource>(StatusCode::OK);
    api.route(Method::PATCH, ONE, "updateResource", patch)
        .summary("Change, pause or enable a resource")
        .body::<ResourcePatch>()
        .reply::<Resource>(StatusCode::OK);
    api.route(Method::DELETE, ONE, "deleteResource", delete)
        .summary("Delete a resource")
        .empty_reply(StatusCode::NO_CONTENT);
}

async fn create(
    State(gateway): State<Arc<Gateway>>,
    Writer(place, caller): Writer,
    fields: Fields,
) -> Result<(StatusCode, Json<Resource>), ApiError> {
    let entry = gateway.catalog.create(&place, fields.within(&place)?).await?;
    log("created", &entry.record.id, &caller);
    Ok((StatusCode::CREATED, Json(Resource::of(&entry))))
}

async fn list(State(gateway): State<Arc<Gateway>>, Reader(place): Reader) -> Result<Json<Vec<Resource>>, ApiError> {
    gateway.catalog.refresh().await.map_err(EditError::from)?;
    Ok(Json(gateway.catalog.entries(&place).iter().map(|entry| Resource::of(entry)).collect()))
}

async fn get(
    State(gateway): State<Arc<Gateway>>,
    Reader(place): Reader,
    ResourceId(id): ResourceId,
) -> Result<Json<Resource>, ApiError> {
    Ok(Json(Resource::of(&*gateway.catalog.find(&place, &id).await?)))
}

async fn patch(
    State(gateway): State<Arc<Gateway>>,
    Writer(place, caller): Writer,
    ResourceId(id): ResourceId,
    fields: Fields,
) -> Result<Json<Resource>, ApiError> {
    let mut fields = fields.within(&place)?;
    fields.retain(|key, _| !REPORTED_FIELDS.contains(&&**key));
    for (key, fixed) in [("id", &id), ("gateway_id", &place.id)] {
        if fields.remove(key).is_some_and(|given| given != **fixed) {
            return Err(ApiError::invalid(key, "this cannot be changed"));
        }
    }
    let entry = gateway.catalog.patch(&place, &id, fields).await?;
    log("changed", &id, &caller);
    Ok(Json(Resource::of(&entry)))
}

async fn delete(
    State(gateway): State<Arc<Gateway>>,
    Writer(place, caller): Writer,
    ResourceId(id): ResourceId,
) -> Result<StatusCode, ApiError> {
    gateway.catalog.delete(&place, &id).await?;
    log("deleted", &id, &caller);
    Ok(StatusCode::NO_CONTENT)
}

fn log(what: &str, id: &str, caller: &Caller) {
    tracing::info!("resource {id} was {what} by {:?} of {:?}", caller.subject(), caller.tenant());
}

impl Resource {
    fn of(entry: &Entry) -> Self {
        let record = entry.record.clone();
        let time =
            |ms| DateTime::from_timestamp_millis(ms).unwrap_or_default().to_rfc3339_opts(SecondsFormat::Millis, true);
        Self {
            id: record.id,
            gateway_id: record.gateway_id,
            tenant_id: record.tenant_id,
            settings: record.resource,
            url: entry.url(),
            has_upstream_bearer_token: record.sealed_token.is_some(),
            created_at: time(record.created_ms),
            updated_at: time(record.updated_ms),
            problem: entry.problem.clone(),
        }
    }
}

struct ResourceId(String);

impl<S: Send + Sync> FromRequestParts<S> for ResourceId {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let path = Path::<(String, String)>::from_request_parts(parts, state).await;
        path.map(|Path((_, id))| Self(id)).map_err(|_| EditError::NotFound.into())
    }
}

/// A body that is a JSON object. Its media type is not asked for, since no browser sends a token unbidden.
struct Fields(Map<String, Value>);

impl<S: Sync> FromRequest<S> for Fields {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self, ApiError> {
        let too_large = |_| ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", "send at most 4 MiB");
        let body = axum::body::to_bytes(request.into_body(), MAX_BODY_BYTES).await.map_err(too_large)?;
        let malformed = |why: String| ApiError::new(StatusCode::BAD_REQUEST, "malformed", why);
        match serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body)) {
            Ok(Value::Object(fields)) => Ok(Self(fields)),
            Ok(_) => Err(malformed("the body must be a JSON object".into())),
            Err(error) => Err(malformed(format!("the body is not JSON: {error}"))),
        }
    }
}

impl Fields {
    /// The fields but for `tenant_id`, which may only repeat what the token says.
    fn within(mut self, place: &AdminGateway) -> Result<Map<String, Value>, ApiError> {
        if self.0.remove("tenant_id").is_some_and(|tenant| !tenant.is_null() && tenant != *place.tenant) {
            let fault = FieldError { field: "tenant_id".into(), message: "must be the gateway's tenant".into() };
            return Err(ApiError::of_fields(StatusCode::FORBIDDEN, "forbidden", vec![fault]));
        }
        Ok(self.0)
    }
}

impl From<EditError> for ApiError {
    fn from(error: EditError) -> Self {
        let worded = |fault: ConfigError| {
            let explained = Settings::from_value(Value::Null).explain(fault);
            FieldError { field: explained.field.unwrap_or_default(), message: explained.message }
        };
        match error {
            EditError::NotFound => Self::not_found("the gateway has no resource with this id"),
            EditError::Invalid(faults) => Self::invalid_fields(faults.into_iter().map(worded).collect()),
            EditError::Taken(field) => {
                let fault =
                    FieldError { field: field.into(), message: "another resource has it; choose another".into() };
                Self::of_fields(StatusCode::CONFLICT, "conflict", vec![fault])
            }
            EditError::Unavailable(cause) => {
                tracing::error!("the admin API cannot use the store: {cause:#}");
                Self::unavailable("the store cannot be reached; a change may or may not have been saved")
            }
        }
    }
}
