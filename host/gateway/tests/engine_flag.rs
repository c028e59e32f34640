//! `serve --engine` never falls back on the linked-in engine.

use std::process::Command;

#[test]
fn an_engine_that_cannot_be_run_stops_the_start() {
    let arguments = "serve --a2a http://127.0.0.1:9 --listen 127.0.0.1:0 --state memory --engine absent.wasm";
    let output = Command::new(env!("CARGO_BIN_EXE_agentwicket")).args(arguments.split(' ')).output().unwrap();
    let cause = if cfg!(feature = "wasm") { "cannot load the component: absent.wasm" } else { "--features wasm" };
    assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
}
