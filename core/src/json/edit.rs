//! Edits valid JSON one level at a time. Whatever is kept stays exactly as it was written.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

/// An object's members in order, repeated keys and all.
pub(crate) struct Members<'a>(pub Vec<(String, &'a RawValue)>);

/// What becomes of a value.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Edit {
    Keep,
    Drop,
    /// With this JSON text.
    Replace(String),
}

impl Edit {
    pub fn keep_if(keep: bool) -> Self {
        if keep { Self::Keep } else { Self::Drop }
    }

    /// Edits each item of an array. Anything else is kept.
    pub fn items<'a>(array: &'a RawValue, edit: impl FnMut(&'a RawValue) -> Self) -> Self {
        let items: Vec<&RawValue> = serde_json::from_str(array.get()).unwrap_or_default();
        let edits: Vec<Self> = items.iter().copied().map(edit).collect();
        if edits.iter().all(|edit| *edit == Self::Keep) {
            return Self::Keep;
        }
        let kept: Vec<&str> = edits.iter().zip(items).filter_map(|(edit, item)| edit.applied_to(item)).collect();
        Self::Replace(["[", &kept.join(","), "]"].concat())
    }

    /// Edits an object, which `edit` sees as its members. Anything else is kept, and an object with a key that is not
    /// Unicode is dropped, as there is no telling what is in it.
    pub fn object<'a>(object: &'a RawValue, edit: impl FnOnce(Members<'a>) -> Self) -> Self {
        if !object.get().starts_with('{') {
            return Self::Keep;
        }
        serde_json::from_str(object.get()).map_or(Self::Drop, edit)
    }

    /// Edits each member of an object.
    pub fn members<'a>(object: &'a RawValue, edit: impl FnMut(&str, &'a RawValue) -> Self) -> Self {
        Self::object(object, |members| members.edit(edit))
    }

    fn applied_to<'a>(&'a self, value: &'a RawValue) -> Option<&'a str> {
        match self {
            Self::Keep => Some(value.get()),
            Self::Drop => None,
            Self::Replace(text) => Some(text),
        }
    }
}

impl<'a> Members<'a> {
    pub fn get(&self, name: &str) -> Option<&'a RawValue> {
        self.0.iter().rfind(|(key, _)| key == name).map(|(_, value)| *value)
    }

    pub fn string(&self, name: &str) -> Option<String> {
        serde_json::from_str(self.get(name)?.get()).ok()
    }

    pub fn edit(&self, edit: impl FnMut(&str, &'a RawValue) -> Edit) -> Edit {
        self.edit_and_add(None, edit)
    }

    /// `added` is one more member, as JSON text.
    pub fn edit_and_add(&self, added: Option<&str>, mut edit: impl FnMut(&str, &'a RawValue) -> Edit) -> Edit {
        let edits: Vec<Edit> = self.0.iter().map(|(key, value)| edit(key, value)).collect();
        if added.is_none() && edits.iter().all(|edit| *edit == Edit::Keep) {
            return Edit::Keep;
        }
        let kept = edits.iter().zip(&self.0).filter_map(|(edit, (key, value))| {
            Some([&serde_json::to_string(key).ok()?, ":", edit.applied_to(value)?].concat())
        });
        Edit::Replace(["{", &kept.chain(added.map(String::from)).collect::<Vec<_>>().join(","), "}"].concat())
    }
}

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
