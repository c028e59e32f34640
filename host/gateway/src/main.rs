//! The `agentwicket` command.

mod commands;
mod gateway;
mod listener;
mod proxy;
mod shutdown;
mod tls;
mod upstream;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Keeps each caller's A2A and MCP traffic private, and sends it to the right replica.
#[derive(Debug, Parser)]
#[command(version)]
enum Command {
    /// Run the gateway
    Serve(commands::serve::Arguments),
    /// Check a config file without starting anything
    Check(commands::check::Arguments),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Serve(arguments) => commands::run(commands::serve::run(arguments)),
        Command::Check(arguments) => commands::check::run(&arguments),
    };
    result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
