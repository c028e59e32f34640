//! The listener for operators.

mod access;
mod api;
mod console;
mod error;
mod gateways;
mod metrics;
mod operations;
mod resources;

use std::sync::Arc;

use api::Api;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use error::ApiError;
use tokio::net::TcpListener;

use crate::gateway::Gateway;

pub const DEFAULT_LISTEN: &str = "127.0.0.1:9090";

/// Serves until the process ends, so that probes are answered while the gateway drains.
pub fn start(gateway: Arc<Gateway>, socket: TcpListener) {
    let mut api = Api::new();
    gateways::add(&mut api);
    operations::add(&mut api);
    resources::add(&mut api);
    let routes = api
        .into_router()
        .merge(console::routes())
        .route("/metrics", get(metrics::scrape))
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(readiness))
        .fallback(async || ApiError::not_found("there is nothing at this path"))
        .with_state(gateway);
    tokio::spawn(axum::serve(socket, routes).into_future());
}

/// Replicas and the ledger play no part: an outage of theirs would take every gateway out of its load balancer, and
/// clients would lose the error that says what is wrong.
async fn readiness(State(gateway): State<Arc<Gateway>>) -> (StatusCode, &'static str) {
    if gateway.shutdown.has_begun() {
        (StatusCode::SERVICE_UNAVAILABLE, "draining\n")
    } else {
        (StatusCode::OK, "ready\n")
    }
}
