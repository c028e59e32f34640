//! What is wrong with a config, and where.

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;

use serde::de::DeserializeOwned;

use super::document::Document;

/// A setting that cannot be used. A host that read a file can turn `path` into a line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    /// The way to the field, from the top of the document.
    pub path: Vec<Segment>,
    /// What is wrong, and how to mend it.
    pub message: String,
}

/// One step of the way to a field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Segment {
    /// Into a mapping.
    Key(String),
    /// Into a list.
    Index(usize),
}

impl ConfigError {
    /// An error in the field that these keys lead to.
    pub fn new(keys: &[&str], message: impl fmt::Display) -> Self {
        keys.iter().fold(Place::ROOT, |place, key| place.key(key)).error(message)
    }

    /// The path as text, such as `resources[0].upstreams[1]`.
    pub fn field(&self) -> String {
        let mut field = String::new();
        for step in &self.path {
            match step {
                Segment::Key(key) if field.is_empty() => field.push_str(key),
                Segment::Key(key) => field.extend([".", key]),
                Segment::Index(index) => field.extend(["[", &index.to_string(), "]"]),
            }
        }
        field
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.path.is_empty() {
            out.write_str(&self.message)
        } else {
            write!(out, "{}: {}", self.field(), self.message)
        }
    }
}

impl core::error::Error for ConfigError {}

/// A place in the config, for errors to point at.
#[derive(Clone)]
pub(crate) struct Place(Vec<Segment>);

impl Place {
    pub const ROOT: Self = Self(Vec::new());

    pub fn key(&self, key: &str) -> Self {
        self.then(Segment::Key(key.into()))
    }

    pub fn index(&self, index: usize) -> Self {
        self.then(Segment::Index(index))
    }

    pub fn error(&self, message: impl fmt::Display) -> ConfigError {
        ConfigError { path: self.0.clone(), message: message.to_string() }
    }

    pub fn require(&self, holds: bool, message: impl fmt::Display) -> Result<(), ConfigError> {
        if holds { Ok(()) } else { Err(self.error(message)) }
    }

    /// Compiles each item of the list under `key`.
    pub fn each<T, U>(
        &self,
        key: &str,
        items: &[T],
        mut compile: impl FnMut(&Self, &T) -> Result<U, ConfigError>,
    ) -> Result<Vec<U>, ConfigError> {
        let list = self.key(key);
        items.iter().enumerate().map(|(index, item)| compile(&list.index(index), item)).collect()
    }

    fn then(&self, step: Segment) -> Self {
        Self(self.0.iter().cloned().chain([step]).collect())
    }
}

/// Deserializes the part of a config that lies at `place`.
pub(super) fn read<T: DeserializeOwned>(place: &Place, value: &serde_json::Value) -> Result<T, ConfigError> {
    T::deserialize(Document(value)).map_err(|error| ConfigError { path: [&*place.0, &error.path].concat(), ..error })
}
