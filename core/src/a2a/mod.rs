//! A2A 0.3 and 1.0, over JSON-RPC and HTTP+JSON. Section numbers are those of the 1.0 specification.

mod card;
mod endpoints;
mod errors;
mod generated_card;
mod lenient;
mod listing;
mod metadata;
mod operations;
mod params;
mod reply;
mod request;
mod rest;
mod schemas;
mod secrets;
mod version;
mod webhook;

pub(crate) use card::{etag, is_current, rewrite_card};
pub(crate) use endpoints::{CARD_PATH, CardPlace, Endpoint, Endpoints, is_card_path};
pub(crate) use errors::{error_body, styled_error};
pub(crate) use generated_card::generate_card;
pub(crate) use lenient::Lenient;
pub(crate) use listing::{BackendPage, Call, ListParameters, Listing, Progress};
pub(crate) use metadata::Extraction;
pub(crate) use operations::{Dialect, Operation, check_aliases};
pub(crate) use reply::{Lesson, Reading, Shape, is_terminal};
pub(crate) use request::Opening;
pub(crate) use rest::{has_route, is_legacy_send, legacy_task_id};
pub(crate) use schemas::Schemas;
pub(crate) use secrets::Secrets;
pub(crate) use version::VERSION_HEADER;
pub(crate) use webhook::Webhooks;
