//! How the JSON readers behind us may spell and compare a key.

use alloc::borrow::Cow;
use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;

/// Decodes the text between a string's quotes. `None` if it is not Unicode, as with half a surrogate pair.
pub(super) fn unescape(raw: &[u8]) -> Option<Cow<'_, str>> {
    if !raw.iter().fold(false, |found, &byte| found | (byte == b'\\')) {
        return core::str::from_utf8(raw).ok().map(Cow::Borrowed);
    }
    let quoted: Vec<u8> = [b"\"", raw, b"\""].concat();
    serde_json::from_slice(&quoted).ok().map(Cow::Owned)
}

/// The form in which keys collide: no `_`, and no letter case.
///
/// Going through upper case first also folds `ſ` and the Kelvin sign, which Go's reader takes for `s` and `k`.
pub(super) fn fold(key: &str, folded: &mut String) {
    folded.clear();
    for letter in key.chars().filter(|&letter| letter != '_') {
        if letter.is_ascii() {
            folded.push(letter.to_ascii_lowercase());
        } else {
            folded.extend(letter.to_uppercase().flat_map(char::to_lowercase));
        }
    }
}

pub(crate) fn folded(key: &str) -> String {
    let mut folded = String::new();
    fold(key, &mut folded);
    folded
}

/// The alias that ProtoJSON readers take for a camelCase name.
pub(crate) fn snake_case(name: &str) -> String {
    let mut snake = String::new();
    for letter in name.chars() {
        if letter.is_ascii_uppercase() {
            snake.push('_');
        }
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}

/// A name as it is nearly always written, from after its opening quote up to its colon.
#[derive(Debug)]
pub(super) struct Spelling {
    head: u128,
    mask: u128,
    tail: Box<[u8]>,
    pub len: usize,
}

impl Spelling {
    pub fn new(name: &str) -> Self {
        let text = [name.as_bytes(), b"\":"].concat();
        let (head, tail) = text.split_at(text.len().min(16));
        let number = |byte: fn(u8) -> u8| head.iter().rev().fold(0, |number, &it| number << 8 | u128::from(byte(it)));
        // With no mask, a name that is not plain ASCII matches nothing.
        let is_plain = name.is_ascii() && !name.contains(|letter| letter < ' ' || letter == '"' || letter == '\\');
        Self {
            head: number(|it| it),
            mask: if is_plain { number(|_| 0xff) } else { 0 },
            tail: tail.into(),
            len: text.len(),
        }
    }

    /// `head` is the start of `text`.
    #[inline(always)]
    pub fn starts(&self, head: &[u8; 16], text: &[u8]) -> bool {
        u128::from_le_bytes(*head) & self.mask == self.head
            && (self.tail.is_empty() || text.get(16..).is_some_and(|rest| rest.starts_with(&self.tail)))
    }
}
