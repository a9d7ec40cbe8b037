//! Adds the ranges that go, and their commands, to the totals of earlier folds.
//!
//! A job can invent names for ever. Those that differ only in their numbers, as `step 7` and
//! `step 8` do, come to share one. Past a limit, all further paths share one beneath a path that is
//! known. A path is never taken out again, so the total under each name is whole.

use foldhash::{HashMap, HashSet};

use super::keeping::Keeping;
use crate::Result;
use crate::analysis::groups::GroupSums;
use crate::analysis::join::{Join, Layer, Thread};
use crate::analysis::tallies::is_device_work;
use crate::analysis::window::Window;
use crate::analysis::{Group, Profile, ProfileCatalog};
use crate::profile::{Command, RangeTotal};

/// A model can have this many layers, each with a name of its own.
const MOST_NUMBERED: usize = 256;
const MOST_PATHS: usize = 4096;
const OTHERS: &str = "(other ranges)";

/// The profile's ranges. Only those that go count as calls.
pub fn join(profile: &Profile, keeping: &Keeping) -> Result<Join> {
    Join::counting(profile, &[Layer::Range], Window::ALL, |span| {
        Ok(!keeping.meets(span.begin_ns, span.end_ns))
    })
}

pub struct RangeTotals<'a> {
    catalog: &'a ProfileCatalog,
    sums: GroupSums<'a>,
}

impl<'a> RangeTotals<'a> {
    pub fn new(join: &'a Join, catalog: &'a ProfileCatalog) -> Self {
        Self { catalog, sums: GroupSums::new(join, Layer::Range) }
    }

    #[inline]
    pub fn add(&mut self, command: &Command, total: u32, execute_ns: Option<u64>) -> Result<()> {
        let process = self.catalog.queues.get(&command.queue).map(|queue| queue.process);
        let thread = Thread { process: process.unwrap_or_default(), id: command.thread };
        let gpu_ns = execute_ns.filter(|_| is_device_work(command)).unwrap_or(0);
        self.sums.add(command, thread, total, gpu_ns)
    }

    pub fn finish(self, unsampled_ns: impl Fn(u32) -> f64) -> Vec<RangeTotal> {
        let (_, tree, outside) = self.sums.finish(unsampled_ns, |_| true);
        let mut totals = self.catalog.range_totals.clone();
        totals.append(&mut own_totals(tree, &outside));
        share_numbered_names(&mut totals);
        merge(totals, self.catalog.range_totals.len())
    }
}

/// From groups that include their children, each before them.
fn own_totals(tree: Vec<Group>, outside: &Group) -> Vec<RangeTotal> {
    let total_of = |path, group: &Group| {
        let &Group { calls, host_ns, commands, self_gpu_ns: gpu_ns, estimated, .. } = group;
        RangeTotal { path, calls, host_ns, commands, gpu_ns, estimated }
    };
    let mut totals: Vec<RangeTotal> = Vec::new();
    // The places of the groups around the present one.
    let mut around: Vec<usize> = Vec::new();
    for group in tree {
        around.truncate(group.depth.unwrap_or(0) as usize);
        let mut path = Vec::new();
        if let Some(&parent) = around.last() {
            totals[parent].commands -= group.commands;
            path.clone_from(&totals[parent].path);
        }
        path.push(group.name.clone());
        around.push(totals.len());
        totals.push(total_of(path, &group));
    }
    if outside.commands > 0 {
        totals.push(total_of(Vec::new(), outside));
    }
    totals
}

/// `step 17` becomes `step #`.
fn without_numbers(name: &str) -> String {
    let mut pattern = String::new();
    let mut was_digit = false;
    for character in name.chars() {
        if !character.is_ascii_digit() {
            pattern.push(character);
        } else if !was_digit {
            pattern.push('#');
        }
        was_digit = character.is_ascii_digit();
    }
    pattern
}

fn share_numbered_names(totals: &mut [RangeTotal]) {
    let mut families: HashMap<String, HashSet<&str>> = HashMap::default();
    for name in totals.iter().flat_map(|total| &total.path) {
        families.entry(without_numbers(name)).or_default().insert(name);
    }
    families.retain(|pattern, names| names.len() > MOST_NUMBERED || names.contains(&**pattern));
    let shared: HashSet<String> = families.into_keys().collect();
    for name in totals.iter_mut().flat_map(|total| &mut total.path) {
        let pattern = without_numbers(name);
        if shared.contains(&pattern) {
            *name = pattern;
        }
    }
}

/// Leaves one total for each path. Those of earlier folds come first in `totals`.
fn merge(totals: Vec<RangeTotal>, earlier: usize) -> Vec<RangeTotal> {
    let is_others = |total: &RangeTotal| total.path.last().is_some_and(|name| name == OTHERS);
    let was_full = totals[..earlier].iter().any(is_others);
    let mut merged: Vec<RangeTotal> = Vec::new();
    let mut places: HashMap<Vec<String>, usize> = HashMap::default();
    for (index, mut total) in totals.into_iter().enumerate() {
        let is_full = index >= earlier && (was_full || merged.len() >= MOST_PATHS);
        if is_full && !total.path.is_empty() && !places.contains_key(&total.path) {
            let is_known = |&length: &usize| places.contains_key(&total.path[..length]);
            let known = (1..total.path.len()).take_while(is_known).count();
            if total.path.len() > known + 1 {
                // Its time is in that of the range around it, which is among the others too.
                total.host_ns = 0;
            }
            total.path.truncate(known);
            total.path.push(OTHERS.into());
        }
        let Some(&place) = places.get(&total.path) else {
            places.insert(total.path.clone(), merged.len());
            merged.push(total);
            continue;
        };
        let sum = &mut merged[place];
        sum.calls += total.calls;
        sum.host_ns = sum.host_ns.saturating_add(total.host_ns);
        sum.commands += total.commands;
        sum.gpu_ns = sum.gpu_ns.saturating_add(total.gpu_ns);
        sum.estimated |= total.estimated;
    }
    merged
}
