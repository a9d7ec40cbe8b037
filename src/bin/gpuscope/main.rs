//! The `gpuscope` command. Each subcommand parses, calls the library and prints.

mod backends;
mod capture;
mod counters;
mod output;
mod topo;

use std::process::ExitCode;

use clap::Parser;
use gpuscope::{ErrorKind, Result};

#[derive(Parser)]
#[command(version, about)]
enum Cli {
    Backends(backends::Args),
    Topo(topo::Args),
    Capture(capture::Args),
    Counters(counters::Args),
}

fn run(cli: Cli) -> Result<ExitCode> {
    match cli {
        Cli::Backends(args) => backends::run(args),
        Cli::Topo(args) => topo::run(args),
        Cli::Capture(args) => capture::run(args),
        Cli::Counters(args) => counters::run(args),
    }
}

fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(code) => code,
        Err(error) if error.kind() == ErrorKind::ClosedPipe => ExitCode::SUCCESS,
        Err(error) => {
            output::print_error(&error);
            ExitCode::FAILURE
        }
    }
}
