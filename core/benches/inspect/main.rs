//! Validation and extraction, against typed serde_json and sonic-rs.
//!
//! `cargo bench -p agentwicket-core -- DIR` takes the bodies that `tests/bench/bodies.py DIR` wrote.

mod exchanges;
mod peers;

use std::error::Error;
use std::fs;
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use agentwicket_core::ledger::MemoryLedger;
use agentwicket_core::{Bytes, Engine};
use exchanges::Traffic;
use peers::{Call, Peer};

const ROUNDS: usize = 15;
const ROUND: Duration = Duration::from_millis(5);

fn main() -> Result<(), Box<dyn Error>> {
    let folder = std::env::args().skip(1).find(|it| !it.starts_with("--")).ok_or("name a folder of bodies")?;
    requests(folder.as_ref())?;
    exchanges(folder.as_ref())
}

fn requests(folder: &Path) -> Result<(), Box<dyn Error>> {
    let mut files: Vec<PathBuf> = fs::read_dir(folder)?.map(|it| Ok(it?.path())).collect::<std::io::Result<_>>()?;
    files.retain(|file| file.is_file());
    files.sort_by_key(|file| file.metadata().map(|metadata| metadata.len()).ok());
    let engine = Engine::from_json("{}")?;

    print_head("Body");
    let mut product = 1.0;
    for file in &files {
        let body = fs::read(file)?;
        product *= compare(
            &file.file_stem().unwrap_or_default().to_string_lossy(),
            body.len(),
            #[inline(always)]
            |peer| peer.read::<Call<'_>>(black_box(&body)),
            || {
                let decision = engine.inspect(None, black_box(&body));
                assert!(decision.valid());
                black_box((decision.method(), decision.task_id(), decision.context_id()));
            },
        );
    }
    println!("| Geometric mean | | | | | {:.2} |\n", product.powf(1.0 / files.len() as f64));
    Ok(())
}

fn exchanges(folder: &Path) -> Result<(), Box<dyn Error>> {
    let read = |name: &str| fs::read_to_string(folder.join(name));
    let (small, data, file) = (read("send-small.json")?, read("send-data.json")?, read("send-file.json")?);
    let (task, history) = (read("replies/task.jsonl")?, read("replies/history.jsonl")?);
    let events: Vec<String> = read("replies/tokens.jsonl")?.lines().map(|it| format!("data: {it}\n\n")).collect();
    let streaming = small.replace("SendMessage", "SendStreamingMessage");

    let cut = |text: &str, size: usize| text.as_bytes().chunks(size).map(Bytes::copy_from_slice).collect();
    let call =
        |request, reply, size| Traffic { request: cut(request, size), reply: cut(reply, size), is_stream: false };
    let stream = |reply| Traffic { request: cut(&streaming, usize::MAX), reply, is_stream: true };
    let cases = [
        ("A small send and its task", call(&small, &task, usize::MAX)),
        ("A reply with a history of 200 messages, 64 KiB chunks", call(&small, &history, 64 << 10)),
        ("A file, 64 KiB chunks", call(&file, &task, 64 << 10)),
        ("1,000 one-token events, one a chunk", stream(events.iter().cloned().map(Bytes::from).collect())),
        ("1,000 one-token events, 64 KiB chunks", stream(cut(&events.concat(), 64 << 10))),
        ("A small send, 1-byte chunks", call(&small, &task, 1)),
        ("A table and a history, 1-byte chunks", call(&data, &history, 1)),
    ];

    let engine = Engine::from_json(exchanges::CONFIG)?;
    let mut ledger = MemoryLedger::new(MemoryLedger::DEFAULT_CAPACITY, 1);
    print_head("Exchange");
    for (name, traffic) in cases {
        compare(name, traffic.bytes(), |peer| traffic.read(peer), || traffic.carry(&engine, &mut ledger));
    }
    Ok(())
}

fn print_head(what: &str) {
    println!("| {what} | Bytes | serde_json, ns | sonic-rs, ns | agentwicket, ns | Ratio |\n|---|--:|--:|--:|--:|--:|");
}

/// Prints a row, and returns how many times as long as we do the faster peer takes.
fn compare(name: &str, bytes: usize, theirs: impl Fn(Peer), mut ours: impl FnMut()) -> f64 {
    // The three take turns, so that a busy moment on the machine does not fall on one of them.
    let mut best = [f64::MAX; 3];
    for _ in 0..ROUNDS {
        let round = [nanoseconds(|| theirs(Peer::Serde)), nanoseconds(|| theirs(Peer::Sonic)), nanoseconds(&mut ours)];
        best = std::array::from_fn(|reader| best[reader].min(round[reader]));
    }
    let [serde, sonic, ours] = best;
    let ratio = serde.min(sonic) / ours;
    println!("| {name} | {bytes} | {serde:.0} | {sonic:.0} | {ours:.0} | {ratio:.2} |");
    ratio
}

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
