//! `gpuscope demo`

use std::process::ExitCode;

use gpuscope::Result;
use gpuscope::backends::replay::Tape;

use crate::replay::Outputs;

const FIXTURE: &[u8] = include_bytes!("../../../fixtures/demo.jsonl");

/// Profile a run recorded on an H100. It needs no GPU
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gpuscope demo
  gpuscope demo -o demo.gscope && gpuscope export demo.gscope --format html -o demo.html")]
pub struct Args {
    #[command(flatten)]
    outputs: Outputs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    args.outputs.replay(&Tape::replay("the demo", FIXTURE)?, &[])
}
