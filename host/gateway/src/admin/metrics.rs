//! What Prometheus scrapes. It needs no token, since it names no tenant, caller or resource.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use super::ApiError;
use crate::gateway::Gateway;

pub async fn scrape(State(gateway): State<Arc<Gateway>>) -> Result<impl IntoResponse, ApiError> {
    let text = gateway.observer.as_ref().and_then(|observer| observer.metrics().ok());
    let text = text.ok_or_else(|| ApiError::unavailable("this process keeps no metrics"))?;
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}
