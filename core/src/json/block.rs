//! Bit masks over 64 bytes of input. Bit `n` stands for byte `n`, so `<< 1` moves a mark to the next byte.

use fearless_simd::prelude::*;
use fearless_simd::{i8x64, mask8x64, u8x64};

/// Which bytes end a run of plain string text, backslashes aside: quotes, control characters and, until the chunk's
/// UTF-8 has been checked, everything outside ASCII.
///
/// One signed comparison finds all three. Flipping bit 1 moves `"` next to the control characters, and bytes outside
/// ASCII are negative unless the sign is flipped too.
#[derive(Clone, Copy)]
pub(super) struct Stops {
    pub flip: i8,
    pub below: i8,
}

impl Stops {
    pub const UNCHECKED_UTF8: Self = Self { flip: 0x02, below: 0x21 };
    pub const CHECKED_UTF8: Self = Self { flip: 0x02 | i8::MIN, below: 0x21 | i8::MIN };

    pub fn matches(self, byte: u8) -> bool {
        byte.cast_signed() ^ self.flip < self.below
    }
}

/// What an escape at the end of one block demands of the next.
#[derive(Clone, Copy, Default)]
pub(super) struct Carry {
    pub escaped: u64,
    pub hex: u64,
}

pub(super) struct Escapes {
    /// Bytes that directly follow an escaping backslash.
    pub escaped: u64,
    pub invalid: u64,
    pub carry: Carry,
}

#[derive(Clone, Copy)]
pub(super) struct Block<S: Simd>(u8x64<S>);

impl<S: Simd> Block<S> {
    #[inline(always)]
    pub fn load(simd: S, bytes: &[u8; 64]) -> Self {
        Self(u8x64::load_array_ref(simd, bytes))
    }

    #[inline(always)]
    pub fn is(self, byte: u8) -> u64 {
        self.0.simd_eq(byte).to_bitmask()
    }

    /// Matches `byte`, which has bit 5 set, and its twin without it: `e` and `E`, `{` and `[`, `}` and `]`.
    #[inline(always)]
    pub fn is_either_case(self, byte: u8) -> u64 {
        (self.0 | 0x20).simd_eq(byte).to_bitmask()
    }

    #[inline(always)]
    pub fn digits(self) -> u64 {
        within(self.0, b'0', 10).to_bitmask()
    }

    #[inline(always)]
    pub fn line_breaks_and_tabs(self) -> u64 {
        (self.0.simd_eq(b'\n') | self.0.simd_eq(b'\r') | self.0.simd_eq(b'\t')).to_bitmask()
    }

    #[inline(always)]
    pub fn stops(self, stops: Stops) -> u64 {
        (self.0.bitcast::<i8x64<S>>() ^ stops.flip).simd_lt(stops.below).to_bitmask()
    }

    /// Finds and checks every escape in the block, without a branch for each.
    #[inline(always)]
    pub fn escapes(self, backslashes: u64, carry: Carry) -> Escapes {
        const EVEN: u64 = 0x5555_5555_5555_5555;
        // In a run of backslashes every second byte is escaped. Adding a run's first bit to the run clears it, which
        // tells runs that start on an odd bit from those that start on an even one.
        let runs = backslashes & !carry.escaped;
        let followers = runs << 1 | carry.escaped;
        let (even_runs, ends_open) = (runs & !EVEN & !followers).overflowing_add(runs);
        let escaped = (EVEN ^ even_runs << 1) & followers;

        let bytes = self.0;
        let b_or_f = (bytes | 0x04).simd_eq(b'f');
        let letters = b_or_f | bytes.simd_eq(b'n') | bytes.simd_eq(b'r') | bytes.simd_eq(b't');
        let short = (letters | bytes.simd_eq(b'"') | bytes.simd_eq(b'/')).to_bitmask() | backslashes;
        let mut invalid = escaped & !short;
        let mut hex = 0;
        if invalid | carry.hex != 0 {
            let unicode = invalid & self.is(b'u');
            let wanted = unicode << 1 | unicode << 2 | unicode << 3 | unicode << 4 | carry.hex;
            let hex_digits = (within(bytes, b'0', 10) | within(bytes | 0x20, b'a', 6)).to_bitmask();
            invalid = invalid & !unicode | wanted & !hex_digits;
            hex = unicode >> 63 | unicode >> 62 | unicode >> 61 | unicode >> 60;
        }
        Escapes { escaped, invalid, carry: Carry { escaped: u64::from(ends_open), hex } }
    }
}

/// Lanes in `first..first + count`, as a signed comparison because x86 before AVX-512 has no unsigned one.
#[inline(always)]
fn within<S: Simd>(bytes: u8x64<S>, first: u8, count: i8) -> mask8x64<S> {
    (bytes + 0x80u8.wrapping_sub(first)).bitcast::<i8x64<S>>().simd_lt(i8::MIN + count)
}
