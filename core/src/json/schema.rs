//! The paths that a scan checks and reads, compiled into a trie.
//!
//! `params` may come before `method`, so one schema covers every operation at once. Each rule carries a [`Scope`],
//! and what the scan found is judged afterwards, in the scope that the method turned out to select.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use super::key::{self, Spelling};
use super::path::{Path, Segment};

/// A set of cases, one bit each. The protocol's table assigns the bits.
pub(crate) type Scope = u64;
pub(crate) const ANY_SCOPE: Scope = u64::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Kind {
    Null = 1,
    Bool = 2,
    Number = 4,
    String = 8,
    Array = 16,
    Object = 32,
}

/// The kinds that a value may have. A field may also be `null`, which means that it is unset; an item may not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Kinds(u8);

impl Kinds {
    pub const ANY: Self = Self(u8::MAX);
    pub const BOOL: Self = Self::only(Kind::Bool);
    pub const NUMBER: Self = Self::only(Kind::Number);
    pub const STRING: Self = Self::only(Kind::String);
    pub const ARRAY: Self = Self::only(Kind::Array);
    pub const OBJECT: Self = Self::only(Kind::Object);
    pub const NUMBER_OR_STRING: Self = Self(Self::NUMBER.0 | Self::STRING.0);

    const fn only(kind: Kind) -> Self {
        Self(kind as u8 | Kind::Null as u8)
    }

    #[inline(always)]
    pub(super) fn contains(self, kind: Kind) -> bool {
        self.0 & kind as u8 != 0
    }
}

impl fmt::Display for Kinds {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = [
            (Kind::Bool, "a boolean"),
            (Kind::Number, "a number"),
            (Kind::String, "a string"),
            (Kind::Array, "an array"),
            (Kind::Object, "an object"),
        ];
        let names: Vec<&str> = names.iter().filter(|(kind, _)| self.contains(*kind)).map(|&(_, name)| name).collect();
        out.write_str(&names.join(" or "))
    }
}

/// What an object demands of a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Need {
    Optional,
    /// There, and not `null`.
    Present,
    /// There, and neither `null` nor empty. ProtoJSON cannot tell an empty value from an absent one.
    Filled,
    /// At most one of the object's `Exclusive` fields is present.
    Exclusive,
}

pub(super) type NodeId = u16;
/// Stands for every value that lies on no path.
pub(super) const NOWHERE: NodeId = 0;
pub(super) const ROOT: NodeId = 1;

/// The most containers that a path can lead through.
pub(super) const MAX_PATH: usize = 12;
/// How many captures can be pinned, counting the place that all others go to.
pub(super) const PINS: usize = 8;

/// A path that the tracker has no room for.
#[derive(Debug, thiserror::Error)]
#[error("a path can be at most 12 keys long, and an object can have at most 32 fields read from it")]
pub(crate) struct PathTooLarge;

/// `R` says what a captured value is for.
#[derive(Debug)]
pub(crate) struct Schema<R> {
    pub(super) nodes: Vec<Node>,
    pub(super) roles: Vec<Vec<(Scope, R)>>,
}

#[derive(Debug)]
pub(super) struct Node {
    /// The kinds that every scope accepts.
    pub accepts: Kinds,
    pub captured: bool,
    /// Whether a capture needs the value's text, and not just its kind and place.
    pub read: bool,
    pub item: NodeId,
    /// The next field of the parent in the same bucket.
    pub next: NodeId,
    pub bit: u32,
    /// Where its latest capture is noted, for a judge that wants it without a search.
    pub pin: u8,
    /// Where its captures have a role.
    pub captured_in: Scope,
    pub spelling: Spelling,
    /// Every field that some scope needs, and every one that excludes others.
    pub needed: u32,
    pub exclusive: u32,
    pub name: Box<str>,
    pub buckets: [NodeId; 32],
    pub fields: Vec<NodeId>,
    pub demands: Vec<Demand>,
    pub parent: NodeId,
    pub folded: Box<str>,
    pub alias: Option<Box<str>>,
    pub kinds: Vec<(Scope, Kinds)>,
    /// Where the protocol defines this object, so that its keys must not collide. Elsewhere it is the user's own.
    pub defined: Scope,
    /// Where we act on this value or on something in it, so that it must be spelt exactly.
    pub acted_on: Scope,
}

#[derive(Debug)]
pub(super) struct Demand {
    pub scope: Scope,
    pub need: Need,
    pub fields: u32,
}

impl<R: Copy + PartialEq> Schema<R> {
    pub fn new() -> Self {
        let mut schema = Self { nodes: Vec::new(), roles: Vec::new() };
        schema.push(Node::new(NOWHERE, ""));
        schema.push(Node::new(NOWHERE, ""));
        schema
    }

    /// Adds a field that the protocol defines in `scope`. With a `role` its value is captured.
    pub fn define(
        &mut self,
        scope: Scope,
        path: &Path,
        kinds: Kinds,
        need: Need,
        role: Option<R>,
    ) -> Result<(), PathTooLarge> {
        let id = self.descend(path)?;
        let Some(node) = self.node_mut(id) else { return Ok(()) };
        let kinds = if node.bit == 0 { Kinds(kinds.0 & !(Kind::Null as u8)) } else { kinds };
        node.kinds.push((scope, kinds));
        node.accepts.0 &= kinds.0;
        let snake = key::snake_case(&node.name);
        node.alias = node.alias.take().or((*snake != *node.name).then(|| snake.into()));
        let (parent, bit) = (node.parent, node.bit);
        if let Some(object) = self.node_mut(parent).filter(|_| bit != 0) {
            object.defined |= scope;
            object.demand(scope, need, bit);
        }
        if let Some(role) = role {
            self.capture(id, scope, role, true);
            self.act_on(id, scope);
        }
        Ok(())
    }

    /// Notes the kind and place of the value at `path`, but not its text.
    pub fn mark(&mut self, scope: Scope, path: &Path, role: R) -> Result<(), PathTooLarge> {
        let id = self.descend(path)?;
        self.capture(id, scope, role, false);
        self.act_on(id, scope);
        Ok(())
    }

    /// Gives the field at `path` a second name, in place of its snake_case one.
    pub fn alias(&mut self, path: &Path, alias: &str) -> Result<(), PathTooLarge> {
        let id = self.descend(path)?;
        if let Some(node) = self.node_mut(id) {
            node.alias = Some(alias.into());
        }
        Ok(())
    }

    /// Makes the latest capture at `path` available as [`Document::pinned`](super::Document::pinned), for a `pin` from
    /// 1 to 7.
    pub fn pin(&mut self, path: &Path, pin: u8) -> Result<(), PathTooLarge> {
        let id = self.descend(path)?;
        if let Some(node) = self.node_mut(id) {
            node.pin = pin;
        }
        Ok(())
    }

    /// Captures the value at `path` without making any demand on it.
    pub fn extract(&mut self, scope: Scope, path: &Path, role: R) -> Result<(), PathTooLarge> {
        let id = self.descend(path)?;
        self.capture(id, scope, role, true);
        Ok(())
    }

    fn act_on(&mut self, mut id: NodeId, scope: Scope) {
        while let Some(node) = self.node_mut(id) {
            node.acted_on |= scope;
            id = node.parent;
        }
    }

    fn capture(&mut self, id: NodeId, scope: Scope, role: R, read: bool) {
        if let (Some(node), Some(roles)) = (self.nodes.get_mut(usize::from(id)), self.roles.get_mut(usize::from(id))) {
            node.captured = true;
            node.read |= read;
            node.captured_in |= scope;
            match roles.iter_mut().find(|(_, known)| *known == role) {
                Some((known_scope, _)) => *known_scope |= scope,
                None => roles.push((scope, role)),
            }
        }
    }

    /// Finds the node at `path`, adding what is missing.
    fn descend(&mut self, path: &Path) -> Result<NodeId, PathTooLarge> {
        if path.0.len() > MAX_PATH {
            return Err(PathTooLarge);
        }
        path.0.iter().try_fold(ROOT, |parent, segment| {
            let fresh = NodeId::try_from(self.nodes.len()).map_err(|_| PathTooLarge)?;
            let existing = self.nodes.get(usize::from(parent)).map_or(NOWHERE, |node| match segment {
                Segment::Key(name) => node.field(&self.nodes, name.as_bytes()).map_or(NOWHERE, |(id, _)| id),
                Segment::EveryItem => node.item,
            });
            let Some(node) = self.node_mut(parent).filter(|_| existing == NOWHERE) else { return Ok(existing) };
            let child = match segment {
                Segment::Key(name) => node.add_field(parent, fresh, name)?,
                Segment::EveryItem => {
                    node.item = fresh;
                    Node::new(parent, "")
                }
            };
            self.push(child);
            Ok(fresh)
        })
    }

    fn push(&mut self, node: Node) {
        self.nodes.push(node);
        self.roles.push(Vec::new());
    }

    fn node_mut(&mut self, id: NodeId) -> Option<&mut Node> {
        self.nodes.get_mut(usize::from(id)).filter(|_| id != NOWHERE)
    }
}

impl Node {
    fn new(parent: NodeId, name: &str) -> Self {
        Self {
            accepts: Kinds::ANY,
            captured: false,
            read: false,
            item: NOWHERE,
            next: NOWHERE,
            bit: 0,
            pin: 0,
            captured_in: 0,
            spelling: Spelling::new(name),
            needed: 0,
            exclusive: 0,
            name: name.into(),
            buckets: [NOWHERE; 32],
            fields: Vec::new(),
            demands: Vec::new(),
            parent,
            folded: key::folded(name).into(),
            alias: None,
            kinds: Vec::new(),
            defined: 0,
            acted_on: 0,
        }
    }

    /// The field with exactly this name.
    pub fn field<'n>(&self, nodes: &'n [Node], name: &[u8]) -> Option<(NodeId, &'n Node)> {
        self.find(nodes, bucket(name), |field| field.name.as_bytes() == name)
    }

    /// The field whose name, closing quote and colon are at the start of `text`.
    #[inline(always)]
    pub fn field_at<'n>(&self, nodes: &'n [Node], text: &[u8]) -> Option<(NodeId, &'n Node)> {
        let head = text.first_chunk::<16>()?;
        self.find(
            nodes,
            bucket(head),
            #[inline(always)]
            |field| field.spelling.starts(head, text),
        )
    }

    #[inline(always)]
    fn find<'n>(&self, nodes: &'n [Node], bucket: usize, is_it: impl Fn(&Node) -> bool) -> Option<(NodeId, &'n Node)> {
        let mut id = *self.buckets.get(bucket)?;
        while id != NOWHERE {
            let field = nodes.get(usize::from(id))?;
            if is_it(field) {
                return Some((id, field));
            }
            id = field.next;
        }
        None
    }

    fn add_field(&mut self, own_id: NodeId, id: NodeId, name: &str) -> Result<Node, PathTooLarge> {
        let bit = 1u32.checked_shl(self.fields.len() as u32).ok_or(PathTooLarge)?;
        self.fields.push(id);
        let next = self.buckets.get_mut(bucket(name.as_bytes())).map_or(NOWHERE, |head| core::mem::replace(head, id));
        Ok(Node { bit, next, ..Node::new(own_id, name) })
    }

    fn demand(&mut self, scope: Scope, need: Need, bit: u32) {
        match need {
            Need::Optional => return,
            Need::Exclusive => self.exclusive |= bit,
            Need::Present | Need::Filled => self.needed |= bit,
        }
        let merges = |demand: &&mut Demand| {
            demand.need == need && (demand.scope == scope || demand.fields == bit && need != Need::Exclusive)
        };
        match self.demands.iter_mut().find(merges) {
            Some(demand) => (demand.scope, demand.fields) = (demand.scope | scope, demand.fields | bit),
            None => self.demands.push(Demand { scope, need, fields: bit }),
        }
    }
}

/// Takes only the first two bytes of a name as it is written, so that it needs no search for the name's end.
#[inline(always)]
fn bucket(name: &[u8]) -> usize {
    let byte = |index: usize| usize::from(name.get(index).copied().unwrap_or(b'"'));
    (byte(0) + 3 * byte(1)) % 32
}

/// The path of a node, as users write it.
pub(super) fn path_of(nodes: &[Node], id: NodeId) -> String {
    let mut path = String::new();
    let mut id = id;
    while let Some(node) = nodes.get(usize::from(id)).filter(|_| id > ROOT) {
        match node.bit {
            0 => path.insert_str(0, "[]"),
            _ if node.parent == ROOT => path.insert_str(0, &node.name),
            _ => path = [".", &node.name, &path].concat(),
        }
        id = node.parent;
    }
    path
}
