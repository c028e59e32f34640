//! Steps, events and their parts as classes.

use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::guard::edited;
use crate::ledger::{Answer, Consult};
use crate::repr::{of_fields, of_variant, value_methods};
use crate::values::{Body, HeaderList, LARGE_BODY_BYTES};

agentwicket_bindings::exchange_types! {
    record: #[pyclass(module = "agentwicket", frozen, get_all, from_py_object)],
    options: #[pyclass(module = "agentwicket", frozen, get_all, from_py_object)],
    choice: #[pyclass(module = "agentwicket", frozen, from_py_object)]
}

value_methods!(Step, |this| of_variant(this.as_any()));
value_methods!(Identity, |this| of_variant(this.as_any()));

impl Event {
    pub fn is_large(&self) -> bool {
        let is_large = |body: &Body| body.as_ref().len() >= LARGE_BODY_BYTES;
        match self {
            Self::RequestChunk { data } | Self::ResponseChunk { data } => is_large(data),
            Self::Fetched { responses } => responses.iter().flatten().any(|response| is_large(&response.body)),
            _ => false,
        }
    }
}

value_methods!(Event, |this| match this.get() {
    Self::ResponseHead { status, headers } => {
        Ok(format!("Event.ResponseHead(status={status}, headers=<{} lines>)", headers.0.lines().len()))
    }
    _ => of_variant(this.as_any()),
});

#[pymethods]
impl UpstreamRequest {
    /// The client's header lines, as pairs of bytes, with this request's changes.
    fn edit<'py>(&self, headers: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyList>> {
        edited(headers, &self.headers)
    }

    fn __eq__(&self, other: &Self) -> bool {
        self == other
    }

    fn __repr__(this: &Bound<'_, Self>) -> PyResult<String> {
        of_fields(this.as_any(), &["replica", "method", "target", "headers", "body", "timeout_ms"])
    }
}

#[pymethods]
impl ResponseHead {
    /// The client's header lines, as pairs of bytes, given the upstream's.
    fn edit<'py>(&self, headers: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyList>> {
        if self.relayed { edited(headers, &self.headers) } else { edited(&PyList::empty(headers.py()), &self.headers) }
    }

    fn __eq__(&self, other: &Self) -> bool {
        self == other
    }

    fn __repr__(this: &Bound<'_, Self>) -> PyResult<String> {
        of_fields(this.as_any(), &["status", "relayed", "headers"])
    }
}

#[pymethods]
impl HeaderEdit {
    fn __eq__(&self, other: &Self) -> bool {
        self == other
    }

    fn __repr__(&self) -> String {
        format!("<HeaderEdit: {} {}>", if self.value.is_some() { "set" } else { "remove" }, self.name)
    }
}

#[pymethods]
impl FetchedResponse {
    #[new]
    #[pyo3(signature = (status, body, encoding=None))]
    fn new(status: u16, body: Body, encoding: Option<String>) -> Self {
        Self { status, body, encoding }
    }

    fn __eq__(&self, other: &Self) -> bool {
        self == other
    }

    fn __repr__(this: &Bound<'_, Self>) -> PyResult<String> {
        of_fields(this.as_any(), &["status", "body", "encoding"])
    }
}

#[pymethods]
impl Replica {
    #[new]
    #[pyo3(signature = (url, *, name=None, address=None, healthy=true, standby=false))]
    fn new(url: &str, name: Option<String>, address: Option<String>, healthy: bool, standby: bool) -> Self {
        let default = Self::from(engine::Replica::new(url));
        Self { url: default.url, name: name.unwrap_or(default.name), address, healthy, standby }
    }

    fn __eq__(&self, other: &Self) -> bool {
        self == other
    }

    fn __repr__(this: &Bound<'_, Self>) -> PyResult<String> {
        of_fields(this.as_any(), &["url", "name", "address", "healthy", "standby"])
    }
}

#[pymethods]
impl Caller {
    #[new]
    #[pyo3(signature = (issuer, tenant, subject, *, scopes=Vec::new(), roles=Vec::new()))]
    fn new(issuer: String, tenant: String, subject: String, scopes: Vec<String>, roles: Vec<String>) -> Self {
        Self { issuer, tenant, subject, scopes: Some(scopes), roles: Some(roles) }
    }

    fn __eq__(&self, other: &Self) -> bool {
        self == other
    }

    fn __repr__(this: &Bound<'_, Self>) -> PyResult<String> {
        of_fields(this.as_any(), &["issuer", "tenant", "subject", "scopes", "roles"])
    }
}
