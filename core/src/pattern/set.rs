//! The characters that `?` or `[…]` stands for.

use alloc::collections::BinaryHeap;
use alloc::vec::Vec;
use core::str::Chars;

#[derive(Clone, Debug)]
pub(super) struct Set {
    /// The code points at which membership changes, in order.
    pub edges: Vec<u64>,
}

impl Set {
    pub fn any() -> Self {
        Self { edges: [0].into() }
    }

    /// Reads what follows a `[`, up to and with its `]`.
    pub fn read(letters: &mut Chars<'_>) -> Option<Self> {
        let (is_negated, text) =
            letters.as_str().strip_prefix('!').map_or((false, letters.as_str()), |rest| (true, rest));
        // A `]` in first place is a member.
        let (end, _) = text.char_indices().skip(1).find(|&(_, letter)| letter == ']')?;
        *letters = text.get(end + 1..)?.chars();
        let members: Vec<char> = text.get(..end)?.chars().collect();
        let (mut ranges, mut members) = (BinaryHeap::new(), members.as_slice());
        while let [first, '-', last, rest @ ..] | [first @ last, rest @ ..] = members {
            ranges.push((u64::from(*first), u64::from(*last) + 1));
            members = rest;
        }
        let mut edges = Vec::new();
        for (start, end) in ranges.into_sorted_vec() {
            match edges.last_mut() {
                Some(reached) if start <= *reached => *reached = end.max(*reached),
                _ if start < end => edges.extend([start, end]),
                _ => {}
            }
        }
        if is_negated {
            edges.insert(0, 0);
        }
        Some(Self { edges })
    }

    pub fn has(&self, letter: char) -> bool {
        self.edges.partition_point(|edge| *edge <= letter.into()) % 2 == 1
    }
}
