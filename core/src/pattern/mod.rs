//! Case-sensitive shell patterns: `*`, `?`, `[a-c]` and `[!a-c]`. A `*` also matches `/`.
//!
//! Tenants write patterns and callers choose the text, so a match never goes back over what it has read.

mod search;
mod set;
#[cfg(test)]
mod tests;

use alloc::vec::Vec;
use core::mem;
use core::str::{Chars, FromStr};

use search::Search;
use set::Set;

#[derive(Clone, Debug, Default)]
pub(crate) struct Pattern {
    /// What comes before the first `*`.
    head: Vec<Part>,
    /// What is between one `*` and the next.
    middles: Vec<Search>,
    /// What follows the last `*`, if there is one.
    tail: Option<Vec<Part>>,
    has_digit: bool,
    has_other_literal: bool,
}

/// One character.
#[derive(Clone, Debug)]
enum Part {
    Literal(char),
    Set(Set),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum PatternError {
    #[error("a '[' has no ']'; write [[] to match the character itself")]
    OpenSet,
    #[error("a part between two '*' that has '?' or '[' may stand for at most 64 characters")]
    LongSearch,
}

impl Pattern {
    /// Whether its literal text has digits, and nothing else but dots.
    pub fn is_numeric(&self) -> bool {
        self.has_digit && !self.has_other_literal
    }

    pub fn matches(&self, text: &str) -> bool {
        let mut letters = text.chars();
        if !self.head.iter().all(|part| part.accepts(letters.next())) {
            return false;
        }
        let Some(tail) = &self.tail else { return letters.next().is_none() };
        // The earliest place for each middle leaves the most room for the next.
        tail.iter().rev().all(|part| part.accepts(letters.next_back()))
            && self.middles.iter().try_fold(letters.as_str(), |rest, middle| middle.after(rest)).is_some()
    }

    fn read_part(&mut self, letter: char, rest: &mut Chars<'_>) -> Result<Part, PatternError> {
        Ok(match letter {
            '?' => Part::Set(Set::any()),
            '[' => Part::Set(Set::read(rest).ok_or(PatternError::OpenSet)?),
            _ => {
                self.has_digit |= letter.is_ascii_digit();
                self.has_other_literal |= !letter.is_ascii_digit() && letter != '.';
                Part::Literal(letter)
            }
        })
    }
}

impl Part {
    fn accepts(&self, letter: Option<char>) -> bool {
        letter.is_some_and(|letter| match self {
            Self::Literal(literal) => *literal == letter,
            Self::Set(set) => set.has(letter),
        })
    }
}

impl FromStr for Pattern {
    type Err = PatternError;

    fn from_str(text: &str) -> Result<Self, PatternError> {
        let (mut pattern, mut letters) = (Self::default(), text.chars());
        while let Some(letter) = letters.next() {
            if letter != '*' {
                let part = pattern.read_part(letter, &mut letters)?;
                pattern.tail.as_mut().unwrap_or(&mut pattern.head).push(part);
                continue;
            }
            let middle = mem::take(pattern.tail.get_or_insert_default());
            if !middle.is_empty() {
                pattern.middles.push(Search::new(&middle).ok_or(PatternError::LongSearch)?);
            }
        }
        Ok(pattern)
    }
}
