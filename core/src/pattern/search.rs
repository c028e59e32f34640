//! Finds the part of a pattern that is between two `*`, in one pass over the text.

use alloc::collections::BinaryHeap;
use alloc::string::String;
use alloc::vec::Vec;

use super::Part;

#[derive(Clone, Debug)]
pub(super) enum Search {
    Text(String),
    /// The shift-and algorithm, in which each part has one bit.
    Bits {
        /// From each of these code points on, the parts that accept a character.
        masks: Vec<(u64, u64)>,
        last: u64,
    },
}

impl Search {
    /// `None` if the parts need bits, and there are too few.
    pub fn new(parts: &[Part]) -> Option<Self> {
        let literal = |part: &Part| if let Part::Literal(letter) = part { Some(*letter) } else { None };
        if let Some(text) = parts.iter().map(literal).collect() {
            return Some(Self::Text(text));
        }
        let (mut changes, mut last) = (BinaryHeap::new(), 0);
        for (index, part) in (0..).zip(parts) {
            last = 1_u64.checked_shl(index)?;
            let edges: &[u64] = match part {
                Part::Literal(letter) => &[u64::from(*letter), u64::from(*letter) + 1],
                Part::Set(set) => &set.edges,
            };
            edges.iter().for_each(|edge| changes.push((*edge, last)));
        }
        let (mut masks, mut accepting) = (changes.into_sorted_vec(), 0);
        for (_, mask) in &mut masks {
            accepting ^= *mask;
            *mask = accepting;
        }
        Some(Self::Bits { masks, last })
    }

    /// What follows its first place in `text`.
    pub fn after<'a>(&self, text: &'a str) -> Option<&'a str> {
        let (masks, last) = match self {
            // Preparing a search takes time for each byte of what is wanted.
            Self::Text(wanted) if wanted.len() > text.len() => return None,
            Self::Text(wanted) => return text.split_once(wanted.as_str()).map(|(_, rest)| rest),
            Self::Bits { masks, last } => (masks, last),
        };
        let (mut letters, mut matched) = (text.chars(), 0_u64);
        while matched & last == 0 {
            let letter = u64::from(letters.next()?);
            let reached = masks.partition_point(|(edge, _)| *edge <= letter);
            matched = (matched << 1 | 1) & masks.get(reached.wrapping_sub(1)).map_or(0, |(_, mask)| *mask);
        }
        Some(letters.as_str())
    }
}
