//! Finds the end of a string and checks what is in it.

use fearless_simd::prelude::*;

use super::block::{Block, Carry, Stops};
use super::error::Problem;
use super::utf8::Utf8;

/// How far into an escape a chunk ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Escape {
    None,
    Backslash,
    Hex { left: u8 },
}

pub(super) enum StringEnd {
    /// The position of the closing quote.
    Quote(usize),
    ChunkEnded(Escape),
    Invalid(usize, Problem),
}

/// The position of the closing quote, if plain ASCII leads to one within `reach` bytes.
#[inline(always)]
pub(super) fn short<S: Simd>(simd: S, chunk: &[u8], from: usize, reach: usize) -> Option<usize> {
    let mut pos = from;
    for _ in 0..reach / S::u8s::LEN {
        let found = stops_in_vector(simd, chunk, pos, Stops::UNCHECKED_UTF8)?;
        if found != 0 {
            pos += found.trailing_zeros() as usize;
            return (chunk.get(pos) == Some(&b'"')).then_some(pos);
        }
        pos += S::u8s::LEN;
    }
    None
}

/// Marks the quotes, backslashes and other bytes that end plain ASCII, in up to 64 bytes from `pos`. A chunk that is
/// shorter than that has no marks.
#[inline(always)]
pub(super) fn stops_in_block<S: Simd>(simd: S, chunk: &[u8], pos: usize) -> u64 {
    let (bytes, overlap) = match (chunk.get(pos..).and_then(<[u8]>::first_chunk), chunk.last_chunk()) {
        (Some(bytes), _) => (bytes, 0),
        (None, Some(bytes)) if pos < chunk.len() => (bytes, pos + 64 - chunk.len()),
        _ => return 0,
    };
    let block = Block::load(simd, bytes);
    (block.stops(Stops::UNCHECKED_UTF8) | block.is(b'\\')) >> overlap
}

/// Scans any string from `pos`, which is `escape` far into an escape. The chunk lies at `offset` in the text.
#[inline(never)]
pub(super) fn any<S: Simd>(
    simd: S,
    chunk: &[u8],
    offset: usize,
    mut pos: usize,
    mut escape: Escape,
    utf8: &mut Utf8,
) -> StringEnd {
    simd.vectorize(
        #[inline(always)]
        || loop {
            while escape != Escape::None {
                let Some(&byte) = chunk.get(pos) else { return StringEnd::ChunkEnded(escape) };
                let Some(next) = escape.after(byte) else { return StringEnd::Invalid(pos, Problem::Escape) };
                escape = next;
                pos += 1;
            }
            pos = skip_plain(simd, chunk, pos, utf8.stops());
            match chunk.get(pos) {
                None => return StringEnd::ChunkEnded(Escape::None),
                Some(b'"') => return StringEnd::Quote(pos),
                Some(b'\\') if chunk.len() - pos < 64 => (pos, escape) = (pos + 1, Escape::Backslash),
                Some(b'\\') => match skip_escapes(simd, chunk, pos, utf8.stops()) {
                    Ok(reached) => (pos, escape) = reached,
                    Err(at) => return StringEnd::Invalid(at, Problem::Escape),
                },
                Some(0x80..) => utf8.check(chunk.get(pos..).unwrap_or_default(), offset + pos),
                Some(_) => return StringEnd::Invalid(pos, Problem::Control),
            }
        },
    )
}

impl Escape {
    /// The state after `byte`, or `None` if it cannot come next.
    pub fn after(self, byte: u8) -> Option<Self> {
        match (self, byte) {
            (Self::None, b'\\') => Some(Self::Backslash),
            (Self::None, _) => Some(Self::None),
            (Self::Backslash, b'u') => Some(Self::Hex { left: 4 }),
            (Self::Backslash, b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't') => Some(Self::None),
            (Self::Hex { left: ..=1 }, _) if byte.is_ascii_hexdigit() => Some(Self::None),
            (Self::Hex { left }, _) if byte.is_ascii_hexdigit() => Some(Self::Hex { left: left - 1 }),
            _ => None,
        }
    }
}

/// Marks the stops and backslashes in one vector from `pos`. Near the end of the chunk it reads the last whole vector
/// instead. `None` at the end, and for a chunk shorter than a vector.
#[inline(always)]
fn stops_in_vector<S: Simd>(simd: S, chunk: &[u8], pos: usize, stops: Stops) -> Option<u64> {
    let (bytes, overlap) = match chunk.get(pos..).and_then(|rest| rest.get(..S::u8s::LEN)) {
        Some(bytes) => (bytes, 0),
        None if pos < chunk.len() => {
            let start = chunk.len().checked_sub(S::u8s::LEN)?;
            (chunk.get(start..)?, pos - start)
        }
        None => return None,
    };
    let bytes = load(simd, bytes);
    Some(((bytes ^ stops.flip).simd_lt(stops.below) | bytes.simd_eq(b'\\'.cast_signed())).to_bitmask() >> overlap)
}

#[inline(always)]
fn load<S: Simd>(simd: S, bytes: &[u8]) -> S::i8s {
    S::i8s::from_bytes(S::u8s::from_slice(simd, bytes))
}

/// The position of the next stop or backslash, or the length of the chunk.
#[inline(always)]
fn skip_plain<S: Simd>(simd: S, chunk: &[u8], mut pos: usize, stops: Stops) -> usize {
    let width = S::u8s::LEN;
    let mut clean_vectors = 0;
    while let Some(found) = stops_in_vector(simd, chunk, pos, stops) {
        if found != 0 {
            return pos + found.trailing_zeros() as usize;
        }
        pos += width;
        clean_vectors += 1;
        if clean_vectors == 4 && pos < chunk.len() {
            // A long run. Step back to an aligned address, because loads that straddle cache lines cost double.
            pos -= (chunk.as_ptr().addr() + pos) % width;
            pos += plain_prefix(simd, chunk.get(pos..).unwrap_or_default(), stops);
        }
    }
    let rest = chunk.get(pos..).unwrap_or_default();
    rest.iter().position(|&byte| byte == b'\\' || stops.matches(byte)).map_or(chunk.len(), |found| pos + found)
}

/// The length of a prefix with no stop or backslash in it, in steps of four vectors.
#[inline(always)]
fn plain_prefix<S: Simd>(simd: S, bytes: &[u8], stops: Stops) -> usize {
    let mut length = 0;
    for group in bytes.chunks_exact(4 * S::u8s::LEN) {
        let mut lowest = S::i8s::splat(simd, i8::MAX);
        let mut backslashes = S::mask8s::splat(simd, false);
        for vector in group.chunks_exact(S::u8s::LEN) {
            let vector = load(simd, vector);
            lowest = lowest.min(vector ^ stops.flip);
            backslashes |= vector.simd_eq(b'\\'.cast_signed());
        }
        if (lowest.simd_lt(stops.below) | backslashes).any_true() {
            break;
        }
        length += group.len();
    }
    length
}

/// Skips whole blocks of text with escapes in it, up to an unescaped stop. The error is an invalid escape's position.
#[inline(always)]
fn skip_escapes<S: Simd>(simd: S, chunk: &[u8], mut pos: usize, stops: Stops) -> Result<(usize, Escape), usize> {
    let mut carry = Carry::default();
    let mut earlier_backslashes = 0;
    for bytes in chunk.get(pos..).unwrap_or_default().as_chunks::<64>().0 {
        let block = Block::load(simd, bytes);
        let backslashes = block.is(b'\\');
        let escapes = block.escapes(backslashes, carry);
        let found = block.stops(stops) & !escapes.escaped | escapes.invalid;
        if found != 0 {
            let first = found.trailing_zeros();
            let at = pos + first as usize;
            return if escapes.invalid >> first & 1 == 0 { Ok((at, Escape::None)) } else { Err(at) };
        }
        carry = escapes.carry;
        pos += 64;
        if backslashes | earlier_backslashes == 0 {
            break;
        }
        earlier_backslashes = backslashes;
    }
    let escape = match carry {
        Carry { escaped: 0, hex: 0 } => Escape::None,
        Carry { hex: 0, .. } => Escape::Backslash,
        Carry { hex, .. } => Escape::Hex { left: hex.count_ones() as u8 },
    };
    Ok((pos, escape))
}
