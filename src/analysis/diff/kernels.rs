//! Kernels and transfers, compared like for like.
//!
//! A kernel's mean also moves when it is called with another mix of shapes or variants. So its
//! calls are split into cells, and each run's cells get the same weights.

use std::collections::BTreeMap;

use super::measures::{Measure, sampling_variance};
use super::subject::{Judge, Role, Subject};
use super::{Sides, Statistic, Verdict};
use crate::Result;
use crate::analysis::code::Code;
use crate::analysis::{Report, ReportOptions, ReportRow};
use crate::profile::CommandKind;
use crate::short_name::distinct_short_names;

/// The rows of one kernel, in each run that has any.
type RowsByRun<'a> = BTreeMap<usize, Vec<&'a ReportRow>>;

/// A variant and a shape. `None` stands for any.
type Cell<'a> = (Option<Code>, Option<&'a str>);

type Split = for<'a> fn(&'a ReportRow) -> Cell<'a>;

/// The ways to split a kernel's calls, finest first.
const SPLITS: [Split; 3] = [
    |row| (Some(Code::of_row(row)), row.shape.as_deref()),
    |row| (None, row.shape.as_deref()),
    |row| (Some(Code::of_row(row)), None),
];
const WHOLE: Split = |_| (None, None);

/// Shapes take another pass over each file, which is made only if they may change a verdict.
pub(super) fn subjects(sides: &Sides, judge: &Judge) -> Result<Vec<Subject>> {
    let reports: Vec<_> = sides.runs.iter().map(|run| &run.report).collect();
    let mut kernels = of_reports(sides, &reports);
    if sides.options.statistic == Statistic::Total {
        return Ok(kernels);
    }
    judge.decide(&mut kernels.iter_mut().collect::<Vec<_>>(), Role::Decides);
    let is_in_doubt = |kernel: &Subject| {
        kernel.verdict <= Verdict::Improvement
            || judge.can_matter(kernel) && kernel.has_other_calls(sides.options.threshold)
    };
    if !kernels.iter().any(is_in_doubt) {
        return Ok(kernels);
    }
    let mut reports = Vec::new();
    for run in &sides.runs {
        let Some(profile) = run.profile()? else { return Ok(kernels) };
        let selection = run.selection.clone();
        let options = ReportOptions { by_shape: true, selection, ..ReportOptions::default() };
        reports.push(Report::of(&profile, &options)?);
    }
    Ok(of_reports(sides, &reports.iter().collect::<Vec<_>>()))
}

/// Zones, by their paths. Each run of one has a duration, so they are compared as kernels are.
pub(super) fn zones(sides: &Sides) -> Vec<Subject> {
    let rows = sides
        .runs
        .iter()
        .map(|run| run.report.zones.iter().map(|zone| &zone.row).filter(|row| row.calls > 0));
    of_rows(sides, rows)
}

fn of_reports(sides: &Sides, reports: &[&Report]) -> Vec<Subject> {
    of_rows(sides, reports.iter().map(|report| report.commands.iter()))
}

fn of_rows<'a>(
    sides: &Sides,
    runs: impl Iterator<Item = impl Iterator<Item = &'a ReportRow>>,
) -> Vec<Subject> {
    let mut kernels: BTreeMap<(&str, CommandKind), RowsByRun> = BTreeMap::new();
    for (run, rows) in runs.enumerate() {
        for row in rows {
            kernels.entry((&row.name, row.kind)).or_default().entry(run).or_default().push(row);
        }
    }
    let short_names = distinct_short_names(kernels.keys().map(|(name, _)| *name));
    let mut subjects = Vec::new();
    for (&(name, kind), runs) in &kernels {
        let mut subject = Subject::new(name, Role::Decides);
        subject.kind = Some(kind);
        subject.short_name = match runs.values().flatten().next() {
            _ if kind == CommandKind::Zone => name.into(),
            Some(row) if !kind.has_kernel() => row.short_name.clone(),
            _ => short_names[name].clone(),
        };
        let mix = Mix::finest(sides, runs);
        for (&run, rows) in runs {
            subject.add(sides, run, mix.measure(sides, run, rows));
        }
        subjects.push(subject);
    }
    subjects
}

/// The timed rows of one cell in one run.
#[derive(Clone, Copy)]
struct Sums {
    /// With those that sampling only counted.
    calls: f64,
    timed: u64,
    total_ns: f64,
    /// Each row's median, times its calls.
    medians_ns: f64,
    shortest_ns: f64,
    variance: f64,
}

fn cells<'a>(rows: &[&'a ReportRow], split: Split) -> BTreeMap<Cell<'a>, Sums> {
    let mut cells = BTreeMap::new();
    for row in rows.iter().filter(|row| row.timed > 0) {
        let sums = cells.entry(split(row)).or_insert(Sums {
            calls: 0.0,
            timed: 0,
            total_ns: 0.0,
            medians_ns: 0.0,
            shortest_ns: f64::MAX,
            variance: 0.0,
        });
        let summed_calls = row.timed as f64 + row.not_sampled as f64;
        // A launch that was counted for its hardware counters stands with the mean of the others.
        let calls = if row.counters.is_some() { row.calls as f64 } else { summed_calls };
        sums.calls += calls;
        sums.timed = sums.timed.saturating_add(row.timed);
        sums.total_ns += row.total_ns as f64 * (calls / summed_calls);
        sums.medians_ns += row.p50_ns.unwrap_or(0) as f64 * calls;
        sums.shortest_ns = sums.shortest_ns.min(row.min_ns.unwrap_or(0) as f64);
        sums.variance += sampling_variance(row);
    }
    cells
}

/// The cells of a kernel that every run has, each with its calls in all the runs.
struct Mix<'a> {
    split: Split,
    weights: BTreeMap<Cell<'a>, f64>,
}

impl<'a> Mix<'a> {
    /// By the finest split whose cells hold most of the kernel's time on one side.
    fn finest(sides: &Sides, runs: &RowsByRun<'a>) -> Self {
        let mut rows = runs.values().flatten();
        // A few samples of each shape say less than all of them together.
        let is_sampled = rows.any(|row| row.estimated);
        let has_parts = runs.values().any(|rows| rows.len() > 1);
        if has_parts && !is_sampled && sides.options.statistic != Statistic::Total {
            for split in SPLITS {
                let mix = Self::new(runs, split);
                let (base, new) = (runs.range(..sides.base_runs), runs.range(sides.base_runs..));
                if mix.holds_most(base.flat_map(|run| run.1))
                    || mix.holds_most(new.flat_map(|run| run.1))
                {
                    return mix;
                }
            }
        }
        Self::new(runs, WHOLE)
    }

    fn new(runs: &RowsByRun<'a>, split: Split) -> Self {
        let mut runs: Vec<_> = runs.values().map(|rows| cells(rows, split)).collect();
        runs.retain(|cells| !cells.is_empty());
        let mut weights = BTreeMap::new();
        for cell in runs.first().into_iter().flat_map(BTreeMap::keys) {
            if let Some(calls) = runs.iter().map(|run| Some(run.get(cell)?.calls)).sum() {
                weights.insert(cell.clone(), calls);
            }
        }
        Self { split, weights }
    }

    fn holds_most<'b>(&self, rows: impl Iterator<Item = &'b &'a ReportRow>) -> bool
    where
        'a: 'b,
    {
        let (mut inside_ns, mut outside_ns) = (0.0, 0.0);
        for &row in rows {
            if self.weights.contains_key(&(self.split)(row)) {
                inside_ns += row.total_ns as f64;
            } else {
                outside_ns += row.total_ns as f64;
            }
        }
        inside_ns > outside_ns
    }

    /// `None` if no call was timed.
    fn measure(&self, sides: &Sides, run: usize, rows: &[&'a ReportRow]) -> Option<Measure> {
        let mut cells = cells(rows, self.split);
        cells.retain(|cell, _| self.weights.contains_key(cell));
        if cells.is_empty() {
            return None;
        }
        let all_weights: f64 = self.weights.values().sum();
        let weighted = |part: fn(&Sums) -> f64| {
            let parts = cells.iter().map(|(cell, sums)| part(sums) * self.weights[cell]);
            parts.sum::<f64>() / all_weights
        };
        let sum = |part: fn(&Sums) -> f64| cells.values().map(part).sum::<f64>();
        let mean_ns = weighted(|cell| cell.total_ns / cell.calls);
        let median_ns = weighted(|cell| cell.medians_ns / cell.calls);
        let calls: f64 = rows.iter().map(|row| row.calls as f64).sum();
        let repeats = sum(|cell| cell.calls) / sides.periods(run);
        let (ns, scale, repeats) = match sides.options.statistic {
            Statistic::Mean => (mean_ns, 1.0, repeats),
            Statistic::Median => (median_ns, 1.0, repeats),
            Statistic::Total => (mean_ns, calls, 1.0),
        };
        let timed = cells.values().map(|cell| cell.timed).fold(0, u64::saturating_add);
        let mut measure = Measure::new(run, ns * scale, timed);
        measure.estimate.variance =
            sum(|cell| cell.variance) / sum(|cell| cell.total_ns).max(1.0).powi(2);
        measure.calls = calls;
        measure.repeats = repeats;
        measure.steady_ns = Some([weighted(|cell| cell.shortest_ns) * scale, median_ns * scale]);
        Some(measure)
    }
}
