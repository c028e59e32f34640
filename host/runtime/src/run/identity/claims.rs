//! Reads a caller from a verified token's claims.

use agentwicket_core::Caller;
use agentwicket_core::config::Jwt;
use serde_json::Value;

use super::DEFAULT_TENANT;

const MAX_NAME_BYTES: usize = 1024;

pub(super) fn caller(jwt: &Jwt, claims: &Value) -> Result<Caller, String> {
    let names = &jwt.claims;
    let subject_claim = names.sub.as_deref().unwrap_or("sub");
    let subject = name(claims, subject_claim)?.ok_or_else(|| format!("the token has no {subject_claim} claim"))?;
    let tenant = name(claims, names.tenant_id.as_deref().unwrap_or("tenant_id"))?;
    let scopes = match &names.scope {
        Some(claim) => words(claims, claim),
        None => [words(claims, "scope"), words(claims, "scp")].concat(),
    };
    Ok(Caller::new(&jwt.issuer, tenant.as_deref().unwrap_or(DEFAULT_TENANT), subject)
        .with_scopes(scopes)
        .with_roles(words(claims, names.roles.as_deref().unwrap_or("roles"))))
}

/// A claim that is there but names nobody is an error, or its holder would join the default tenant.
fn name(claims: &Value, claim: &str) -> Result<Option<String>, String> {
    match find(claims, claim) {
        None => Ok(None),
        Some(Value::String(text)) if (1..=MAX_NAME_BYTES).contains(&text.len()) => Ok(Some(text.clone())),
        Some(Value::Number(number)) if !number.is_f64() => Ok(Some(number.to_string())),
        Some(_) => Err(format!("the token's {claim} claim must be an integer or 1 to {MAX_NAME_BYTES} bytes of text")),
    }
}

fn words(claims: &Value, claim: &str) -> Vec<String> {
    match find(claims, claim) {
        Some(Value::String(text)) => text.split_ascii_whitespace().map(String::from).collect(),
        Some(Value::Array(items)) => items.iter().filter_map(Value::as_str).map(String::from).collect(),
        _ => Vec::new(),
    }
}

/// A dot may be part of a name, as in `https://example.com/tenant`, so the longest name that exists is taken.
/// A path that runs into anything but an object gives null: something is there, but not what was meant.
fn find<'a>(claims: &'a Value, path: &str) -> Option<&'a Value> {
    let Some(members) = claims.as_object() else { return Some(&Value::Null) };
    let nested = |(dot, _)| find(members.get(&path[..dot])?, &path[dot + 1..]);
    members.get(path).or_else(|| path.rmatch_indices('.').find_map(nested))
}
