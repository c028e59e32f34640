//! One module for each subcommand.

pub mod check;
pub mod demo;
#[cfg(feature = "ext-proc")]
pub mod ext_proc;
pub mod flags;
pub mod inspect;
pub mod ledger;
pub mod serve;

use std::process::ExitCode;

use anyhow::Context;
use tokio::runtime::Builder;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Runs a command that needs the event loop, on every core that the process may use, with its log on stderr.
pub fn run(command: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<ExitCode> {
    let filter: Targets =
        std::env::var("AGENTWICKET_LOG").as_deref().unwrap_or("info").parse().context("AGENTWICKET_LOG")?;
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    tracing_subscriber::registry().with(lines).with(filter).init();

    // Each call takes two descriptors, and the usual soft limit is 1024.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!("the limit on open files cannot be raised: {error}");
    }

    let has_one_core = std::thread::available_parallelism().is_ok_and(|cores| cores.get() == 1);
    let runtime =
        if has_one_core { Builder::new_current_thread() } else { Builder::new_multi_thread() }.enable_all().build()?;
    let result = runtime.block_on(command);
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    result.map(|()| ExitCode::SUCCESS)
}
