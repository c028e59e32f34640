//! How the admin API refuses.

use axum::Json;
use axum::http::header::{CONNECTION, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;

/// Why a request was refused.
#[derive(Debug, Serialize, JsonSchema)]
pub struct ApiError {
    #[serde(skip)]
    status: StatusCode,
    error: ErrorDetail,
}

#[derive(Debug, Serialize, JsonSchema)]
struct ErrorDetail {
    /// A stable name for the kind of error.
    code: &'static str,
    /// The whole error, for a person.
    message: String,
    /// The fields that are at fault, if any are.
    fields: Vec<FieldError>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct FieldError {
    /// The way to the field, such as `skills[0].name`.
    pub field: String,
    /// What is wrong with it.
    pub message: String,
}

impl ApiError {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, error: ErrorDetail { code, message: message.into(), fields: Vec::new() } }
    }

    pub fn not_found(message: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", message)
    }

    pub fn forbidden(message: &str) -> Self {
        Self::new(StatusCode::FORBIDDEN, "forbidden", message)
    }

    pub fn unavailable(message: &str) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", message)
    }

    /// A field of the body, or a parameter of the query, cannot be used.
    pub fn invalid(field: &str, message: impl Into<String>) -> Self {
        Self::invalid_fields(vec![FieldError { field: field.into(), message: message.into() }])
    }

    pub fn invalid_fields(fields: Vec<FieldError>) -> Self {
        Self::of_fields(StatusCode::UNPROCESSABLE_ENTITY, "invalid", fields)
    }

    pub fn of_fields(status: StatusCode, code: &'static str, fields: Vec<FieldError>) -> Self {
        let lines: Vec<String> = fields.iter().map(|it| format!("{}: {}", it.field, it.message)).collect();
        Self { status, error: ErrorDetail { code, message: lines.join("\n"), fields } }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        // The body may not have been read, and then hyper closes the connection without saying so.
        let mut response = (self.status, [(CONNECTION, "close")], Json(&self)).into_response();
        if self.status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer realm=\"agentwicket\""));
        }
        response
    }
}
