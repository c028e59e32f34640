//! Paths into a JSON text, such as `params.message.parts[].text` and `params.metadata["https://example.com/ext"]`.

use alloc::string::String;
use alloc::vec::Vec;
use core::str::FromStr;

use crate::config::{ConfigError, Place};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Path(pub(super) Vec<Segment>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Segment {
    Key(String),
    EveryItem,
}

#[derive(Debug, thiserror::Error)]
#[error("write keys with dots between them, as in params.metadata.tier, and a key that has dots in it as [\"a.b\"]")]
pub(crate) struct PathError;

impl Path {
    /// The path of a field under this one. The name `[]` stands for every item of an array.
    pub fn join(&self, name: &str) -> Self {
        let segment = if name == "[]" { Segment::EveryItem } else { Segment::Key(name.into()) };
        Self(self.0.iter().cloned().chain([segment]).collect())
    }

    pub fn segments(&self) -> &[Segment] {
        &self.0
    }

    pub fn strip_prefix(&self, prefix: &Self) -> Option<Self> {
        self.0.strip_prefix(&*prefix.0).map(|rest| Self(rest.into()))
    }

    /// Parses a path from the config, which must lead to one value.
    pub fn parse_one(place: &Place, text: &str) -> Result<Self, ConfigError> {
        let path: Self = text.parse().map_err(|error| place.error(error))?;
        place.require(
            !path.0.is_empty() && !path.0.contains(&Segment::EveryItem),
            "name one value; an array is read whole",
        )?;
        Ok(path)
    }

    /// Parses the list of such paths under `key`.
    pub fn parse_each(place: &Place, key: &str, texts: &[String]) -> Result<Vec<Self>, ConfigError> {
        place.each(key, texts, |place, text| Self::parse_one(place, text))
    }
}

impl FromStr for Path {
    type Err = PathError;

    fn from_str(mut text: &str) -> Result<Self, PathError> {
        let mut segments = Vec::new();
        while !text.is_empty() {
            let (segment, rest) = if let Some(rest) = text.strip_prefix("[]") {
                (Segment::EveryItem, rest)
            } else if let Some(quoted) = text.strip_prefix("[\"") {
                let (key, rest) = quoted.split_once("\"]").ok_or(PathError)?;
                (Segment::Key(key.into()), rest)
            } else {
                let bare = if segments.is_empty() { text } else { text.strip_prefix('.').ok_or(PathError)? };
                let (key, rest) = bare.split_at(bare.find(['.', '[']).unwrap_or(bare.len()));
                if key.is_empty() {
                    return Err(PathError);
                }
                (Segment::Key(key.into()), rest)
            };
            segments.push(segment);
            text = rest;
        }
        Ok(Self(segments))
    }
}
