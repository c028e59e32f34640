//! The paths of the HTTP+JSON binding (section 11).
//!
//! The SDKs route `/tasks/A%3Asubscribe`, `/TASKS/A` and `/tasks/A/` differently from each other, so a path is accepted
//! only in its one plain spelling.

use alloc::borrow::Cow;
use alloc::string::String;
use alloc::vec::Vec;

use percent_encoding::percent_decode_str;

use super::operations::{Dialect, OPERATIONS, Operation};
use super::reply::Shape;
use crate::decision::Action;
use crate::ledger::MAX_ID_BYTES;
use crate::refusal::{Reason, Refusal};

/// One way to read a path.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Route<'a> {
    pub operation: &'static Operation,
    pub dialect: Dialect,
    tenant: Option<&'a str>,
    ids: [Option<&'a str>; 2],
}

/// Every way to read `path`, which is relative to the interface's URL.
pub(super) fn routes(path: &str) -> Vec<Route<'_>> {
    let first_and_rest = path.get(1..).and_then(|path| path.find('/').map(|slash| path.split_at(slash)));
    let prefixed = first_and_rest.map(|(first, rest)| match first {
        "v1" => (Dialect::LegacyRest, None, rest),
        tenant => (Dialect::Current, Some(tenant), rest),
    });
    let mut routes = Vec::new();
    for (dialect, tenant, path) in [(Dialect::Current, None, path)].into_iter().chain(prefixed) {
        for operation in &OPERATIONS {
            let pattern = match dialect {
                Dialect::Current => operation.rest.1,
                _ if operation.legacy_name.is_none() => continue,
                _ if operation.reply == Shape::Card => "/card",
                _ => operation.rest.1,
            };
            routes.extend(match_ids(pattern, path).map(|ids| Route { operation, dialect, tenant, ids }));
        }
    }
    routes
}

/// Whether some route begins among these segments, which are in lower case.
pub(crate) fn has_route(segments: &[String]) -> bool {
    let mut starts = OPERATIONS.iter().filter_map(|operation| operation.rest.1.split('/').nth(1));
    starts.any(|start| segments.iter().any(|segment| start.eq_ignore_ascii_case(segment)))
        || segments.array_windows().any(|[version, name]| version == "v1" && name == "card")
}

/// Whether these segments, which are in lower case, end in a route of 0.3 that sends a message.
pub(crate) fn is_legacy_send(segments: &[String]) -> bool {
    let sends = |name: &str| OPERATIONS.iter().any(|it| it.action == Action::Send && it.rest.1.get(1..) == Some(name));
    segments.last_chunk().is_some_and(|[version, name]| version == "v1" && sends(name))
}

/// The task that a route of 0.3 would name, under any base and in any letter case.
pub(crate) fn legacy_task_id(path: &str) -> Option<String> {
    let path = percent_decode_str(path).decode_utf8_lossy();
    let segments: Vec<&str> = path.split('/').filter(|segment| !segment.is_empty()).collect();
    let is_route =
        |[version, name, _]: &&[&str; 3]| version.eq_ignore_ascii_case("v1") && name.eq_ignore_ascii_case("tasks");
    let [.., id] = segments.array_windows().find(is_route)?;
    id.split(':').next().filter(|id| id.len() <= MAX_ID_BYTES).map(String::from)
}

fn match_ids<'a>(pattern: &str, path: &'a str) -> Option<[Option<&'a str>; 2]> {
    let mut literals = pattern.split('*');
    let mut rest = path.strip_prefix(literals.next()?)?;
    let mut ids = [None; 2];
    for (slot, literal) in ids.iter_mut().zip(literals) {
        let (id, after) = rest.split_at(rest.find(['/', ':']).unwrap_or(rest.len()));
        *slot = Some(Some(id).filter(|id| !id.is_empty())?);
        rest = after.strip_prefix(literal)?;
    }
    rest.is_empty().then_some(ids)
}

/// The one route that takes the HTTP method.
pub(super) fn choose<'a>(routes: &[Route<'a>], method: &str) -> Result<Route<'a>, Refusal> {
    let mut fitting = routes.iter().filter(|route| route.operation.rest.0.contains(&method));
    match (fitting.next(), fitting.next()) {
        (Some(route), None) => Ok(*route),
        (None, _) => Err(Refusal::new(Reason::MethodNotAllowed, "this path does not take this HTTP method")),
        _ => Err(ambiguous("the path could be read as two different operations")),
    }
}

impl Route<'_> {
    /// The decoded tenant and task ID.
    pub fn names(&self) -> Result<(Option<String>, Option<String>), Refusal> {
        let [tenant, task, config] =
            [self.tenant, self.ids[0], self.ids[1]].map(|segment| segment.map(decode).transpose());
        let (tenant, task, _) = (tenant?, task?, config?);
        // A server that ignores letter case would take these for the start of another route.
        if tenant.as_ref().is_some_and(|it| ["v1", "tasks"].iter().any(|word| it.eq_ignore_ascii_case(word))) {
            return Err(ambiguous("a tenant named v1 or tasks cannot be told from a route"));
        }
        Ok((tenant, task))
    }
}

fn decode(segment: &str) -> Result<String, Refusal> {
    let is_plain = |text: &Cow<'_, str>| {
        !matches!(&**text, "" | "." | "..") && !text.contains(|it: char| it.is_control() || "/\\:;%?#".contains(it))
    };
    let decoded = percent_decode_str(segment).decode_utf8().ok().filter(is_plain);
    decoded.map(Cow::into_owned).ok_or_else(|| {
        ambiguous(
            "an ID in a path must be UTF-8, must not be . or .., and must have none of / \\ : ; % ? # even encoded",
        )
    })
}

pub(super) fn ambiguous(message: &'static str) -> Refusal {
    Refusal::new(Reason::AmbiguousPath, message)
}
