//! The addon. Users see it through `js/`, which does what is cheaper in JavaScript than across Node-API.

#![allow(missing_docs, reason = "the code that `#[napi]` adds has none")]

pub mod decision;
pub mod engine;
pub mod guard;
pub mod ledger;
pub mod steps;
pub mod values;

fn invalid(cause: agentwicket_bindings::Error) -> napi::Error {
    napi::Error::new(napi::Status::InvalidArg, cause.0)
}
