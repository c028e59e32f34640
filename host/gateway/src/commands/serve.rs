//! `agentwicket serve`

use std::path::PathBuf;

use super::flags::Flags;
use crate::gateway::Blueprint;
use crate::reload::Source;
use crate::shutdown;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// The config file, in YAML or JSON
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Run this WebAssembly component in place of the built-in engine (needs the `wasm` feature)
    #[arg(long, value_name = "FILE.wasm")]
    engine: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    serve(arguments.config, arguments.flags, |blueprint| blueprint.component = arguments.engine).await
}

/// Runs a gateway, as `adjust` has changed it, until it is told to stop.
pub async fn serve(config: Option<PathBuf>, flags: Flags, adjust: impl FnOnce(&mut Blueprint)) -> anyhow::Result<()> {
    let stop = shutdown::signal()?;
    let mut blueprint = Blueprint::new(flags.apply(config.as_deref())?)?;
    adjust(&mut blueprint);
    blueprint.source = config.map(|file| Source { file, flags });
    blueprint.describe().for_each(|line| tracing::info!("{line}"));
    let server = blueprint.bind().await?;
    println!("listening on {}", server.url());
    server.run(stop).await;
    Ok(())
}
