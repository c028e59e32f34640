//! One request and its response.

use pyo3::prelude::*;

use crate::decision::Decision;
use crate::errors::value_error;
use crate::steps::{Caller, Event, Step};

/// One request and its response. `Engine.begin` makes it.
#[pyclass(module = "agentwicket")]
#[derive(Debug)]
pub struct Exchange(pub agentwicket_bindings::Exchange);

#[pymethods]
impl Exchange {
    /// Takes what happened, and returns the next step.
    #[pyo3(signature = (event, *, now_ms=None))]
    fn advance(&mut self, py: Python<'_>, event: Event, now_ms: Option<u64>) -> PyResult<Step> {
        let is_large = event.is_large();
        let advance = || event.with(|event| self.0.advance(event, now_ms));
        let step = if is_large { py.detach(advance) } else { advance() };
        step.try_into().map_err(value_error)
    }

    /// What the request is. It is complete once the body has been read, and has the refusal if there is one.
    #[getter]
    fn decision(&self, py: Python<'_>) -> Decision {
        Decision::new(py, self.0.decision())
    }

    /// The name of the resource that the request is for.
    #[getter]
    fn resource(&self) -> Option<&str> {
        self.0.resource()
    }

    /// The caller, or the user that it acts for.
    #[getter]
    fn caller(&self) -> Option<Caller> {
        self.0.caller().map(|caller| Caller::from(&**caller))
    }

    /// How many bytes of the upstream's output the exchange is holding.
    #[getter]
    fn held_bytes(&self) -> usize {
        self.0.held_bytes()
    }

    /// What the exchange has come to so far, for logs and metrics. It holds no payload and no credential.
    fn summary<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        py.import("json")?.call_method1("loads", (self.0.summary_json(),))
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("<Exchange: {}>", Bound::new(py, self.decision(py))?.repr()?))
    }
}
