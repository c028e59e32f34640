//! Bodies, headers and configs in the forms that Python programs have them.

use std::path::PathBuf;

use agentwicket_bindings::core::Bytes;
use agentwicket_bindings::{HeaderLines, Settings, settings_from_json};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{IntoPyDict, PyByteArray, PyBytes, PyDict, PyList, PyMapping, PyMemoryView, PyString, PyTuple};

use crate::errors::{config_error, type_error};

/// Taking the GIL back can mean a wait of 5 ms, so it is kept for bodies that are judged in a fraction of that.
pub const LARGE_BODY_BYTES: usize = 256 << 10;

/// Lends the bytes of `bytes` or `str` in place. What another thread could change meanwhile is copied.
#[inline]
pub fn with_bytes<T>(value: &Bound<'_, PyAny>, take: impl FnOnce(&[u8]) -> T) -> PyResult<T> {
    let copy;
    let bytes = if let Ok(bytes) = value.cast::<PyBytes>() {
        bytes.as_bytes()
    } else if let Some(text) = value.cast::<PyString>().ok().and_then(|text| text.to_str().ok()) {
        text.as_bytes()
    } else {
        copy = to_bytes(value)?;
        copy.as_bytes()
    };
    Ok(take(bytes))
}

fn to_bytes<'py>(value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyBytes>> {
    let bytes = if value.is_instance_of::<PyBytes>() {
        value.clone()
    } else if value.is_instance_of::<PyString>() {
        // A lone surrogate is the sender's fault, so the engine gets to refuse it.
        value.call_method1(intern!(value.py(), "encode"), ("utf-8", "surrogatepass"))?
    } else if value.is_instance_of::<PyByteArray>() || value.is_instance_of::<PyMemoryView>() {
        value.py().get_type::<PyBytes>().call1((value,))?
    } else {
        return Err(type_error("expected bytes, bytearray, memoryview or str", value));
    };
    Ok(bytes.cast_into()?)
}

/// Bytes in a step or an event. Those that come as `bytes` are shared, not copied.
#[derive(Clone, Debug, PartialEq)]
pub struct Body(Bytes);

impl AsRef<[u8]> for Body {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl From<Bytes> for Body {
    fn from(bytes: Bytes) -> Self {
        Self(bytes)
    }
}

impl From<Body> for Bytes {
    fn from(body: Body) -> Self {
        body.0
    }
}

impl<'py> FromPyObject<'_, 'py> for Body {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(Self(Bytes::from_owner(PyBackedBytes::from(to_bytes(&value)?))))
    }
}

impl<'py> IntoPyObject<'py> for Body {
    type Target = PyBytes;
    type Output = Bound<'py, PyBytes>;
    type Error = std::convert::Infallible;

    fn into_pyobject(self, py: Python<'py>) -> Result<Self::Output, Self::Error> {
        Ok(PyBytes::new(py, &self.0))
    }
}

/// Headers from a mapping or from pairs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HeaderList(pub HeaderLines);

impl HeaderList {
    fn add(&mut self, name: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<()> {
        if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
            return value.try_iter()?.try_for_each(|value| self.add_line(name, &value?));
        }
        if value.is_none() { Ok(()) } else { self.add_line(name, value) }
    }

    fn add_line(&mut self, name: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<()> {
        with_bytes(name, |name| with_bytes(value, |value| self.0.push(&String::from_utf8_lossy(name), value)))?
    }
}

impl<'py> FromPyObject<'_, 'py> for HeaderList {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        const EXPECTED: &str = "expected a mapping of headers, or (name, value) pairs";
        let mut headers = Self::default();
        if let Ok(dict) = value.cast_exact::<PyDict>() {
            dict.iter().try_for_each(|(name, value)| headers.add(&name, &value))?;
            return Ok(headers);
        }
        let items =
            if value.is_instance_of::<PyList>() { None } else { value.getattr_opt(intern!(value.py(), "items"))? };
        let pairs = items.map_or_else(|| Ok(value.to_owned()), |items| items.call0())?;
        for pair in pairs.try_iter().map_err(|_| type_error(EXPECTED, &value))? {
            let pair = pair?;
            if !(pair.is_instance_of::<PyTuple>() || pair.is_instance_of::<PyList>()) || pair.len()? != 2 {
                return Err(type_error(EXPECTED, &pair));
            }
            headers.add(&pair.get_item(0)?, &pair.get_item(1)?)?;
        }
        Ok(headers)
    }
}

impl<'py> IntoPyObject<'py> for HeaderList {
    type Target = PyList;
    type Output = Bound<'py, PyList>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        PyList::new(py, self.0.lines().iter().map(|(name, value)| (*name, PyBytes::new(py, value))))
    }
}

/// Reads a config: none, a mapping, or the path of a file.
pub fn settings(py: Python<'_>, config: Option<&Bound<'_, PyAny>>) -> PyResult<Settings> {
    let settings = match config {
        None => settings_from_json("{}"),
        Some(config) if config.cast::<PyMapping>().is_ok() => {
            let options = [("default", wrap_pyfunction!(json_form, py)?)].into_py_dict(py)?;
            settings_from_json(py.import("json")?.call_method("dumps", (config,), Some(&options))?.extract()?)
        }
        Some(config) => {
            let not_a_config = |_| type_error("expected a config: a dict, a path or None", config);
            Settings::load(&config.extract::<PathBuf>().map_err(not_a_config)?)
        }
    };
    settings.map_err(|cause| config_error(py, cause))
}

/// What `json.dumps` is to write for a mapping that is no dict, or a path.
#[pyfunction]
fn json_form<'py>(value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    if value.cast::<PyMapping>().is_ok() {
        return value.py().get_type::<PyDict>().call1((value,));
    }
    let path = value.py().import("os")?.call_method1("fspath", (value,));
    path.map_err(|_| type_error("a config holds only what JSON does, and paths", value))
}
