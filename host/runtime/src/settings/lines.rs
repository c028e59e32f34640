//! Parses YAML, of which JSON is a part, and finds the line that a field is on.

use std::fmt;

use agentwicket_core::config::Segment;
use serde::de::{Deserialize, DeserializeOwned, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{Error, Spanned};

pub(super) fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    // Without strict booleans, a principal named `no` would not be a string.
    serde_saphyr::from_reader_with_options(bytes, serde_saphyr::options! { strict_booleans: true })
}

/// The error without the lines around it, which may hold a credential.
pub(super) fn describe(error: &Error) -> String {
    error.without_snippet().render_with_formatter(&serde_saphyr::UserMessageFormatter)
}

/// The line of the field at `path`, or of the nearest thing around it that the file has.
pub(super) fn find(bytes: &[u8], path: &[Segment]) -> Option<u64> {
    let root: Outline = parse(bytes).ok()?;
    let (mut outline, mut line) = (&root, None);
    for segment in path {
        let Some(child) = outline.0.iter().find(|child| child.segment == *segment) else { break };
        (outline, line) = (&child.outline, Some(child.line));
    }
    line
}

/// A document with its lines and without its values.
#[derive(Default)]
struct Outline(Vec<Child>);

struct Child {
    segment: Segment,
    line: u64,
    outline: Outline,
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(Self::default())
    }
}

macro_rules! scalars {
    ($($visit:ident($($value:ty)?)),*) => {
        $(fn $visit<E>(self $(, _: $value)?) -> Result<Self, E> {
            Ok(self)
        })*
    };
}

impl<'de> Visitor<'de> for Outline {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("any value")
    }

    scalars!(
        visit_unit(),
        visit_none(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element::<Spanned<Self>>()? {
            self.0.push(Child {
                segment: Segment::Index(self.0.len()),
                line: item.referenced.line(),
                outline: item.value,
            });
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Self, A::Error> {
        while let Some((key, outline)) = members.next_entry::<Spanned<String>, Self>()? {
            self.0.push(Child { line: key.referenced.line(), segment: Segment::Key(key.value), outline });
        }
        Ok(self)
    }
}
