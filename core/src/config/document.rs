//! Lets serde read settings from a parsed document, with the way to each error.
//!
//! serde_json's reader under serde_path_to_error does the same, but takes a list for a mapping, and a tenth of the
//! component's size.

use alloc::string::ToString;
use core::fmt;

use serde::de::value::StrDeserializer;
use serde::de::{DeserializeSeed, Deserializer, Error, Expected, MapAccess, SeqAccess, Unexpected, Visitor};
use serde_json::{Value, map};

use super::{ConfigError, Segment};

pub(super) struct Document<'a>(pub &'a Value);

impl Error for ConfigError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(&[], message.to_string())
    }

    /// Leaves out a string that is in the wrong place, since it may be a credential.
    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Unit => Unexpected::Other("null"),
            Unexpected::Str(_) => Unexpected::Other("string"),
            other => other,
        };
        Self::custom(format_args!("invalid type: {found}, expected {expected}"))
    }
}

impl ConfigError {
    fn under(mut self, step: Segment) -> Self {
        self.path.insert(0, step);
        self
    }

    #[inline(never)]
    fn under_key(self, key: &str) -> Self {
        self.under(Segment::Key(key.into()))
    }
}

impl Document<'_> {
    fn mismatch(&self, expected: &dyn Expected) -> ConfigError {
        let found = match self.0 {
            Value::Null => Unexpected::Unit,
            Value::Bool(flag) => Unexpected::Bool(*flag),
            Value::Number(_) => Unexpected::Other("number"),
            Value::String(text) => Unexpected::Str(text),
            Value::Array(_) => Unexpected::Seq,
            Value::Object(_) => Unexpected::Map,
        };
        ConfigError::invalid_type(found, expected)
    }
}

impl<'de> Deserializer<'de> for Document<'_> {
    type Error = ConfigError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Bool(flag) => visitor.visit_bool(*flag),
            Value::Number(number) => match (number.as_u64(), number.as_i64()) {
                (Some(whole), _) => visitor.visit_u64(whole),
                (_, Some(negative)) => visitor.visit_i64(negative),
                _ => visitor.visit_f64(number.as_f64().unwrap_or_default()),
            },
            Value::String(text) => visitor.visit_str(text),
            Value::Array(_) => self.deserialize_seq(visitor),
            Value::Object(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        let Value::Array(items) = self.0 else { return Err(self.mismatch(&visitor)) };
        visitor.visit_seq(Items(items.iter().enumerate()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        let Value::Object(members) = self.0 else { return Err(self.mismatch(&visitor)) };
        visitor.visit_map(Members { rest: members.iter(), key: "", value: &Value::Null })
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, ConfigError> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, ConfigError> {
        let Value::String(word) = self.0 else { return Err(self.mismatch(&"a word")) };
        visitor.visit_enum(StrDeserializer::new(word))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct newtype_struct tuple
        tuple_struct identifier ignored_any
    }
}

struct Items<'a>(core::iter::Enumerate<core::slice::Iter<'a, Value>>);

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = ConfigError;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, ConfigError> {
        let Some((index, item)) = self.0.next() else { return Ok(None) };
        seed.deserialize(Document(item)).map(Some).map_err(|error| error.under(Segment::Index(index)))
    }
}

struct Members<'a> {
    rest: map::Iter<'a>,
    key: &'a str,
    value: &'a Value,
}

impl<'de> MapAccess<'de> for Members<'_> {
    type Error = ConfigError;

    fn next_key_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, ConfigError> {
        let Some((key, value)) = self.rest.next() else { return Ok(None) };
        (self.key, self.value) = (key, value);
        seed.deserialize(StrDeserializer::<ConfigError>::new(key)).map(Some).map_err(|error| error.under_key(key))
    }

    fn next_value_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<T::Value, ConfigError> {
        seed.deserialize(Document(self.value)).map_err(|error| error.under_key(self.key))
    }
}
