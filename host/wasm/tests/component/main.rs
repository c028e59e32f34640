//! The real component in wasmtime. `scripts/test component` builds it and runs these tests.

mod traps;
mod vectors;

use std::sync::LazyLock;

use agentwicket_wasm::{Component, Error};

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/component/agentwicket.wasm");

static COMPONENT: LazyLock<Component> =
    LazyLock::new(|| Component::load(FILE).expect("scripts/build-component builds it"));

#[test]
fn the_component_is_under_a_megabyte() {
    let size = std::fs::metadata(FILE).unwrap().len();
    assert!(size < 1_000_000, "it has {size} bytes");
}

#[test]
fn a_file_that_is_not_the_component_is_refused_by_name() {
    let empty_component = concat!(env!("CARGO_TARGET_TMPDIR"), "/empty.wasm");
    std::fs::write(empty_component, b"\0asm\x0d\0\x01\0").unwrap();
    let not_wasm = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
    for (file, cause) in [(empty_component, "agentwicket:engine/"), (not_wasm, "magic"), ("absent.wasm", "os error")] {
        let Err(Error::Load(message)) = Component::load(file) else { panic!("{file} was loaded") };
        assert!(message.starts_with(file) && message.contains(cause), "{message}");
    }
}
