//! Tells which of a kernel's dispatches come from one collection: one round of a plan's passes.
//!
//! No file says so. It follows from the processes' folders, counters and times.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use crate::counters::Results;
use crate::counters::results::{Kernel, Lane, Process};

/// Processes of one host whose dispatches lie further apart than this did not run together.
const LONGEST_GAP_NS: i64 = 1_000_000_000;
/// Passes follow each other at once, but a program can take long to reach its first kernel.
const LONGEST_PAUSE_NS: i64 = 3600 * 1_000_000_000;

/// Each field is a place in [`Results::names`].
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Origin {
    /// A file of its period.
    period: Option<usize>,
    /// Its folder, or its first file if the folder was used twice.
    place: Option<usize>,
    gpu: Option<usize>,
}

impl Origin {
    pub fn name(self, results: &Results) -> String {
        let names = [self.gpu, self.place.or(self.period)].into_iter().flatten();
        Vec::from_iter(names.map(|name| results.names[name].as_str())).join(" in ")
    }
}

/// For each process, the first file of a stretch of time with no long pause.
pub(super) fn periods(results: &Results) -> Vec<Option<usize>> {
    let processes = results.processes.iter().enumerate().filter(|(_, it)| !it.is_in_workload);
    let mut spans = Vec::from_iter(processes.filter_map(|(id, it)| Some((it.span_ns?, id))));
    spans.sort_unstable();
    let mut periods = vec![None; results.processes.len()];
    let (mut period, mut end_ns, mut count) = (None, i64::MIN, 0);
    for ((first_ns, last_ns), id) in spans {
        if period.is_none() || first_ns.saturating_sub(end_ns) > LONGEST_PAUSE_NS {
            period = Some(results.processes[id].file);
            count += 1;
        }
        end_ns = end_ns.max(last_ns);
        periods[id] = period;
    }
    // Those with no times can then be of the same collection.
    if count == 1 {
        periods.fill(None);
    }
    periods
}

/// What one process has of one of a kernel's tables.
struct Share<'a> {
    table: usize,
    id: usize,
    process: &'a Process,
    gpus: BTreeSet<usize>,
    columns: &'a [usize],
}

/// The origins of a kernel's dispatches.
#[derive(Default)]
pub(super) struct Origins {
    /// By table and process.
    origins: HashMap<(usize, usize), Origin>,
    /// The periods and folders whose processes ran apart, but each on GPUs of its own.
    split_by_gpu: HashSet<(Option<usize>, usize)>,
}

impl Origins {
    pub fn new(results: &Results, periods: &[Option<usize>], kernel: &Kernel) -> Self {
        let mut shares = shares(results, kernel);
        shares.sort_by_key(|share| periods[share.id]);
        let mut origins = Self::default();
        for of_period in shares.chunk_by_mut(|a, b| periods[a.id] == periods[b.id]) {
            origins.add_period(periods[of_period[0].id], of_period);
        }
        origins
    }

    pub fn of(&self, results: &Results, table: usize, lane: &Lane) -> Origin {
        let origin = self.origins[&(table, lane.process)];
        let folder = results.processes[lane.process].folder;
        let gpu = self.split_by_gpu.contains(&(origin.period, folder)).then_some(lane.gpu);
        Origin { gpu, ..origin }
    }

    fn add_period(&mut self, period: Option<usize>, shares: &mut [Share<'_>]) {
        let mut reused_folders = folders_with_other_counters(shares);
        let mut first_files = Vec::new();
        shares.sort_by_key(|it| (it.table, it.process.folder, it.process.span_ns));
        let is_alike = |a: &Share<'_>, b: &Share<'_>| {
            (a.table, a.process.folder) == (b.table, b.process.folder)
        };
        for same in shares.chunk_by(is_alike) {
            let (mut group, mut gpus) = (Group::new(&same[0]), BTreeSet::new());
            let (mut ran_apart, mut shares_a_gpu) = (false, false);
            for share in same {
                if !group.admits(share) {
                    (group, ran_apart) = (Group::new(share), true);
                }
                group.add(share);
                first_files.push(group.first_file);
                shares_a_gpu |= !gpus.is_disjoint(&share.gpus);
                gpus.extend(&share.gpus);
            }
            if ran_apart && shares_a_gpu {
                reused_folders.insert(same[0].process.folder);
            } else if ran_apart {
                self.split_by_gpu.insert((period, same[0].process.folder));
            }
        }
        self.split_by_gpu.retain(|(of, folder)| *of != period || !reused_folders.contains(folder));
        // Passes can be given in folders of any name, as long as no two have the same counters.
        let has_several_folders = shares
            .windows(2)
            .any(|pair| pair[0].table == pair[1].table && !is_alike(&pair[0], &pair[1]));
        for (share, first_file) in shares.iter().zip(first_files) {
            let folder = share.process.folder;
            let place = if reused_folders.contains(&folder) {
                Some(first_file)
            } else {
                (has_several_folders || !reused_folders.is_empty()).then_some(folder)
            };
            self.origins.insert((share.table, share.id), Origin { period, place, gpu: None });
        }
    }
}

fn shares<'a>(results: &'a Results, kernel: &Kernel) -> Vec<Share<'a>> {
    let mut shares = BTreeMap::new();
    for (index, table) in kernel.tables.iter().enumerate() {
        for same in table.order.chunk_by(|a, b| a.lane == b.lane) {
            let lane = &results.lanes[same[0].lane];
            let share = shares.entry((index, lane.process)).or_insert_with(|| Share {
                table: index,
                id: lane.process,
                process: &results.processes[lane.process],
                gpus: BTreeSet::new(),
                columns: &results.runs[table.run].columns,
            });
            share.gpus.insert(lane.gpu);
        }
    }
    shares.into_values().collect()
}

/// The folders that were used again after some counters were added or removed. rocprofv3 gives each
/// pass a folder of its own, so files that share both a folder and a counter are no two passes.
fn folders_with_other_counters(shares: &mut [Share<'_>]) -> HashSet<usize> {
    let mut reused = HashSet::default();
    shares.sort_by_key(|share| (share.process.own_folder, share.process.span_ns));
    for same in shares.chunk_by(|a, b| a.process.own_folder == b.process.own_folder) {
        // The last share that had each column.
        let mut holders: HashMap<usize, &Share<'_>> = HashMap::default();
        for share in
            same.iter().filter(|it| it.process.span_ns.is_some() && !it.process.is_in_workload)
        {
            for &column in share.columns {
                let Some(earlier) = holders.insert(column, share) else { continue };
                if earlier.table != share.table && !Group::new(earlier).admits(share) {
                    reused.insert(share.process.folder);
                }
            }
        }
    }
    reused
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
    fn new(first: &Share<'_>) -> Self {
        let mut group =
            Self { first_file: first.process.file, end_ns: None, seats: HashSet::default() };
        group.add(first);
        group
    }

    fn admits(&self, Share { process, gpus, .. }: &Share<'_>) -> bool {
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

    fn add(&mut self, Share { process, gpus, .. }: &Share<'_>) {
        self.end_ns = self.end_ns.max(process.span_ns.map(|(_, last_ns)| last_ns));
        self.seats.extend(gpus.iter().map(|&gpu| (process.role, gpu)));
    }
}
