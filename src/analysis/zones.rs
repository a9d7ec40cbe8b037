//! The tree of zones in a report.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::ReportRow;
use super::nesting::ZoneRun;

/// The runs of the zones of one path.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ZoneRow {
    /// Their statistics. Its `name` is the path, its `short_name` the zone's own, and its `share`
    /// is of the top zones' total. If no run was timed, its total is that of what it holds.
    #[serde(flatten)]
    pub row: ReportRow,
    /// How many zones lie around it.
    pub depth: u32,
    /// How many commands lie anywhere inside it, apart from zones.
    pub commands: u64,
    /// The part of its total in which nothing inside it ran.
    pub self_ns: u64,
    /// Only sums are known of some runs or contents, so its self time is at least `self_ns`.
    #[serde(default)]
    pub self_is_lower_limit: bool,
    /// The total of the runs that hold no timed work, and so count as GPU time themselves.
    pub work_ns: u64,
}

/// What a zone's row lacks. A run that a flight recorder has folded, or that a live table counts,
/// is unplaced: only sums are known of it.
#[derive(Clone, Default)]
struct Zone {
    name: String,
    parent: Option<u32>,
    /// The commands that lie directly in it, and their time.
    commands: u64,
    commands_ns: u64,
    unplaced_commands_ns: u64,
    unplaced_ns: u64,
    covered_ns: u64,
    work_ns: u64,
    holds_work: bool,
}

/// By the number of each zone's row. A zone's is above those of the zones around it.
#[derive(Default)]
pub(super) struct Zones(BTreeMap<u32, Zone>);

fn add_to(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
}

impl Zones {
    pub fn define(&mut self, row: u32, name: &str, parent: Option<u32>) {
        self.0.entry(row).or_insert_with(|| Zone { name: name.into(), parent, ..Zone::default() });
    }

    /// Adds runs that took `ns` together. `run` is `None` if they are unplaced.
    pub fn add_runs(&mut self, row: u32, ns: u64, run: Option<ZoneRun>) {
        let Some(zone) = self.0.get_mut(&row) else { return };
        let Some(run) = run else { return add_to(&mut zone.unplaced_ns, ns) };
        add_to(&mut zone.covered_ns, run.covered_ns);
        zone.holds_work |= run.holds_work;
        if !run.holds_work {
            add_to(&mut zone.work_ns, ns);
        }
    }

    /// Adds commands that lie directly in a zone, and took `ns` together.
    pub fn add_commands(&mut self, row: u32, count: u64, ns: u64, are_placed: bool) {
        let Some(zone) = self.0.get_mut(&row) else { return };
        add_to(&mut zone.commands, count);
        add_to(&mut zone.commands_ns, ns);
        if !are_placed {
            add_to(&mut zone.unplaced_commands_ns, ns);
        }
    }

    /// Whether a row is of a zone whose time other rows account for.
    pub fn holds_work(&self, row: u32) -> bool {
        self.0.get(&row).is_some_and(|zone| zone.holds_work)
    }

    /// Makes a tree of the zones' `rows`, each after the one around it. Siblings keep their order.
    pub fn tree(&self, mut rows: BTreeMap<u32, ReportRow>) -> Vec<ZoneRow> {
        // From the inside out, each zone's sums of commands come to hold the zones inside it.
        let mut zones = self.0.clone();
        let mut children: BTreeMap<Option<u32>, Vec<(u32, ZoneRow)>> = BTreeMap::new();
        let mut top_ns = 0;
        while let Some((number, zone)) = zones.pop_last() {
            let Some(row) = rows.remove(&number) else { continue };
            let finished = zone.finish(row);
            if let Some(parent) = zone.parent.and_then(|parent| zones.get_mut(&parent)) {
                let is_timed = finished.row.timed > 0;
                let unplaced_ns =
                    if is_timed { zone.unplaced_ns } else { zone.unplaced_commands_ns };
                add_to(&mut parent.commands, zone.commands);
                add_to(&mut parent.commands_ns, finished.row.total_ns);
                add_to(&mut parent.unplaced_commands_ns, unplaced_ns);
            } else {
                add_to(&mut top_ns, finished.row.total_ns);
            }
            children.entry(zone.parent).or_default().push((number, finished));
        }

        let mut tree = Vec::new();
        let mut pending = children.remove(&None).unwrap_or_default();
        pending.sort_by(|a, b| b.1.row.group.cmp(&a.1.row.group));
        while let Some((number, mut zone)) = pending.pop() {
            for (number, child) in children.remove(&Some(number)).unwrap_or_default() {
                pending.push((number, ZoneRow { depth: zone.depth + 1, ..child }));
            }
            zone.row.share = zone.row.total_ns as f64 / top_ns.max(1) as f64;
            tree.push(zone);
        }
        tree
    }
}

impl Zone {
    fn finish(&self, mut row: ReportRow) -> ZoneRow {
        // What is unplaced covers at most its own length, and all contents at most their sum.
        let unplaced_ns = self.unplaced_commands_ns.saturating_add(self.unplaced_ns);
        let doubt_ns = unplaced_ns.min(self.commands_ns.saturating_sub(self.covered_ns));
        let self_ns = row.total_ns.saturating_sub(self.covered_ns).saturating_sub(doubt_ns);
        let self_is_lower_limit = doubt_ns > 0 && row.timed > 0;
        let mut work_ns = self.work_ns;
        if !self.holds_work && self.commands_ns == 0 {
            add_to(&mut work_ns, self.unplaced_ns);
        }
        if row.timed == 0 {
            row.total_ns = self.commands_ns;
        }
        row.short_name = self.name.clone();
        ZoneRow { row, depth: 0, commands: self.commands, self_ns, self_is_lower_limit, work_ns }
    }
}
