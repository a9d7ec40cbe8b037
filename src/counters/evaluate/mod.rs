//! The values of metrics for each kernel.

mod binding;
mod reader;
mod view;

use std::borrow::Cow;
use std::cmp::Reverse;

use binding::{Binder, Binding};
use foldhash::HashMap;
use reader::{Reader, Rows};
use view::View;

use super::catalog::{Body, Field};
use super::expr::machine::{Missing, Value};
use super::expr::{Expr, Op, Statistic};
use super::results::Kernel;
use super::symbols::{Meaning, Symbol};
use super::{Catalog, Constants, Metric, Results};
use crate::{Error, Result};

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
    /// The most dispatches of it that any run has.
    pub dispatches: usize,
    /// The metrics that have values, in the order asked for.
    pub metrics: Vec<Evaluated<'a>>,
    /// The others, and why.
    pub missing: Vec<(&'a Metric, String)>,
}

/// Computes metrics from results. Where one run has all the inputs of a metric, it uses only that.
pub struct Evaluator<'a> {
    catalog: &'a Catalog,
    results: &'a Results,
    /// Each metric and its formulas.
    metrics: Vec<(&'a Metric, Cow<'a, [Field]>)>,
    constants: Constants,
    /// The names, such as `CU_NUM`, that a constant stands in for.
    given: HashMap<Symbol, f64>,
    views: Vec<View>,
}

impl<'a> Evaluator<'a> {
    /// An evaluator of some of a catalog's metrics. `constants` override those of the results,
    /// which override those of the catalog.
    pub fn new(
        catalog: &'a Catalog,
        results: &'a Results,
        metrics: &[&'a Metric],
        constants: &Constants,
    ) -> Result<Self> {
        let gpu = &catalog.gpu;
        let names_this_gpu = |name: &str| {
            let is_of_generation = || {
                super::Hardware::Architecture(name.into())
                    .identify()
                    .is_ok_and(|it| it.generation == gpu.generation)
            };
            name == gpu.architecture
                || gpu.generation.is_empty()
                || (gpu.architecture == gpu.generation || name == gpu.generation)
                    && is_of_generation()
        };
        if let Some(other) = results.architecture().filter(|name| !names_this_gpu(name)) {
            return Err(Error::invalid_argument(format!(
                "the results are from {other}, not {}",
                gpu.architecture
            )));
        }
        metrics.iter().try_for_each(|metric| catalog.check_owns(metric))?;
        let mut all = gpu.constants.clone();
        all.extend(&results.constants());
        all.extend(constants);
        let named = catalog.symbols.names.iter().zip(&catalog.symbols.meanings).enumerate();
        let derived = named.filter(|(_, (_, meaning))| !matches!(meaning, Meaning::Counter(_)));
        let given =
            derived.filter_map(|(symbol, (name, _))| Some((symbol, all.get(name)?))).collect();
        let fields = |metric: &'a Metric| match &metric.body {
            Body::Row(row) => Cow::from(&row.fields[..]),
            Body::Named(symbol) => {
                let columns = SUMMARY.map(|(label, statistic)| (label.into(), statistic)).into();
                vec![Field { expr: Expr(vec![Op::Name(*symbol)]), columns }].into()
            }
        };
        let metrics = metrics.iter().map(|&metric| (metric, fields(metric))).collect();
        Ok(Self {
            catalog,
            results,
            metrics,
            views: view::views(catalog, results, &all),
            constants: all,
            given,
        })
    }

    pub(crate) fn kernel_names(&self) -> impl Iterator<Item = &str> {
        self.results.kernels.iter().map(|kernel| &*kernel.name)
    }

    /// The metrics of each kernel, computed as they are asked for.
    pub fn kernels(&self) -> impl Iterator<Item = KernelMetrics<'_>> {
        let mut binder = self.binder();
        // Nearly always every kernel is in the same runs, and one binding serves them all.
        let (mut bound_runs, mut bindings) = (None, Vec::new());
        self.results.kernels.iter().map(move |kernel| {
            let runs = self.rows(kernel);
            let ids: Vec<_> = runs.iter().map(|rows| rows.run).collect();
            if bound_runs.as_ref() != Some(&ids) {
                bindings =
                    self.metrics.iter().map(|(metric, _)| binder.bind(metric, &ids)).collect();
                bound_runs = Some(ids);
            }
            let dispatches = runs.first().map_or(0, |rows| rows.measured);
            let mut output = KernelMetrics {
                name: &kernel.name,
                dispatches,
                metrics: Vec::new(),
                missing: Vec::new(),
            };
            for ((metric, fields), binding) in self.metrics.iter().zip(&bindings) {
                let outcome = binding.as_ref().map_err(String::clone);
                let outcome = outcome.and_then(|binding| {
                    self.evaluate(metric, fields, &runs, binding, &mut output.metrics)
                });
                output.missing.extend(outcome.err().map(|reason| (*metric, reason)));
            }
            output
        })
    }

    /// Those of its metrics whose counters the results have.
    pub fn collected(&self) -> Vec<&'a Metric> {
        let (mut binder, runs) = (self.binder(), Vec::from_iter(0..self.views.len()));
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

    fn binder(&self) -> Binder<'_> {
        Binder {
            symbols: &self.catalog.symbols,
            views: &self.views,
            given: &self.given,
            supplied: HashMap::default(),
        }
    }

    /// A kernel's runs, those with the most dispatches first.
    fn rows<'s>(&'s self, kernel: &'s Kernel) -> Vec<Rows<'s>> {
        let mut runs: Vec<_> = (kernel.tables.iter())
            .map(|table| Rows {
                run: table.run,
                view: &self.views[table.run],
                rows: table.rows(),
                measured: table.order.len() - table.padding,
            })
            .collect();
        runs.sort_by_key(|rows| (Reverse(rows.measured), rows.run));
        runs
    }

    /// Adds a metric's rows to `output`. An error says why some row has no value at all.
    fn evaluate<'s>(
        &'s self,
        metric: &'s Metric,
        fields: &'s [Field],
        runs: &[Rows<'_>],
        binding: &Binding,
        output: &mut Vec<Evaluated<'s>>,
    ) -> Result<(), String> {
        let mut reader = Reader::new(self, runs, binding);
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
        let dispatches = used().map(|rows| rows.measured).min().unwrap_or(0);
        let mut outcome = Ok(());
        for channel in 0..channels.unwrap_or(1).min(MAX_CHANNELS) {
            reader.channel = channel;
            let (mut cells, mut notes) = (Vec::with_capacity(4), Vec::new());
            for field in fields {
                let values = reader.field(field).unwrap_or_else(|Missing(reason)| {
                    notes.push(reason);
                    vec![Cell::Empty; field.columns.len()]
                });
                cells.extend(field.columns.iter().map(|(label, _)| label.as_str()).zip(values));
            }
            if !notes.is_empty() && cells.iter().all(|(_, cell)| *cell == Cell::Empty) {
                outcome = outcome.and(Err(notes.swap_remove(0)));
                continue;
            }
            notes.dedup();
            if let Some(counter) = reader.estimated {
                let name = &self.catalog.symbols.names[counter];
                notes.push(format!("an estimate: the results have only the sum of {name}, so its instances are taken as equal"));
            }
            if used().any(|rows| rows.measured != dispatches) {
                notes.push(
                    "its runs have different numbers of dispatches, which are paired in order"
                        .into(),
                );
            }
            let runs = used().map(|rows| self.results.runs[rows.run].name.as_str()).collect();
            output.push(Evaluated {
                metric,
                channel: channels.map(|_| channel),
                cells,
                dispatches,
                runs,
                origin,
                notes,
            });
        }
        outcome
    }
}
