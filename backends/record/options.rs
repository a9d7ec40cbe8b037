//! What to record, and how it went.

use std::ffi::OsString;
use std::process::ExitStatus;
use std::time::Duration;

use super::live_file::LiveFile;
use super::protocol::counters::{MetricSet, Request};
use super::protocol::launch::Launch;
use crate::Error;
use crate::analysis::bottleneck::DEFAULT_METRICS;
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
    /// Time about one in this many launches of each OpenCL or HSA kernel. Below 2, time all.
    pub sample: u32,
    /// Start paused, and resume after this long.
    pub delay: Option<Duration>,
    /// Start paused. In a standalone recorder SIGUSR2 then resumes and SIGUSR1 pauses. Each
    /// process can also resume and pause itself, through its API's calls for that.
    pub start_paused: bool,
    /// Pause this long after recording first began.
    pub duration: Option<Duration>,
    /// Record until every process of the program has ended, and not only the first.
    pub waits_for_all: bool,
    /// This process does nothing but record, and has no other thread. It then passes its signals on
    /// to the program, adopts the program's orphans, and closes the descriptors that it has passed on.
    /// It also answers `gpuscope control`.
    pub is_standalone: bool,
    /// Leave out Python's stacks and lines.
    pub skips_stacks: bool,
    /// Also record PyTorch's operators and modules.
    pub ops: bool,
    /// Folders in `site-packages` whose lines count as the user's own.
    pub own_packages: Vec<String>,
    /// Which commands to keep.
    pub filter: Filter,
    /// The hardware counters to read on a few launches of each CUDA kernel.
    pub counters: Vec<MetricSet>,
    /// Captures a fixture, if it is set to.
    pub tape: Tape,
    /// The sink, if it is one of which `gpuscope control` can take snapshots.
    #[doc(hidden)]
    pub live_file: Option<LiveFile>,
}

/// The end of a recording.
#[derive(Debug)]
pub struct Recorded {
    /// How the program ended.
    pub status: ExitStatus,
    /// What cut the profile short. The program ran on regardless.
    pub failure: Option<Error>,
}

/// This process's rank, if a launcher such as `torchrun`, `mpirun` or `srun` started several.
pub fn rank() -> Option<u32> {
    Some(Launch::of_this_process()?.rank)
}

impl MetricSet {
    /// What a verdict needs, as far as it fits one pass.
    pub fn usual() -> Self {
        Self { names: DEFAULT_METRICS.map(String::from).into(), is_wish_list: true }
    }

    /// Metrics that are read in the same passes.
    pub fn of(names: Vec<String>) -> Self {
        Self { names, is_wish_list: false }
    }
}

#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "recording needs Linux"))]
impl RecordOptions {
    /// It takes in all that the filter keeps, and as little else as the agent can tell from that.
    pub(super) fn counter_request(&self) -> Request {
        let ordinals: Option<_> = self.filter.devices.iter().map(|it| it.parse().ok()).collect();
        Request {
            sets: self.counters.clone(),
            kernels: self.filter.kernels.iter().map(|glob| mangled_words(glob)).collect(),
            devices: ordinals.unwrap_or_default(),
        }
    }
}

/// The words of a glob that a matching kernel's mangled name has too. The agent does not demangle.
fn mangled_words(glob: &str) -> Vec<String> {
    const ENCODED: &str = "void bool unsigned char16_t char32_t wchar_t short __int128 long __float128 \
        _Float16 double const volatile restrict true false std basic_string allocator operator lambda \
        anonymous namespace decltype nullptr auto";
    // A short name can end with a hash.
    let name = glob.split('#').next().unwrap_or_default();
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let is_spelt_out = |word: &&str| !ENCODED.contains(word) && !word.starts_with(char::is_numeric);
    words.filter(is_spelt_out).map(String::from).collect()
}
