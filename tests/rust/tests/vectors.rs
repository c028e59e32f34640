//! The shared vectors, on the engine as a Rust crate.

use agentwicket_core::Reason;
use agentwicket_tests::{Native, run_vectors};

#[test]
fn the_crate_passes_the_vectors() {
    run_vectors(Native::compile);
}

#[test]
fn every_reason_has_a_vector() {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../vectors")).unwrap();
    let text: String = files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    let missing: Vec<_> = Reason::ALL.iter().filter(|it| !text.contains(&format!("\"reason\": \"{it}\""))).collect();
    assert!(missing.is_empty(), "no vector expects {missing:?}");
}
