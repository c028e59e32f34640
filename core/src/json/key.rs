//! How the JSON readers behind us may spell and compare a key.

use alloc::borrow::Cow;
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
pub(crate) fn fold(key: &str, folded: &mut String) {
    folded.clear();
    for letter in key.chars().filter(|&letter| letter != '_') {
        if letter.is_ascii() {
            folded.push(letter.to_ascii_lowercase());
        } else {
            folded.extend(letter.to_uppercase().flat_map(char::to_lowercase));
        }
    }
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

/// Slice equality that stays inline. Keys are too short for a call to `memcmp` to pay.
#[inline(always)]
pub(super) fn same(left: &[u8], right: &[u8]) -> bool {
    #[inline(always)]
    fn ends_agree<const N: usize>(left: &[u8], right: &[u8]) -> bool {
        (left.first_chunk::<N>() == right.first_chunk::<N>()) & (left.last_chunk::<N>() == right.last_chunk::<N>())
    }
    left.len() == right.len()
        && match left.len() {
            4..8 => ends_agree::<4>(left, right),
            8..16 => ends_agree::<8>(left, right),
            2..4 => ends_agree::<2>(left, right),
            16..=32 => ends_agree::<16>(left, right),
            _ => left == right,
        }
}
