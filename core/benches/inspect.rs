//! Validation and extraction, against the quickest way to read the same fields with serde_json and with sonic-rs.
//!
//! `cargo bench -p agentwicket-core -- DIR` takes the bodies that `tests/bench/bodies.py DIR` wrote.

#![expect(dead_code, reason = "the peers' fields are read by nothing but the optimiser's barrier")]

use std::borrow::Cow;
use std::hint::black_box;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use agentwicket_core::Engine;
use serde::Deserialize;

/// The peers borrow six fields and skip the rest. They check neither keys nor types elsewhere.
#[derive(Deserialize)]
struct Call<'a> {
    jsonrpc: &'a str,
    #[serde(borrow)]
    id: Cow<'a, str>,
    #[serde(borrow)]
    method: Cow<'a, str>,
    #[serde(borrow)]
    params: Params<'a>,
}

#[derive(Deserialize)]
struct Params<'a> {
    id: Option<&'a str>,
    #[serde(borrow)]
    message: Option<Message<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Message<'a> {
    task_id: Option<&'a str>,
    context_id: Option<&'a str>,
}

const ROUNDS: usize = 15;
const ROUND: Duration = Duration::from_millis(5);

fn nanoseconds(mut read: impl FnMut()) -> f64 {
    let mut repeats = 1u32;
    loop {
        let started = Instant::now();
        (0..repeats).for_each(|_| read());
        if started.elapsed() >= ROUND {
            return started.elapsed().as_nanos() as f64 / f64::from(repeats);
        }
        repeats *= 2;
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder =
        std::env::args().skip(1).find(|argument| !argument.starts_with("--")).ok_or("name a folder of bodies")?;
    let mut files: Vec<PathBuf> =
        std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<_>>()?;
    files.sort_by_key(|file| file.metadata().map(|metadata| metadata.len()).ok());
    let engine = Engine::from_json("{}")?;

    println!("| Body | Bytes | serde_json, ns | sonic-rs, ns | agentwicket, ns | Ratio |\n|---|--:|--:|--:|--:|--:|");
    let mut ratios = Vec::new();
    for file in files {
        let (name, body) = (file.file_stem().unwrap_or_default().display(), std::fs::read(&file)?);
        if let Some(refusal) = engine.inspect(None, &body).refusal() {
            return Err(format!("{name} is refused: {refusal}").into());
        }
        serde_json::from_slice::<Call<'_>>(&body)?;
        sonic_rs::from_slice::<Call<'_>>(&body)?;

        // The three take turns, so that a busy moment on the machine does not fall on one of them.
        let mut best = [f64::MAX; 3];
        for _ in 0..ROUNDS {
            let round = [
                nanoseconds(|| drop(black_box(serde_json::from_slice::<Call<'_>>(black_box(&body))))),
                nanoseconds(|| drop(black_box(sonic_rs::from_slice::<Call<'_>>(black_box(&body))))),
                nanoseconds(|| {
                    let decision = engine.inspect(None, black_box(&body));
                    black_box((decision.valid(), decision.method(), decision.task_id(), decision.context_id()));
                }),
            ];
            best = std::array::from_fn(|reader| best[reader].min(round[reader]));
        }
        let [serde, sonic, ours] = best;
        let ratio = serde.min(sonic) / ours;
        println!("| {name} | {} | {serde:.0} | {sonic:.0} | {ours:.0} | {ratio:.2} |", body.len());
        ratios.push(ratio.ln());
    }
    println!("| Geometric mean | | | | | {:.2} |", (ratios.iter().sum::<f64>() / ratios.len() as f64).exp());
    Ok(())
}
