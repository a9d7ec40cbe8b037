//! What a backend is, and what it is given when it opens.

use std::path::PathBuf;

use super::tape::Tape;
use crate::{ActivitySource, ClockSource, Error, MetricSource, Result, TopologyFacts};

/// One way to reach GPUs. What it cannot do is an "unimplemented" error.
pub trait Backend: Send {
    /// One line on what it found.
    fn summary(&self) -> String;

    /// Whether it has a device, for a backend that could not afford to ask when it opened.
    fn verify(&self) -> Result<()> {
        Ok(())
    }

    /// Whether it is the driver of its GPUs, so that no other driver lists them.
    fn is_driver(&self) -> bool {
        false
    }

    /// Whether its sources open without starting a GPU runtime. The recorder uses only such
    /// backends, because a second runtime would take time and memory from the program.
    fn is_cheap(&self) -> bool {
        true
    }

    /// Its device clocks.
    fn clock(&self) -> Result<Box<dyn ClockSource>> {
        Err(Error::unimplemented("this backend reads no device clock"))
    }

    /// Its devices and links.
    fn topology(&self) -> Result<Box<dyn TopologyFacts>> {
        Err(Error::unimplemented("this backend knows no topology"))
    }

    /// Its device metrics.
    fn metrics(&self) -> Result<Box<dyn MetricSource>> {
        Err(Error::unimplemented("this backend reads no device metrics"))
    }

    /// The work on its devices.
    fn activity(&self) -> Result<Box<dyn ActivitySource>> {
        Err(Error::unimplemented("this backend collects no activity"))
    }

    /// The backends that it stands for, with their names. A session takes the sources of each.
    #[doc(hidden)]
    fn members(&self) -> Vec<(&str, &dyn Backend)> {
        Vec::new()
    }
}

/// How to open backends.
#[derive(Clone, Default)]
pub struct OpenOptions {
    /// The one backend to open. Without it [`BACKEND_VARIABLE`](super::BACKEND_VARIABLE) decides,
    /// or else all are probed.
    pub backend: Option<String>,
    /// Whether backends ask the hardware, record its replies, or replay them.
    pub tape: Tape,
    /// A copy of the KFD topology folder, to read in place of the machine's own.
    pub sysfs: Option<PathBuf>,
}
