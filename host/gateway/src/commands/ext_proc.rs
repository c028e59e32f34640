//! `agentwicket ext-proc`

use std::path::PathBuf;
use std::sync::Arc;

use super::flags::Flags;
use crate::gateway::Blueprint;
use crate::listener::Front;
use crate::reload::Source;
use crate::shutdown;

const DEFAULT_LISTEN: &str = "127.0.0.1:50051";

#[derive(Debug, clap::Args)]
#[command(
    mut_arg("listen", |flag| flag.help("The address that Envoy connects to").default_value(DEFAULT_LISTEN)),
    mut_arg("public_url", |flag| flag.help("Where clients reach Envoy [default: http:// and the request's Host]"))
)]
pub struct Arguments {
    /// The config file, in YAML or JSON; its `listen` is not used
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let stop = shutdown::signal()?;
    let mut blueprint = Blueprint::new(arguments.flags.apply(arguments.config.as_deref())?)?;
    blueprint.front = Front::Envoy(Arc::default());
    blueprint.source = arguments.config.map(|file| Source { file, flags: arguments.flags });
    blueprint.describe().for_each(|line| tracing::info!("{line}"));
    let server = blueprint.bind().await?;
    println!("listening on {}", server.url());
    server.run(stop).await;
    Ok(())
}
