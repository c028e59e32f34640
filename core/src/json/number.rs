//! The grammar of a number (RFC 8259 section 6), resumable at any byte.

/// What was read last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Number {
    Nothing,
    Minus,
    Zero,
    Integer,
    Point,
    Fraction,
    Exponent,
    ExponentSign,
    ExponentDigits,
}

pub(super) enum NumberEnd {
    /// The position of the first byte after the number.
    Before(usize),
    ChunkEnded(Number),
    Invalid(usize),
}

impl Number {
    pub fn is_complete(self) -> bool {
        matches!(self, Self::Zero | Self::Integer | Self::Fraction | Self::ExponentDigits)
    }

    #[inline(always)]
    pub fn scan(mut self, chunk: &[u8], mut pos: usize) -> NumberEnd {
        while let Some(&byte) = chunk.get(pos) {
            self = match (self, byte) {
                (Self::Nothing, b'-') => Self::Minus,
                (Self::Nothing | Self::Minus, b'0') => Self::Zero,
                (Self::Zero, b'0'..=b'9') => return NumberEnd::Invalid(pos),
                (Self::Nothing | Self::Minus | Self::Integer, b'0'..=b'9') => Self::Integer,
                (Self::Zero | Self::Integer, b'.') => Self::Point,
                (Self::Point | Self::Fraction, b'0'..=b'9') => Self::Fraction,
                (Self::Zero | Self::Integer | Self::Fraction, b'e' | b'E') => Self::Exponent,
                (Self::Exponent, b'+' | b'-') => Self::ExponentSign,
                (Self::Exponent | Self::ExponentSign | Self::ExponentDigits, b'0'..=b'9') => Self::ExponentDigits,
                _ if self.is_complete() => return NumberEnd::Before(pos),
                _ => return NumberEnd::Invalid(pos),
            };
            pos += 1;
            if matches!(self, Self::Integer | Self::Fraction) {
                pos += leading_digits(chunk.get(pos..).unwrap_or_default());
            }
        }
        NumberEnd::ChunkEnded(self)
    }
}

/// Counts digits eight at a time. It may stop short in the last seven bytes.
#[inline(always)]
fn leading_digits(bytes: &[u8]) -> usize {
    const EACH: u64 = u64::MAX / 0xff;
    let mut count = 0;
    for word in bytes.as_chunks::<8>().0 {
        let values = u64::from_le_bytes(*word) ^ (EACH * u64::from(b'0'));
        // Adding 0x76 sets the top bit of a byte above nine. A carry can only spoil bytes after the first such one.
        let others = (values.wrapping_add(EACH * 0x76) | values) & (EACH * 0x80);
        if others != 0 {
            return count + others.trailing_zeros() as usize / 8;
        }
        count += 8;
    }
    count
}
