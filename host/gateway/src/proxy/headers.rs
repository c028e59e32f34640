//! Headers between hyper and the engine.

use std::borrow::Cow;

use agentwicket_core::{Header, HeaderEdit};
use agentwicket_runtime::HOP_BY_HOP;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use smallvec::SmallVec;

pub type Lines<'a> = SmallVec<[Header<'a>; 12]>;

pub fn lines(headers: &HeaderMap) -> Lines<'_> {
    headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes())).collect()
}

pub fn apply(headers: &mut HeaderMap, edits: Vec<HeaderEdit>) {
    for HeaderEdit { name, value } in edits {
        let value = value.and_then(|value| match value {
            Cow::Borrowed(value) => Some(HeaderValue::from_static(value)),
            Cow::Owned(value) => value.try_into().ok(),
        });
        match (value, name) {
            (None, name) => drop(headers.remove(&*name)),
            (Some(value), Cow::Borrowed(name)) => drop(headers.insert(name, value)),
            (Some(value), Cow::Owned(name)) => drop(HeaderName::try_from(name).map(|name| headers.insert(name, value))),
        }
    }
}

/// It runs before the engine sees a head, so that `Connection` cannot take away a header
/// that was judged or set.
pub fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let values = headers.get_all(header::CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let named: SmallVec<[&str; 2]> = values.flat_map(|value| value.split(',')).map(str::trim).collect();
    let is_hop = |name: &str| {
        HOP_BY_HOP.contains(&name) || name != "host" && named.iter().any(|it| it.eq_ignore_ascii_case(name))
    };
    let doomed = matching(headers, is_hop);
    drop(named);
    remove(headers, doomed);
}

/// A backend that trusts the gateway would believe what a client claims in these.
pub fn remove_forwarding_claims(headers: &mut HeaderMap) {
    let is_claim = |name: &str| {
        matches!(name, "forwarded" | "x-real-ip") || name.strip_prefix("x-forwarded-").is_some_and(|rest| rest != "for")
    };
    let doomed = matching(headers, is_claim);
    remove(headers, doomed);
}

/// Adds the peer to `X-Forwarded-For`, and leaves that as one line.
pub fn note_peer(headers: &mut HeaderMap, peer: HeaderValue) {
    static FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
    match headers.entry(&FORWARDED_FOR) {
        header::Entry::Vacant(entry) => drop(entry.insert(peer)),
        header::Entry::Occupied(_) => join(headers, &FORWARDED_FOR, Some(peer), ", "),
    }
}

/// Makes one line of all of a header's lines and `last`.
pub fn join(headers: &mut HeaderMap, name: &HeaderName, last: Option<HeaderValue>, separator: &str) {
    let values: Vec<&[u8]> = headers.get_all(name).iter().chain(&last).map(HeaderValue::as_bytes).collect();
    if let Ok(joined) = HeaderValue::from_bytes(&values.join(separator.as_bytes())) {
        headers.insert(name, joined);
    }
}

/// One pass over the few headers there are is quicker than a lookup for each that there might be.
fn matching(headers: &HeaderMap, is_match: impl Fn(&str) -> bool) -> SmallVec<[HeaderName; 2]> {
    headers.keys().filter(|name| is_match(name.as_str())).cloned().collect()
}

fn remove(headers: &mut HeaderMap, names: impl IntoIterator<Item = HeaderName>) {
    for name in names {
        headers.remove(name);
    }
}
