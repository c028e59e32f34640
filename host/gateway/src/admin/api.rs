//! The admin API's routes. Adding one both mounts it and describes it in the OpenAPI document.

use std::sync::Arc;

use axum::handler::Handler;
use axum::http::header::{CACHE_CONTROL, X_CONTENT_TYPE_OPTIONS};
use axum::http::{Method, StatusCode};
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::{MethodFilter, get, on};
use axum::{Json, Router};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use super::ApiError;
use crate::gateway::Gateway;

const PREFIX: &str = "/admin";
const VERSION_PREFIX: &str = "/api/v1";

pub struct Api {
    router: Router<Arc<Gateway>>,
    paths: Value,
    schemas: SchemaGenerator,
}

/// The description of a route that has just been added.
pub struct Route<'a> {
    operation: &'a mut Value,
    schemas: &'a mut SchemaGenerator,
}

impl Api {
    pub fn new() -> Self {
        let settings = SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
        Self { router: Router::new(), paths: json!({}), schemas: settings.into_generator() }
    }

    /// Mounts `handler` at `path` under `/admin` and `/api/v1/admin`. Generated clients call it `name`.
    pub fn route<T: 'static>(
        &mut self,
        method: Method,
        path: &str,
        name: &str,
        handler: impl Handler<T, Arc<Gateway>>,
    ) -> Route<'_> {
        let filter = MethodFilter::try_from(method.clone()).expect("routes use the standard methods");
        self.router = std::mem::take(&mut self.router).route(path, on(filter, handler));
        let names = path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
        let parameter = |name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}});
        let refusal = json!({"description": "A refusal", "content": content::<ApiError>(&mut self.schemas)});
        let operation = &mut self.paths[[PREFIX, path].concat()][method.as_str().to_lowercase()];
        *operation = json!({
            "operationId": name,
            "parameters": names.map(parameter).collect::<Vec<_>>(),
            "responses": {"default": refusal},
        });
        Route { operation, schemas: &mut self.schemas }
    }

    pub fn into_router(mut self) -> Router<Arc<Gateway>> {
        let document = json!({
            "openapi": "3.1.0",
            "info": {"title": "agentwicket admin API", "version": env!("CARGO_PKG_VERSION")},
            "servers": [{"url": "/"}, {"url": VERSION_PREFIX}],
            "security": [{"bearer": []}],
            "paths": self.paths,
            "components": {
                "schemas": self.schemas.take_definitions(true),
                "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
            },
        });
        let wrong_method =
            async || ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", "see the Allow header");
        let document = get(Json(document));
        let routes = self.router.route("/openapi.json", document.clone());
        let routes = routes.method_not_allowed_fallback(wrong_method).layer(map_response(keep_private));
        let mounted = Router::new().nest(PREFIX, routes.clone()).nest(&[VERSION_PREFIX, PREFIX].concat(), routes);
        mounted.route("/openapi.json", document)
    }
}

impl Route<'_> {
    pub fn summary(self, text: &str) -> Self {
        self.operation["summary"] = text.into();
        self
    }

    /// Describes each field of `T` as an optional parameter of the query.
    pub fn query<T: JsonSchema>(self) -> Self {
        let schema = T::json_schema(self.schemas);
        let fields = schema.get("properties").and_then(Value::as_object).into_iter().flatten();
        let parameters = fields.map(|(name, schema)| json!({"name": name, "in": "query", "schema": schema}));
        self.operation["parameters"].as_array_mut().expect("`route` made the list").extend(parameters);
        self
    }

    pub fn body<T: JsonSchema>(self) -> Self {
        self.operation["requestBody"] = json!({"required": true, "content": content::<T>(self.schemas)});
        self
    }

    pub fn reply<T: JsonSchema>(self, status: StatusCode) -> Self {
        let route = self.empty_reply(status);
        route.operation["responses"][status.as_str()]["content"] = content::<T>(route.schemas);
        route
    }

    pub fn empty_reply(self, status: StatusCode) -> Self {
        self.operation["responses"][status.as_str()] = json!({"description": status.canonical_reason()});
        self
    }
}

fn content<T: JsonSchema>(schemas: &mut SchemaGenerator) -> Value {
    json!({"application/json": {"schema": schemas.subschema_for::<T>()}})
}

async fn keep_private(response: Response) -> impl axum::response::IntoResponse {
    ([(CACHE_CONTROL, "no-store"), (X_CONTENT_TYPE_OPTIONS, "nosniff")], response)
}
