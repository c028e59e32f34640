//! The `agentwicket` command.

mod admin;
mod catalog;
mod commands;
mod decider;
#[cfg(feature = "ext-proc")]
mod ext_proc;
mod gateway;
mod listener;
mod observe;
mod proxy;
mod reload;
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
    /// Run two toy agents behind the gateway, and print what to try on them
    Demo(commands::demo::Arguments),
    /// Run the gateway
    Serve(commands::serve::Arguments),
    /// Run the engine as an external processor of Envoy or Istio
    #[cfg(feature = "ext-proc")]
    ExtProc(commands::ext_proc::Arguments),
    /// Check a config file without starting anything
    Check(commands::check::Arguments),
    /// Explain why a body or a raw HTTP request is accepted or refused
    Inspect(commands::inspect::Arguments),
    /// Export, import, look up or erase routes and owners
    Ledger(commands::ledger::Arguments),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Demo(arguments) => commands::run(commands::demo::run(arguments)),
        Command::Serve(arguments) => commands::run(commands::serve::run(arguments)),
        #[cfg(feature = "ext-proc")]
        Command::ExtProc(arguments) => commands::run(commands::ext_proc::run(arguments)),
        Command::Check(arguments) => commands::check::run(&arguments),
        Command::Inspect(arguments) => Ok(commands::inspect::run(&arguments)),
        Command::Ledger(arguments) => commands::run(commands::ledger::run(arguments)),
    };
    result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
