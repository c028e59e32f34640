//! Turns serde's messages, which speak of Rust's types, into ones for the person who wrote the file.

pub(super) fn improve(message: String) -> String {
    with_suggestion(&message).or_else(|| with_plain_types(&message)).unwrap_or(message)
}

/// Turns serde's "unknown field `a`, expected one of `b`, `c`" into a question, when one of those is close.
fn with_suggestion(message: &str) -> Option<String> {
    let (problem, rest) = message.split_once(" `").filter(|(problem, _)| problem.starts_with("unknown "))?;
    let mut names = rest.split('`').step_by(2);
    let given = names.next()?;
    let scored = names.map(|name| (strsim::jaro_winkler(&given.to_lowercase(), name), name));
    let (_, nearest) = scored.filter(|(score, _)| *score > 0.88).max_by(|left, right| left.0.total_cmp(&right.0))?;
    Some(format!("{problem} `{given}`; did you mean `{nearest}`?"))
}

/// It leaves out the value that was found, which may be a key that is all digits.
fn with_plain_types(message: &str) -> Option<String> {
    let (problem, expected) = message.strip_prefix("invalid ")?.split_once(", expected ")?;
    let is_number = problem.contains("integer") || problem.contains("floating point");
    let expected = match expected {
        _ if problem == "type: null" => return Some("this has no value; give one, or remove the line".into()),
        "u32" => "a whole number from 0 to 4294967295, with no quotes or unit",
        "u64" | "usize" => "a whole number that is not negative, with no quotes or unit",
        "i64" => "a whole number, with no quotes or unit",
        "f64" => "a number, with no quotes or unit",
        "a boolean" => "true or false",
        "a sequence" => "a list, such as [a, b]",
        "a string" if is_number || problem.contains("boolean") => "text; put the value in quotes",
        other => other,
    };
    Some(format!("expected {expected}"))
}
