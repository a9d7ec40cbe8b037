//! `gpuscope export`

use std::process::ExitCode;

use gpuscope::{Error, Result};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Result<ExitCode> {
    Err(Error::unimplemented("this command is not built yet"))
}
