//! The optional limits on the number of values and the length of strings.

use super::error::Problem;
use super::string::Escape;

#[derive(Clone, Copy, Debug)]
pub(super) struct Meter {
    max_values: u32,
    max_key_chars: u32,
    max_string_chars: u32,
    values: u32,
    chars: u32,
    escape: Escape,
    /// The digits so far of a `\u` escape.
    code_unit: u32,
}

impl Meter {
    pub fn new(max_values: Option<u32>, max_key_chars: Option<u32>, max_string_chars: Option<u32>) -> Option<Self> {
        max_values.or(max_key_chars).or(max_string_chars)?;
        Some(Self {
            max_values: max_values.unwrap_or(u32::MAX),
            max_key_chars: max_key_chars.unwrap_or(u32::MAX),
            max_string_chars: max_string_chars.unwrap_or(u32::MAX),
            values: 0,
            chars: 0,
            escape: Escape::None,
            code_unit: 0,
        })
    }

    #[cold]
    pub fn count_value(&mut self) -> Result<(), Problem> {
        self.values = self.values.saturating_add(1);
        if self.values > self.max_values { Err(Problem::TooManyValues(self.max_values)) } else { Ok(()) }
    }

    /// Counts the characters in a piece of a string. The limit is checked with the `last` piece.
    #[cold]
    pub fn count_text(&mut self, piece: &[u8], is_key: bool, last: bool) -> Result<(), Problem> {
        for &byte in piece {
            let within_escape = self.escape != Escape::None;
            let within_unicode = matches!(self.escape, Escape::Hex { .. });
            self.escape = self.escape.after(byte).unwrap_or(Escape::None);
            self.code_unit =
                if within_unicode { self.code_unit << 4 | char::from(byte).to_digit(16).unwrap_or(0) } else { 0 };
            let continues_character =
                if within_escape { (0xDC00..0xE000).contains(&self.code_unit) } else { byte & 0xC0 == 0x80 };
            if self.escape == Escape::None && !continues_character {
                self.chars = self.chars.saturating_add(1);
            }
        }
        if !last {
            return Ok(());
        }
        match core::mem::take(&mut self.chars) {
            chars if is_key && chars > self.max_key_chars => Err(Problem::KeyTooLong(self.max_key_chars)),
            chars if !is_key && chars > self.max_string_chars => Err(Problem::StringTooLong(self.max_string_chars)),
            _ => Ok(()),
        }
    }
}
