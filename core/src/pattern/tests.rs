use alloc::format;
use alloc::string::String;

use proptest::prelude::*;

use super::*;

/// Each part, and which of `abcé` it accepts.
const PARTS: [(&str, &str); 12] = [
    ("*", ""),
    ("*", ""),
    ("*", ""),
    ("a", "a"),
    ("b", "b"),
    ("é", "é"),
    ("?", "abcé"),
    ("[ca]", "ac"),
    ("[!a]", "bcé"),
    ("[a-cb]", "abc"),
    ("[c-aé]", "é"),
    ("[!b-éa-a]", ""),
];

fn by_definition(pattern: &[(&str, &str)], text: &[char]) -> bool {
    match (pattern, text) {
        ([("*", _), rest @ ..], _) => (0..=text.len()).any(|skip| by_definition(rest, &text[skip..])),
        ([(_, accepted), rest @ ..], [found, text @ ..]) => accepted.contains(*found) && by_definition(rest, text),
        _ => pattern.is_empty() && text.is_empty(),
    }
}

fn matches(pattern: &str, text: &str) -> bool {
    pattern.parse::<Pattern>().unwrap().matches(text)
}

proptest! {
    #![proptest_config(crate::testing::seeded(10_000))]

    #[test]
    fn agrees_with_the_definition(
        parts in prop::collection::vec(prop::sample::select(&PARTS[..]), 0..8),
        text in "[abcé]{0,8}",
    ) {
        let pattern: String = parts.iter().map(|(written, _)| *written).collect();
        prop_assert_eq!(matches(&pattern, &text), by_definition(&parts, &text.chars().collect::<Vec<_>>()));
    }
}

#[test]
fn sets_have_ranges_negation_and_literal_edges() {
    let cases =
        [("[a-c]", "b", true), ("[!a-c]", "b", false), ("[]a]", "]", true), ("[a-]", "-", true), ("a", "A", false)];
    for (pattern, text, expected) in cases {
        assert_eq!(matches(pattern, text), expected, "{pattern}");
    }
    assert!("[ab".parse::<Pattern>().is_err());
}

#[test]
fn only_a_search_with_wildcards_has_a_greatest_length() {
    let (wild, text) = ("?".repeat(63), "a".repeat(100) + "b");
    assert!(matches(&format!("*{wild}b*"), &text));
    assert!(!matches(&format!("*{wild}c*"), &text));
    assert!(matches(&format!("*?{wild}b"), &text));
    assert!(matches(&format!("*{text}*"), &text));
    assert!(format!("*?{wild}b*").parse::<Pattern>().is_err());
}

/// Going back over the text would take about 10^11 steps for each.
#[test]
fn a_long_pattern_that_almost_fits_everywhere_is_settled() {
    let (almost, text) = ("a".repeat(200_000) + "b", "a".repeat(1_000_000));
    let members: String = (0..200_000).filter_map(|index| char::from_u32(0x1_0000 + 2 * index)).collect();
    for pattern in [format!("*{almost}"), format!("*{almost}*"), format!("*[{members}]*")] {
        assert!(!matches(&pattern, &text));
    }
}
