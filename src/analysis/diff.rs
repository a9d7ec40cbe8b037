//! Compares kernels between two sets of runs, judging by the variation between runs.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;

use super::significance::{Estimate, Side, holm};
use super::{Progress, Report, ReportOptions, ReportRow, Selection};
use crate::profile::CommandKind;
use crate::{Error, Result};

/// What is compared, for each kernel in each run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "snake_case")]
pub enum Statistic {
    /// The mean duration of a call
    #[default]
    Mean,
    /// The median duration of a call
    Median,
    /// The duration of all calls together
    Total,
}

/// How strict a [`Comparison`] is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct DiffOptions {
    /// What is compared.
    pub statistic: Statistic,
    /// A smaller change than this fraction is never a regression or an improvement.
    pub threshold: f64,
    /// The chance that noise alone makes any of the kernels a regression.
    pub alpha: f64,
}

impl Default for DiffOptions {
    fn default() -> Self {
        Self { statistic: Statistic::Mean, threshold: 0.05, alpha: 0.01 }
    }
}

/// One run of a program.
#[derive(Clone, Debug)]
pub struct ComparedRun {
    /// What remarks call it.
    pub name: String,
    /// Its report, not split by shape or group.
    pub report: Report,
}

impl ComparedRun {
    /// Reads each file as one run.
    pub fn open_all(
        paths: &[impl AsRef<Path>],
        selection: &Selection,
        progress: Option<Progress>,
    ) -> Result<Vec<Self>> {
        super::input::refuse_repeats(paths)?;
        let options = ReportOptions { selection: selection.clone(), ..ReportOptions::default() };
        let open = |path: &Path| {
            let report = Report::of_files(&[path], &options, progress.clone())?;
            Ok(Self { name: path.display().to_string(), report })
        };
        paths.iter().map(|path| open(path.as_ref())).collect()
    }
}

/// What became of a kernel. The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It is slower by more than the threshold, and by more than noise explains.
    Regression,
    /// It is faster in the same sense.
    Improvement,
    /// The runs cannot tell: they are too few, or noise may explain a change above the threshold.
    Inconclusive,
    /// Only the new runs have it.
    Added,
    /// Only the base runs have it.
    Removed,
    /// It moved by less than the threshold.
    Unchanged,
}

/// One kernel, or one kind of transfer, on both sides.
#[derive(Clone, Debug, Serialize)]
pub struct Change {
    /// Its name.
    pub name: String,
    /// The kind of command.
    pub kind: CommandKind,
    /// What became of it.
    pub verdict: Verdict,
    /// The base runs that timed it.
    pub base: Option<Typical>,
    /// The new runs that timed it.
    pub new: Option<Typical>,
    /// How much slower it is, as a fraction of the base. Negative is faster.
    pub change: Option<f64>,
    /// The chance that noise alone moves any of the kernels this far in this direction.
    pub p_value: Option<f64>,
}

/// A kernel over the runs of one side.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Typical {
    /// How many runs timed it.
    pub runs: usize,
    /// The geometric mean of their statistics.
    pub ns: f64,
    /// Their standard deviation, as a fraction. One run has none.
    pub noise: Option<f64>,
    /// The mean number of calls in a run.
    pub calls: f64,
}

/// Every kernel of two sets of runs.
#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    /// How strict it was.
    #[serde(flatten)]
    pub options: DiffOptions,
    /// How many kernels are slower.
    pub regressions: usize,
    /// The worst first.
    pub commands: Vec<Change>,
    /// What each run lacks, and what else limits the comparison.
    pub remarks: Vec<String>,
}

impl Comparison {
    /// Kernels are matched by name, since a change to the source changes their program.
    ///
    /// It is an error if no kernel is timed on both sides: a gate must not pass on nothing.
    pub fn of(base: &[ComparedRun], new: &[ComparedRun], options: &DiffOptions) -> Result<Self> {
        let mut kernels: BTreeMap<(&str, CommandKind), [Option<Side>; 2]> = BTreeMap::new();
        for (side, runs) in [base, new].into_iter().enumerate() {
            for ComparedRun { report, .. } in runs {
                let mut rows: BTreeMap<_, Vec<&ReportRow>> = BTreeMap::new();
                for row in &report.commands {
                    rows.entry((row.name.as_str(), row.kind)).or_default().push(row);
                }
                for (key, rows) in rows {
                    let estimates = kernels.entry(key).or_default()[side].get_or_insert_default();
                    estimates.0.extend(estimate(&rows, options.statistic, report.complete));
                }
            }
        }
        let mut commands: Vec<_> =
            kernels.into_iter().map(|(key, sides)| change(key, sides)).collect();
        if commands.iter().all(|kernel| kernel.change.is_none()) {
            return Err(Error::failed_precondition(
                "no command is timed in both the base and the new runs, so nothing can be compared",
            ));
        }
        holm(commands.iter_mut().filter_map(|kernel| kernel.p_value.as_mut()).collect());
        commands.iter_mut().for_each(|kernel| kernel.judge(options));
        let size = |kernel: &Change| kernel.change.unwrap_or(0.0).abs();
        commands.sort_by(|a, b| a.verdict.cmp(&b.verdict).then(size(b).total_cmp(&size(a))));

        let remarks_of = |run: &ComparedRun| {
            let remarks = run.report.remarks().into_iter();
            remarks.map(|remark| format!("{}: {remark}", run.name)).collect::<Vec<_>>()
        };
        let mut remarks: Vec<_> = base.iter().chain(new).flat_map(remarks_of).collect();
        if base.len() + new.len() < 3 {
            remarks.push(
                "one run on each side shows no variation to judge by: give five of each".into(),
            );
        }
        let regressions = commands.iter().filter(|it| it.verdict == Verdict::Regression).count();
        Ok(Self { options: *options, regressions, commands, remarks })
    }
}

/// One run's statistic, over the rows of one name.
fn estimate(rows: &[&ReportRow], statistic: Statistic, is_complete: bool) -> Option<Estimate> {
    let timed = || rows.iter().filter(|row| row.timed > 0);
    let sum = |part: &dyn Fn(&ReportRow) -> f64| timed().map(|row| part(row)).sum::<f64>();
    let measured = |row: &ReportRow| (row.timed + row.not_sampled) as f64;
    let (total, count) = (sum(&|row| row.total_ns as f64), sum(&measured));
    let calls = rows.iter().map(|row| row.calls as f64).sum();
    let ns = match statistic {
        Statistic::Mean => total / count,
        Statistic::Median => sum(&|row| row.p50_ns.unwrap_or(0) as f64 * measured(row)) / count,
        Statistic::Total => total / count * calls,
    };
    let variance = sum(&|row| match (row.estimated, row.total_high_ns) {
        (false, _) => 0.0,
        (true, Some(high)) => {
            (high.saturating_sub(row.total_ns) as f64 / 1.96 / total.max(1.0)).powi(2)
        }
        (true, None) => f64::INFINITY,
    });
    // A run that lost records has a total that is too small by an unknown amount.
    let variance =
        if statistic == Statistic::Total && !is_complete { f64::INFINITY } else { variance };
    (count > 0.0).then(|| Estimate { log_ns: ns.max(1.0).ln(), variance, calls })
}

fn change((name, kind): (&str, CommandKind), sides: [Option<Side>; 2]) -> Change {
    let verdict = match &sides {
        [None, _] => Verdict::Added,
        [_, None] => Verdict::Removed,
        _ => Verdict::Inconclusive,
    };
    let sides = sides.map(Option::unwrap_or_default);
    let [base, new] = sides.each_ref().map(|side| {
        let runs = side.0.len();
        (runs > 0).then(|| Typical {
            runs,
            ns: side.mean().exp(),
            noise: side.variance().map(f64::sqrt),
            calls: side.0.iter().map(|run| run.calls).sum::<f64>() / runs as f64,
        })
    });
    let change = base.zip(new).map(|(base, new)| new.ns / base.ns - 1.0);
    Change {
        name: name.into(),
        kind,
        verdict,
        base,
        new,
        change,
        p_value: sides[0].p_value(&sides[1]),
    }
}

impl Change {
    fn judge(&mut self, options: &DiffOptions) {
        let (Some(change), Some(p_value)) = (self.change, self.p_value) else { return };
        self.verdict = match change {
            _ if change.abs() <= options.threshold => Verdict::Unchanged,
            _ if p_value > options.alpha => Verdict::Inconclusive,
            0.0.. => Verdict::Regression,
            _ => Verdict::Improvement,
        };
    }
}
