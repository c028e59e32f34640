//! The in-memory ledger, and what any ledger is asked and answers.

use agentwicket_bindings::Ledger;
use napi_derive::napi;

use crate::invalid;
use crate::values::time;

agentwicket_bindings::ledger_types! {
    record: #[napi(object, use_nullable = true)],
    choice: #[napi(discriminant_case = "snake_case", use_nullable = true)]
}

/// Routes, owners and quotas for one process.
#[napi]
#[derive(Debug)]
pub struct MemoryLedger {
    ledger: Ledger,
}

#[napi]
impl MemoryLedger {
    /// A ledger for `capacity` records. The default is a million.
    #[napi(constructor)]
    pub fn new(capacity: Option<u32>) -> napi::Result<Self> {
        Ok(Self { ledger: Ledger::new(capacity.map(|records| records as usize)).map_err(invalid)? })
    }

    /// Runs the operations of a `consult` step, and returns the answers for the `consulted` event.
    #[napi]
    pub fn consult(&self, consult: Consult, now_ms: Option<i64>) -> napi::Result<Vec<Answer>> {
        convert_all(self.ledger.consult(consult.try_into().map_err(invalid)?, time(now_ms)?)).map_err(invalid)
    }

    /// How many records it holds.
    #[napi(getter)]
    pub fn size(&self) -> u32 {
        self.ledger.records() as u32
    }
}
