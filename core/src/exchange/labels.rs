//! Passes what the engine found on to the backend, in headers, and to the log.

use alloc::string::{String, ToString};
use alloc::vec::Vec;

use serde_json::Value;

use super::{Affinity, Exchange};
use crate::http::HeaderEdit;
use crate::labels::{self, Routing};
use crate::ledger::Kind;

/// A longer value is left out of the log.
const MAX_LOGGED_BYTES: usize = 1024;

impl Exchange {
    /// Sets each promoted header, or removes it when it has no value, so that a client's own never gets through.
    pub(super) fn promote(&mut self) {
        let has_ledger_say = self.policy.has_affinity();
        let source = [(Kind::Task, &self.decision.task_id), (Kind::Context, &self.decision.context_id)]
            .into_iter()
            .find(|it| it.1.is_some());
        let replica = self.tally.replica.clone().filter(|_| self.tally.affinity == Some(Affinity::Hit));
        let routing =
            source.filter(|_| has_ledger_say).map(|(source, _)| Routing { source, replica: replica.as_deref() });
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
        let outputs =
            [decision.metadata(), decision.filter_state()].into_iter().flatten().filter(|_| !names.is_empty());
        let outputs: Vec<Value> = outputs.filter_map(|text| serde_json::from_str(text).ok()).collect();
        let find = |name: &String| {
            let within = |output: &'_ Value| {
                output.get(name).or_else(|| name.split('.').try_fold(output, |value, key| value.get(key))).cloned()
            };
            let attribute = decision.attributes().find(|(known, _)| known == name).map(|(_, text)| text.into());
            attribute.or_else(|| Some(outputs.iter().find_map(within)?.to_string()))
        };
        names
            .iter()
            .filter_map(|name| Some((name.clone(), find(name).filter(|text: &String| text.len() <= MAX_LOGGED_BYTES)?)))
            .collect()
    }
}
