//! The engine.

use agentwicket_bindings::{self as bindings, Head, Options, Patterns};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyString};

use crate::decision::{Decision, Shared};
use crate::errors::{config_error, type_error, value_error};
use crate::exchange::Exchange;
use crate::steps::{Identity, Replica, Step};
use crate::values::{HeaderList, LARGE_BODY_BYTES, settings, with_bytes};

/// Compiled settings, from a dict or the path of a YAML or JSON file. With none it guards one A2A agent at `/`.
///
/// Make one and share it, among threads too.
#[pyclass(module = "agentwicket", frozen)]
#[derive(Debug)]
pub struct Engine {
    engine: bindings::Engine,
    patterns: Patterns<Shared>,
}

#[pymethods]
impl Engine {
    #[new]
    #[pyo3(signature = (config=None))]
    fn new(py: Python<'_>, config: Option<&Bound<'_, PyAny>>) -> PyResult<Self> {
        let engine = bindings::Engine::new(&settings(py, config)?).map_err(|cause| config_error(py, cause))?;
        Ok(Self { engine, patterns: Patterns::default() })
    }

    /// Classifies and validates one whole request. With no headers and no target, the body is judged alone.
    #[pyo3(signature = (body, headers=None, *, method=None, target=None))]
    fn inspect(
        &self,
        body: &Bound<'_, PyAny>,
        headers: Option<&Bound<'_, PyAny>>,
        method: Option<&str>,
        target: Option<&str>,
    ) -> PyResult<Decision> {
        let py = body.py();
        let headers = headers.map(|headers| headers.extract::<HeaderList>()).transpose()?;
        let head = Head::new(method, target, headers.as_ref().map(|headers| &headers.0)).map_err(value_error)?;
        with_bytes(body, |body| {
            let inspect = || self.engine.inspect(&head, body);
            let decision = if body.len() < LARGE_BODY_BYTES { inspect() } else { py.detach(inspect) };
            Decision::from_pattern(py, &decision, &self.patterns)
        })
    }

    /// Starts an exchange, and returns it with its first step.
    #[pyo3(signature = (method, target, headers, *, identity=None, can_fetch=true, now_ms=None, entropy=None))]
    #[expect(clippy::too_many_arguments, reason = "they are Python's keyword arguments")]
    fn begin(
        &self,
        method: &str,
        target: &str,
        headers: HeaderList,
        identity: Option<Identity>,
        can_fetch: bool,
        now_ms: Option<u64>,
        entropy: Option<u128>,
    ) -> PyResult<(Exchange, Step)> {
        let head = Head::new(Some(method), Some(target), Some(&headers.0)).map_err(value_error)?;
        let options = Options { identity: identity.map(Into::into).unwrap_or_default(), now_ms, entropy, can_fetch };
        let (exchange, step) = self.engine.begin(&head, options).map_err(value_error)?;
        Ok((Exchange(exchange), step.try_into().map_err(value_error)?))
    }

    /// The names of the resources.
    #[getter]
    fn resources(&self) -> Vec<String> {
        self.engine.resources()
    }

    /// The replicas that the config lists for a resource.
    fn configured_replicas(&self, resource: &str) -> PyResult<Vec<Replica>> {
        Ok(self.engine.configured_replicas(resource).map_err(value_error)?.into_iter().map(Into::into).collect())
    }

    /// Replaces a resource's replicas, each a `Replica` or a URL, for the exchanges that begin from now on.
    fn set_replicas(&self, resource: &str, replicas: Vec<Bound<'_, PyAny>>) -> PyResult<()> {
        self.engine.set_replicas(resource, to_replicas(&replicas)?).map_err(value_error)
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("<Engine: resources {}>", PyList::new(py, self.resources())?.repr()?))
    }
}

pub fn to_replicas(replicas: &[Bound<'_, PyAny>]) -> PyResult<Vec<bindings::core::Replica>> {
    let convert = |given: &Bound<'_, PyAny>| match (given.cast::<Replica>(), given.cast::<PyString>()) {
        (Ok(replica), _) => Ok(replica.get().clone().into()),
        (_, Ok(url)) => Ok(bindings::core::Replica::new(url.to_str()?)),
        _ => Err(type_error("expected a Replica or a URL", given)),
    };
    replicas.iter().map(convert).collect()
}
