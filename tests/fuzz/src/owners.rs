//! A plain map of who has received which ID, to hold against the engine.

use std::collections::HashMap;

use agentwicket_core::Reason;

use crate::{Call, Seen};

#[derive(Debug, Default)]
pub struct Owners(HashMap<String, u8>);

impl Owners {
    /// `named` are the task IDs in the request, and `received` those of the tasks that its response hands out.
    pub fn check(&mut self, call: &Call<'_>, seen: &Seen, named: &[&str], received: &[&str]) {
        if !seen.forwarded.is_empty() {
            for id in named {
                assert!(self.0.get(*id).is_none_or(|&owner| owner == call.caller), "a stranger reached {id}");
            }
        }
        if let ([id], Some(Reason::TaskNotFound)) = (named, seen.reason) {
            let is_that_task = seen.task_id.as_deref() == Some(id) && call.body.len() < 4096;
            let names_no_other = ["eference", "elated", "\\u"].iter().all(|it| !call.text().contains(it));
            assert!(!(is_that_task && names_no_other && self.0.get(*id) == Some(&call.caller)), "{id} was lost");
        }
        for id in received {
            assert_eq!(*self.0.entry((*id).into()).or_insert(call.caller), call.caller, "a stranger received {id}");
        }
        // A task is taken back when a reply puts it in another caller's context.
        if let Some(id) = seen.forgotten_task.as_ref().filter(|id| self.0.get(*id) == Some(&call.caller)) {
            self.0.remove(id);
        }
    }
}
