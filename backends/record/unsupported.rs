//! What stands in for the recorder off Linux.

use std::process::{ExitCode, ExitStatus};

use super::apis::TracedApis;
use super::options::{RecordOptions, Recorded};
use crate::backends::Registry;
use crate::{Error, ProfileSink, Result};

/// Refuses to record.
pub fn record_apis(
    _: TracedApis,
    _: RecordOptions,
    _: &Registry,
    _: Box<dyn ProfileSink>,
) -> Result<Recorded> {
    Err(Error::unimplemented("recording a program needs Linux")
        .with_remedy("record there, and read the profile here"))
}

/// The exit code that passes on how a program ended.
pub fn exit_like(status: ExitStatus) -> ExitCode {
    ExitCode::from(status.code().unwrap_or(1) as u8)
}
