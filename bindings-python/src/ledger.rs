//! The in-memory ledger, and what any ledger is asked and answers.

use agentwicket_bindings::Ledger;
use pyo3::prelude::*;

use crate::errors::value_error;
use crate::repr::{of_fields, of_variant, value_methods};

agentwicket_bindings::ledger_types! {
    record: #[pyclass(module = "agentwicket", frozen, get_all, from_py_object, new = "from_fields")],
    choice: #[pyclass(module = "agentwicket", frozen, from_py_object)]
}

/// Routes, owners and quotas for one process. Threads may share it.
#[pyclass(module = "agentwicket", frozen)]
#[derive(Debug)]
pub struct MemoryLedger(Ledger);

#[pymethods]
impl MemoryLedger {
    #[new]
    #[pyo3(signature = (capacity=None))]
    fn new(capacity: Option<usize>) -> PyResult<Self> {
        Ledger::new(capacity).map(Self).map_err(value_error)
    }

    /// Runs the operations of a `Step.Consult`, and returns the answers for `Event.Consulted`.
    #[pyo3(signature = (consult, *, now_ms=None))]
    fn consult(&self, consult: Consult, now_ms: Option<u64>) -> PyResult<Vec<Answer>> {
        consult.try_into().and_then(|consult| convert_all(self.0.consult(consult, now_ms))).map_err(value_error)
    }

    /// How many records it holds.
    #[getter]
    fn size(&self) -> usize {
        self.0.records()
    }

    fn __repr__(&self) -> String {
        format!("<MemoryLedger: {} records>", self.size())
    }
}

value_methods!(Operation, |this| of_variant(this.as_any()));
value_methods!(Lifetime, |this| of_variant(this.as_any()));
value_methods!(Answer, |this| of_variant(this.as_any()));
value_methods!(Consult, |this| of_fields(this.as_any(), &["resource", "owner", "operations"]));
value_methods!(Entry, |this| of_fields(this.as_any(), &["kind", "id", "replica", "data", "lifetime"]));
value_methods!(ListedTask, |this| of_fields(this.as_any(), &["id", "replica"]));
