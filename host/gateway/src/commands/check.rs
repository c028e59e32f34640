//! `agentwicket check`

use std::path::PathBuf;
use std::process::ExitCode;

use super::flags::Flags;
use crate::gateway::Blueprint;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// The config file, in YAML or JSON
    file: PathBuf,
    #[command(flatten)]
    flags: Flags,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    let blueprint = Blueprint::new(arguments.flags.apply(Some(&arguments.file))?)?;
    println!("{} is valid", arguments.file.display());
    for line in blueprint.describe() {
        println!("  {line}");
    }
    Ok(ExitCode::SUCCESS)
}
