//! Resources made through the admin API. They move with the records, which are filed under their IDs.

use agentwicket_runtime::shelf::{Shelf, Version, Write, Written};
use anyhow::{Context, anyhow, bail};
use serde_json::{Value, json};

use super::line::VERSION;
use crate::catalog::{Record, UNIQUE_FIELDS};

/// Writes a line for each. A token stays encrypted.
pub async fn export(shelf: &Shelf, output: &mut dyn std::io::Write) -> anyhow::Result<usize> {
    let ids = shelf.changes("").await?.ids;
    let texts: Vec<String> = shelf.read(&ids).await?.into_iter().flatten().collect();
    for text in &texts {
        let published: Value = serde_json::from_str(text).context("a published resource is damaged")?;
        writeln!(output, "{}", json!({"version": VERSION, "published": published}))
            .context("cannot write the records")?;
    }
    Ok(texts.len())
}

/// `None` if this is some other line.
pub fn parse(text: &str) -> Option<anyhow::Result<Record>> {
    let line = serde_json::from_str::<Value>(text).ok().filter(|line| line["version"] == VERSION)?;
    Some(read(&line.get("published")?.to_string()))
}

/// Stores a resource, unless the store has it in a state that is as new.
pub async fn import(shelf: &Shelf, record: &Record) -> anyhow::Result<()> {
    loop {
        let stored = shelf.read(std::slice::from_ref(&record.id)).await?.pop().flatten();
        let before = match stored.as_deref().map(read).transpose()? {
            Some(old) if old.updated_ms >= record.updated_ms => return Ok(()),
            old => old.zip(stored).map(|(old, text)| Version { text, claims: old.claims() }),
        };
        match shelf.write(Write { id: record.id.clone(), before, after: Some(record.version()) }).await? {
            Written::Done => return Ok(()),
            Written::Taken(index) => bail!("another published resource has this one's {}", UNIQUE_FIELDS[index]),
            Written::Stale => {}
        }
    }
}

fn read(text: &str) -> anyhow::Result<Record> {
    Record::parse(text).map_err(|why| anyhow!("the published resource cannot be read: {why}"))
}
