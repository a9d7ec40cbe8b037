//! Recorded counter values, by kernel and by the run that they came from.

mod collection;
mod files;
mod json;
mod lanes;
mod layout;
mod machine;
mod native;
mod records;
#[cfg(feature = "rocpd")]
mod rocpd;
mod samples;
mod workload;

use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use lanes::Machine;
pub(super) use lanes::{Lane, Process};

use super::expr::Fact;
use super::expr::machine::Shape;
use super::input::too_many;
use super::{
    Api, Block, Blocks, Catalog, CatalogBuilder, Gpu, Hardware, MetricInfo, Request, Visibility,
};
use crate::Result;

/// The most values that are kept: 2 GiB of them.
const MAX_VALUES: usize = 1 << 28;
/// The most distinct counters, each instance counting as one.
const MAX_COLUMNS: usize = 1 << 18;
/// The most distinct sets of counters.
const MAX_RUNS: usize = 4096;

/// Which part of a counter a column holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Part {
    /// The sum over its instances.
    Total,
    /// An instance, in a run that has them all.
    Instance(u32),
    /// The same, but the number is only its place in the file.
    Unnumbered(u32),
    /// An instance that was asked for by number. Others may be absent.
    Picked(u32),
}

/// A set of counters that were collected together. Files with the same set are one run: they
/// come from its processes.
#[derive(Debug)]
pub(super) struct Run {
    pub name: String,
    /// Indices into [`Results::columns`], in order.
    pub columns: Vec<usize>,
    pub kind: RunKind,
}

/// Whether the counters of a [`Run`] are known to have been collected together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RunKind {
    Single,
    /// They were, unless they are more than a pass holds.
    Unknown,
    /// Its file joins several runs, with no record of which gave what.
    Joined,
}

pub(super) type Facts = [f64; Fact::COUNT];

/// The place of a dispatch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Order {
    /// Tells apart kernels that were combined.
    pub kernel: usize,
    /// An index into [`Results::lanes`].
    pub lane: usize,
    pub number: u64,
}

/// The dispatches of one kernel in one run.
#[derive(Debug, Default)]
pub(super) struct Table {
    pub run: usize,
    pub order: Vec<Order>,
    /// For each dispatch its facts, then the columns of the run.
    pub numbers: Vec<f64>,
}

impl Table {
    /// Its rows, in the order of the dispatches.
    pub fn rows(&self) -> Vec<(Order, &[f64])> {
        let mut rows: Vec<_> = self
            .order
            .iter()
            .copied()
            .zip(self.numbers.chunks(self.numbers.len() / self.order.len()))
            .collect();
        rows.sort_by_key(|&(order, _)| order);
        rows
    }
}

#[derive(Debug)]
pub(super) struct Kernel {
    pub name: String,
    pub tables: Vec<Table>,
}

/// The counter values of one program, from all the runs of a plan.
#[derive(Debug, Default)]
pub struct Results {
    pub(super) columns: Vec<(String, Part)>,
    pub(super) runs: Vec<Run>,
    pub(super) kernels: Vec<Kernel>,
    /// How the instances of a counter lie, where that was recorded.
    pub(super) shapes: HashMap<String, Shape>,
    pub(super) lanes: Vec<Lane>,
    pub(super) processes: Vec<Process>,
    pub(super) machines: Vec<Machine>,
    /// Those of files, hosts and GPUs.
    pub(super) names: Vec<String>,
    column_ids: HashMap<(String, Part), usize>,
    run_ids: HashMap<Vec<usize>, usize>,
    kernel_ids: HashMap<String, usize>,
    name_ids: HashMap<String, usize>,
    notes: Vec<String>,
    files: HashSet<PathBuf>,
    values: usize,
}

impl Results {
    /// What readers of these results must be told.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Whether there is no counter value.
    pub fn is_empty(&self) -> bool {
        self.kernels.iter().all(|kernel| kernel.tables.is_empty())
    }

    /// Keeps only the kernels whose names pass a test.
    pub fn retain_kernels(&mut self, mut keep: impl FnMut(&str) -> bool) {
        self.kernels.retain(|kernel| keep(&kernel.name));
        self.kernel_ids =
            self.kernels.iter().enumerate().map(|(id, kernel)| (kernel.name.clone(), id)).collect();
    }

    /// Treats every dispatch as one of a single kernel with this name.
    pub fn combine_kernels(&mut self, name: &str) -> Result<()> {
        let kernels = std::mem::take(&mut self.kernels);
        self.kernel_ids.clear();
        self.values = 0;
        for (index, kernel) in kernels.into_iter().enumerate() {
            let all = self.kernel(name);
            for table in &kernel.tables {
                for (order, row) in table.rows() {
                    self.push(
                        all,
                        table.run,
                        Order { kernel: index, ..order },
                        row.iter().copied(),
                    )?;
                }
            }
        }
        Ok(())
    }

    /// A catalog of just the recorded counters, for evaluating them when there are no definitions.
    pub fn raw_catalog(&self) -> Result<Catalog> {
        let mut builder = CatalogBuilder::new(Blocks(vec![Block::new("recorded", u32::MAX, 0)]));
        for (event, (name, _)) in (0..).zip(&self.columns) {
            builder.add_counter_of_any_name(
                MetricInfo { name: name.clone(), ..MetricInfo::default() },
                "recorded",
                0,
                event,
            )?;
        }
        let architecture = self.architecture().unwrap_or("this GPU").to_string();
        let mut request = Request::new(Hardware::Architecture(architecture.clone()));
        request.visibility = Visibility::SHOW_HARDWARE;
        builder.finish(Api::Compute, Gpu { architecture, ..Gpu::default() }, &request)
    }

    fn note(&mut self, text: String) {
        if !self.notes.contains(&text) {
            self.notes.push(text);
        }
    }

    fn note_blank_values(&mut self, path: &Path) {
        let path = path.display();
        self.note(format!("{path} has blank values, and their dispatches are left out of the metrics that need them"));
    }

    fn column(&mut self, name: &str, part: Part) -> Result<usize> {
        let id = *self.column_ids.entry((name.into(), part)).or_insert(self.columns.len());
        if id == self.columns.len() {
            self.columns.push((name.into(), part));
        }
        if id < MAX_COLUMNS { Ok(id) } else { Err(too_many("distinct counters", MAX_COLUMNS)) }
    }

    /// The run with these columns, which are in order.
    fn run(&mut self, name: &str, columns: &[usize], kind: RunKind) -> Result<usize> {
        if let Some(&run) = self.run_ids.get(columns) {
            return Ok(run);
        }
        if self.runs.len() == MAX_RUNS {
            return Err(too_many("distinct sets of counters", MAX_RUNS));
        }
        let numbered = format!("{name} #");
        let name = match self
            .runs
            .iter()
            .filter(|run| run.name == name || run.name.starts_with(&numbered))
            .count()
        {
            0 => name.into(),
            earlier => format!("{numbered}{}", earlier + 1),
        };
        self.run_ids.insert(columns.into(), self.runs.len());
        self.runs.push(Run { name, columns: columns.into(), kind });
        Ok(self.runs.len() - 1)
    }

    fn kernel(&mut self, name: &str) -> usize {
        if let Some(&id) = self.kernel_ids.get(name) {
            return id;
        }
        self.kernel_ids.insert(name.into(), self.kernels.len());
        self.kernels.push(Kernel { name: name.into(), tables: Vec::new() });
        self.kernels.len() - 1
    }

    /// Refuses values that are about to be held, if they pass the limit.
    fn check_room(&self, pending: usize) -> Result<()> {
        if self.values + pending > MAX_VALUES {
            Err(too_many("counter values", MAX_VALUES))
        } else {
            Ok(())
        }
    }

    /// Adds a dispatch: its facts, then the columns of its run.
    fn push(
        &mut self,
        kernel: usize,
        run: usize,
        order: Order,
        row: impl Iterator<Item = f64>,
    ) -> Result<()> {
        self.values += Fact::COUNT + self.runs[run].columns.len();
        self.check_room(0)?;
        let tables = &mut self.kernels[kernel].tables;
        let index = tables.iter().rposition(|table| table.run == run).unwrap_or_else(|| {
            tables.push(Table { run, ..Table::default() });
            tables.len() - 1
        });
        let table = &mut tables[index];
        let first = table.numbers.len();
        table.order.push(order);
        table.numbers.extend(row);
        if let Some(evidence) = &mut self.processes[self.lanes[order.lane].process].vgprs {
            // A blank becomes zero, which shows nothing.
            let count = |fact: Fact| table.numbers[first + fact.0] as u64;
            evidence.add(count(Fact::VGPRS), count(Fact::ACCUMULATION_VGPRS));
        }
        Ok(())
    }

    /// Adds a dispatch to the run that has just its columns. `values` is in the order of those.
    fn push_dispatch(
        &mut self,
        (source, kind): (&str, RunKind),
        kernel: usize,
        order: Order,
        facts: Facts,
        values: &[(usize, f64)],
    ) -> Result<()> {
        let columns: Vec<_> = values.iter().map(|&(column, _)| column).collect();
        let run = self.run(source, &columns, kind)?;
        self.push(
            kernel,
            run,
            order,
            facts.into_iter().chain(values.iter().map(|&(_, value)| value)),
        )
    }
}
