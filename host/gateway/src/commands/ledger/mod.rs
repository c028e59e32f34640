//! `agentwicket ledger`

mod forget;
mod import;
mod line;
mod published;

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use agentwicket_runtime::Store;
use agentwicket_runtime::journal::Journal;
use agentwicket_runtime::shelf::Shelf;
use anyhow::{Context, ensure};
use line::Line;

use super::flags::Flags;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// The config file whose `state` is meant
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The store: sqlite:FILE or redis://… [default: sqlite:agentwicket.db]
    #[arg(long, global = true, value_name = "STORE")]
    state: Option<String>,
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Write every record, and the resources made through the admin API, as JSON Lines
    Export {
        /// A new file [default: standard output]
        file: Option<PathBuf>,
    },
    /// Add records from an export, or from lines that name the owners of existing tasks
    Import {
        /// The file to read [default: standard input]
        file: Option<PathBuf>,
    },
    /// Print the records of a task, context or session
    Show {
        /// Its ID
        id: String,
    },
    /// Erase the records of one user
    Forget {
        /// The user's name: the subject of a token, or the principal of an API key
        #[arg(long)]
        principal: String,
        /// The user's tenant, if the name is used in several
        #[arg(long)]
        tenant: Option<String>,
        /// The user's issuer, if the name is used by several
        #[arg(long)]
        issuer: Option<String>,
    },
}

pub async fn run(Arguments { config, state, action }: Arguments) -> anyhow::Result<()> {
    let settings = Flags::only_state(state).apply(config.as_deref())?;
    let open = |may_create| Store::open_for_upkeep(&settings, may_create);
    let named = |file: Option<PathBuf>| file.filter(|file| file != Path::new("-"));
    match action {
        Action::Export { file } => {
            let store = open(false).await?;
            let mut output: Box<dyn Write> = match named(file) {
                Some(path) => Box::new(create_private(&path)?),
                None => Box::new(io::stdout()),
            };
            let count = published::export(&Shelf::open(&settings).await?, &mut output).await?
                + export(&store, None, output).await?;
            eprintln!("exported {count} records");
        }
        Action::Import { file } => {
            let (resources, path) = (settings.config()?.resources, named(file));
            let input: Box<dyn Read> = match &path {
                Some(path) => Box::new(File::open(path).with_context(|| format!("cannot read {}", path.display()))?),
                None => Box::new(io::stdin()),
            };
            let done = import::run(&open(true).await?, &Shelf::open(&settings).await?, &resources, input).await;
            done.with_context(|| path.map_or("standard input".into(), |path| path.display().to_string()))?;
        }
        Action::Show { id } => {
            ensure!(
                export(&open(false).await?, Some(&id), io::stdout()).await? > 0,
                "the ledger has no record of {id:?}"
            );
        }
        Action::Forget { principal, tenant, issuer } => {
            let store = open(false).await?;
            forget::run(&store, &Journal::open(&settings).await?, [issuer, tenant], &principal).await?;
        }
    }
    Ok(())
}

async fn export(store: &Store, id: Option<&str>, output: impl Write) -> anyhow::Result<usize> {
    let (mut output, mut progress) = (BufWriter::new(output), Progress::new("read"));
    let mut scan = store.scan(id, now_ms())?;
    while let Some(records) = scan.next_page().await? {
        progress.add(records.len());
        for record in records {
            serde_json::to_writer(&mut output, &Line::of(record)?).context("cannot write the records")?;
            writeln!(output).context("cannot write the records")?;
        }
    }
    output.flush().context("cannot write the records")?;
    Ok(progress.count)
}

/// An export names every user, so it is as private as the ledger. It never replaces a file.
fn create_private(path: &Path) -> anyhow::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create_new(true).open(path).with_context(|| format!("cannot create {}", path.display()))
}

fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

/// Counts records, and reports every two seconds.
struct Progress {
    verb: &'static str,
    count: usize,
    reported: Instant,
}

impl Progress {
    fn new(verb: &'static str) -> Self {
        Self { verb, count: 0, reported: Instant::now() }
    }

    fn add(&mut self, records: usize) {
        self.count += records;
        if self.reported.elapsed() >= Duration::from_secs(2) {
            self.reported = Instant::now();
            eprintln!("{} {} records so far", self.verb, self.count);
        }
    }
}
