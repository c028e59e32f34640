//! UTF-8 validation, put off until a chunk shows its first byte outside ASCII.

use super::block::Stops;

#[derive(Debug, Default)]
pub(super) struct Utf8 {
    /// Whether the rest of this chunk has been validated.
    checked: bool,
    /// The start of a character that the last chunk cut short, and its offset in the text.
    partial: [u8; 4],
    partial_len: usize,
    partial_offset: usize,
    /// Where the first invalid sequence starts. The scan runs on past it, since a syntax error may come first.
    pub invalid_at: Option<usize>,
}

impl Utf8 {
    #[inline(always)]
    pub fn stops(&self) -> Stops {
        if self.checked { Stops::CHECKED_UTF8 } else { Stops::UNCHECKED_UTF8 }
    }

    /// Starts on a chunk that lies at `offset` in the text.
    #[inline]
    pub fn begin_chunk(&mut self, chunk: &[u8], offset: usize) {
        self.checked = false;
        if self.partial_len > 0 {
            let used = self.complete_partial(chunk);
            self.check(chunk.get(used..).unwrap_or_default(), offset + used);
        }
    }

    /// Validates `rest`, which starts on a character boundary at `offset` and reaches to the end of the chunk.
    #[inline(never)]
    pub fn check(&mut self, rest: &[u8], offset: usize) {
        self.checked = true;
        let Err(error) = simdutf8::compat::from_utf8(rest) else { return };
        let start = offset + error.valid_up_to();
        if error.error_len().is_some() {
            self.invalid_at.get_or_insert(start);
            return;
        }
        self.partial_offset = start;
        self.complete_partial(rest.get(error.valid_up_to()..).unwrap_or_default());
    }

    /// Adds bytes to the partial character until it is whole or wrong, and returns how many that took.
    #[cold]
    fn complete_partial(&mut self, bytes: &[u8]) -> usize {
        for (index, &byte) in bytes.iter().enumerate() {
            if let Some(slot) = self.partial.get_mut(self.partial_len) {
                *slot = byte;
                self.partial_len += 1;
            }
            match core::str::from_utf8(self.partial.get(..self.partial_len).unwrap_or_default()) {
                Err(error) if error.error_len().is_none() => continue,
                Err(_) => self.invalid_at = Some(self.partial_offset),
                Ok(_) => {}
            }
            self.partial_len = 0;
            return index + 1;
        }
        bytes.len()
    }
}
