//! Evaluating metrics a kernel at a time, while noting what the reader must be told afterwards.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;

use foldhash::{HashMap, HashSet};
use wildmatch::WildMatch;

use crate::counters::expr::UNREADABLE;
use crate::counters::{
    Catalog, Cell, Constants, Evaluator, KernelMetrics, Metric, Results, ValueOrigin,
};
use crate::short_name::{distinct_short_names, matches_kernel};
use crate::text::counted;
use crate::{Error, Result};

/// How many reasons for a missing value are spelt out.
const SHOWN_REASONS: usize = 5;

/// Reads the kernels that match the glob `filter`, and may `combine` them into one.
/// It is an error if no value is left.
pub fn read_results(paths: &[PathBuf], filter: Option<&str>, combine: bool) -> Result<Results> {
    let mut results = Results::read(paths)?;
    if results.is_empty() {
        let cause = results.notes().first().map_or(String::new(), |note| format!(": {note}"));
        let error = Error::invalid_argument(format!("there is no counter value{cause}"));
        return Err(match paths.first() {
            Some(path) => error.at(path.display()),
            None => error,
        });
    }
    if let Some(filter) = filter {
        let globs = [WildMatch::new(filter)];
        results.retain_kernels(|name| matches_kernel(&globs, name));
        if results.is_empty() {
            return Err(Error::invalid_argument(format!("no kernel matches `{filter}`")));
        }
    }
    if combine {
        results.combine_kernels("all kernels")?;
    }
    Ok(results)
}

/// The values of some metrics. What it says about them covers the kernels read so far.
pub struct Evaluation<'a> {
    evaluator: Evaluator<'a>,
    /// The metrics behind each name or pattern. Some metric of each must have a value.
    required: Vec<Vec<&'a Metric>>,
    notes: Vec<String>,
    seen: RefCell<Seen>,
}

/// What the kernels that have been read so far had.
#[derive(Default)]
struct Seen {
    present: HashSet<String>,
    /// The reason for each metric that some kernel lacks.
    missing: BTreeMap<String, String>,
    has_several_runs: bool,
    has_unknown_runs: bool,
    has_separate_runs: bool,
}

impl<'a> Evaluation<'a> {
    /// Of the metrics with these names or patterns. With none, of every listed metric.
    pub fn new(
        catalog: &'a Catalog,
        results: &'a Results,
        names: &[String],
        constants: &Constants,
    ) -> Result<Self> {
        let metrics = catalog.select_or_all(names)?;
        let evaluator = Evaluator::new(catalog, results, &metrics, constants)?;
        let required = if names.is_empty() {
            vec![metrics]
        } else {
            names.iter().map(|name| catalog.select(&[name])).collect::<Result<_>>()?
        };
        Ok(Self { required, ..Self::with_notes(evaluator, results.notes().to_vec()) })
    }

    pub(super) fn with_notes(evaluator: Evaluator<'a>, mut notes: Vec<String>) -> Self {
        notes.extend(evaluator.catalog().notes());
        for other in evaluator.foreign_architectures() {
            notes.push(format!(
                "the dispatches on {other} are left out; evaluate them with --arch {other}"
            ));
        }
        if let Some([file, other]) = evaluator.borrowed_constants() {
            notes.push(format!("{file} does not describe its GPU, so it has the constants of the GPU of that name in {other}"));
        }
        Self { evaluator, required: Vec::new(), notes, seen: RefCell::default() }
    }

    /// The metrics of each kernel, computed as they are asked for.
    pub fn kernels(&self) -> impl Iterator<Item = KernelMetrics<'_>> {
        self.evaluator.kernels().inspect(|kernel| self.seen.borrow_mut().add(kernel))
    }

    /// The name that tables show for each kernel.
    pub fn short_names(&self) -> HashMap<&str, String> {
        distinct_short_names(self.evaluator.kernel_names())
    }

    /// What holds for the results as a whole.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// The name of each metric that some kernel lacks, and why.
    pub fn missing(&self) -> BTreeMap<String, String> {
        self.seen.borrow().missing.clone()
    }

    /// What to say after the values: the notes, and what is doubtful or missing.
    pub fn remarks(&self) -> Vec<String> {
        let seen = self.seen.borrow();
        let mut remarks = self.notes.clone();
        if seen.has_several_runs {
            remarks.push("a metric from different runs is wrong by however much they differed; `counters plan` keeps it in one if it fits".into());
        }
        if seen.has_unknown_runs {
            remarks.push("a file joins several runs and does not say which gave what; keep its perfmon folder beside it".into());
        }
        if seen.has_separate_runs {
            remarks.push("some files are from separate runs or machines, so each is shown apart and paired with no other; give only the files of one run, or collect into an empty folder".into());
        }
        // A fault in the user's own formulas comes first.
        let mut missing = Vec::from_iter(&seen.missing);
        missing.sort_by_key(|(_, reason)| !reason.starts_with(UNREADABLE));
        for (name, reason) in missing.into_iter().take(SHOWN_REASONS) {
            let scope = if seen.present.contains(name) { " in places" } else { "" };
            remarks.push(format!("{name} has no value{scope}: {reason}"));
        }
        if seen.missing.len() > SHOWN_REASONS {
            let more =
                counted(seen.missing.len() - SHOWN_REASONS, "more metric has", "more metrics have");
            remarks.push(format!("{more} no value; --format json lists them"));
        }
        remarks
    }

    /// Fails unless each name or pattern gave a value for some kernel.
    pub fn require_values(&self) -> Result<()> {
        let seen = self.seen.borrow();
        self.required.iter().try_for_each(|metrics| seen.require_any(metrics))
    }
}

impl Seen {
    fn add(&mut self, kernel: &KernelMetrics<'_>) {
        self.has_separate_runs |= kernel.is_separate_run;
        for value in &kernel.metrics {
            if value.cells.iter().all(|(_, cell)| *cell == Cell::Empty) {
                self.lacks(
                    value.metric,
                    value.notes.first().map_or("it has no column", String::as_str),
                );
            } else if !self.present.contains(value.metric.name()) {
                self.present.insert(value.metric.name().into());
            }
            self.has_several_runs |= value.origin == ValueOrigin::SeveralRuns;
            self.has_unknown_runs |= value.origin == ValueOrigin::Unknown;
        }
        for (metric, reason) in &kernel.missing {
            self.lacks(metric, reason);
        }
    }

    fn lacks(&mut self, metric: &Metric, reason: &str) {
        if !self.missing.contains_key(metric.name()) {
            self.missing.insert(metric.name().into(), reason.into());
        }
    }

    fn require_any(&self, metrics: &[&Metric]) -> Result<()> {
        let is_alone = metrics.len() == 1;
        // A constant has a value whatever was collected, so it says nothing about the others.
        let has_value = |metric: &&Metric| {
            self.present.contains(metric.name()) && (is_alone || !metric.is_constant())
        };
        if metrics.iter().any(has_value) {
            return Ok(());
        }
        let first_missing =
            metrics.iter().find_map(|metric| self.missing.get_key_value(metric.name()));
        let Some((name, reason)) = first_missing else { return Ok(()) };
        if is_alone {
            return Err(Error::unavailable(format!("{name} has no value: {reason}")));
        }
        let count = metrics.len();
        let error = Error::unavailable(format!(
            "none of {count} metrics has a value; as for {name}, {reason}"
        ));
        Err(error.with_remedy(
            "plan and collect their counters, or see the recorded ones with --hardware --all",
        ))
    }
}
