//! Runs the shared vectors on any embedding of the engine. `tests/vectors/README.md` defines the format.

mod host;
mod script;
mod subject;
#[cfg(feature = "valkey")]
pub mod valkey;

use std::fs;

use serde_json::{Value, json};

pub use host::Host;
pub use subject::{Native, Subject, describe, parse};

/// The chunk size that leaves a body in one piece.
pub const WHOLE: usize = usize::MAX;

/// Plays every vector on the engines that `compile` makes from JSON configs.
///
/// # Panics
///
/// If any case fails, with the first difference in each.
pub fn run_vectors<S: Subject>(mut compile: impl FnMut(&str) -> Result<S, String>) {
    let (mut cases, mut failures) = (0, Vec::new());
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../vectors")).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_none_or(|extension| extension != "json") {
            continue;
        }
        let name = path.file_name().unwrap().display();
        let file: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap_or_else(|it| panic!("{name}: {it}"));
        for case in file["cases"].as_array().unwrap() {
            cases += 1;
            let failure = [WHOLE, 7, 1].into_iter().find_map(|size| run_case(&mut compile, &file, case, size).err());
            failures.extend(failure.map(|failure| format!("{name}: {}: {failure}", case["name"])));
        }
    }
    assert!(cases > 0, "no vectors were found");
    assert!(failures.is_empty(), "{} of {cases} cases failed:\n\n{}", failures.len(), failures.join("\n\n"));
}

fn run_case<S: Subject>(
    compile: &mut impl FnMut(&str) -> Result<S, String>,
    file: &Value,
    case: &Value,
    chunk_size: usize,
) -> Result<(), String> {
    let mut config = overlay(&file["config"], &case["config"]);
    if case["resource"].is_object() {
        config["resources"][0] = overlay(&config["resources"][0], &case["resource"]);
    }
    let subject = match (compile(&config.to_string()), case["error"].as_str()) {
        (Ok(subject), None) => subject,
        (Ok(_), Some(_)) => return Err("the config was accepted".into()),
        (Err(error), Some(expected)) if error.contains(expected) => return Ok(()),
        (Err(error), _) => return Err(error),
    };
    let mut host = Host::new(subject, &config);
    host.chunk_size = chunk_size;
    for (index, given) in case["calls"].as_array().unwrap().iter().enumerate() {
        let mut call = overlay(&file["defaults"], given);
        if given["headers"].is_object() {
            call["headers"] = overlay(&file["defaults"]["headers"], &given["headers"]);
        }
        let (expected, actual) = match call.get("decision") {
            Some(decision) => (decision.clone(), host.inspect(&call)),
            None => {
                (overlay(&call["expect"], &json!({"steps": call["steps"].as_array().unwrap()})), host.exchange(&call))
            }
        };
        let chunks = if chunk_size == WHOLE { "whole".into() } else { format!("in chunks of {chunk_size}") };
        compare(&expected, &actual).map_err(|difference| format!("call {index}, {chunks}: {difference}"))?;
    }
    Ok(())
}

/// `base` with the top-level keys of `top`, less those that are `null` there.
pub fn overlay(base: &Value, top: &Value) -> Value {
    let mut merged = base.as_object().cloned().unwrap_or_default();
    for (key, value) in top.as_object().into_iter().flatten() {
        match value {
            Value::Null => merged.remove(key),
            _ => merged.insert(key.clone(), value.clone()),
        };
    }
    merged.into()
}

/// Matches as the vectors do: objects by the expected keys alone, and everything else exactly.
///
/// # Errors
///
/// The place of the first difference, and both values.
pub fn compare(expected: &Value, actual: &Value) -> Result<(), String> {
    match (expected, actual) {
        (Value::Object(fields), Value::Object(_)) => {
            fields.iter().try_for_each(|(key, value)| compare(value, &actual[key]).map_err(|it| format!(".{key}{it}")))
        }
        (Value::Array(items), Value::Array(others)) if items.len() == others.len() => (items.iter().zip(others))
            .enumerate()
            .try_for_each(|(index, (item, other))| compare(item, other).map_err(|it| format!("[{index}]{it}"))),
        _ if expected == actual => Ok(()),
        _ => Err(format!(" should be {expected}, but is {:.2000}", actual.to_string())),
    }
}
