//! The settings that only an MCP resource has.

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;

use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

/// More demands on the tools whose names match a pattern. Every rule that matches a tool applies to it.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a mapping with tool, and required_scopes or arguments")]
#[non_exhaustive]
pub struct ToolRule {
    /// A shell pattern for the tool's name.
    pub tool: String,
    /// The scopes that a caller needs for it, all of them.
    #[serde(default)]
    pub required_scopes: Vec<String>,
    /// Conditions by the path of an argument, such as `amount`, `to.country` or `items[].sku`.
    #[serde(default)]
    pub arguments: BTreeMap<String, Condition>,
}

/// What an argument must be: one of some values, a string that matches a pattern, or a number in a range.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a mapping with one_of, pattern, or min and max")]
#[non_exhaustive]
pub struct Condition {
    /// The values that are allowed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub one_of: Option<Vec<Value>>,
    /// A shell pattern.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pattern: Option<String>,
    /// The least number that is allowed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<Number>,
    /// The greatest number that is allowed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<Number>,
}
