//! `agentwicket ledger import`

use std::io::{BufRead, BufReader, Read};

use agentwicket_core::config::Resource;
use agentwicket_core::ledger::Answer;
use agentwicket_runtime::shelf::Shelf;
use agentwicket_runtime::{Import, Store};
use anyhow::{Context, ensure};

use super::line::Line;
use super::{Progress, now_ms, published};

/// Few enough that a running gateway waits only milliseconds for its turn.
const BATCH: usize = 500;
const MAX_LINE_BYTES: u64 = 1 << 20;

struct Importer<'a> {
    store: &'a Store,
    shelf: &'a Shelf,
    /// Each with the number of its line.
    batch: Vec<(u64, Import)>,
    progress: Progress,
    expired: u64,
    refused: u64,
}

pub async fn run(store: &Store, shelf: &Shelf, resources: &[Resource], input: impl Read) -> anyhow::Result<()> {
    let mut importer =
        Importer { store, shelf, batch: Vec::new(), progress: Progress::new("imported"), expired: 0, refused: 0 };
    let (mut input, mut bytes) = (BufReader::new(input), Vec::new());
    for number in 1.. {
        bytes.clear();
        if input.by_ref().take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut bytes).context("cannot be read")? == 0 {
            break;
        }
        if let Err(error) = importer.add(number, &bytes, resources).await {
            importer.flush().await?;
            eprintln!("imported {} records; mend the next line and run the import again", importer.progress.count);
            return Err(error.context(format!("line {number}")));
        }
        if importer.batch.len() >= BATCH {
            importer.flush().await?;
        }
    }
    importer.flush().await?;
    let Importer { progress, expired, refused, .. } = importer;
    eprintln!("imported {} records, and passed over {expired} that have expired", progress.count);
    ensure!(refused == 0, "{refused} records were not imported, because they have another owner");
    Ok(())
}

impl Importer<'_> {
    async fn add(&mut self, number: u64, bytes: &[u8], resources: &[Resource]) -> anyhow::Result<()> {
        ensure!(bytes.len() as u64 <= MAX_LINE_BYTES, "longer than 1 MiB; put each record on a line of its own");
        let text = str::from_utf8(bytes).context("not UTF-8; save the file in that encoding")?;
        let text = text.trim_start_matches('\u{feff}').trim_end();
        let line = match Line::parse(text) {
            Ok(line) => line,
            Err(_) if text.is_empty() => return Ok(()),
            Err(error) => {
                published::import(self.shelf, &published::parse(text).ok_or(error)??).await?;
                self.progress.add(1);
                return Ok(());
            }
        };
        let now_ms = now_ms();
        let (context, own) = line.into_imports(resources, now_ms)?;
        // A context outlives its tasks, and must not be left for a stranger to claim.
        let is_live = own.record.expires_ms.is_none_or(|expires_ms| expires_ms > now_ms);
        self.expired += u64::from(!is_live);
        self.batch.extend(context.into_iter().chain(is_live.then_some(own)).map(|import| (number, import)));
        Ok(())
    }

    async fn flush(&mut self) -> anyhow::Result<()> {
        let Some(&(first, _)) = self.batch.first() else { return Ok(()) };
        let (lines, imports): (Vec<_>, Vec<_>) =
            self.batch.drain(..).map(|(number, import)| ((number, import.is_fallback), import)).unzip();
        let answers = self.store.import(imports, now_ms()).await.with_context(|| format!("stopped at line {first}"))?;
        for ((number, is_context), answer) in lines.into_iter().zip(answers) {
            match (matches!(answer, Answer::Foreign { .. }), is_context) {
                (true, true) => eprintln!("line {number}: the task's context has another owner, who keeps it"),
                (true, false) => {
                    eprintln!("line {number}: this ID has another owner, who keeps it");
                    self.refused += 1;
                }
                (false, _) => self.progress.add(usize::from(!is_context)),
            }
        }
        Ok(())
    }
}
