//! Rust's errors as Python's exceptions.

use agentwicket_bindings::{Error, SettingsError};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

pyo3::create_exception!(
    agentwicket,
    ConfigError,
    PyValueError,
    "The config cannot be used. `file`, `line`, `field` and `message` say where and why."
);

pub fn config_error(py: Python<'_>, cause: SettingsError) -> PyErr {
    let error = ConfigError::new_err(cause.to_string());
    let describe = |value: &Bound<'_, PyAny>| {
        value.setattr("file", cause.file)?;
        value.setattr("line", cause.line)?;
        value.setattr("field", cause.field)?;
        value.setattr("message", cause.message)
    };
    describe(error.value(py)).err().unwrap_or(error)
}

pub fn value_error(cause: Error) -> PyErr {
    PyValueError::new_err(cause.0)
}

pub fn type_error(expected: &str, given: &Bound<'_, PyAny>) -> PyErr {
    given.get_type().name().map_or_else(|error| error, |name| PyTypeError::new_err(format!("{expected}, not {name}")))
}
