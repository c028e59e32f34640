//! Passes what the engine found on to the backend, in headers, and to the log.

use alloc::string::String;
use alloc::vec::Vec;

use super::Exchange;
use crate::config::Style;
use crate::http::{HeaderEdit, Headers};
use crate::json::{Members, Path, Segment};
use crate::labels::{self, Routing, as_cgi_reads};
use crate::ledger::Kind;

/// A longer value is left out of the log.
const MAX_LOGGED_BYTES: usize = 1024;

impl Exchange {
    /// The decision's [`metadata`](crate::Decision::metadata), after the namespace under which Envoy is given it.
    pub fn metadata(&self) -> Option<(&str, &str)> {
        Some((&self.policy.settings.metadata.as_ref()?.namespace, self.decision.metadata()?))
    }

    /// Removes what a backend could take for a promoted header, from the engine's own requests too.
    pub(super) fn remove_forged_labels(&mut self, headers: Headers<'_>) {
        let settings = &self.policy.settings;
        let is_praxis = settings.style == Style::Praxis;
        if settings.promote_headers.is_empty() && !is_praxis {
            return;
        }
        let promoted: Vec<String> = settings.promote_headers.values().map(|name| as_cgi_reads(name)).collect();
        let forged = headers.0.iter().filter(|(name, _)| {
            let name = as_cgi_reads(name);
            promoted.contains(&name) || is_praxis && name.starts_with("x-praxis-")
        });
        self.inbound.upstream_headers.extend(forged.map(|(name, _)| HeaderEdit::remove(name.to_ascii_lowercase())));
    }

    /// Sets each promoted header, or removes it when it has no value.
    pub(super) fn promote(&mut self) {
        let (settings, decision, found_by) = (&self.policy.settings, &self.decision, self.route.found_by);
        if settings.promote_headers.is_empty() && settings.metadata.is_none() {
            return;
        }
        let named = decision.task_id().map(|_| Kind::Task).or(decision.context_id().map(|_| Kind::Context));
        let replica = self.tally.replica.as_deref().filter(|_| found_by.is_some());
        let routing =
            found_by.or(named).filter(|_| self.policy.has_affinity()).map(|source| Routing { source, replica });
        for (label, name) in &self.policy.settings.promote_headers {
            let value = labels::value(*label, &self.decision, routing).map(|value| String::from(value).into());
            self.inbound.upstream_headers.push(HeaderEdit { name: name.to_ascii_lowercase().into(), value });
        }
        if routing.is_some() {
            labels::write_metadata(&self.policy, &mut self.decision, routing);
        }
    }

    /// The values that `log_attributes` names, from the attributes or else from the metadata.
    pub(super) fn logged_attributes(&self) -> Vec<(String, String)> {
        let (names, decision) = (&self.policy.settings.log_attributes, &self.decision);
        let find = |name: &str| {
            let attribute = decision.attributes().find(|(known, _)| *known == name).map(|(_, text)| text);
            let mut outputs = decision.metadata().into_iter().chain(decision.filter_state());
            attribute.or_else(|| outputs.find_map(|output| find_in(output, name)))
        };
        let found = names.iter().filter_map(|name| Some((name, find(name)?)));
        found
            .filter(|(_, text)| text.len() <= MAX_LOGGED_BYTES)
            .map(|(name, text)| (name.clone(), text.into()))
            .collect()
    }
}

/// The JSON text under the key `name`, or else at the path that it spells.
fn find_in<'a>(output: &'a str, name: &str) -> Option<&'a str> {
    let member = |object: &'a str, key: &str| Some(serde_json::from_str::<Members<'a>>(object).ok()?.get(key)?.get());
    member(output, name).or_else(|| {
        name.parse::<Path>().ok()?.segments().iter().try_fold(output, |value, segment| match segment {
            Segment::Key(key) => member(value, key),
            Segment::EveryItem => None,
        })
    })
}
