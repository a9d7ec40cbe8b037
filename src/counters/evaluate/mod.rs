//! The values of metrics for each kernel.

mod binding;
mod origins;
mod pairing;
mod parts;
mod reader;
mod setup;
mod view;

use std::borrow::Cow;

use binding::{Binder, Binding};
use foldhash::HashMap;
use parts::Part;
use reader::{Reader, Rows};
use setup::Setups;

use super::catalog::{Body, Field};
use super::expr::machine::{Missing, Value};
use super::expr::{Expr, Op, Statistic};
use super::{Catalog, Constants, Metric, Results};
use crate::Result;

/// The most rows that a table of channels expands to.
const MAX_CHANNELS: u32 = 4096;
/// The columns of a metric that is not a panel's.
const SUMMARY: [(&str, Statistic); 3] =
    [("avg", Statistic::Mean), ("min", Statistic::Min), ("max", Statistic::Max)];

/// One value of a metric.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[serde(untagged)]
pub enum Cell {
    /// The formula has no value here, as when it divides by zero.
    Empty,
    /// A finite number.
    Number(f64),
    /// Text, such as `103/104`.
    Text(String),
}

impl Cell {
    /// Its number, if it is one.
    pub fn number(&self) -> Option<f64> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }
}

/// Whether a metric's inputs were counted together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueOrigin {
    /// They are from one run.
    OneRun,
    /// They are from different runs, so the value is wrong by however much the runs differed.
    SeveralRuns,
    /// They are from a file that joins several runs and does not say which gave what.
    Unknown,
}

impl ValueOrigin {
    /// The name that outputs show.
    pub fn name(self) -> &'static str {
        match self {
            Self::OneRun => "one_run",
            Self::SeveralRuns => "several_runs",
            Self::Unknown => "unknown",
        }
    }
}

/// A metric's values for one kernel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Evaluated<'a> {
    /// The metric.
    pub metric: &'a Metric,
    /// The channel, for a metric that has a row for each.
    pub channel: Option<u32>,
    /// Each column's label and value: `avg`, `min` and `max` over the dispatches, or a panel's own.
    pub cells: Vec<(&'a str, Cell)>,
    /// How many dispatches it covers.
    pub dispatches: usize,
    /// The runs that it was read from.
    pub runs: Vec<&'a str>,
    /// Whether its inputs were counted together.
    pub origin: ValueOrigin,
    /// Why a cell is empty, or only an estimate.
    pub notes: Vec<String>,
}

impl Evaluated<'_> {
    /// The metric's name, with its channel if it has one.
    pub fn name(&self) -> Cow<'_, str> {
        self.channel.map_or(self.metric.name().into(), |channel| {
            format!("{}[{channel}]", self.metric.name()).into()
        })
    }
}

/// The metrics of one kernel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KernelMetrics<'a> {
    /// The kernel's name.
    pub name: &'a str,
    /// The GPUs or the file of these dispatches, where the kernel has others that are kept apart:
    /// they ran on unlike GPUs, or in a separate collection.
    pub part: Option<String>,
    pub(super) is_separate_run: bool,
    /// The most dispatches of it that any run has.
    pub dispatches: usize,
    /// The metrics that have values, in the order asked for.
    pub metrics: Vec<Evaluated<'a>>,
    /// The others, and why.
    pub missing: Vec<(&'a Metric, String)>,
}

impl KernelMetrics<'_> {
    /// `name`, or a short form of it, with the [`part`](Self::part) if there is one.
    pub fn label(&self, name: &str) -> String {
        self.part.as_ref().map_or(name.into(), |part| format!("{name} [{part}]"))
    }
}

/// Computes metrics from results. Where one run has all the inputs of a metric, it uses only that.
pub struct Evaluator<'a> {
    catalog: &'a Catalog,
    results: &'a Results,
    /// Each metric and its formulas.
    metrics: Vec<(&'a Metric, Cow<'a, [Field]>)>,
    setups: Setups,
}

impl<'a> Evaluator<'a> {
    /// An evaluator of some of a catalog's metrics. `constants` override those that the results
    /// have for each GPU, which override those of the catalog.
    pub fn new(
        catalog: &'a Catalog,
        results: &'a Results,
        metrics: &[&'a Metric],
        constants: &Constants,
    ) -> Result<Self> {
        let setups = Setups::new(catalog, results, constants)?;
        metrics.iter().try_for_each(|metric| catalog.check_owns(metric))?;
        let fields = |metric: &'a Metric| match &metric.body {
            Body::Row(row) => Cow::from(&row.fields[..]),
            Body::Named(symbol) => {
                let columns = SUMMARY.map(|(label, statistic)| (label.into(), statistic)).into();
                vec![Field { expr: Expr(vec![Op::Name(*symbol)]), columns }].into()
            }
        };
        let metrics = metrics.iter().map(|&metric| (metric, fields(metric))).collect();
        Ok(Self { catalog, results, metrics, setups })
    }

    pub(crate) fn catalog(&self) -> &Catalog {
        self.catalog
    }

    /// The other architectures than the catalog's that the results have. Their dispatches are left out.
    pub fn foreign_architectures(&self) -> impl Iterator<Item = &str> {
        self.setups.foreign.iter().map(String::as_str)
    }

    /// A file that does not describe its GPU, and the other whose constants it gets.
    pub(crate) fn borrowed_constants(&self) -> Option<[&str; 2]> {
        let (file, other) = self.setups.borrowed?;
        Some([file, other].map(|name| self.results.names[name].as_str()))
    }

    pub(crate) fn kernel_names(&self) -> impl Iterator<Item = &str> {
        self.results.kernels.iter().map(|kernel| &*kernel.name)
    }

    /// The metrics of each kernel, computed as they are asked for.
    pub fn kernels(&self) -> impl Iterator<Item = KernelMetrics<'_>> {
        let mut binders: Vec<_> = (0..self.setups.all.len()).map(|it| self.binder(it)).collect();
        // Nearly always every kernel is in the same runs, and one binding serves them all.
        let (mut bound, mut bindings) = (None, Vec::new());
        let periods = origins::periods(self.results);
        let parts = self.results.kernels.iter().flat_map(move |kernel| {
            let parts = parts::parts(self.results, &self.setups, &periods, kernel);
            parts.into_iter().map(|part| (kernel.name.as_str(), part))
        });
        parts.map(move |(name, part)| {
            let ids: Vec<_> = part.runs.iter().map(|rows| rows.run).collect();
            let key = Some((part.setup, ids.clone()));
            if bound != key {
                let binder = &mut binders[part.setup];
                bindings =
                    self.metrics.iter().map(|(metric, _)| binder.bind(metric, &ids)).collect();
                bound = key;
            }
            self.metrics_of(name, &part, &bindings)
        })
    }

    fn metrics_of<'s>(
        &'s self,
        name: &'s str,
        part: &Part<'_>,
        bindings: &[Result<Binding, String>],
    ) -> KernelMetrics<'s> {
        let mut output = KernelMetrics {
            name,
            part: part.name.clone(),
            is_separate_run: part.is_separate_run,
            dispatches: part.runs.first().map_or(0, |run| run.rows.len()),
            metrics: Vec::new(),
            missing: Vec::new(),
        };
        let mut pairings = HashMap::default();
        for ((metric, fields), binding) in self.metrics.iter().zip(bindings) {
            let scope =
                if part.is_separate_run { " in this part, and parts are not paired" } else { "" };
            let outcome =
                binding.as_ref().map_err(|lack| format!("{lack}{scope}")).and_then(|binding| {
                    let mut runs = &part.runs;
                    if binding.runs.len() > 1 {
                        let paired = (pairings.entry(&binding.runs))
                            .or_insert_with(|| pairing::pair(self.results, runs, &binding.runs));
                        runs = paired.as_ref().map_err(String::clone)?;
                    }
                    self.evaluate(metric, fields, (part, runs), binding, &mut output.metrics)
                });
            output.missing.extend(outcome.err().map(|reason| (*metric, reason)));
        }
        output
    }

    /// Those of its metrics whose counters the results have.
    pub fn collected(&self) -> Vec<&'a Metric> {
        let (mut binder, runs) = (self.binder(0), Vec::from_iter(0..self.results.runs.len()));
        self.metrics
            .iter()
            .map(|&(metric, _)| metric)
            .filter(|metric| binder.bind(metric, &runs).is_ok())
            .collect()
    }

    /// The recorded counters that the catalog does not know.
    pub fn unknown_counters(&self) -> Vec<&str> {
        let names = self.results.columns.iter().map(|(name, _)| name.as_str());
        let unknown: std::collections::BTreeSet<_> =
            names.filter(|name| self.catalog.symbols.find(name).is_none()).collect();
        unknown.into_iter().collect()
    }

    fn binder(&self, setup: usize) -> Binder<'_> {
        let setup = &self.setups.all[setup];
        Binder {
            symbols: &self.catalog.symbols,
            views: &setup.views,
            given: &setup.given,
            supplied: HashMap::default(),
        }
    }

    /// A run is named after its first file, which a separate run does not share.
    fn name_of_run(&self, part: &Part<'_>, run: &Rows<'_>) -> &'a str {
        let results = self.results;
        match run.rows.first().filter(|_| part.name.is_some()) {
            Some((order, _)) => {
                &results.names[results.processes[results.lanes[order.lane].process].file]
            }
            None => &results.runs[run.run].name,
        }
    }

    /// Adds a metric's rows to `output`, from `runs`, which are the part's once paired.
    /// An error says why some row has no value at all.
    fn evaluate<'s>(
        &'s self,
        metric: &'s Metric,
        fields: &'s [Field],
        (part, runs): (&Part<'_>, &[Rows<'_>]),
        binding: &Binding,
        output: &mut Vec<Evaluated<'s>>,
    ) -> Result<(), String> {
        let mut reader = Reader::new(self.catalog, &self.setups.all[part.setup], runs, binding);
        let channels = match &metric.body {
            Body::Row(row) => {
                row.channels.as_ref().map(|count| match count.evaluate(&mut reader) {
                    Ok(Value::Number(count)) => count as u32,
                    _ => reader.recorded_channels(),
                })
            }
            Body::Named(_) => None,
        };
        let used = || binding.runs.iter().map(|&run| &runs[run]);
        let inputs =
            if metric.undefined.is_some() { binding.run_of.len() } else { metric.inputs.len() };
        let origin = match binding.runs[..] {
            [run] if runs[run].view.is_one_run || inputs < 2 => ValueOrigin::OneRun,
            [_] => ValueOrigin::Unknown,
            _ => ValueOrigin::SeveralRuns,
        };
        let dispatches = runs[binding.runs[0]].rows.len();
        if channels == Some(0) {
            return Err("the results have no channel of it".into());
        }
        let mut outcome = Ok(());
        for channel in 0..channels.unwrap_or(1).min(MAX_CHANNELS) {
            reader.channel = channel;
            reader.left_out = 0;
            let (mut cells, mut notes) = (Vec::with_capacity(4), Vec::new());
            let mut lack = None;
            for field in fields {
                let (values, reason) = match reader.field(field) {
                    Ok((values, reason)) => (values, reason.map(String::from)),
                    Err(Missing(reason)) => {
                        lack.get_or_insert_with(|| reason.clone());
                        (vec![Cell::Empty; field.columns.len()], Some(reason))
                    }
                };
                notes.extend(reason.filter(|reason| !notes.contains(reason)));
                cells.extend(field.columns.iter().map(|(label, _)| label.as_str()).zip(values));
            }
            if let Some(reason) = lack
                && cells.iter().all(|(_, cell)| *cell == Cell::Empty)
            {
                outcome = outcome.and(Err(reason));
                continue;
            }
            if let Some(counter) = reader.estimated {
                let name = &self.catalog.symbols.names[counter];
                notes.push(format!("an estimate: the results have only the sum of {name}, so its instances are taken as equal"));
            }
            if reader.has_doubled_vgprs {
                notes.push(crate::vgprs::why_doubled(&self.catalog.gpu.architecture));
            }
            if binding.runs.iter().any(|&run| part.runs[run].rows.len() != dispatches) {
                notes.push(
                    "its runs have different numbers of dispatches of one GPU, process and size, and those with no partner are left out"
                        .into(),
                );
            }
            let runs = used().map(|rows| self.name_of_run(part, rows)).collect();
            output.push(Evaluated {
                metric,
                channel: channels.map(|_| channel),
                cells,
                dispatches: dispatches - reader.left_out,
                runs,
                origin,
                notes,
            });
        }
        outcome
    }
}
