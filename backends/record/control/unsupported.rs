//! What stands in for `gpuscope control` off Linux.

use std::path::PathBuf;

use crate::store::snapshot::Snapshot;
use crate::{Error, Result};

/// There is none.
pub enum RemoteRecorder {}

/// There is none.
pub struct State {
    /// Whether nothing is being recorded.
    pub is_paused: bool,
    /// The profile.
    pub file: Option<PathBuf>,
}

#[allow(missing_docs)]
impl RemoteRecorder {
    pub fn connect(_: i32) -> Result<Self> {
        Err(Error::unimplemented("recording a program needs Linux"))
    }

    pub fn pause(self) -> Result<()> {
        match self {}
    }

    pub fn resume(self) -> Result<()> {
        match self {}
    }

    pub fn snapshot(self) -> Result<(State, Option<Snapshot>)> {
        match self {}
    }
}
