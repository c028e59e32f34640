//! Validates JSON that nothing is read from, 64 bytes at a time.
//!
//! The grammar is checked on bit masks; only brackets and the words `true`, `false` and `null` are visited one by
//! one. Each block starts just after a comma or a closing bracket and is used up to its last one, so no token ever
//! straddles two blocks. At anything doubtful the skim stops, and the byte-wise scanner decides and names the error.

use fearless_simd::prelude::*;

use super::block::{Block, Carry, Stops};

/// A place just after a comma or a closing bracket.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub pos: usize,
    pub after_comma: bool,
    pub depth: u32,
    /// One bit for each open container, the innermost lowest: set for an object.
    pub objects: u64,
}

/// The depths that the skim may move between.
#[derive(Clone, Copy)]
pub(super) struct Depths {
    pub least: u32,
    pub most: u32,
}

/// Advances over valid JSON for as long as it can. Returns the position before which it is no use to try again.
#[inline(never)]
pub(super) fn skim<S: Simd>(simd: S, chunk: &[u8], place: &mut Place, depths: Depths, stops: Stops) -> usize {
    simd.vectorize(
        #[inline(always)]
        || {
            let mut here = *place;
            let retry_at = loop {
                // Words are read as eight bytes from wherever they start.
                let Some(window) = chunk.get(here.pos..).and_then(<[u8]>::first_chunk::<72>) else { break chunk.len() };
                match skim_block(simd, window, here, depths, stops) {
                    Ok(next) => here = next,
                    Err(doubtful) => break here.pos + doubtful,
                }
            };
            *place = here;
            retry_at
        },
    )
}

/// The error is the number of bytes to leave to the byte-wise scanner.
#[inline(always)]
fn skim_block<S: Simd>(simd: S, window: &[u8; 72], from: Place, depths: Depths, stops: Stops) -> Result<Place, usize> {
    let block = Block::load(simd, window.first_chunk().ok_or(64usize)?);
    let mut quotes = block.is(b'"');
    let mut doubtful = block.stops(stops) & !quotes;
    let mut wrong = 0;
    let backslashes = block.is(b'\\');
    if backslashes != 0 {
        let escapes = block.escapes(backslashes, Carry::default());
        quotes &= !escapes.escaped;
        wrong = escapes.invalid;
    }
    // From an opening quote up to, but without, its closing one.
    let strings = running_parity(quotes);
    let outside = !(strings | quotes);
    let commas = block.is(b',') & outside;
    let closes = block.is_either_case(b'}') & outside;
    let length = 64 - (commas | closes).leading_zeros();
    if length == 0 {
        return Err(0);
    }
    let used = u64::MAX >> (64 - length);
    let opens = block.is_either_case(b'{') & outside;
    let colons = block.is(b':') & outside;
    let mut spaces = block.is(b' ');
    if doubtful != 0 {
        let breaks = block.line_breaks_and_tabs() & outside;
        spaces |= breaks;
        doubtful &= !breaks;
    }
    spaces &= outside;
    let scalars = outside & used & !(spaces | commas | colons | opens | closes);

    let mut to = Place { pos: from.pos + length as usize, after_comma: commas > closes, ..from };
    let in_object = follow_brackets(window, (opens | closes) & used, &mut to, depths)?;

    // The first token after each mark in `ends`; `first` marks the start of the block.
    let next_token = |ends: u64, first: bool| past(ends << 1 | u64::from(first), spaces);
    let after_comma = next_token(commas, from.after_comma);
    let after_colon = next_token(colons, false);
    let after_open = next_token(opens, false);
    let members = after_comma | after_open & !closes;
    // The container that a token stands in is the one that was open at the byte before it.
    let keys = members & (in_object << 1 | from.objects & 1);
    let key_ends = past(keys & strings, strings);
    let value_ends = quotes & !strings & !key_ends | closes | scalars & !(scalars >> 1);

    wrong |= doubtful;
    wrong |= keys & !strings;
    wrong |= (members | after_colon) & (commas | colons | closes);
    wrong |= next_token(key_ends, false) ^ colons;
    wrong |= next_token(value_ends, !from.after_comma) & !(commas | closes);
    if scalars != 0 {
        wrong |= wrong_scalars(block, window, scalars);
    }
    if wrong & used != 0 { Err((wrong & used).trailing_zeros() as usize) } else { Ok(to) }
}

/// Matches each bracket against the open containers, and marks the bytes after which the innermost is an object.
#[inline(always)]
fn follow_brackets(window: &[u8; 72], mut brackets: u64, place: &mut Place, depths: Depths) -> Result<u64, usize> {
    let mut in_object = (place.objects & 1).wrapping_neg();
    while brackets != 0 {
        let at = brackets.trailing_zeros() as usize;
        let bracket = window.get(at).copied().unwrap_or_default();
        // Bit 5 tells braces from square brackets, and bit 1 opening from closing.
        let (is_object, was_object) = (u64::from(bracket >> 5 & 1), place.objects & 1);
        if bracket & 0x02 != 0 {
            if place.depth >= depths.most {
                return Err(at);
            }
            place.depth += 1;
            place.objects = place.objects << 1 | is_object;
        } else {
            if place.depth <= depths.least || is_object != was_object {
                return Err(at);
            }
            place.depth -= 1;
            place.objects >>= 1;
        }
        in_object ^= (was_object ^ place.objects & 1).wrapping_neg() << at;
        brackets &= brackets - 1;
    }
    Ok(in_object)
}

/// Marks something in every run of `scalars` that is neither a number nor a word.
#[inline(always)]
fn wrong_scalars<S: Simd>(block: Block<S>, window: &[u8; 72], scalars: u64) -> u64 {
    let starts = scalars & !(scalars << 1);
    // Left to see where this mask comes from, LLVM does the shifts below on 64 one-bit lanes, at thrice the cost.
    let digits = core::hint::black_box(block.digits());
    let minuses = block.is(b'-');

    let integers = starts & digits | (starts & minuses) << 1;
    let mut wrong = integers & !digits | (integers & block.is(b'0')) << 1 & digits;
    let integer_ends = past(integers, digits);
    let points = integer_ends & block.is(b'.');
    wrong |= points << 1 & !digits;
    let leftovers = (integer_ends & !points | past(points << 1, digits)) & scalars;
    if leftovers != 0 {
        let signs = leftovers << 1 & (minuses | block.is(b'+'));
        let exponents = leftovers << 1 & !signs | signs << 1;
        wrong |= leftovers & !block.is_either_case(b'e') | exponents & !digits | past(exponents, digits) & scalars;
    }

    let mut words = starts & !(digits | minuses);
    while words != 0 {
        let at = words.trailing_zeros();
        let bytes = window.get(at as usize..).and_then(<[u8]>::first_chunk).copied().unwrap_or_default();
        let length = (scalars >> at).trailing_ones().min(7);
        let word = u64::from_le_bytes(bytes) & !(u64::MAX << (8 * length));
        let known = [b"true\0\0\0\0", b"false\0\0\0", b"null\0\0\0\0"].map(|known| u64::from_le_bytes(*known) == word);
        wrong |= u64::from(!(known[0] | known[1] | known[2])) << at;
        words &= words - 1;
    }
    wrong
}

/// Moves each mark past the run that it stands in, by letting an addition carry through the run.
#[inline(always)]
fn past(marks: u64, runs: u64) -> u64 {
    marks.wrapping_add(runs) & !runs
}

/// Sets each bit that has an odd number of set bits at or below it.
#[inline(always)]
fn running_parity(mut bits: u64) -> u64 {
    for shift in [1, 2, 4, 8, 16, 32] {
        bits ^= bits << shift;
    }
    bits
}
