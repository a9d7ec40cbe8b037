//! `gpuscope completions`

use std::io::Write;
use std::process::ExitCode;

use gpuscope::Result;

/// Print a completion script for a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gpuscope completions bash > ~/.local/share/bash-completion/completions/gpuscope
  gpuscope completions fish > ~/.config/fish/completions/gpuscope.fish")]
pub struct Args {
    /// The shell
    shell: clap_complete::Shell,
}

pub fn run(args: Args, mut command: clap::Command) -> Result<ExitCode> {
    // The generator panics if it cannot write, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "gpuscope", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}
