//! `agentwicket inspect`

mod excerpt;
mod request;

use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, Read, Write as _};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use agentwicket_core::{Decision, Reason, RequestHead};
use agentwicket_runtime::Settings;
use anyhow::Context;
use excerpt::{Excerpt, printable};
use request::Request;
use serde_json::{Value, json};

use crate::proxy::headers;

/// Room for a head and for the framing of chunks, beyond the largest body.
const FRAMING_BYTES: usize = 8 << 20;
const NO_CARD: &str = "no Agent Card is fetched here, so only the config's path, rpc_path and rest_path count; \
    set those in a file for --config, or inspect the body alone";

#[derive(Debug, clap::Args)]
#[command(after_help = "The exit status is 0 if the request is valid, 1 if it is refused, and 2 on any other error.")]
pub struct Arguments {
    /// Judge by this config file [default: one A2A agent at /]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// A body, or a raw HTTP request [default: standard input]
    file: Option<PathBuf>,
}

pub fn run(arguments: &Arguments) -> ExitCode {
    match inspect(arguments) {
        Ok(is_valid) => ExitCode::from(u8::from(!is_valid)),
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        }
    }
}

fn inspect(arguments: &Arguments) -> anyhow::Result<bool> {
    let mut settings =
        arguments.config.as_deref().map_or_else(|| Ok(Settings::from_value(json!({}))), Settings::load)?;
    let left_out = settings.lower()?;
    let engine = settings.engine()?;
    let largest = engine.resources().map(|(resource, _)| resource.max_request_bytes).max().unwrap_or_default();
    let limit = largest.saturating_add(FRAMING_BYTES);
    let input = read(arguments.file.as_deref(), limit)?;
    let mut request = Request::parse(&input, input.len() < limit)?;
    request.notes.extend(left_out.iter().map(|section| format!("left out of the config: {}", printable(section))));

    let lines = request.head.as_ref().map(|head| headers::lines(&head.headers));
    let head = request.head.as_ref().zip(lines.as_deref());
    let head = head.map(|(head, headers)| RequestHead { method: &head.method, target: &head.target, headers });
    let decision = engine.inspect(head.as_ref(), &request.body);
    let refusal = decision.refusal();
    if refusal.is_some_and(|refusal| refusal.reason == Reason::UnknownPath) {
        request.notes.push(NO_CARD.into());
    }
    let excerpt = refusal.and_then(|refusal| Some(Excerpt::at(&input, request.place_in_input(refusal.offset?))));
    let report = if arguments.json {
        format!("{}\n", as_json(&decision, excerpt.as_ref(), &request.notes))
    } else {
        as_text(&decision, excerpt.as_ref(), &request.notes)?
    };
    io::stdout().write_all(report.as_bytes())?;
    Ok(decision.valid())
}

fn read(file: Option<&Path>, limit: usize) -> anyhow::Result<Vec<u8>> {
    let mut input = Vec::new();
    match file.filter(|path| *path != Path::new("-")) {
        Some(path) => File::open(path)
            .and_then(|file| file.take(limit as u64).read_to_end(&mut input))
            .with_context(|| format!("{} cannot be read", path.display()))?,
        None => io::stdin().take(limit as u64).read_to_end(&mut input).context("standard input cannot be read")?,
    };
    Ok(input)
}

fn facts<'a>(decision: &'a Decision<'_>) -> [(&'static str, Option<&'a str>); 10] {
    [
        ("protocol", decision.protocol().map(|it| it.as_str())),
        ("version", decision.version()),
        ("binding", decision.binding().map(|it| it.as_str())),
        ("kind", decision.kind().map(|it| it.as_str())),
        ("method", decision.method()),
        ("original_method", decision.original_method()),
        ("family", decision.family().map(|it| it.as_str())),
        ("request_id", decision.request_id()),
        ("task_id", decision.task_id()),
        ("context_id", decision.context_id()),
    ]
}

fn as_json(decision: &Decision<'_>, excerpt: Option<&Excerpt>, notes: &[String]) -> Value {
    let refusal = decision.refusal();
    let mut report = json!({
        "valid": decision.valid(),
        "reason": refusal.map(|it| it.reason),
        "message": refusal.map(|it| &it.message),
        "code": refusal.map(|it| it.reason.code()),
        "offset": refusal.and_then(|it| it.offset),
        "line": excerpt.map(|it| it.line),
        "column": excerpt.map(|it| it.column),
        "streaming": decision.streaming(),
        "attributes": decision.attributes().collect::<Value>(),
        "metadata": decision.metadata(),
        "filter_state": decision.filter_state(),
        "notes": notes,
    });
    for (name, value) in facts(decision) {
        report[name] = value.into();
    }
    report
}

fn as_text(decision: &Decision<'_>, excerpt: Option<&Excerpt>, notes: &[String]) -> anyhow::Result<String> {
    let mut out = String::new();
    match decision.refusal() {
        Some(refusal) => writeln!(out, "refused ({}): {}", refusal.reason, refusal.message)?,
        None => writeln!(out, "valid (credentials and owners are not checked here)")?,
    }
    excerpt.iter().try_for_each(|excerpt| writeln!(out, "\n{excerpt}\n"))?;
    let facts = facts(decision).into_iter().filter_map(|(name, value)| Some((name, value?)));
    let outputs = [("metadata", decision.metadata()), ("filter_state", decision.filter_state())];
    let outputs = outputs.into_iter().filter_map(|(name, text)| Some((name, text?)));
    let facts = facts.chain(decision.streaming().then_some(("streaming", "yes")));
    for (name, value) in facts.chain(decision.attributes()).chain(outputs) {
        writeln!(out, "  {name:<16} {}", printable(value))?;
    }
    notes.iter().try_for_each(|note| writeln!(out, "note: {note}"))?;
    Ok(out)
}
