//! Times `inspect` in the component against the linked-in engine, then watches memory over a million calls.
//!
//! ```sh
//! scripts/build-component
//! python3 tests/bench/bodies.py target/bodies
//! cargo bench --package agentwicket-wasm
//! ```

use std::error::Error;
use std::fs;
use std::hint::black_box;
use std::path::Path;
use std::time::{Duration, Instant};

use agentwicket_core::Engine;
use agentwicket_wasm::{Component, Limits, WasmEngine};

/// The gateway's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROUNDS: usize = 25;
const ROUND: Duration = Duration::from_millis(20);

fn main() -> Result<(), Box<dyn Error>> {
    let target = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target");
    let native = Engine::from_json("{}")?;
    let wasm = WasmEngine::new(&Component::load(target.join("component/agentwicket.wasm"))?, "{}", Limits::default())?;
    let folder = fs::read_dir(target.join("bodies")).map_err(|_| "run python3 tests/bench/bodies.py target/bodies")?;
    let mut files = folder.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.retain(|file| file.is_file());
    files.sort_by_key(|file| file.metadata().map(|metadata| metadata.len()).ok());

    println!("| Body | Bytes | Native, ns | Component, ns | Ratio |\n|---|---|---|---|---|");
    let mut product = 1.0;
    for file in &files {
        let body = fs::read(file)?;
        // The two take turns, so that a busy moment on the machine falls on both.
        let (mut native_ns, mut wasm_ns) = (f64::MAX, f64::MAX);
        for _ in 0..ROUNDS {
            native_ns = native_ns.min(time(|| black_box(native.inspect(None, black_box(&body))).valid()));
            wasm_ns = wasm_ns.min(time(|| black_box(wasm.inspect(None, black_box(&body))).is_ok_and(|it| it.valid)));
        }
        let (name, ratio) = (file.file_stem().unwrap_or_default().display(), wasm_ns / native_ns);
        println!("| {name} | {} | {native_ns:.0} | {wasm_ns:.0} | {ratio:.2} |", body.len());
        product *= ratio;
    }
    println!("\nGeometric mean: {:.2}\n", product.powf(1.0 / files.len() as f64));

    let body = fs::read(target.join("bodies/send-small.json"))?;
    for calls in 0..=1_000_000 {
        wasm.inspect(None, &body)?;
        if calls % 250_000 == 0 {
            let memory = memory_stats::memory_stats().ok_or("cannot read the process's memory")?;
            println!("Resident after {calls} calls: {} KiB", memory.physical_mem >> 10);
        }
    }
    Ok(())
}

/// Nanoseconds a call over one round. Each call must accept its body.
fn time(inspect: impl Fn() -> bool) -> f64 {
    const BATCH: u32 = 50;
    let (start, mut calls) = (Instant::now(), 0);
    while start.elapsed() < ROUND {
        assert!((0..BATCH).all(|_| inspect()));
        calls += BATCH;
    }
    start.elapsed().as_nanos() as f64 / f64::from(calls)
}
