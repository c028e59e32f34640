//! A2A 0.3 and 1.0, over JSON-RPC and HTTP+JSON. Section numbers are those of the 1.0 specification.

mod card;
mod endpoints;
mod errors;
mod listing;
mod operations;
mod params;
mod reply;
mod request;
mod rest;
mod schemas;
mod version;
mod webhook;

pub(crate) use card::{etag, rewrite_card};
pub(crate) use endpoints::{CARD_PATH, CardPlace, Endpoint, Endpoints, is_card_path};
pub(crate) use errors::error_body;
pub(crate) use listing::{BackendPage, Call, ListParameters, Listing, Progress};
pub(crate) use operations::{Dialect, Operation};
pub(crate) use reply::{Lesson, Reading, Shape};
pub(crate) use request::Opening;
pub(crate) use schemas::Schemas;
pub(crate) use version::VERSION_HEADER;
pub(crate) use webhook::Webhooks;
