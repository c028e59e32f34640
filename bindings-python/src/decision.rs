//! What the engine makes of one request.

use std::collections::BTreeMap;
use std::sync::Arc;

use agentwicket_bindings::{Patterns, core, own_texts};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyString};

use crate::repr::of_fields;

/// What a request is, and whether it is valid. Valid does not mean authorized: only an exchange checks owners.
#[pyclass(module = "agentwicket", frozen)]
#[derive(Debug)]
pub struct Decision {
    // The interpreter reads `Py` fields as slots, with no call.
    /// Whether nothing is wrong with the request.
    #[pyo3(get)]
    valid: Py<PyAny>,
    /// The method. For A2A it is the 1.0 name, in every version and binding.
    #[pyo3(get)]
    method: Py<PyAny>,
    /// The task that the request is about.
    #[pyo3(get)]
    task_id: Py<PyAny>,
    /// The context that the request is about.
    #[pyo3(get)]
    context_id: Py<PyAny>,
    /// The JSON-RPC `id` as JSON text, exactly as it was written.
    #[pyo3(get)]
    request_id: Py<PyAny>,
    /// The MCP tool, prompt or resource URI that the request is about.
    #[pyo3(get)]
    name: Py<PyAny>,
    /// May be another decision of the same pattern, so its own texts are not to be read.
    rest: Arc<core::Decision<'static>>,
}

/// What the decisions of one pattern share.
#[derive(Debug)]
pub struct Shared {
    method: Py<PyAny>,
    rest: Arc<core::Decision<'static>>,
}

impl Shared {
    fn new(py: Python<'_>, decision: &core::Decision<'_>) -> Self {
        Self { method: text(py, decision.method()), rest: Arc::new(decision.clone().into_owned()) }
    }
}

impl Decision {
    pub fn new(py: Python<'_>, decision: &core::Decision<'_>) -> Self {
        Self::sharing(py, decision, &Shared::new(py, decision))
    }

    #[inline]
    pub fn from_pattern(py: Python<'_>, decision: &core::Decision<'_>, patterns: &Patterns<Shared>) -> Self {
        match patterns.find(decision, |_| Shared::new(py, decision)) {
            Some(shared) => Self::sharing(py, decision, shared),
            None => Self::new(py, decision),
        }
    }

    #[inline]
    fn sharing(py: Python<'_>, decision: &core::Decision<'_>, shared: &Shared) -> Self {
        let [task_id, context_id, request_id, name] = own_texts(decision).map(|own| text(py, own));
        let valid = PyBool::new(py, decision.valid()).to_owned().into_any().unbind();
        Self {
            valid,
            method: shared.method.clone_ref(py),
            task_id,
            context_id,
            request_id,
            name,
            rest: shared.rest.clone(),
        }
    }
}

#[inline]
fn text(py: Python<'_>, text: Option<&str>) -> Py<PyAny> {
    text.map_or_else(|| py.None(), |text| PyString::new(py, text).into_any().unbind())
}

#[pymethods]
impl Decision {
    /// The stable code of what is wrong.
    #[getter]
    fn reason(&self) -> Option<&str> {
        self.rest.refusal().map(|refusal| refusal.reason.as_str())
    }

    /// What is wrong, for a person. It never quotes the request.
    #[getter]
    fn message(&self) -> Option<&str> {
        self.rest.refusal().map(|refusal| &*refusal.message)
    }

    /// The byte of the body at which the fault lies.
    #[getter]
    fn offset(&self) -> Option<usize> {
        self.rest.refusal()?.offset
    }

    /// The JSON-RPC error code of the refusal.
    #[getter]
    fn code(&self) -> Option<i32> {
        self.rest.refusal().map(|refusal| refusal.reason.code())
    }

    /// The HTTP status of the refusal, where the binding does not answer a bad call with 200.
    #[getter]
    fn status(&self) -> Option<u16> {
        self.rest.refusal().map(|refusal| refusal.reason.status())
    }

    /// The protocol of the resource that the request is for.
    #[getter]
    fn protocol(&self) -> Option<&str> {
        self.rest.protocol().map(core::Protocol::as_str)
    }

    /// How the request is carried.
    #[getter]
    fn binding(&self) -> Option<&str> {
        self.rest.binding().map(core::Binding::as_str)
    }

    /// The protocol's version.
    #[getter]
    fn version(&self) -> Option<&str> {
        self.rest.version()
    }

    /// The JSON-RPC method as the client wrote it.
    #[getter]
    fn original_method(&self) -> Option<&str> {
        self.rest.original_method()
    }

    /// The method's group.
    #[getter]
    fn family(&self) -> Option<&str> {
        self.rest.family().map(core::Family::as_str)
    }

    /// The shape of the message.
    #[getter]
    fn kind(&self) -> Option<&str> {
        self.rest.kind().map(core::MessageKind::as_str)
    }

    /// Whether the method answers with a stream.
    #[getter]
    fn streaming(&self) -> bool {
        self.rest.streaming()
    }

    /// The configured attributes that the request has, each as JSON text.
    #[getter]
    fn attributes(&self) -> BTreeMap<&str, &str> {
        self.rest.attributes().collect()
    }

    /// What the resource's `metadata` settings say about the call, as the text of a JSON object.
    #[getter]
    fn metadata(&self) -> Option<&str> {
        self.rest.metadata()
    }

    /// The second output of those settings, likewise.
    #[getter]
    fn filter_state(&self) -> Option<&str> {
        self.rest.filter_state()
    }

    /// `if engine.inspect(body):` must not let an invalid request through.
    fn __bool__(&self) -> bool {
        self.rest.valid()
    }

    fn __repr__(this: &Bound<'_, Self>) -> PyResult<String> {
        of_fields(this.as_any(), &["valid", "method", "name", "task_id", "context_id", "reason", "message"])
    }
}
