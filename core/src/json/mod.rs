//! A resumable JSON scanner that validates every byte and picks out a compiled set of paths in one pass.
//!
//! [`Scanner`] holds the grammar. It tells the `tracker` about keys and values for as long as they lie on a path of
//! the [`Schema`]; everything else is only validated, 64 bytes at a time where possible (`skim`).

mod block;
mod document;
mod edit;
mod error;
mod field;
mod key;
mod meter;
mod number;
mod path;
mod scanner;
mod schema;
mod skim;
mod string;
#[cfg(test)]
mod tests;
mod tracker;
mod utf8;

use alloc::string::String;

pub(crate) use document::{Document, Value};
pub(crate) use edit::{Edit, Members};
pub(crate) use error::{Problem, ScanError};
pub(crate) use field::Field;
pub(crate) use key::{folded, snake_case};
pub(crate) use path::{Path, Segment};
pub(crate) use scanner::{Limits, Scanner};
pub(crate) use schema::{ANY_SCOPE, Kind, Kinds, Need, PathTooLarge, Schema, Scope};
use serde_json::Map;

/// `collect` would bring a sort of its own to each place that calls it, at 4 kB of the component each.
pub(crate) fn object(members: impl IntoIterator<Item = (String, serde_json::Value)>) -> Map<String, serde_json::Value> {
    let mut object = Map::new();
    object.extend(members);
    object
}
