//! `agentwicket._native`: the engine for Python. `python/agentwicket/_native.pyi` has its types.

mod decision;
mod engine;
mod errors;
mod exchange;
mod guard;
mod ledger;
mod repr;
mod steps;
mod values;

#[pyo3::pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::decision::Decision;
    #[pymodule_export]
    use crate::engine::Engine;
    #[pymodule_export]
    use crate::errors::ConfigError;
    #[pymodule_export]
    use crate::exchange::Exchange;
    #[pymodule_export]
    use crate::guard::{Doorbell, Guard, Passage};
    #[pymodule_export]
    use crate::ledger::{Answer, Consult, Entry, Lifetime, ListedTask, MemoryLedger, Operation};
    #[pymodule_export]
    use crate::steps::{
        Caller, Event, FetchedResponse, HeaderEdit, Identity, Replica, ResponseHead, Step, UpstreamRequest,
    };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
