//! The vocabulary in which a protocol's tables describe its objects.

use super::path::Path;
use super::schema::{Kinds, Need, PathTooLarge, Schema, Scope};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Field<R: 'static> {
    pub name: &'static str,
    pub role: Option<R>,
    pub need: Need,
    alias: Option<&'static str>,
    mark: Option<R>,
    kinds: Kinds,
    fields: &'static [Field<R>],
}

impl<R: Copy> Field<R> {
    pub const fn new(name: &'static str, kinds: Kinds) -> Self {
        Self { name, role: None, need: Need::Optional, alias: None, mark: None, kinds, fields: &[] }
    }

    pub const fn any(name: &'static str) -> Self {
        Self::new(name, Kinds::ANY)
    }

    pub const fn string(name: &'static str) -> Self {
        Self::new(name, Kinds::STRING)
    }

    pub const fn boolean(name: &'static str) -> Self {
        Self::new(name, Kinds::BOOL)
    }

    /// With no `fields`, the object's content is the user's own.
    pub const fn object(name: &'static str, fields: &'static [Self]) -> Self {
        Self::new(name, Kinds::OBJECT).with(fields)
    }

    /// `item` is one field named `[]`.
    pub const fn array(name: &'static str, item: &'static [Self; 1]) -> Self {
        Self::new(name, Kinds::ARRAY).with(item)
    }

    pub const fn with(self, fields: &'static [Self]) -> Self {
        Self { fields, ..self }
    }

    pub const fn need(self, need: Need) -> Self {
        Self { need, ..self }
    }

    /// Captures the value.
    pub const fn read(self, role: R) -> Self {
        Self { role: Some(role), ..self }
    }

    /// Captures the value's kind and place.
    pub const fn mark(self, role: R) -> Self {
        Self { mark: Some(role), ..self }
    }

    pub const fn alias(self, alias: &'static str) -> Self {
        Self { alias: Some(alias), ..self }
    }
}

impl<R: Copy + PartialEq> Schema<R> {
    /// Defines `fields`, and everything in them, under `parent`.
    pub fn add(&mut self, scope: Scope, parent: &Path, fields: &[Field<R>]) -> Result<(), PathTooLarge> {
        for field in fields {
            let path = parent.join(field.name);
            self.define(scope, &path, field.kinds, field.need, field.role)?;
            if let Some(alias) = field.alias {
                self.alias(&path, alias)?;
            }
            if let Some(role) = field.mark {
                self.mark(scope, &path, role)?;
            }
            self.add(scope, &path, field.fields)?;
        }
        Ok(())
    }
}
