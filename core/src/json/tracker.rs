//! Follows a scan through the schema, noting the values to capture and the flaws to judge later.

use alloc::string::String;
use alloc::vec::Vec;
use core::hash::Hasher;

use siphasher::sip::SipHasher13;
use smallvec::SmallVec;

use super::error::Problem;
use super::key;
use super::schema::{Kind, Kinds, MAX_PATH, NOWHERE, Need, Node, NodeId, PINS, ROOT, Scope};

/// Bounds the captures and the unknown keys held at once, which would otherwise outweigh the text they came from.
const MAX_TRACKED: usize = 100_000;
/// The end of a value that is still being read.
pub(super) const OPEN: usize = usize::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Capture {
    pub node: NodeId,
    /// `None` marks a repeated key, which voids what was captured under the earlier one.
    pub kind: Option<Kind>,
    pub read: bool,
    /// Whether it is known to be a string with no escapes.
    pub plain: bool,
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
pub(super) struct Frame {
    node: NodeId,
    item: NodeId,
    /// The capture of the value being read in this container, counted from one.
    capture: u32,
    /// The bit of the field being read.
    field: u32,
    seen: u32,
    present: u32,
    empty: u32,
    first_unknown: u32,
    start: usize,
}

#[derive(Debug)]
pub(super) struct Tracker {
    /// The node of the value that comes next.
    pub next: NodeId,
    /// How many of the open containers lie on a path. They are the outermost ones.
    pub depth: u32,
    /// The kind of the outermost container.
    pub root: Option<Kind>,
    /// One for each of them, after one for the text itself. They stay in place, since copying one just after a write
    /// to it stalls the CPU.
    frames: [Frame; MAX_PATH + 1],
    /// The latest capture with each pin, counted from one.
    pub pins: [u32; PINS],
    /// An object that fails its demands in some scope. `params` always does, so it is judged only once the scope is
    /// known.
    pub unsettled: Frame,
    pub captures: SmallVec<[Capture; 8]>,
    /// The first ambiguity and the first other flaw of each scope.
    pub flaws: Vec<Flaw>,
    ambiguous: Scope,
    invalid: Scope,
    /// Hashes and offsets of the folded unknown keys in the open objects.
    unknown: Vec<(u64, usize)>,
    folded: String,
}

impl Frame {
    const NONE: Self = Self {
        node: NOWHERE,
        item: NOWHERE,
        capture: 0,
        field: 0,
        seen: 0,
        present: 0,
        empty: 0,
        first_unknown: 0,
        start: 0,
    };

    /// The demands that the object does not meet, in any of the scopes in `scope`.
    #[inline(always)]
    pub fn unmet(&self, nodes: &[Node], scope: Scope) -> impl Iterator<Item = Flaw> {
        let demands = nodes.get(usize::from(self.node)).map_or(&[][..], |object| &object.demands);
        demands.iter().filter(move |demand| demand.scope & scope != 0).filter_map(|demand| {
            let (given, absent) = (demand.fields & self.present, demand.fields & !self.present);
            let place = |fields: u32| fields.trailing_zeros() as u8;
            let kind = match demand.need {
                Need::Exclusive if has_several(given) => FlawKind::SeveralOf,
                Need::Present | Need::Filled if absent != 0 => FlawKind::Missing(place(absent)),
                Need::Filled if given & self.empty != 0 => FlawKind::Empty(place(given & self.empty)),
                _ => return None,
            };
            Some(Flaw { kind, offset: self.start, scope: demand.scope, node: self.node })
        })
    }
}

#[inline(always)]
fn has_several(bits: u32) -> bool {
    bits & bits.wrapping_sub(1) != 0
}

impl Tracker {
    #[inline(always)]
    pub fn new() -> Self {
        Self {
            next: ROOT,
            depth: 0,
            root: None,
            frames: [Frame::NONE; MAX_PATH + 1],
            pins: [0; PINS],
            unsettled: Frame::NONE,
            captures: SmallVec::new(),
            flaws: Vec::new(),
            ambiguous: 0,
            invalid: 0,
            unknown: Vec::new(),
            folded: String::new(),
        }
    }

    #[inline(always)]
    #[expect(clippy::indexing_slicing, reason = "the index is clamped")]
    fn frame(&mut self) -> &mut Frame {
        &mut self.frames[(self.depth as usize).min(MAX_PATH)]
    }

    /// If `text` starts with the plain spelling of a field that is not a repeat, takes it as the next key.
    #[inline(always)]
    pub fn known_key<'n>(&mut self, nodes: &'n [Node], text: &[u8]) -> Option<&'n Node> {
        let (id, field) = nodes.get(usize::from(self.frame().node))?.field_at(nodes, text)?;
        if self.frame().seen & field.bit != 0 {
            return None;
        }
        self.frame().seen |= field.bit;
        self.next = id;
        Some(field)
    }

    /// Takes a whole string that is not empty and has no escapes as the value of `field`, if nothing is wrong with that.
    #[inline(always)]
    pub fn plain_string(&mut self, field: &Node, start: usize, end: usize) -> bool {
        let capture =
            Capture { node: self.next, kind: Some(Kind::String), read: field.read, plain: true, start, end, copy: 0 };
        let is_taken =
            field.accepts.contains(Kind::String) && (!field.captured || self.capture(field.pin, capture).is_ok());
        if is_taken {
            self.frame().present |= field.bit;
        }
        is_taken
    }

    /// The first byte of a value whose node is `self.next`.
    #[inline(always)]
    pub fn begin(&mut self, nodes: &[Node], kind: Kind, offset: usize) -> Result<(), Problem> {
        let id = self.next;
        let Some(node) = nodes.get(usize::from(id)) else { return Ok(()) };
        if !node.accepts.contains(kind) {
            self.wrong_kind(id, node, kind, offset);
        }
        self.frame().field = node.bit;
        if kind != Kind::Null {
            self.frame().present |= node.bit;
        }
        if node.captured {
            let capture = Capture {
                node: id,
                kind: Some(kind),
                read: node.read,
                plain: false,
                start: offset,
                end: OPEN,
                copy: 0,
            };
            self.frame().capture = self.capture(node.pin, capture)?;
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
        *self.frames.get_mut(self.depth as usize + 1).ok_or(Problem::TooMuchToTrack)? =
            Frame { node: id, item, start: offset, first_unknown: self.unknown.len() as u32, ..Frame::NONE };
        self.depth += 1;
        self.next = item;
        Ok(())
    }

    /// The end of a value in the innermost tracked container.
    #[inline(always)]
    pub fn end(&mut self, offset: usize, empty: bool) {
        let frame = self.frame();
        if empty {
            frame.empty |= frame.field;
        }
        let (item, number) = (frame.item, core::mem::take(&mut frame.capture));
        if let Some(capture) = number.checked_sub(1).and_then(|index| self.captures.get_mut(index as usize)) {
            capture.end = offset;
        }
        self.next = item;
    }

    /// The closing bracket of the innermost tracked container.
    #[inline(always)]
    pub fn leave(&mut self, nodes: &[Node], is_object: bool) {
        if let Some(object) = nodes.get(usize::from(self.frame().node)).filter(|_| is_object) {
            let Frame { present, empty, .. } = *self.frame();
            if object.needed & !(present & !empty) != 0 || has_several(object.exclusive & present) {
                if self.unsettled.node != NOWHERE {
                    self.settle(nodes);
                }
                self.unsettled = *self.frame();
            }
            if self.unknown.len() > self.frame().first_unknown as usize {
                self.check_unknown_keys(object);
            }
        }
        self.depth -= 1;
    }

    fn enter_field(&mut self, object: &Node, id: NodeId, field: &Node, offset: usize) -> Result<(), Problem> {
        if self.frame().seen & field.bit != 0 {
            self.repeated_field(object, id, offset)?;
        }
        self.frame().seen |= field.bit;
        self.next = id;
        Ok(())
    }

    #[cold]
    fn repeated_field(&mut self, object: &Node, id: NodeId, offset: usize) -> Result<(), Problem> {
        self.flag_object(FlawKind::Collision, object, offset);
        self.capture(
            0,
            Capture { node: id, kind: None, read: false, plain: false, start: offset, end: offset, copy: 0 },
        )
        .map(drop)
    }

    /// Any key of the innermost tracked object: the text between its quotes, and where it starts.
    #[inline(never)]
    pub fn key(&mut self, nodes: &[Node], raw: &[u8], offset: usize) -> Result<(), Problem> {
        let Some(object) = nodes.get(usize::from(self.frame().node)) else { return Ok(()) };
        if let Some((id, field)) = object.field(nodes, raw).filter(|_| !raw.contains(&b'\\')) {
            return self.enter_field(object, id, field, offset);
        }
        self.next = NOWHERE;
        self.frame().field = 0;
        let Some(name) = key::unescape(raw) else {
            self.flag_object(FlawKind::KeyNotUnicode, object, offset);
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
        let first = self.frame().first_unknown as usize;
        let keys = self.unknown.get_mut(first..).unwrap_or_default();
        keys.sort_unstable();
        let repeats = keys.array_windows().filter(|[earlier, later]| earlier.0 == later.0);
        if let Some(offset) = repeats.map(|[_, later]| later.1).min() {
            self.flag_object(FlawKind::Collision, object, offset);
        }
        self.unknown.truncate(first);
    }

    #[cold]
    fn settle(&mut self, nodes: &[Node]) {
        let unsettled = self.unsettled;
        for flaw in unsettled.unmet(nodes, Scope::MAX) {
            self.flag(flaw.kind, flaw.scope, flaw.node, flaw.offset);
        }
    }

    #[cold]
    fn wrong_kind(&mut self, id: NodeId, node: &Node, kind: Kind, offset: usize) {
        for &(scope, kinds) in node.kinds.iter().filter(|(_, kinds)| !kinds.contains(kind)) {
            self.flag(FlawKind::WrongKind(kinds), scope, id, offset);
        }
    }

    fn flag_object(&mut self, kind: FlawKind, object: &Node, offset: usize) {
        let id = self.frame().node;
        self.flag(kind, object.defined, id, offset);
    }

    fn flag(&mut self, kind: FlawKind, scope: Scope, node: NodeId, offset: usize) {
        let flagged = if kind.is_ambiguity() { &mut self.ambiguous } else { &mut self.invalid };
        if scope & !*flagged != 0 {
            *flagged |= scope;
            self.flaws.push(Flaw { kind, offset, scope, node });
        }
    }

    /// Returns the capture's number, counted from one.
    #[inline(always)]
    fn capture(&mut self, pin: u8, capture: Capture) -> Result<u32, Problem> {
        let number = self.captures.len() + 1;
        if number > MAX_TRACKED {
            return Err(Problem::TooMuchToTrack);
        }
        self.captures.push(capture);
        if let Some(latest) = self.pins.get_mut(usize::from(pin) % PINS) {
            *latest = number as u32;
        }
        Ok(number as u32)
    }
}
