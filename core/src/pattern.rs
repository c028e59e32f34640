//! Case-sensitive shell patterns: `*`, `?`, `[a-c]` and `[!a-c]`. A `*` also matches `/`.

use alloc::vec::Vec;
use core::ops::RangeInclusive;
use core::str::FromStr;

#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    parts: Vec<Part>,
}

#[derive(Clone, Debug)]
enum Part {
    Anything,
    Literal(char),
    /// One character. `?` is the negation of no ranges.
    Set {
        ranges: Vec<RangeInclusive<char>>,
        negated: bool,
    },
}

#[derive(Debug, thiserror::Error)]
#[error("a '[' has no ']'; write [[] to match the character itself")]
pub(crate) struct PatternError;

impl Pattern {
    /// Whether its literal text has digits, and nothing else but dots.
    pub fn is_numeric(&self) -> bool {
        let literals = self.parts.iter().filter_map(|part| if let Part::Literal(it) = part { Some(*it) } else { None });
        literals.clone().any(|it| it.is_ascii_digit()) && literals.clone().all(|it| it.is_ascii_digit() || it == '.')
    }

    /// For a given pattern this takes time linear in the text: only the latest `*` is ever retried.
    pub fn matches(&self, text: &str) -> bool {
        let (mut parts, mut text) = (self.parts.iter(), text.chars());
        let mut retry = None;
        loop {
            match parts.next() {
                Some(Part::Anything) if parts.len() == 0 => return true,
                Some(Part::Anything) => retry = Some((parts.clone(), text.clone())),
                Some(part) if text.next().is_some_and(|letter| part.accepts(letter)) => {}
                None if text.as_str().is_empty() => return true,
                _ => {
                    let Some((after_star, from)) = &mut retry else { return false };
                    if from.next().is_none() {
                        return false;
                    }
                    (parts, text) = (after_star.clone(), from.clone());
                }
            }
        }
    }
}

impl Part {
    fn accepts(&self, letter: char) -> bool {
        match self {
            Self::Anything => true,
            Self::Literal(literal) => *literal == letter,
            Self::Set { ranges, negated } => ranges.iter().any(|range| range.contains(&letter)) != *negated,
        }
    }
}

impl FromStr for Pattern {
    type Err = PatternError;

    fn from_str(text: &str) -> Result<Self, PatternError> {
        let (mut parts, mut letters) = (Vec::new(), text.chars());
        while let Some(letter) = letters.next() {
            parts.push(match letter {
                '*' => Part::Anything,
                '?' => Part::Set { ranges: Vec::new(), negated: true },
                '[' => {
                    let (set, rest) = parse_set(letters.as_str())?;
                    letters = rest.chars();
                    set
                }
                _ => Part::Literal(letter),
            });
        }
        Ok(Self { parts })
    }
}

/// Parses what follows a `[`, and returns the text after its `]`.
fn parse_set(text: &str) -> Result<(Part, &str), PatternError> {
    let (negated, text) = text.strip_prefix('!').map_or((false, text), |rest| (true, rest));
    // A `]` in first place is a member.
    let (end, _) = text.char_indices().skip(1).find(|&(_, letter)| letter == ']').ok_or(PatternError)?;
    let members: Vec<char> = text.get(..end).unwrap_or_default().chars().collect();
    let (mut ranges, mut members) = (Vec::new(), members.as_slice());
    while let [first, '-', last, rest @ ..] | [first @ last, rest @ ..] = members {
        ranges.push(*first..=*last);
        members = rest;
    }
    Ok((Part::Set { ranges, negated }, text.get(end + 1..).unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn by_definition(pattern: &[u8], text: &[u8]) -> bool {
        match (pattern, text) {
            ([b'*', rest @ ..], _) => (0..=text.len()).any(|skip| by_definition(rest, &text[skip..])),
            ([wanted, rest @ ..], [found, text @ ..]) => [b'?', *found].contains(wanted) && by_definition(rest, text),
            _ => pattern.is_empty() && text.is_empty(),
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(2000))]

        #[test]
        fn agrees_with_the_definition(pattern in "[ab*?]{0,6}", text in "[abA]{0,8}") {
            let compiled: Pattern = pattern.parse().unwrap();
            prop_assert_eq!(compiled.matches(&text), by_definition(pattern.as_bytes(), text.as_bytes()));
        }
    }

    #[test]
    fn sets_have_ranges_negation_and_literal_edges() {
        let cases =
            [("[a-c]", "b", true), ("[!a-c]", "b", false), ("[]a]", "]", true), ("[a-]", "-", true), ("?", "é", true)];
        for (pattern, text, expected) in cases {
            assert_eq!(pattern.parse::<Pattern>().unwrap().matches(text), expected, "{pattern}");
        }
        assert!("[ab".parse::<Pattern>().is_err());
    }
}
