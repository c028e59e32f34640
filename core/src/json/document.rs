//! What a scan found: captured values and flaws, and the text behind them.

use alloc::borrow::Cow;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;

use super::key;
use super::schema::{self, Kind, NOWHERE, Need, NodeId, Schema, Scope};
use super::tracker::{Capture, Flaw, FlawKind, OPEN, Tracker};

/// `'t` is the life of the text, which outlasts the scanner when the input was scanned whole.
pub(crate) struct Document<'s, 't, R> {
    pub(super) schema: &'s Schema<R>,
    pub(super) tracker: &'s Tracker,
    pub(super) text: &'t [u8],
    /// Whether `text` is the scanner's copy of the captured values, rather than the whole input.
    pub(super) copied: bool,
}

/// A captured value, exactly as it was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Value<'t> {
    pub kind: Kind,
    /// Empty for a value that the schema only marks.
    pub raw: &'t [u8],
    pub offset: usize,
    end: usize,
    plain: bool,
}

impl<'t> Value<'t> {
    /// The text between a string's quotes, escapes and all.
    #[inline]
    pub fn unquoted(&self) -> Option<&'t [u8]> {
        self.raw.strip_prefix(b"\"")?.strip_suffix(b"\"")
    }

    /// The decoded string. `None` for other kinds, and for a string with half a surrogate pair.
    #[inline]
    pub fn as_str(&self) -> Option<Cow<'t, str>> {
        let text = self.unquoted()?;
        if self.plain { core::str::from_utf8(text).ok().map(Cow::Borrowed) } else { key::unescape(text) }
    }

    pub fn span(&self) -> Range<usize> {
        self.offset..self.end
    }
}

impl<'s, 't, R: Copy> Document<'s, 't, R> {
    /// Whether the text is an object or an array. `None` for a scalar.
    #[inline(always)]
    pub fn root(&self) -> Option<Kind> {
        self.tracker.root
    }

    /// The latest value at the path that has this pin.
    #[inline(always)]
    pub fn pinned(&self, pin: u8) -> Option<Value<'t>> {
        let index = self.tracker.pins.get(usize::from(pin))?.checked_sub(1)?;
        self.value(self.tracker.captures.get(index as usize)?)
    }

    /// The values that have a role in `scope` and were read to their end, in the order of the text.
    #[inline(always)]
    pub fn each(&self, scope: Scope, mut visit: impl FnMut(R, Value<'t>)) {
        for capture in &self.tracker.captures {
            if self.schema.nodes.get(usize::from(capture.node)).is_none_or(|node| node.captured_in & scope == 0) {
                continue;
            }
            let Some(value) = self.value(capture) else { continue };
            for &(role_scope, role) in self.roles(capture.node) {
                if role_scope & scope != 0 {
                    visit(role, value);
                }
            }
        }
    }

    /// The value with `role` that a reader ends up with: of repeated keys the last one counts, whole.
    pub fn last(&self, scope: Scope, role: R) -> Option<Value<'t>>
    where
        R: PartialEq,
    {
        let has_role = |capture: &Capture| self.roles(capture.node).iter().any(|it| it.0 & scope != 0 && it.1 == role);
        let captures = &self.tracker.captures;
        let index = captures.iter().rposition(|capture| capture.kind.is_some() && has_role(capture))?;
        let (found, later) = captures.get(index..)?.split_first()?;
        let voided = later.iter().any(|capture| capture.kind.is_none() && self.is_under(found.node, capture.node));
        self.value(found).filter(|_| !voided)
    }

    /// Whether the scan noted any flaw on the way. Unmet demands may not be among them.
    #[inline(always)]
    pub fn may_be_ambiguous(&self) -> bool {
        !self.tracker.flaws.is_empty()
    }

    /// The flaw to report in `scope`. Ambiguities come first, so that the order of keys cannot change the reason.
    #[inline(always)]
    pub fn flaw(&self, scope: Scope) -> Option<Flaw> {
        let Tracker { flaws, unsettled, .. } = self.tracker;
        if !flaws.is_empty()
            && let Some(flaw) = flaws.iter().filter(|it| it.scope & scope != 0).min_by_key(|it| !it.kind.is_ambiguity())
        {
            return Some(*flaw);
        }
        unsettled.unmet(&self.schema.nodes, scope).next()
    }

    /// Says what is wrong in the schema's words, never the input's.
    pub fn explain(&self, flaw: Flaw) -> String {
        let nodes = &self.schema.nodes;
        let path_of =
            |id| Some(schema::path_of(nodes, id)).filter(|path| !path.is_empty()).unwrap_or("the body".into());
        let path = path_of(flaw.node);
        let Some(node) = nodes.get(usize::from(flaw.node)) else { return path };
        let field = |place: u8| path_of(node.fields.get(usize::from(place)).copied().unwrap_or(NOWHERE));
        match flaw.kind {
            FlawKind::Collision => {
                format!("two keys in {path} are the same once escapes, letter case and '_' are set aside")
            }
            FlawKind::Misspelt => format!("a key is nearly {path}, and some readers would take it for that"),
            FlawKind::KeyNotUnicode => format!("a key in {path} has half a surrogate pair"),
            FlawKind::WrongKind(kinds) => format!("{path} must be {kinds}"),
            FlawKind::Missing(place) => format!("{} is required", field(place)),
            FlawKind::Empty(place) => format!("{} must not be empty", field(place)),
            FlawKind::SeveralOf => {
                let group = node.demands.iter().find(|it| it.need == Need::Exclusive && it.scope == flaw.scope);
                let members = node.fields.iter().filter_map(|&id| nodes.get(usize::from(id)));
                let members = members.filter(|member| group.is_some_and(|group| group.fields & member.bit != 0));
                let names: Vec<&str> = members.map(|member| &*member.name).collect();
                format!("{path} may have only one of {}", names.join(", "))
            }
        }
    }

    #[inline(always)]
    fn value(&self, capture: &Capture) -> Option<Value<'t>> {
        let kind = capture.kind.filter(|_| capture.end != OPEN)?;
        let start = if self.copied { capture.copy } else { capture.start };
        let raw = if capture.read { self.text.get(start..start + (capture.end - capture.start))? } else { &[] };
        Some(Value { kind, raw, offset: capture.start, end: capture.end, plain: capture.plain })
    }

    #[inline(always)]
    fn roles(&self, node: NodeId) -> &'s [(Scope, R)] {
        self.schema.roles.get(usize::from(node)).map_or(&[], Vec::as_slice)
    }

    fn is_under(&self, node: NodeId, ancestor: NodeId) -> bool {
        let parent =
            |&id: &NodeId| self.schema.nodes.get(usize::from(id)).map(|it| it.parent).filter(|&it| it != NOWHERE);
        core::iter::successors(Some(node), parent).any(|id| id == ancestor)
    }
}

/// Copies of the captured values, for input that does not outlive its chunk.
#[derive(Debug, Default)]
pub(super) struct Copies {
    pub text: Vec<u8>,
    /// How many captures have been given their place in `text`.
    placed: usize,
    /// The outermost capture that the last chunk left open.
    open: Option<usize>,
}

impl Copies {
    /// Copies the captured parts of a chunk that lies at `offset`. Values inside another share its copy.
    pub fn keep(&mut self, captures: &mut [Capture], chunk: &[u8], offset: usize) {
        let mut copied_to = offset;
        let unfinished = self.open.take();
        for index in unfinished.into_iter().chain(self.placed..captures.len()) {
            let Some(capture) = captures.get_mut(index).filter(|capture| capture.read) else { continue };
            if index >= self.placed {
                capture.copy = self.text.len().saturating_sub(copied_to.saturating_sub(capture.start));
            }
            let (start, end) = (capture.start.max(copied_to), capture.end.min(offset + chunk.len()));
            if start < end {
                self.text.reserve((end - start).max(128));
                self.text.extend_from_slice(chunk.get(start - offset..end - offset).unwrap_or_default());
                copied_to = end;
            }
            if capture.end == OPEN {
                self.open.get_or_insert(index);
            }
        }
        self.placed = captures.len();
    }
}
