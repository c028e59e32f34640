//! The grammar of RFC 8259 as a state machine that can stop after any byte and go on with the next chunk.

use alloc::vec::Vec;

use fearless_simd::{Level, Simd, dispatch};

use super::document::{Copies, Document};
use super::error::{Expected, Problem, ScanError};
use super::meter::Meter;
use super::number::{Number, NumberEnd};
use super::schema::{Kind, NOWHERE, Node, Schema};
use super::skim::{self, Depths, Place};
use super::string::{self, Escape, StringEnd};
use super::tracker::Tracker;
use super::utf8::Utf8;

const BOM: &[u8] = "\u{feff}".as_bytes();
/// How far a plain string is followed in line: far enough for a key or an ID, and for the text of a short message.
const NAME: usize = 64;
const SENTENCES: usize = 384;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub depth: u32,
    /// The most text that is copied out of chunks: captured values, and a key that straddles two.
    pub copied_bytes: usize,
    pub values: Option<u32>,
    pub key_chars: Option<u32>,
    pub string_chars: Option<u32>,
}

impl Limits {
    pub const fn new(depth: u32, copied_bytes: usize) -> Self {
        Self { depth, copied_bytes, values: None, key_chars: None, string_chars: None }
    }
}

/// What may come next, between tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Next {
    Key,
    KeyOrClose,
    Colon,
    Value,
    ValueOrClose,
    CommaOrClose,
}

/// A token that a chunk ended in.
#[derive(Clone, Copy, Debug)]
enum Token {
    None,
    Key(Escape),
    String(Escape),
    Number(Number),
    /// The bytes that are still to come.
    Word(&'static [u8]),
    Bom(&'static [u8]),
}

/// Scans one JSON text: either whole, with [`scan`](Self::scan), or in chunks, with [`feed`](Self::feed).
#[derive(Debug)]
pub(crate) struct Scanner {
    level: Level,
    max_depth: u32,
    max_copied: usize,
    meter: Option<Meter>,
    /// Where the current chunk lies in the text.
    offset: usize,
    next: Next,
    token: Token,
    token_start: usize,
    depth: u32,
    /// One bit for each of the innermost open containers, set for an object. Whole groups of 64 move to `outer`.
    objects: u64,
    outer: Vec<u64>,
    utf8: Utf8,
    tracker: Tracker,
    split_key: Vec<u8>,
    copies: Copies,
    error: Option<ScanError>,
}

/// Why the machine stopped before a token's end.
enum Pause {
    ChunkEnded,
    Failed(ScanError),
}

impl Scanner {
    #[inline(always)]
    pub fn new(limits: &Limits) -> Self {
        Self::at_level(limits, Level::try_detect().unwrap_or(Level::baseline()))
    }

    #[inline(always)]
    pub(super) fn at_level(limits: &Limits, level: Level) -> Self {
        Self {
            level,
            max_depth: limits.depth,
            max_copied: limits.copied_bytes,
            meter: Meter::new(limits.values, limits.key_chars, limits.string_chars),
            offset: 0,
            next: Next::Value,
            token: Token::None,
            token_start: 0,
            depth: 0,
            objects: 0,
            outer: Vec::new(),
            utf8: Utf8::default(),
            tracker: Tracker::new(),
            split_key: Vec::new(),
            copies: Copies::default(),
            error: None,
        }
    }

    /// Scans a whole text without copying any of it. After an error the document has what came before it.
    #[inline(always)]
    pub fn scan<'s, 't, R>(
        &'s mut self,
        schema: &'s Schema<R>,
        text: &'t [u8],
    ) -> (Document<'s, 't, R>, Result<(), ScanError>) {
        self.advance(&schema.nodes, text);
        let result = self.finish();
        (Document { schema, tracker: &self.tracker, text, copied: false }, result)
    }

    /// Scans the next chunk. After an error, further chunks are ignored and the error stays.
    pub fn feed<R>(&mut self, schema: &Schema<R>, chunk: &[u8]) -> Result<(), ScanError> {
        if self.error.is_none() {
            let offset = self.offset;
            self.advance(&schema.nodes, chunk);
            self.copies.keep(&mut self.tracker.captures, chunk, offset);
            if self.copies.text.len() + self.split_key.len() > self.max_copied {
                self.error.get_or_insert(ScanError { problem: Problem::TooMuchToTrack, offset });
            }
        }
        self.error.map_or(Ok(()), Err)
    }

    /// Ends a text that was fed in chunks.
    #[inline]
    pub fn finish(&mut self) -> Result<(), ScanError> {
        if let Some(error) = self.error {
            return Err(error);
        }
        match self.token {
            Token::None if self.depth == 0 && self.next == Next::CommaOrClose => Ok(()),
            Token::Number(number) if self.depth == 0 && number.is_complete() => {
                self.tracker.end(self.offset, false);
                Ok(())
            }
            _ => Err(ScanError { problem: Problem::Truncated, offset: self.offset }),
        }
    }

    /// What the chunks so far have shown.
    pub fn document<'s, R>(&'s self, schema: &'s Schema<R>) -> Document<'s, 's, R> {
        Document { schema, tracker: &self.tracker, text: &self.copies.text, copied: true }
    }

    fn advance(&mut self, nodes: &[Node], chunk: &[u8]) {
        self.utf8.begin_chunk(chunk, self.offset);
        // The counting limits are rare, so they get a machine of their own and cost the usual one nothing.
        let Err(pause) = match self.meter {
            None => dispatch!(self.level, simd => self.run::<_, false>(simd, nodes, chunk)),
            Some(_) => dispatch!(Level::baseline(), simd => self.run::<_, true>(simd, nodes, chunk)),
        };
        self.offset = self.offset.saturating_add(chunk.len());
        if let Pause::Failed(error) = pause {
            self.error = Some(error);
        }
        if let Some(offset) = self.utf8.invalid_at {
            self.fail_utf8(offset);
        }
    }

    /// Takes back what was found beyond invalid UTF-8, so that the result does not depend on the chunk's length.
    #[cold]
    fn fail_utf8(&mut self, offset: usize) {
        if self.error.is_none_or(|error| error.offset > offset) {
            self.error = Some(ScanError { problem: Problem::Utf8, offset });
            for capture in self.tracker.captures.iter_mut().filter(|capture| capture.end > offset) {
                (capture.node, capture.kind) = (NOWHERE, None);
            }
        }
    }

    /// The states follow each other in the order of a member of an object, so the common path has no jump table.
    #[inline(always)]
    fn run<S: Simd, const METERED: bool>(
        &mut self,
        simd: S,
        nodes: &[Node],
        chunk: &[u8],
    ) -> Result<core::convert::Infallible, Pause> {
        let mut pos = 0;
        if self.offset == 0 && chunk.first() == BOM.first() {
            self.token = Token::Bom(BOM);
        }
        if !matches!(self.token, Token::None) {
            pos = self.resume(simd, nodes, chunk)?;
        }
        let mut next = self.next;
        let mut skim_from = 0;
        loop {
            if !METERED && matches!(next, Next::Key | Next::KeyOrClose) && self.depth == self.tracker.depth {
                (pos, next) = self.plain_members(simd, nodes, chunk, pos, next);
            }
            if matches!(next, Next::Key | Next::KeyOrClose) {
                match self.peek(chunk, &mut pos, next)? {
                    b'"' => (pos, next) = (self.key::<_, METERED>(simd, nodes, chunk, pos)?, Next::Colon),
                    b'}' if next == Next::KeyOrClose => {
                        (pos, next) = (self.close(nodes, pos, true), Next::CommaOrClose)
                    }
                    found => return Err(self.unexpected(Expected::Key, found, pos)),
                }
            }
            if next == Next::Colon {
                match self.peek(chunk, &mut pos, next)? {
                    b':' => (pos, next) = (pos + 1, Next::Value),
                    found => return Err(self.unexpected(Expected::Colon, found, pos)),
                }
            }
            if matches!(next, Next::Value | Next::ValueOrClose) {
                let first = self.peek(chunk, &mut pos, next)?;
                if METERED
                    && first != b']'
                    && let Some(meter) = &mut self.meter
                {
                    meter.count_value().map_err(|problem| self.failed(problem, pos))?;
                }
                pos = match first {
                    b'"' => self.string::<_, METERED>(simd, nodes, chunk, pos)?,
                    b'{' => {
                        (pos, next) = (self.open(nodes, Kind::Object, pos)?, Next::KeyOrClose);
                        continue;
                    }
                    b'[' => {
                        (pos, next) = (self.open(nodes, Kind::Array, pos)?, Next::ValueOrClose);
                        continue;
                    }
                    b']' if next == Next::ValueOrClose => self.close(nodes, pos, true),
                    first => self.scalar(nodes, chunk, pos, first)?,
                };
            }
            loop {
                let in_object = self.objects & 1 == 1;
                match self.peek(chunk, &mut pos, Next::CommaOrClose)? {
                    found if self.depth == 0 => return Err(self.unexpected(Expected::End, found, pos)),
                    b',' => pos += 1,
                    found if found == if in_object { b'}' } else { b']' } => {
                        pos = self.close(nodes, pos, false);
                        continue;
                    }
                    found if in_object => return Err(self.unexpected(Expected::ObjectGoesOn, found, pos)),
                    found => return Err(self.unexpected(Expected::ArrayGoesOn, found, pos)),
                }
                if !METERED && self.depth > self.tracker.depth && pos >= skim_from && self.depth < 64 {
                    let mut place = Place { pos, after_comma: true, depth: self.depth, objects: self.objects };
                    let depths = Depths { least: self.tracker.depth + 1, most: self.max_depth.min(63) };
                    skim_from = skim::skim(simd, chunk, &mut place, depths, self.utf8.stops());
                    (pos, self.depth, self.objects) = (place.pos, place.depth, place.objects);
                    if !place.after_comma {
                        continue;
                    }
                }
                break;
            }
            next = if self.objects & 1 == 1 { Next::Key } else { Next::Value };
        }
    }

    /// Runs through members of the commonest sort, a known key and a short plain string, and stops at anything else.
    #[inline(always)]
    fn plain_members<S: Simd>(
        &mut self,
        simd: S,
        nodes: &[Node],
        chunk: &[u8],
        mut pos: usize,
        mut next: Next,
    ) -> (usize, Next) {
        loop {
            let Some(key) = after_quote(chunk, pos) else { return (pos, next) };
            let Some(field) = self.tracker.known_key(nodes, chunk.get(key..).unwrap_or_default()) else {
                return (pos, next);
            };
            // The key's end, the value's start and the value's end are the next three stops. Taking them from one mask
            // lets the CPU go on to the next member while it still looks up this key.
            let stops = string::stops_in_block(simd, chunk, key);
            pos = key + if stops == 0 { field.spelling.len } else { stops.trailing_zeros() as usize + 2 };
            let Some(start) = after_quote(chunk, pos) else { return (pos, Next::Value) };
            let end = match without_lowest(without_lowest(stops)) {
                0 => string::short(simd, chunk, start, SENTENCES),
                rest => Some(key + rest.trailing_zeros() as usize).filter(|&end| chunk.get(end) == Some(&b'"')),
            };
            match end {
                Some(end)
                    if end > start
                        && self.tracker.plain_string(field, self.offset + start - 1, self.offset + end + 1) =>
                {
                    pos = end + 1;
                }
                _ => return (pos, Next::Value),
            }
            if chunk.get(pos) != Some(&b',') {
                return (pos, Next::CommaOrClose);
            }
            (pos, next) = (pos + 1, Next::Key);
        }
    }

    /// Finishes the token that the last chunk ended in, and returns the position after it.
    #[inline(never)]
    fn resume<S: Simd>(&mut self, simd: S, nodes: &[Node], chunk: &[u8]) -> Result<usize, Pause> {
        let (end, next) = match core::mem::replace(&mut self.token, Token::None) {
            Token::None => (0, self.next),
            Token::Bom(rest) => (self.word(chunk, 0, rest, Token::Bom)?, Next::Value),
            Token::Key(escape) => (self.rest_of_key(simd, nodes, chunk, 0, escape)?, Next::Colon),
            Token::String(escape) => (self.rest_of_string(simd, chunk, 0, escape)?, Next::CommaOrClose),
            Token::Number(number) => {
                let end = self.number(chunk, 0, number)?;
                (self.end_value(end, false), Next::CommaOrClose)
            }
            Token::Word(rest) => {
                let end = self.word(chunk, 0, rest, Token::Word)?;
                (self.end_value(end, false), Next::CommaOrClose)
            }
        };
        self.next = next;
        Ok(end)
    }

    /// Skips white space and returns the byte after it.
    #[inline(always)]
    fn peek(&mut self, chunk: &[u8], pos: &mut usize, next: Next) -> Result<u8, Pause> {
        loop {
            let Some(&byte) = chunk.get(*pos) else {
                self.next = next;
                return Err(Pause::ChunkEnded);
            };
            if byte > b' ' || !matches!(byte, b' ' | b'\n' | b'\r' | b'\t') {
                return Ok(byte);
            }
            *pos += 1;
        }
    }

    #[inline(always)]
    fn key<S: Simd, const METERED: bool>(
        &mut self,
        simd: S,
        nodes: &[Node],
        chunk: &[u8],
        quote: usize,
    ) -> Result<usize, Pause> {
        let start = quote + 1;
        let Some(end) = string::short(simd, chunk, start, NAME).filter(|_| !METERED) else {
            self.token_start = self.offset + quote;
            return self.rest_of_key(simd, nodes, chunk, start, Escape::None);
        };
        if self.depth == self.tracker.depth {
            let raw = chunk.get(start..end).unwrap_or_default();
            self.tracker.key(nodes, raw, self.offset + quote).map_err(|problem| self.failed(problem, quote))?;
        }
        Ok(end + 1)
    }

    #[inline(never)]
    fn rest_of_key<S: Simd>(
        &mut self,
        simd: S,
        nodes: &[Node],
        chunk: &[u8],
        from: usize,
        escape: Escape,
    ) -> Result<usize, Pause> {
        let end = self.text(simd, chunk, from, escape, true);
        if self.depth == self.tracker.depth {
            let piece = chunk.get(from..*end.as_ref().unwrap_or(&chunk.len()));
            self.split_key.extend_from_slice(piece.unwrap_or_default());
            if end.is_ok() {
                let offset = self.token_start;
                let tracked = self.tracker.key(nodes, &self.split_key, offset);
                tracked.map_err(|problem| Pause::Failed(ScanError { problem, offset }))?;
                self.split_key.clear();
            }
        }
        Ok(end? + 1)
    }

    #[inline(always)]
    fn string<S: Simd, const METERED: bool>(
        &mut self,
        simd: S,
        nodes: &[Node],
        chunk: &[u8],
        quote: usize,
    ) -> Result<usize, Pause> {
        self.begin_value(nodes, Kind::String, quote)?;
        let start = quote + 1;
        let Some(end) = string::short(simd, chunk, start, NAME).filter(|_| !METERED) else {
            self.token_start = self.offset + quote;
            return self.rest_of_string(simd, chunk, start, Escape::None);
        };
        Ok(self.end_value(end + 1, end == start))
    }

    #[inline(never)]
    fn rest_of_string<S: Simd>(&mut self, simd: S, chunk: &[u8], from: usize, escape: Escape) -> Result<usize, Pause> {
        let end = self.text(simd, chunk, from, escape, false)?;
        Ok(self.end_value(end + 1, self.offset + end == self.token_start + 1))
    }

    /// Scans the inside of a string or key, and returns the position of its closing quote.
    #[inline(always)]
    fn text<S: Simd>(
        &mut self,
        simd: S,
        chunk: &[u8],
        from: usize,
        escape: Escape,
        is_key: bool,
    ) -> Result<usize, Pause> {
        let quote = match string::any(simd, chunk, self.offset, from, escape, &mut self.utf8) {
            StringEnd::Quote(quote) => Some(quote),
            StringEnd::Invalid(pos, problem) => return Err(self.failed(problem, pos)),
            StringEnd::ChunkEnded(escape) => {
                self.token = if is_key { Token::Key(escape) } else { Token::String(escape) };
                None
            }
        };
        if let Some(meter) = &mut self.meter {
            let end = quote.unwrap_or(chunk.len());
            let counted = meter.count_text(chunk.get(from..end).unwrap_or_default(), is_key, quote.is_some());
            counted.map_err(|problem| self.failed(problem, end))?;
        }
        quote.ok_or(Pause::ChunkEnded)
    }

    /// A number, `true`, `false` or `null`.
    #[inline(always)]
    fn scalar(&mut self, nodes: &[Node], chunk: &[u8], pos: usize, first: u8) -> Result<usize, Pause> {
        let (kind, word): (_, &[u8]) = match first {
            b'-' | b'0'..=b'9' => (Kind::Number, b""),
            b't' => (Kind::Bool, b"true"),
            b'f' => (Kind::Bool, b"false"),
            b'n' => (Kind::Null, b"null"),
            found => return Err(self.unexpected(Expected::Value, found, pos)),
        };
        self.begin_value(nodes, kind, pos)?;
        let end = match kind {
            Kind::Number => self.number(chunk, pos, Number::Nothing)?,
            _ => self.word(chunk, pos, word, Token::Word)?,
        };
        Ok(self.end_value(end, false))
    }

    #[inline(always)]
    fn number(&mut self, chunk: &[u8], pos: usize, so_far: Number) -> Result<usize, Pause> {
        match so_far.scan(chunk, pos) {
            NumberEnd::Before(end) => Ok(end),
            NumberEnd::Invalid(pos) => Err(self.failed(Problem::Number, pos)),
            NumberEnd::ChunkEnded(number) => {
                self.token = Token::Number(number);
                Err(Pause::ChunkEnded)
            }
        }
    }

    #[inline(always)]
    fn word(
        &mut self,
        chunk: &[u8],
        mut pos: usize,
        mut rest: &'static [u8],
        unfinished: fn(&'static [u8]) -> Token,
    ) -> Result<usize, Pause> {
        while let Some((&expected, after)) = rest.split_first() {
            match chunk.get(pos) {
                Some(&found) if found == expected => (pos, rest) = (pos + 1, after),
                Some(&found) if expected.is_ascii() => return Err(self.unexpected(Expected::Word, found, pos)),
                Some(&found) => return Err(self.unexpected(Expected::Value, found, pos)),
                None => {
                    self.token = unfinished(rest);
                    return Err(Pause::ChunkEnded);
                }
            }
        }
        Ok(pos)
    }

    #[inline(always)]
    fn open(&mut self, nodes: &[Node], kind: Kind, pos: usize) -> Result<usize, Pause> {
        if self.depth >= self.max_depth {
            return Err(self.failed(Problem::TooDeep(self.max_depth), pos));
        }
        self.begin_value(nodes, kind, pos)?;
        self.tracker.root.get_or_insert(kind);
        self.depth += 1;
        if self.depth.is_multiple_of(64) {
            self.outer.push(self.objects);
        }
        self.objects = self.objects << 1 | u64::from(kind == Kind::Object);
        Ok(pos + 1)
    }

    #[inline(always)]
    fn close(&mut self, nodes: &[Node], pos: usize, empty: bool) -> usize {
        let is_object = self.objects & 1 == 1;
        if self.depth == self.tracker.depth {
            self.tracker.leave(nodes, is_object);
        }
        self.objects >>= 1;
        if self.depth.is_multiple_of(64) {
            self.objects = self.outer.pop().unwrap_or_default();
        }
        self.depth -= 1;
        self.end_value(pos + 1, empty && !is_object)
    }

    #[inline(always)]
    fn begin_value(&mut self, nodes: &[Node], kind: Kind, pos: usize) -> Result<(), Pause> {
        if self.tracker.next != NOWHERE {
            self.tracker.begin(nodes, kind, self.offset + pos).map_err(|problem| self.failed(problem, pos))?;
        }
        Ok(())
    }

    /// Returns `end`, the position after the value.
    #[inline(always)]
    fn end_value(&mut self, end: usize, empty: bool) -> usize {
        if self.depth == self.tracker.depth {
            self.tracker.end(self.offset + end, empty);
        }
        end
    }

    #[cold]
    fn unexpected(&self, expected: Expected, found: u8, pos: usize) -> Pause {
        self.failed(Problem::Unexpected { expected, found }, pos)
    }

    #[cold]
    fn failed(&self, problem: Problem, pos: usize) -> Pause {
        Pause::Failed(ScanError { problem, offset: self.offset + pos })
    }
}

/// The position after a quote that is at `pos`, or one space further as Python writes JSON.
#[inline(always)]
fn after_quote(chunk: &[u8], pos: usize) -> Option<usize> {
    match *chunk.get(pos)? {
        b'"' => Some(pos + 1),
        b' ' if chunk.get(pos + 1) == Some(&b'"') => Some(pos + 2),
        _ => None,
    }
}

#[inline(always)]
fn without_lowest(bits: u64) -> u64 {
    bits & bits.wrapping_sub(1)
}
