//! Most decisions differ from an earlier one in their IDs and name alone. Making a language's values costs more than judging a
//! small body, so a binding makes the rest once for each such pattern.

use std::sync::OnceLock;

use agentwicket_core::Decision;

const CAPACITY: usize = 64;

/// The texts that decisions of one pattern do not share: the task ID, the context ID, the request ID and the name.
#[inline]
pub fn own_texts<'a>(decision: &'a Decision<'_>) -> [Option<&'a str>; 4] {
    [decision.task_id(), decision.context_id(), decision.request_id(), decision.name()]
}

/// The first patterns that an engine has seen, each with what a binding made for it.
#[derive(Debug)]
pub struct Patterns<T>(Box<[OnceLock<(Decision<'static>, T)>]>);

impl<T> Default for Patterns<T> {
    fn default() -> Self {
        Self((0..CAPACITY).map(|_| OnceLock::new()).collect())
    }
}

impl<T> Patterns<T> {
    /// What was made for this decision's pattern. `make` gets the pattern's number, which is below 64. `None` if the
    /// decision has more of its own than [`own_texts`], or there is no room for another pattern.
    #[inline]
    pub fn find(&self, decision: &Decision<'_>, make: impl Fn(u8) -> T) -> Option<&T> {
        let has_outputs = decision.metadata().is_some() || decision.filter_state().is_some();
        if !decision.valid() || decision.attributes().len() > 0 || has_outputs {
            return None;
        }
        (0..).zip(&self.0).find_map(|(number, slot)| {
            let (seen, made) = slot.get().or_else(|| {
                // Made outside the lock, since `make` may run Python code. A thread that came first wins.
                let _ = slot.set((decision.clone().into_owned(), make(number)));
                slot.get()
            })?;
            is_alike(seen, decision).then_some(made)
        })
    }
}

#[inline]
fn is_alike(left: &Decision<'_>, right: &Decision<'_>) -> bool {
    let class = |it: &Decision<'_>| (it.protocol(), it.binding(), it.family(), it.kind(), it.streaming());
    class(left) == class(right)
        && left.original_method() == right.original_method()
        && left.method() == right.method()
        && left.version() == right.version()
}
