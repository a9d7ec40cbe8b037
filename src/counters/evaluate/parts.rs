//! Keeps apart a kernel's dispatches that must not be taken together: those on unlike GPUs, and
//! those from separate runs of the program that collected the same counters.
//!
//! No file says which run it is from. Files with the same counters count as one run only if they
//! lie in one folder and their processes can have run together.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use super::reader::Rows;
use super::setup::Setups;
use crate::counters::Results;
use crate::counters::results::{Kernel, Order, Process, Table};

/// Processes of one host whose dispatches lie further apart than this did not run together.
const LONGEST_GAP_NS: i64 = 1_000_000_000;

pub(super) struct Part<'a> {
    /// What tells it from the kernel's other parts, if there are any.
    pub name: Option<String>,
    pub is_separate_run: bool,
    pub setup: usize,
    /// Those with the most dispatches come first.
    pub runs: Vec<Rows<'a>>,
}

pub(super) fn parts<'a>(
    results: &Results,
    setups: &'a Setups,
    kernel: &'a Kernel,
) -> Vec<Part<'a>> {
    let origins = origins(results, kernel);
    let is_separate_run = !origins.is_empty();
    let mut grouped: BTreeMap<(Option<usize>, usize), Vec<Rows<'a>>> = BTreeMap::new();
    for (index, table) in kernel.tables.iter().enumerate() {
        let rows = table.rows();
        for same in rows.chunk_by(|a, b| a.0.lane == b.0.lane) {
            let lane = &results.lanes[same[0].0.lane];
            let Some(setup) = setups.of_lane[same[0].0.lane] else { continue };
            let origin = origins.get(&(index, lane.process)).copied();
            let runs = grouped.entry((origin, setup)).or_default();
            if runs.last().is_none_or(|last| last.run != table.run) {
                let view = &setups.all[setup].views[table.run];
                runs.push(Rows { run: table.run, view, rows: Vec::new() });
            }
            let last = runs.len() - 1;
            runs[last].rows.extend(same);
        }
    }
    let has_unlike_gpus = BTreeSet::from_iter(grouped.keys().map(|&(_, setup)| setup)).len() > 1;
    let part = |((origin, setup), mut runs): ((Option<usize>, usize), Vec<Rows<'a>>)| {
        runs.sort_by_key(|rows| (Reverse(rows.rows.len()), rows.run));
        let name = if has_unlike_gpus {
            Some(name_of_gpus(results, &runs[0].rows))
        } else {
            origin.map(|origin| results.names[origin].clone())
        };
        Part { name, is_separate_run, setup, runs }
    };
    grouped.into_iter().map(part).collect()
}

fn name_of_gpus(results: &Results, rows: &[(Order, &[f64])]) -> String {
    let lanes = || rows.iter().map(|(order, _)| &results.lanes[order.lane]);
    let gpus = BTreeSet::from_iter(lanes().map(|lane| results.names[lane.gpu].as_str()));
    let file =
        lanes().next().map_or("", |lane| &results.names[results.processes[lane.process].file]);
    format!("{} in {file}", Vec::from_iter(gpus).join(", "))
}

/// The folder or the file that names the run of each table's processes. Empty if all are one run.
fn origins(results: &Results, kernel: &Kernel) -> HashMap<(usize, usize), usize> {
    let folder_of = |process: usize| results.processes[process].folder;
    let (mut first_files, mut reused_folders) = (HashMap::default(), HashSet::default());
    let mut has_several_folders = false;
    for (index, table) in kernel.tables.iter().enumerate() {
        let gpus = gpus_by_process(results, table);
        let mut processes = Vec::from_iter(gpus.keys().copied());
        processes.sort_by_key(|&id| (folder_of(id), results.processes[id].span_ns));
        for of_folder in processes.chunk_by(|&a, &b| folder_of(a) == folder_of(b)) {
            has_several_folders |= of_folder.len() < processes.len();
            let mut group = Group::new(&results.processes[of_folder[0]]);
            for &id in of_folder {
                let process = &results.processes[id];
                if !group.admits(process, &gpus[&id]) {
                    reused_folders.insert(process.folder);
                    group = Group::new(process);
                }
                group.add(process, &gpus[&id]);
                first_files.insert((index, id), group.first_file);
            }
        }
    }
    if !has_several_folders && reused_folders.is_empty() {
        return HashMap::default();
    }
    // The passes of a folder belong together, unless it was used twice.
    for (&(_, process), origin) in &mut first_files {
        if !reused_folders.contains(&folder_of(process)) {
            *origin = folder_of(process);
        }
    }
    first_files
}

fn gpus_by_process(results: &Results, table: &Table) -> BTreeMap<usize, BTreeSet<usize>> {
    let mut gpus: BTreeMap<usize, BTreeSet<usize>> = BTreeMap::new();
    for same in table.order.chunk_by(|a, b| a.lane == b.lane) {
        let lane = &results.lanes[same[0].lane];
        gpus.entry(lane.process).or_default().insert(lane.gpu);
    }
    gpus
}

/// Processes that ran together. They are added in the order in which they began.
struct Group {
    first_file: usize,
    /// The start of its last dispatch.
    end_ns: Option<i64>,
    /// Each role and GPU that it has.
    seats: HashSet<(usize, usize)>,
}

impl Group {
    fn new(first: &Process) -> Self {
        Self { first_file: first.file, end_ns: None, seats: HashSet::default() }
    }

    fn admits(&self, process: &Process, gpus: &BTreeSet<usize>) -> bool {
        if process.file == self.first_file {
            return true;
        }
        let times = process.span_ns.zip(self.end_ns);
        let gap_ns = times.map(|((first_ns, _), end_ns)| first_ns.saturating_sub(end_ns));
        // One that does the same job on the same GPU is a rerun, unless the two overlap.
        if gpus.iter().any(|&gpu| self.seats.contains(&(process.role, gpu))) {
            return gap_ns.is_some_and(|ns| ns <= 0);
        }
        gap_ns.is_none_or(|ns| ns <= LONGEST_GAP_NS)
    }

    fn add(&mut self, process: &Process, gpus: &BTreeSet<usize>) {
        self.end_ns = self.end_ns.max(process.span_ns.map(|(_, last_ns)| last_ns));
        self.seats.extend(gpus.iter().map(|&gpu| (process.role, gpu)));
    }
}
