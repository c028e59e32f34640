//! Shows a place in the input, in a way that cannot flood or steer a terminal.

use std::fmt;

use unicode_width::UnicodeWidthStr;

const CHARS_EACH_SIDE: usize = 36;
const CHARS_OF_A_VALUE: usize = 200;

pub struct Excerpt {
    pub line: usize,
    /// In characters, counted from one.
    pub column: usize,
    before: String,
    after: String,
}

impl Excerpt {
    pub fn at(input: &[u8], offset: usize) -> Self {
        let (before, after) = input.split_at(offset.min(input.len()));
        // A body that ends too soon is best shown at its last line that has something on it.
        let before = if after.is_empty() { before.trim_ascii_end() } else { before };
        let mut lines = before.rsplit(|&byte| byte == b'\n');
        let start = String::from_utf8_lossy(lines.next().unwrap_or_default());
        let start = start.trim_start_matches('\u{feff}');
        let length = start.chars().count();
        let shown: String = start.chars().skip(length.saturating_sub(CHARS_EACH_SIDE)).collect();
        let end = after.split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
        Self {
            line: lines.count() + 1,
            column: length + 1,
            before: [if length > CHARS_EACH_SIDE { "..." } else { "" }, &printable(&shown)].concat(),
            after: shorten(&String::from_utf8_lossy(end), CHARS_EACH_SIDE),
        }
    }
}

impl fmt::Display for Excerpt {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { line, column, before, after } = self;
        write!(out, "  line {line}, column {column}:\n  {before}{after}\n  {}^", " ".repeat(before.width()))
    }
}

/// The text, cut short, with control and direction characters written as escapes.
pub fn printable(text: &str) -> String {
    shorten(text, CHARS_OF_A_VALUE)
}

fn shorten(text: &str, limit: usize) -> String {
    let (mut shown, mut characters) = (String::new(), text.chars());
    for character in characters.by_ref().take(limit) {
        match character {
            '"' | '\'' | '\\' => shown.push(character),
            '\t' => shown.push(' '),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown + characters.next().map_or("", |_| "...")
}
