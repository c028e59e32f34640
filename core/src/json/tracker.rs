//! Follows a scan through the schema, noting the values to capture and the flaws to judge later.

use alloc::string::String;
use alloc::vec::Vec;
use core::hash::Hasher;

use siphasher::sip::SipHasher13;
use smallvec::SmallVec;

use super::error::Problem;
use super::key;
use super::schema::{Kind, Kinds, NOWHERE, Need, Node, NodeId, ROOT, Scope};

/// Bounds the captures and the unknown keys held at once, which would otherwise outweigh the text they came from.
const MAX_TRACKED: usize = 100_000;
const NO_CAPTURE: u32 = u32::MAX;
/// The end of a value that is still being read.
pub(super) const OPEN: usize = usize::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Capture {
    pub node: NodeId,
    /// `None` marks a repeated key, which voids what was captured under the earlier one.
    pub kind: Option<Kind>,
    pub read: bool,
    pub start: usize,
    pub end: usize,
    /// Where the text starts in the scanner's copy, when the input came in chunks.
    pub copy: usize,
}

/// Something that is valid JSON but breaks the schema in some scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Flaw {
    pub kind: FlawKind,
    pub offset: usize,
    pub(super) scope: Scope,
    pub(super) node: NodeId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FlawKind {
    Collision,
    Misspelt,
    KeyNotUnicode,
    WrongKind(Kinds),
    /// The number is the field's place in its object.
    Missing(u8),
    Empty(u8),
    SeveralOf,
}

impl FlawKind {
    /// Whether two readers could see different things, as opposed to both seeing something wrong.
    pub fn is_ambiguity(self) -> bool {
        matches!(self, Self::Collision | Self::Misspelt | Self::KeyNotUnicode)
    }
}

/// A container that lies on a path. The masks have a bit for each field.
#[derive(Clone, Copy, Debug)]
struct Frame {
    node: NodeId,
    item: NodeId,
    /// The capture of the value being read in this container.
    capture: u32,
    /// The bit of the field being read.
    field: u64,
    seen: u64,
    present: u64,
    empty: u64,
    start: usize,
    first_unknown: usize,
}

#[derive(Debug)]
pub(super) struct Tracker {
    /// The node of the value that comes next.
    pub next: NodeId,
    /// How many of the open containers lie on a path. They are the outermost ones.
    pub depth: u32,
    frame: Frame,
    outer: SmallVec<[Frame; 6]>,
    pub captures: SmallVec<[Capture; 8]>,
    /// The first ambiguity and the first other flaw of each scope.
    pub flaws: SmallVec<[Flaw; 8]>,
    ambiguous: Scope,
    invalid: Scope,
    /// Hashes and offsets of the folded unknown keys in the open objects.
    unknown: Vec<(u64, usize)>,
    folded: String,
}

impl Frame {
    #[inline(always)]
    fn new(node: NodeId, item: NodeId, start: usize, first_unknown: usize) -> Self {
        Self { node, item, capture: NO_CAPTURE, field: 0, seen: 0, present: 0, empty: 0, start, first_unknown }
    }
}

impl Tracker {
    #[inline(always)]
    pub fn new() -> Self {
        Self {
            next: ROOT,
            depth: 0,
            frame: Frame::new(NOWHERE, NOWHERE, 0, 0),
            outer: SmallVec::new(),
            captures: SmallVec::new(),
            flaws: SmallVec::new(),
            ambiguous: 0,
            invalid: 0,
            unknown: Vec::new(),
            folded: String::new(),
        }
    }

    /// A key of the innermost tracked object: the text between its quotes, and where it starts.
    #[inline(always)]
    pub fn key(&mut self, nodes: &[Node], raw: &[u8], plain: bool, offset: usize) -> Result<(), Problem> {
        let Some(object) = nodes.get(usize::from(self.frame.node)) else { return Ok(()) };
        match object.field(nodes, raw).filter(|_| plain) {
            Some((id, field)) => self.enter_field(object, id, field, offset),
            None => self.unusual_key(nodes, object, raw, offset),
        }
    }

    /// The first byte of a value whose node is `self.next`.
    #[inline(always)]
    pub fn begin(&mut self, nodes: &[Node], kind: Kind, offset: usize) -> Result<(), Problem> {
        let id = self.next;
        let Some(node) = nodes.get(usize::from(id)) else { return Ok(()) };
        if !node.accepts.contains(kind) {
            self.wrong_kind(id, node, kind, offset);
        }
        self.frame.field = node.bit;
        if kind != Kind::Null {
            self.frame.present |= node.bit;
        }
        if node.captured {
            self.frame.capture = self.capture(Capture {
                node: id,
                kind: Some(kind),
                read: node.read,
                start: offset,
                end: OPEN,
                copy: 0,
            })?;
        }
        let item = match kind {
            Kind::Object if !node.fields.is_empty() => NOWHERE,
            Kind::Array if node.item != NOWHERE => node.item,
            Kind::Object | Kind::Array => {
                self.next = NOWHERE;
                return Ok(());
            }
            _ => return Ok(()),
        };
        self.outer.push(self.frame);
        self.frame = Frame::new(id, item, offset, self.unknown.len());
        self.depth += 1;
        self.next = item;
        Ok(())
    }

    /// The end of a value in the innermost tracked container.
    #[inline(always)]
    pub fn end(&mut self, offset: usize, empty: bool) {
        if self.frame.capture != NO_CAPTURE {
            if let Some(capture) = self.captures.get_mut(self.frame.capture as usize) {
                capture.end = offset;
            }
            self.frame.capture = NO_CAPTURE;
        }
        if empty {
            self.frame.empty |= self.frame.field;
        }
        self.next = self.frame.item;
    }

    /// The closing bracket of the innermost tracked container.
    #[inline(always)]
    pub fn leave(&mut self, nodes: &[Node], is_object: bool) {
        if let Some(object) = nodes.get(usize::from(self.frame.node)).filter(|_| is_object) {
            self.check_demands(object);
            if self.unknown.len() > self.frame.first_unknown {
                self.check_unknown_keys(object);
            }
        }
        if let Some(outer) = self.outer.pop() {
            self.frame = outer;
            self.depth -= 1;
        }
    }

    #[inline(always)]
    fn enter_field(&mut self, object: &Node, id: NodeId, field: &Node, offset: usize) -> Result<(), Problem> {
        if self.frame.seen & field.bit != 0 {
            self.repeated_field(object, id, offset)?;
        }
        self.frame.seen |= field.bit;
        self.next = id;
        Ok(())
    }

    #[cold]
    fn repeated_field(&mut self, object: &Node, id: NodeId, offset: usize) -> Result<(), Problem> {
        self.flag(FlawKind::Collision, object.defined, self.frame.node, offset);
        self.capture(Capture { node: id, kind: None, read: false, start: offset, end: offset, copy: 0 }).map(drop)
    }

    /// A key that is escaped, an alias, a near-spelling or unknown.
    #[inline(never)]
    fn unusual_key(&mut self, nodes: &[Node], object: &Node, raw: &[u8], offset: usize) -> Result<(), Problem> {
        self.next = NOWHERE;
        self.frame.field = 0;
        let Some(name) = key::unescape(raw) else {
            self.flag(FlawKind::KeyNotUnicode, object.defined, self.frame.node, offset);
            return Ok(());
        };
        if let Some((id, field)) = object.field(nodes, name.as_bytes()) {
            return self.enter_field(object, id, field, offset);
        }
        if object.defined == 0 {
            return Ok(());
        }
        key::fold(&name, &mut self.folded);
        for (id, field) in object.fields.iter().filter_map(|&id| Some((id, nodes.get(usize::from(id))?))) {
            if field.alias.as_deref() == Some(&name) {
                return self.enter_field(object, id, field, offset);
            }
            let is_near = |alias: &str| alias.eq_ignore_ascii_case(&self.folded);
            if *field.folded == self.folded || field.alias.as_deref().is_some_and(is_near) {
                self.flag(FlawKind::Misspelt, field.acted_on, id, offset);
                self.enter_field(object, id, field, offset)?;
                self.next = NOWHERE;
                return Ok(());
            }
        }
        if self.unknown.len() >= MAX_TRACKED {
            return Err(Problem::TooMuchToTrack);
        }
        // The hash needs no secret key: a crafted collision only gets its own request refused.
        let mut hasher = SipHasher13::new();
        hasher.write(self.folded.as_bytes());
        self.unknown.push((hasher.finish(), offset));
        Ok(())
    }

    #[inline(never)]
    fn check_unknown_keys(&mut self, object: &Node) {
        let keys = self.unknown.get_mut(self.frame.first_unknown..).unwrap_or_default();
        keys.sort_unstable();
        let repeats = keys.array_windows().filter(|[earlier, later]| earlier.0 == later.0);
        if let Some(offset) = repeats.map(|[_, later]| later.1).min() {
            self.flag(FlawKind::Collision, object.defined, self.frame.node, offset);
        }
        self.unknown.truncate(self.frame.first_unknown);
    }

    #[inline(always)]
    fn check_demands(&mut self, object: &Node) {
        let Frame { node, present, empty, start, .. } = self.frame;
        for demand in &object.demands {
            let (given, absent) = (demand.fields & present, demand.fields & !present);
            let place = |fields: u64| fields.trailing_zeros() as u8;
            let kind = match demand.need {
                Need::Exclusive if given & given.wrapping_sub(1) != 0 => FlawKind::SeveralOf,
                Need::Present | Need::Filled if absent != 0 => FlawKind::Missing(place(absent)),
                Need::Filled if given & empty != 0 => FlawKind::Empty(place(given & empty)),
                _ => continue,
            };
            self.flag(kind, demand.scope, node, start);
        }
    }

    #[cold]
    fn wrong_kind(&mut self, id: NodeId, node: &Node, kind: Kind, offset: usize) {
        for &(scope, kinds) in node.kinds.iter().filter(|(_, kinds)| !kinds.contains(kind)) {
            self.flag(FlawKind::WrongKind(kinds), scope, id, offset);
        }
    }

    #[inline(always)]
    fn flag(&mut self, kind: FlawKind, scope: Scope, node: NodeId, offset: usize) {
        let flagged = if kind.is_ambiguity() { &mut self.ambiguous } else { &mut self.invalid };
        if scope & !*flagged != 0 {
            *flagged |= scope;
            self.flaws.push(Flaw { kind, offset, scope, node });
        }
    }

    #[inline(always)]
    fn capture(&mut self, capture: Capture) -> Result<u32, Problem> {
        let index = self.captures.len();
        if index >= MAX_TRACKED {
            return Err(Problem::TooMuchToTrack);
        }
        self.captures.push(capture);
        Ok(index as u32)
    }
}
