//! Running a program on the simulated GPU.

use std::path::PathBuf;

use crate::common::installed;
use crate::run::{Finished, Run};

/// A file that the suite has built.
pub fn built(name: &str) -> PathBuf {
    installed("GPUSCOPE_HIP_SUITE").join(name)
}

#[derive(Clone, Copy)]
pub struct Rig {
    pub runtime: &'static str,
    pub machine: &'static str,
}

pub const RUNTIMES: [&str; 3] = ["6.3.3", "6.0.2", "5.2.3"];
pub const RIG: Rig = Rig { runtime: RUNTIMES[0], machine: "synthetic" };

impl Rig {
    /// The recorder is on the rig too. Each GPU's clock has another offset and another drift.
    pub fn run(self, options: &[&str], command: &[&str]) -> Run {
        let libraries = [built(self.runtime).join("lib"), built("")];
        let preloads = [built("fakekfd.so"), built("libroctx64.so")];
        let run = Run::of(options, command[0], &command[1..]);
        let log = run.folder.path().join("truth.log");
        run.env("LD_LIBRARY_PATH", std::env::join_paths(libraries).unwrap())
            .env("LD_PRELOAD", std::env::join_paths(preloads).unwrap())
            .env("FAKEKFD_TOPOLOGY", built(self.machine))
            .env("FAKEKFD_PPM", "20")
            .env("FAKEKFD_OFFSET", "123456789012")
            .env("FAKEKFD_LOG", log)
    }

    pub fn hipload_path(self) -> String {
        built(&format!("hipload-{}", self.runtime)).display().to_string()
    }

    pub fn hipload(self, options: &[&str], arguments: &[&str]) -> Run {
        self.run(options, &[&[&*self.hipload_path()], arguments].concat())
    }

    /// Runs a line of shell, in which `$0` is `hipload`.
    pub fn script(self, line: &str) -> Run {
        self.run(&[], &["sh", "-c", line, &self.hipload_path()])
    }
}

/// Runs `hsaload`, or its twin `as-opencl`.
pub fn hsa_program(name: &str, steps: &str) -> Finished {
    let paths = [name, "hipload.hsaco"].map(|name| built(name).display().to_string());
    let command: Vec<_> = paths.iter().map(String::as_str).chain(steps.split(' ')).collect();
    RIG.run(&[], &command).succeed()
}

#[track_caller]
pub fn assert_lacks(run: &Finished, cause: &str) {
    assert!(!run.report().complete && run.stderr().contains(cause), "{}", run.stderr());
}
