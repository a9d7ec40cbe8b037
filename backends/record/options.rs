//! What to record, and how it went.

use std::ffi::OsString;
use std::process::ExitStatus;
use std::time::Duration;

use crate::Error;
use crate::backends::tape::Tape;
use crate::profile::Filter;

/// What [`record`](super::record) runs, and what it keeps.
#[derive(Clone, Default)]
pub struct RecordOptions {
    /// The program.
    pub program: OsString,
    /// Its arguments.
    pub arguments: Vec<OsString>,
    /// Send its standard output to standard error, because the profile is going there.
    pub divert_stdout: bool,
    /// Time about one in this many launches of each OpenCL kernel. Below 2, time all.
    pub sample: u32,
    /// Start paused, and resume after this long.
    pub delay: Option<Duration>,
    /// Start paused, and wait for a signal.
    pub start_paused: bool,
    /// Pause this long after recording first began.
    pub duration: Option<Duration>,
    /// Which commands to keep.
    pub filter: Filter,
    /// Captures a fixture, if it is set to.
    pub tape: Tape,
}

/// The end of a recording.
#[derive(Debug)]
pub struct Recorded {
    /// How the program ended.
    pub status: ExitStatus,
    /// What cut the profile short. The program ran on regardless.
    pub failure: Option<Error>,
}

/// This process's rank, if `torchrun`, `mpirun` or `srun` started it as one of several.
pub fn rank() -> Option<u32> {
    // Innermost first: `srun torchrun` sets both.
    const LAUNCHERS: [(&str, &str); 4] = [
        ("RANK", "WORLD_SIZE"),
        ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
        ("PMI_RANK", "PMI_SIZE"),
        ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ];
    let number = |name: &str| std::env::var(name).ok()?.parse::<u32>().ok();
    LAUNCHERS.iter().find_map(|(rank, size)| number(rank).filter(|_| number(size) > Some(1)))
}
