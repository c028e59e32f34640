//! The shared vectors, on the engine as a Rust crate.

use agentwicket_tests::{Native, run_vectors};

#[test]
fn the_crate_passes_the_vectors() {
    run_vectors(Native::compile);
}
