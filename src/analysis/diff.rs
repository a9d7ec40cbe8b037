//! Compares kernels between two sets of runs, judging by the variation between runs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use foldhash::HashMap;
use serde::Serialize;

use super::caveats::process_end;
use super::input::Input;
use super::measures::{self, Measure, is_slower_throughout};
use super::merge::info_of;
use super::significance::{Estimate, PermutationTest, modelled_chance};
use super::{Profile, Progress, Report, ReportOptions, ReportRow, Selection, ranks};
use crate::profile::{CommandKind, Recording};
use crate::{Error, Result, text};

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
    /// The most that noise slows every call of a run, as a fraction. It matters only where the
    /// runs are too few to show their own noise.
    pub max_noise: f64,
}

impl Default for DiffOptions {
    fn default() -> Self {
        Self { statistic: Statistic::Mean, threshold: 0.05, alpha: 0.01, max_noise: 0.4 }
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
    ///
    /// It is an error if two files are of the same run, as copies or as its ranks. They would hide
    /// the variation between runs, and make noise look like a change.
    pub fn open_all(
        paths: &[impl AsRef<Path>],
        selection: &Selection,
        progress: Option<Progress>,
    ) -> Result<Vec<Self>> {
        let options = ReportOptions { selection: selection.clone(), ..ReportOptions::default() };
        let mut seen = SeenRuns::default();
        let mut runs = Vec::new();
        for mut input in Input::all(paths, progress)? {
            let report = Report::of_inputs(vec![input.clone()], &options)?;
            let run = Self { name: input.name().to_owned(), report };
            // Only a recorded session names a host and ranks, and that spares others a pass.
            if info_of(&mut input)?.host.is_some() {
                seen.add_session(&run.name, &Profile::of_inputs(vec![input])?)?;
            }
            seen.add_times(&run)?;
            runs.push(run);
        }
        Ok(runs)
    }
}

/// What tells the runs of one side apart, each with the name of its file.
#[derive(Default)]
struct SeenRuns {
    /// A host's name, and when a session began on it.
    beginnings: HashMap<(String, u64), String>,
    /// When the first command was enqueued, and how long all of them took.
    times: HashMap<(u64, u64), String>,
    /// The ranks of the first file that holds any.
    first_ranks: Option<(BTreeSet<u32>, String)>,
}

impl SeenRuns {
    fn add_session(&mut self, name: &str, profile: &Profile) -> Result<()> {
        let ranks = ranks::numbers(&profile.origins, &profile.catalog);
        if !ranks.is_empty() {
            let (first_ranks, first) = self.first_ranks.get_or_insert((ranks.clone(), name.into()));
            if first_ranks.is_disjoint(&ranks) {
                let why = format!("{first} and {name} hold different ranks, and a rank is no run");
                return Err(Error::invalid_argument(why).with_remedy(
                    "merge each run's ranks first: gpuscope export run.rank*.gscope -o run.gscope",
                ));
            }
        }
        if let Some(host) = &profile.info.host
            && host.unix_ns != 0
            && let Some(first) =
                self.beginnings.insert((host.name.clone(), host.unix_ns), name.into())
        {
            return Err(same_run(&first, name));
        }
        Ok(())
    }

    /// This also knows a copy in a format that names no host.
    fn add_times(&mut self, run: &ComparedRun) -> Result<()> {
        let totals = run.report.commands.iter().map(|row| row.total_ns);
        let total_ns = totals.fold(0, u64::saturating_add);
        if total_ns != 0
            && let Some(first) =
                self.times.insert((run.report.start_ns, total_ns), run.name.clone())
        {
            return Err(same_run(&first, &run.name));
        }
        Ok(())
    }
}

fn same_run(first: &str, second: &str) -> Error {
    Error::invalid_argument(format!("{second} is the same run as {first}"))
        .with_remedy("give each run once")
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
    /// No kernel is slower, and every run is whole.
    pub passed: bool,
    /// One line for each run that ended abnormally or is incomplete. Any fails the comparison.
    pub broken_runs: Vec<String>,
    /// Whether there are runs enough to keep to `alpha` whatever the noise. If not, only changes
    /// beyond `max_noise` are decided.
    pub enough_runs: bool,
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
        let runs = || base.iter().chain(new);
        let mut broken_runs = Vec::new();
        for (side, other_side) in [(base, new), (new, base)] {
            broken_runs.extend(side.iter().flat_map(|run| run.breaks(other_side)));
        }
        let kernels = kernels(base, new, options.statistic);
        let compared = kernels.values().filter(|kernel| kernel.is_timed_on_both_sides()).count();
        if compared == 0 {
            let why =
                "no command is timed in both the base and the new runs, so nothing can be compared";
            return Err(Error::failed_precondition(
                [broken_runs, vec![why.into()]].concat().join("\n"),
            ));
        }

        let test = PermutationTest::new(base.len(), new.len(), options.threshold, options.alpha);
        let enough_runs = test.least_chance() <= options.alpha;
        let estimates: Vec<_> = kernels.values().map(|kernel| &kernel.estimates[..]).collect();
        let mut commands = Vec::new();
        for ((&(name, kind), kernel), chance) in kernels.iter().zip(test.chances(&estimates)) {
            let is_beyond_noise = if enough_runs {
                chance <= options.alpha
            } else {
                kernel.has_changed_grossly(options, compared)
            };
            let base = measures::typical(kernel.base_runs());
            let new = measures::typical(kernel.new_runs());
            let change = base.zip(new).map(|(base, new)| new.ns / base.ns - 1.0);
            let verdict = kernel.verdict(change, options.threshold, is_beyond_noise);
            let p_value = change.map(|_| chance);
            commands.push(Change { name: name.into(), kind, verdict, base, new, change, p_value });
        }
        let size = |kernel: &Change| kernel.change.unwrap_or(0.0).abs();
        commands.sort_by(|a, b| a.verdict.cmp(&b.verdict).then(size(b).total_cmp(&size(a))));

        let mut remarks = Vec::new();
        if !enough_runs {
            remarks.push(too_few_runs(base.len(), new.len(), options));
        }
        for run in runs() {
            let shortfalls = run.report.caveats().shortfalls();
            remarks.extend(shortfalls.iter().map(|remark| format!("{}: {remark}", run.name)));
        }
        let regressions = commands.iter().filter(|it| it.verdict == Verdict::Regression).count();
        let passed = regressions == 0 && broken_runs.is_empty();
        Ok(Self {
            options: *options,
            passed,
            broken_runs,
            enough_runs,
            regressions,
            commands,
            remarks,
        })
    }
}

impl ComparedRun {
    /// Why it cannot stand for its program: a run that stops early looks faster.
    fn breaks(&self, other_side: &[Self]) -> Vec<String> {
        let mut reasons = self.report.abnormal_ends.clone();
        for notice in &self.report.notices {
            let Some(end) = process_end(notice) else { continue };
            // A pool ends its healthy workers with a signal, and then both sides show it.
            let alike = other_side.iter().filter(|run| run.has_process_end(end)).count();
            if 2 * alike <= other_side.len() {
                reasons.push(notice.to_string());
            }
        }
        if !self.report.complete {
            reasons.push("the profile is incomplete".into());
        }
        reasons.iter().map(|reason| format!("{}: {reason}", self.name)).collect()
    }

    /// Names are not compared, since the two sides often run programs of different names.
    fn has_process_end(&self, end: &str) -> bool {
        self.report.notices.iter().any(|notice| process_end(notice) == Some(end))
    }
}

fn too_few_runs(base: usize, new: usize, options: &DiffOptions) -> String {
    let is_enough = |&runs: &usize| {
        PermutationTest::new(runs, runs, options.threshold, options.alpha).least_chance()
            <= options.alpha
    };
    let remedy = match (1..=20).find(is_enough) {
        Some(runs) => format!("give {runs} of each"),
        None => "choose a larger alpha".into(),
    };
    if base + new < 3 {
        return format!("one run on each side is too few to decide anything: {remedy}");
    }
    format!(
        "{} against {new} are too few to decide on a change of under {:.0}%: {remedy}",
        text::counted(base, "run", "runs"),
        options.max_noise * 100.0,
    )
}

/// One kernel, or one kind of transfer, in all the runs.
#[derive(Default)]
struct Kernel {
    /// The base runs that timed it, and the new ones. `None` if no run of that side has it at all.
    sides: [Option<Vec<Measure>>; 2],
    estimates: Vec<Estimate>,
}

fn kernels<'a>(
    base: &'a [ComparedRun],
    new: &'a [ComparedRun],
    statistic: Statistic,
) -> BTreeMap<(&'a str, CommandKind), Kernel> {
    let mut kernels: BTreeMap<_, Kernel> = BTreeMap::new();
    for (run, ComparedRun { report, .. }) in base.iter().chain(new).enumerate() {
        let mut rows: BTreeMap<_, Vec<&ReportRow>> = BTreeMap::new();
        for row in &report.commands {
            rows.entry((row.name.as_str(), row.kind)).or_default().push(row);
        }
        for (key, rows) in rows {
            let kernel = kernels.entry(key).or_default();
            let side = kernel.sides[usize::from(run >= base.len())].get_or_insert_default();
            if let Some(measure) = Measure::of(run, &rows, statistic) {
                kernel.estimates.push(measure.estimate);
                side.push(measure);
            }
        }
    }
    kernels
}

impl Kernel {
    fn base_runs(&self) -> &[Measure] {
        self.sides[0].as_deref().unwrap_or_default()
    }

    fn new_runs(&self) -> &[Measure] {
        self.sides[1].as_deref().unwrap_or_default()
    }

    fn is_timed_on_both_sides(&self) -> bool {
        !self.base_runs().is_empty() && !self.new_runs().is_empty()
    }

    /// What few runs can still show: a change that is beyond both their spread and any stall.
    fn has_changed_grossly(&self, options: &DiffOptions, compared_kernels: usize) -> bool {
        let base = measures::side(self.base_runs());
        let new = measures::side(self.new_runs());
        if modelled_chance(&base, &new) * compared_kernels as f64 > options.alpha {
            return false;
        }
        if new.mean > base.mean {
            return is_slower_throughout(self.new_runs(), self.base_runs(), options.max_noise);
        }
        is_slower_throughout(self.base_runs(), self.new_runs(), options.max_noise)
    }

    fn verdict(&self, change: Option<f64>, threshold: f64, is_beyond_noise: bool) -> Verdict {
        match (&self.sides, change) {
            ([None, _], _) => Verdict::Added,
            ([_, None], _) => Verdict::Removed,
            (_, Some(change)) if change.abs() <= threshold => Verdict::Unchanged,
            (_, Some(0.0..)) if is_beyond_noise => Verdict::Regression,
            (_, Some(_)) if is_beyond_noise => Verdict::Improvement,
            _ => Verdict::Inconclusive,
        }
    }
}
