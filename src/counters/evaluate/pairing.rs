//! Lines up the dispatches of several runs. The n-th of one is paired with the n-th of another
//! among those of the same kernel, GPU, process, launch size and resources.

use std::collections::{BTreeMap, BTreeSet};

use super::reader::Rows;
use crate::counters::Results;
use crate::counters::expr::Fact;

/// How the processes that used one GPU are known again in another run.
#[derive(Clone, Copy)]
enum Match {
    /// Each run has only one.
    Alone,
    /// They are the same, and changed their counters as they ran.
    SameProcess,
    /// By what their files are called.
    ByRole,
}

/// A kernel, a GPU, a process, and the launch's [`ALIKE`] facts.
type Key = (usize, usize, usize, [u64; 4]);

/// Another build of a kernel has other resources. Some formats round LDS up to 512 bytes.
const ALIKE: [(Fact, f64); 4] = [
    (Fact::GRID_SIZE, 1.0),
    (Fact::GROUP_SIZE, 1.0),
    (Fact::VGPRS, 1.0),
    (Fact::LOCAL_BYTES, 512.0),
];

/// Gives the runs at `places` rows that are in step, and the others none.
pub(super) fn pair<'a>(
    results: &Results,
    runs: &[Rows<'a>],
    places: &[usize],
) -> Result<Vec<Rows<'a>>, String> {
    let used: Vec<_> = places.iter().map(|&place| &runs[place]).collect();
    let (matches, is_ambiguous) = match_processes(results, &used);
    let all_rows = || used.iter().flat_map(|run| &run.rows);
    let known = ALIKE.map(|(fact, step)| {
        all_rows().all(|(_, row)| !row[fact.0].is_nan()).then_some((fact, step))
    });

    let mut groups: BTreeMap<Key, Vec<Vec<_>>> = BTreeMap::new();
    for (index, run) in used.iter().enumerate() {
        for &(order, row) in &run.rows {
            let lane = &results.lanes[order.lane];
            let Some(&how) = matches.get(&lane.gpu) else { continue };
            let sizes =
                known.map(|it| it.map_or(0, |(fact, step)| (row[fact.0] / step).ceil() as u64));
            let key = (order.kernel, lane.gpu, how.key(results, lane.process), sizes);
            groups.entry(key).or_insert_with(|| vec![Vec::new(); used.len()])[index]
                .push((order, row));
        }
    }
    let mut paired: Vec<_> = runs.iter().map(|run| Rows { rows: Vec::new(), ..*run }).collect();
    for group in groups.values() {
        let count = group.iter().map(Vec::len).min().unwrap_or(0);
        for (&place, rows) in places.iter().zip(group) {
            paired[place].rows.extend(&rows[..count]);
        }
    }
    if !paired[places[0]].rows.is_empty() {
        return Ok(paired);
    }
    let cause = if is_ambiguous {
        "several processes shared a GPU and nothing says which is which; put the rank in the files' names"
    } else if matches.is_empty() {
        "those ran the kernel on different GPUs"
    } else {
        "those have no launch of the same size and resources"
    };
    Err(format!("its inputs are from several runs, and {cause}"))
}

/// By GPU, for those that every run used. It also says whether some GPU's processes are left unmatched.
fn match_processes(results: &Results, runs: &[&Rows<'_>]) -> (BTreeMap<usize, Match>, bool) {
    let mut by_gpu: BTreeMap<usize, Vec<BTreeSet<usize>>> = BTreeMap::new();
    let mut addresses: BTreeMap<usize, BTreeSet<u64>> = BTreeMap::new();
    for (index, run) in runs.iter().enumerate() {
        for same in run.rows.chunk_by(|a, b| a.0.lane == b.0.lane) {
            let lane = &results.lanes[same[0].0.lane];
            let of_runs =
                by_gpu.entry(lane.gpu).or_insert_with(|| vec![BTreeSet::new(); runs.len()]);
            of_runs[index].insert(lane.process);
            if let Some(address) =
                results.machines[lane.machine].constants.get_canonical("location_id")
            {
                addresses.entry(lane.gpu).or_default().insert(address as u64);
            }
        }
    }
    by_gpu.retain(|gpu, of_runs| {
        // Each host, and each container, numbers its GPUs alike.
        let hosts = of_runs.iter().flatten().filter_map(|&process| results.processes[process].host);
        of_runs.iter().all(|processes| !processes.is_empty())
            && BTreeSet::from_iter(hosts).len() < 2
            && addresses.get(gpu).is_none_or(|addresses| addresses.len() < 2)
    });
    let mut matches = BTreeMap::new();
    for (&gpu, of_runs) in &by_gpu {
        let mut ways = [Match::Alone, Match::SameProcess, Match::ByRole].into_iter();
        matches.extend(ways.find(|how| how.fits(results, of_runs)).map(|how| (gpu, how)));
    }
    let is_ambiguous = matches.len() < by_gpu.len();
    (matches, is_ambiguous)
}

impl Match {
    fn key(self, results: &Results, process: usize) -> usize {
        match self {
            Self::Alone => 0,
            Self::SameProcess => process,
            Self::ByRole => results.processes[process].role,
        }
    }

    /// Whether it tells apart the processes of each run, and finds one of them in all.
    fn fits(self, results: &Results, of_runs: &[BTreeSet<usize>]) -> bool {
        let keys_of = |processes: &BTreeSet<usize>| {
            BTreeSet::from_iter(processes.iter().map(|&process| self.key(results, process)))
        };
        let keys: Vec<_> = of_runs.iter().map(keys_of).collect();
        keys.iter().zip(of_runs).all(|(keys, processes)| keys.len() == processes.len())
            && keys[0].iter().any(|key| keys.iter().all(|others| others.contains(key)))
    }
}
