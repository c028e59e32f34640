//! `agentwicket ext-proc`

use std::path::PathBuf;
use std::sync::Arc;

use super::flags::Flags;
use super::serve::serve;
use crate::listener::Front;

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
    serve(arguments.config, arguments.flags, |blueprint| blueprint.front = Front::Envoy(Arc::default())).await
}
