//! `gpuscope counters`

mod eval;
pub mod in_report;
mod list;
mod options;
pub mod plan;
mod values;

use std::process::ExitCode;

use gpuscope::Result;

/// List hardware counters, plan the passes that collect them, and evaluate the results
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gpuscope counters list --arch gfx942 cache hit
  gpuscope counters list dram bytes
  gpuscope counters plan --arch gfx942 -o passes.txt FETCH_SIZE WRITE_SIZE
  rocprofv3 -i passes.txt --output-format csv -d results -- ./app
  gpuscope counters eval --arch gfx942 results FETCH_SIZE WRITE_SIZE")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    List(list::Args),
    Plan(plan::Args),
    Eval(eval::Args),
}

pub fn run(args: Args) -> Result<ExitCode> {
    match args.command {
        Command::List(args) => list::run(args),
        Command::Plan(args) => plan::run(args),
        Command::Eval(args) => eval::run(args),
    }
}
