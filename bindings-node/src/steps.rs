//! Steps, events and their parts as plain objects.

use napi_derive::napi;

use crate::ledger::{Answer, Consult};
use crate::values::{Body, HeaderList};

agentwicket_bindings::exchange_types! {
    record: #[napi(object, use_nullable = true)],
    options: #[napi(object)],
    choice: #[napi(discriminant_case = "snake_case", use_nullable = true)]
}
