//! `tool_rules`: more scopes for a tool, and conditions on its arguments.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::cmp::Ordering;

use serde_json::value::RawValue;
use serde_json::{Number, Value};

use super::allowlist::{Allowlists, PATH_ENDS};
use crate::config::{self, ConfigError, Place};
use crate::json::{self, Members, Path, Segment};
use crate::pattern::Pattern;
use crate::policy::check_scopes;
use crate::refusal::{Reason, Refusal};
use crate::url::has_dot_segments;

#[derive(Debug)]
pub(crate) struct Rules(Vec<Rule>);

#[derive(Debug)]
struct Rule {
    tool: Pattern,
    scopes: Vec<String>,
    arguments: Vec<Argument>,
}

#[derive(Debug)]
struct Argument {
    written: String,
    path: Path,
    condition: Condition,
}

#[derive(Debug)]
enum Condition {
    OneOf(Vec<Value>),
    Matches(Pattern),
    Between(Option<Number>, Option<Number>),
}

impl Rules {
    pub(super) fn compile(
        place: &Place,
        settings: &config::Resource,
        has_auth: bool,
        allowed: &Allowlists,
    ) -> Result<Self, ConfigError> {
        let rules = place.each("tool_rules", &settings.tool_rules, |place, rule| {
            place.require(
                !(rule.required_scopes.is_empty() && rule.arguments.is_empty()),
                "give required_scopes or arguments",
            )?;
            check_scopes(place, &rule.required_scopes, has_auth)?;
            // A misspelt name would leave the tool that was meant without its rule.
            let can_apply = rule.tool.contains(['*', '?', '[']) || allowed.tools.allows(&rule.tool);
            place.key("tool").require(can_apply, "tool_allowlist does not allow this tool; check its spelling")?;
            let arguments = rule.arguments.iter().map(|(written, condition)| {
                let place = place.key("arguments").key(written);
                place.require(!written.is_empty(), "name an argument")?;
                let path = written.parse().map_err(|error| place.error(error))?;
                Ok(Argument { written: written.clone(), path, condition: Condition::compile(&place, condition)? })
            });
            Ok(Rule {
                tool: rule.tool.parse().map_err(|error| place.key("tool").error(error))?,
                scopes: rule.required_scopes.clone(),
                arguments: arguments.collect::<Result<_, _>>()?,
            })
        });
        rules.map(Self)
    }

    pub fn scopes_for(&self, tool: &str) -> Vec<String> {
        self.matching(tool).flat_map(|rule| rule.scopes.iter().cloned()).collect()
    }

    /// `arguments` is JSON text.
    pub(super) fn check_arguments(&self, tool: &str, arguments: &[u8]) -> Result<(), Refusal> {
        for Argument { written, path, condition } in self.matching(tool).flat_map(|rule| &rule.arguments) {
            let arguments = serde_json::from_slice(arguments).map_err(|_| "is missing");
            arguments
                .and_then(|arguments| condition.check_at(path.segments(), arguments))
                .map_err(|fault| Refusal::new(Reason::ArgumentDenied, format!("the argument {written} {fault}")))?;
        }
        Ok(())
    }

    fn matching(&self, tool: &str) -> impl Iterator<Item = &Rule> {
        self.0.iter().filter(move |rule| rule.tool.matches(tool))
    }
}

impl Condition {
    fn compile(place: &Place, condition: &config::Condition) -> Result<Self, ConfigError> {
        match condition.clone() {
            config::Condition { one_of: Some(values), pattern: None, min: None, max: None } => {
                let are_scalars =
                    !values.is_empty() && !values.iter().any(|value| value.is_array() || value.is_object());
                place.key("one_of").require(are_scalars, "list one or more strings, numbers or booleans")?;
                Ok(Self::OneOf(values))
            }
            config::Condition { one_of: None, pattern: Some(pattern), min: None, max: None } => {
                pattern.parse().map(Self::Matches).map_err(|error| place.key("pattern").error(error))
            }
            config::Condition { one_of: None, pattern: None, min, max } if min.is_some() || max.is_some() => {
                let is_empty = min
                    .as_ref()
                    .zip(max.as_ref())
                    .is_some_and(|(min, max)| compare(min, max) == Some(Ordering::Greater));
                place.require(!is_empty, "min is greater than max")?;
                Ok(Self::Between(min, max))
            }
            _ => Err(place.error("give exactly one of: one_of, pattern, or a range with min and max")),
        }
    }

    /// Checks every value that `path` leads to from `value`. The error says what is wrong with one.
    fn check_at(&self, path: &[Segment], value: &RawValue) -> Result<(), &'static str> {
        match path.split_first() {
            None if serde_json::from_str(value.get()).is_ok_and(|value| self.holds(&value)) => Ok(()),
            None => Err("has a value that is not allowed"),
            Some((Segment::EveryItem, rest)) => {
                let items: Vec<&RawValue> = serde_json::from_str(value.get()).map_err(|_| "is not in an array")?;
                items.into_iter().try_for_each(|item| self.check_at(rest, item))
            }
            Some((Segment::Key(name), rest)) => {
                let Members(members) = serde_json::from_str(value.get()).map_err(|_| "is missing")?;
                let wanted = json::folded(name);
                let mut alike = members.iter().filter(|(key, _)| json::folded(key) == wanted);
                match (alike.next(), alike.next()) {
                    (Some((key, value)), None) if key == name => self.check_at(rest, value),
                    (None, _) => Err("is missing"),
                    _ => Err("is repeated, or has a near-spelling that a server could read in its place"),
                }
            }
        }
    }

    fn holds(&self, value: &Value) -> bool {
        match (self, value) {
            (Self::OneOf(allowed), Value::Number(number)) => {
                allowed.iter().filter_map(Value::as_number).any(|other| compare(number, other) == Some(Ordering::Equal))
            }
            (Self::OneOf(allowed), _) => allowed.contains(value),
            (Self::Matches(pattern), Value::String(text)) => pattern.matches(text) && !may_climb(text),
            (Self::Between(min, max), Value::Number(number)) => {
                min.as_ref().is_none_or(|min| compare(number, min).is_some_and(Ordering::is_ge))
                    && max.as_ref().is_none_or(|max| compare(number, max).is_some_and(Ordering::is_le))
            }
            _ => false,
        }
    }
}

/// `/data/../etc` fits `/data/*` and is somewhere else. So is a URL that has such a segment only once a parser has
/// dropped its tabs and line ends, trimmed it and cut off its query.
fn may_climb(text: &str) -> bool {
    let joined: String = text.chars().filter(|letter| !matches!(letter, '\t' | '\n' | '\r')).collect();
    let url = joined.trim_matches(|letter| letter <= ' ');
    let path = url.split_once(PATH_ENDS).map_or(url, |(path, _)| path);
    [text, path].into_iter().any(|reading| has_dot_segments(reading.trim_start_matches("./")))
}

/// Integers are compared exactly, since past 2^53 neighbours share a float.
fn compare(left: &Number, right: &Number) -> Option<Ordering> {
    match left.as_i128().zip(right.as_i128()) {
        Some((left, right)) => Some(left.cmp(&right)),
        None => left.as_f64()?.partial_cmp(&right.as_f64()?),
    }
}
