//! Reprs that are safe to log: they show the size of a body and the names of headers, never their content.

use pyo3::prelude::*;
use pyo3::types::PyBytes;

/// `Class(field=value, …)`, without the fields that are `None`.
pub fn of_fields(object: &Bound<'_, PyAny>, fields: &[impl AsRef<str>]) -> PyResult<String> {
    let mut shown = Vec::new();
    for field in fields.iter().map(AsRef::as_ref) {
        let value = object.getattr(field)?;
        if let Ok(bytes) = value.cast::<PyBytes>() {
            shown.push(format!("{field}=<{} bytes>", bytes.as_bytes().len()));
        } else if !value.is_none() {
            shown.push(format!("{field}={}", value.repr()?));
        }
    }
    // pyo3 names a variant's class `Enum_Variant`.
    let class = object.get_type().qualname()?.to_str()?.replace('_', ".");
    Ok(format!("{class}({})", shown.join(", ")))
}

/// The same for an enum, with the fields of its variant.
pub fn of_variant(object: &Bound<'_, PyAny>) -> PyResult<String> {
    of_fields(object, &object.getattr("__match_args__")?.extract::<Vec<String>>()?)
}

/// Gives a class equality, and the repr that `$repr` makes from `$this`.
macro_rules! value_methods {
    ($class:ident, |$this:ident| $repr:expr) => {
        #[pymethods]
        impl $class {
            fn __eq__(&self, other: &Self) -> bool {
                self == other
            }

            fn __repr__($this: &Bound<'_, Self>) -> PyResult<String> {
                $repr
            }
        }
    };
}
pub(crate) use value_methods;
