//! What `agentwicket.asgi` is made of.

use std::sync::Arc;

use agentwicket_bindings::core::{Event, Fetched, Identity};
use agentwicket_bindings::{self as bindings, Input, Role, app_caller};
use parking_lot::Mutex;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyString};

use crate::decision::Decision;
use crate::engine::to_replicas;
use crate::errors::{config_error, type_error, value_error};
use crate::steps::{Caller, FetchedResponse, HeaderEdit, Step};
use crate::values::{Body, HeaderList, settings};

/// An engine with its ledger, credential checks and limits.
#[pyclass(module = "agentwicket._native", frozen)]
#[derive(Debug)]
pub struct Guard(Arc<bindings::Guard>);

#[pymethods]
impl Guard {
    #[new]
    fn new(py: Python<'_>, config: Option<&Bound<'_, PyAny>>, embedded: bool, identifies: bool) -> PyResult<Self> {
        let role = if embedded { Role::Middleware } else { Role::Gateway };
        bindings::Guard::new(settings(py, config)?, role, identifies).map(Self).map_err(|it| config_error(py, it))
    }

    fn open(
        &self,
        bell: &Doorbell,
        method: &str,
        target: &str,
        mount: &str,
        headers: HeaderList,
    ) -> PyResult<Option<Passage>> {
        let passage = self.0.open(&bell.0, [method, target, mount], headers.0).map_err(runtime_error)?;
        Ok(passage.map(|passage| Passage(passage.into())))
    }

    fn set_replicas(&self, resource: &str, replicas: Vec<Bound<'_, PyAny>>) -> PyResult<()> {
        self.0.set_replicas(resource, to_replicas(&replicas)?).map_err(value_error)
    }

    fn counters_json(&self) -> String {
        self.0.counters_json()
    }
}

/// Calls `ring` from another thread when there are tickets to take.
#[pyclass(module = "agentwicket._native", frozen)]
#[derive(Debug)]
pub struct Doorbell(Arc<bindings::Doorbell>);

#[pymethods]
impl Doorbell {
    #[new]
    fn new(ring: Py<PyAny>) -> Self {
        // It fails only when the loop has closed, and then nobody is waiting.
        Self(bindings::Doorbell::new(move || _ = Python::try_attach(|py| ring.call0(py).is_ok())))
    }

    fn take(&self) -> Vec<u32> {
        self.0.take()
    }
}

/// One request on its way through a guard.
#[pyclass(module = "agentwicket._native")]
#[derive(Debug)]
pub struct Passage(Mutex<bindings::Passage>);

#[pymethods]
impl Passage {
    fn identify(&mut self, named: &Bound<'_, PyAny>) -> PyResult<()> {
        let identity = if named.is_none() {
            Identity::Anonymous
        } else if let Ok(subject) = named.cast::<PyString>() {
            app_caller(None, None, subject.to_str()?.into(), Vec::new())
        } else {
            let caller =
                named.cast::<Caller>().map_err(|_| type_error("identify must give a str, a Caller or None", named));
            let Caller { issuer, tenant, subject, scopes, .. } = caller?.get().clone();
            app_caller(Some(issuer), Some(tenant), subject, scopes.unwrap_or_default())
        };
        self.0.get_mut().identify(identity);
        Ok(())
    }

    fn push_request(&mut self, chunk: Body, is_last: bool) {
        self.0.get_mut().push_request(chunk.into(), is_last);
    }

    fn push_head(&mut self, status: u16, headers: HeaderList) {
        self.0.get_mut().push(Input::ResponseHead(status, headers.0.into()));
    }

    fn push_response(&mut self, chunk: Body, is_last: bool) {
        self.0.get_mut().push_response(chunk.into(), is_last);
    }

    fn push_fetched(&mut self, responses: Vec<Option<FetchedResponse>>) {
        let responses = responses.into_iter().map(|response| response.map(Fetched::from));
        self.0.get_mut().push(Input::Event(Event::Fetched(responses.collect())));
    }

    fn tell(&mut self, event: &str) -> PyResult<()> {
        self.0.get_mut().tell(event).map_err(value_error)
    }

    fn poll(&mut self) -> PyResult<Option<Step>> {
        self.0.get_mut().poll().and_then(|step| step.map(Step::try_from).transpose()).map_err(runtime_error)
    }

    fn take_report(&mut self) -> Option<String> {
        self.0.get_mut().take_report()
    }

    #[getter]
    fn needs_caller(&self) -> bool {
        self.0.lock().needs_caller()
    }

    #[getter]
    fn ticket(&self) -> u32 {
        self.0.lock().ticket()
    }

    #[getter]
    fn decision(&self, py: Python<'_>) -> Option<Decision> {
        let decision = self.0.lock().decision().cloned();
        decision.map(|decision| Decision::new(py, &decision))
    }

    #[getter]
    fn caller(&self) -> Option<Caller> {
        self.0.lock().caller().map(Caller::from)
    }
}

/// ASGI's header lines, with the edits made.
pub fn edited<'py>(headers: &Bound<'py, PyAny>, edits: &[HeaderEdit]) -> PyResult<Bound<'py, PyList>> {
    let (py, lines) = (headers.py(), PyList::empty(headers.py()));
    let is_among =
        |edits: &[HeaderEdit], name: &[u8]| edits.iter().any(|it| it.name.as_bytes().eq_ignore_ascii_case(name));
    for line in headers.try_iter()? {
        let line = line?;
        if !crate::values::with_bytes(&line.get_item(0)?, |name| is_among(edits, name))? {
            lines.append(line)?;
        }
    }
    for (index, HeaderEdit { name, value }) in edits.iter().enumerate() {
        if let Some(value) = value.as_ref().filter(|_| !is_among(&edits[index + 1..], name.as_bytes())) {
            lines.append((PyBytes::new(py, name.as_bytes()), PyBytes::new(py, value.as_bytes())))?;
        }
    }
    Ok(lines)
}

fn runtime_error(cause: bindings::Error) -> PyErr {
    PyRuntimeError::new_err(cause.0)
}
