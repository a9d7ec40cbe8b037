//! Where dispatches ran: in which process, and on which GPU.

use std::path::{Path, PathBuf};

use super::Results;
use crate::counters::Constants;
use crate::counters::input::file_name;
use crate::profile::processor_of;
use crate::vgprs::Evidence;

/// What is known of the GPU that ran a dispatch.
#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::counters) struct Machine {
    pub architecture: Option<String>,
    pub constants: Constants,
}

impl Machine {
    pub fn set_architecture(&mut self, target: &str) {
        self.architecture = Some(processor_of(target)).filter(|name| !name.is_empty());
    }

    /// The tools write zero for what they could not find out.
    pub fn set_reported(&mut self, name: &str, value: Option<f64>) {
        if let Some(value) = value.filter(|&value| value > 0.0) {
            self.constants.set(name, value);
        }
    }

    /// Keeps only what both agree on.
    pub fn intersect(&mut self, other: &Self) {
        self.architecture.take_if(|own| other.architecture.as_ref() != Some(own));
        self.constants.intersect(&other.constants);
    }
}

#[derive(Debug)]
pub(in crate::counters) struct Process {
    /// The file that has its dispatches. This and the next four are places in [`Results::names`].
    pub file: usize,
    /// That file's folder.
    pub own_folder: usize,
    /// The same, without the folder of the pass.
    pub folder: usize,
    /// Known where the file says it, or the path is rocprofv3's `PASS/HOST/FILE`.
    pub host: Option<usize>,
    /// Its rank, or what its file's name says beside the pid. It is the same in each pass.
    pub role: usize,
    pub pid: Option<u64>,
    /// rocprofiler-compute keeps all passes in one folder, which it empties first.
    pub is_in_workload: bool,
    /// The start of its first and of its last dispatch, on its host's clock.
    pub span_ns: Option<(i64, i64)>,
    /// What its counts of registers show of rocprofiler. A profile's counts are not in doubt.
    pub vgprs: Option<Evidence>,
}

impl Process {
    pub(super) fn note_dispatch(&mut self, start_ns: i64) {
        let (first, last) = self.span_ns.unwrap_or((start_ns, start_ns));
        self.span_ns = Some((first.min(start_ns), last.max(start_ns)));
    }
}

/// The dispatches of one process on one GPU, or on one queue of it.
#[derive(Debug)]
pub(in crate::counters) struct Lane {
    pub process: usize,
    /// A place in [`Results::names`]. A GPU has the same name in each pass.
    pub gpu: usize,
    /// A place in [`Results::machines`].
    pub machine: usize,
}

/// rocprofv3 gives each pass a folder such as `pmc_1` or `pass_1`.
fn is_pass_folder(folder: &Path) -> bool {
    let name = file_name(folder);
    let number = name.strip_prefix("pmc_").or_else(|| name.strip_prefix("pass_"));
    number.is_some_and(|number| number.parse::<u32>().is_ok())
}

impl Results {
    pub(super) fn name(&mut self, text: &str) -> usize {
        *self.name_ids.entry(text.into()).or_insert_with(|| {
            self.names.push(text.into());
            self.names.len() - 1
        })
    }

    pub(super) fn add_process(&mut self, file: &Path, pid: &str, rank: Option<u32>) -> usize {
        let name = file_name(file);
        let prefix = name.split_once("counter_collection").or_else(|| name.split_once("results"));
        let words = prefix.map_or("", |(prefix, _)| prefix).split('_').filter(|&word| word != pid);
        let role = rank.map_or(Vec::from_iter(words).join("_"), |rank| format!("rank {rank}"));
        let parent = file.parent().unwrap_or(file);
        let folder: PathBuf = parent.iter().filter(|part| !is_pass_folder(part.as_ref())).collect();
        let is_named_after_host = parent.parent().is_some_and(is_pass_folder);
        let process = Process {
            file: self.name(&file.display().to_string()),
            own_folder: self.name(&parent.display().to_string()),
            folder: self.name(&folder.display().to_string()),
            host: is_named_after_host.then(|| self.name(&file_name(parent))),
            role: self.name(&role),
            pid: pid.parse().ok(),
            is_in_workload: false,
            span_ns: None,
            vgprs: Some(Evidence::default()),
        };
        self.processes.push(process);
        self.processes.len() - 1
    }

    pub(super) fn add_lane(&mut self, process: usize, gpu: &str, machine: usize) -> usize {
        let gpu = self.name(gpu);
        self.lanes.push(Lane { process, gpu, machine });
        self.lanes.len() - 1
    }

    /// Adds a GPU that ran dispatches.
    pub(super) fn add_machine(&mut self, machine: Machine) -> usize {
        if self.machines.last() != Some(&machine) {
            self.machines.push(machine);
        }
        self.machines.len() - 1
    }

    /// The architecture of the GPUs that ran the dispatches, such as `gfx942`, if they have one.
    pub fn architecture(&self) -> Option<&str> {
        let mut names = self.machines.iter().filter_map(|machine| machine.architecture.as_deref());
        let first = names.next()?;
        names.all(|name| name == first).then_some(first)
    }

    /// The constants that came with the results, and hold for each GPU that they describe.
    pub fn constants(&self) -> Constants {
        let all = self.machines.iter().map(|machine| &machine.constants);
        let mut described = all.filter(|constants| !constants.is_empty());
        let mut common = described.next().cloned().unwrap_or_default();
        described.for_each(|constants| common.intersect(constants));
        common
    }
}
