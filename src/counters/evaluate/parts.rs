//! Keeps apart a kernel's dispatches that must not be taken together: those on unlike GPUs, and
//! those from separate collections.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::origins::{Origin, Origins};
use super::reader::Rows;
use super::setup::Setups;
use crate::counters::Results;
use crate::counters::results::{Kernel, Order};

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
    periods: &[Option<usize>],
    kernel: &'a Kernel,
) -> Vec<Part<'a>> {
    let origins = Origins::new(results, periods, kernel);
    let mut grouped: BTreeMap<(Origin, usize), Vec<Rows<'a>>> = BTreeMap::new();
    for (index, table) in kernel.tables.iter().enumerate() {
        let rows = table.rows();
        for same in rows.chunk_by(|a, b| a.0.lane == b.0.lane) {
            let lane = &results.lanes[same[0].0.lane];
            let Some(setup) = setups.of_lane[same[0].0.lane] else { continue };
            let origin = origins.of(results, index, lane);
            let runs = grouped.entry((origin, setup)).or_default();
            if runs.last().is_none_or(|last| last.run != table.run) {
                let view = &setups.all[setup].views[table.run];
                runs.push(Rows { run: table.run, view, rows: Vec::new() });
            }
            let last = runs.len() - 1;
            runs[last].rows.extend(same);
        }
    }
    let is_separate_run = BTreeSet::from_iter(grouped.keys().map(|&(origin, _)| origin)).len() > 1;
    let has_unlike_gpus = BTreeSet::from_iter(grouped.keys().map(|&(_, setup)| setup)).len() > 1;
    let part = |((origin, setup), mut runs): ((Origin, usize), Vec<Rows<'a>>)| {
        runs.sort_by_key(|rows| (Reverse(rows.rows.len()), rows.run));
        let name = if has_unlike_gpus {
            Some(name_of_gpus(results, &runs[0].rows))
        } else {
            is_separate_run.then(|| origin.name(results))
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
