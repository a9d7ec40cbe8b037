//! The kinds of GPU in the results, each with its own constants.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use super::view::{self, View};
use crate::counters::catalog::Body;
use crate::counters::constants::{CHANNELS, DIES};
use crate::counters::expr::Op;
use crate::counters::input::too_many;
use crate::counters::results::{Lane, Process};
use crate::counters::symbols::{Meaning, Symbol};
use crate::counters::{Catalog, Constants, Gpu, Hardware, Results};
use crate::vgprs::{Evidence, Verdict};
use crate::{Error, Result};

const MAX_SETUPS: usize = 64;

/// GPUs that no formula can tell apart.
pub(super) struct Setup {
    pub constants: Constants,
    /// The names, such as `CU_NUM`, that a constant stands in for.
    pub given: HashMap<Symbol, f64>,
    /// By run.
    pub views: Vec<View>,
    /// What to make of each lane's counts of vector registers.
    pub vgprs: Arc<[Verdict]>,
}

pub(super) struct Setups {
    /// There is at least one.
    pub all: Vec<Setup>,
    /// For each lane of the results. One on another architecture than the catalog's has none.
    pub of_lane: Vec<Option<usize>>,
    /// Those other architectures.
    pub foreign: BTreeSet<String>,
    /// A file that does not describe its GPU, and the other whose description it gets.
    pub borrowed: Option<(usize, usize)>,
}

impl Setups {
    /// `chosen` overrides the constants of the results, which override those of the catalog.
    pub fn new(catalog: &Catalog, results: &Results, chosen: &Constants) -> Result<Self> {
        let used = used_constants(catalog);
        let layered = |recorded: &Constants| {
            let mut constants = catalog.gpu.constants.clone();
            constants.extend(recorded);
            constants.extend(chosen);
            constants
        };
        let mut setups =
            Self { all: Vec::new(), of_lane: Vec::new(), foreign: BTreeSet::new(), borrowed: None };
        let mut of_machine = HashMap::default();
        for (lane, describing) in results.lanes.iter().zip(describing_lanes(results)) {
            let index = describing.machine;
            if results.machines[lane.machine].constants.is_empty() && lane.machine != index {
                let file = |lane: &Lane| results.processes[lane.process].file;
                setups.borrowed.get_or_insert((file(lane), file(describing)));
            }
            let machine = &results.machines[index];
            let architecture = machine.architecture.as_ref();
            let setup = match (of_machine.get(&index), architecture) {
                (Some(&known), _) => known,
                (None, Some(other)) if !names(other, &catalog.gpu) => {
                    setups.foreign.insert(other.clone());
                    None
                }
                (None, _) => {
                    Some(setups.add(catalog, results, layered(&machine.constants), &used)?)
                }
            };
            of_machine.insert(index, setup);
            setups.of_lane.push(setup);
        }
        if setups.all.is_empty() {
            if let Some(other) = setups.foreign.first() {
                let own = &catalog.gpu.architecture;
                return Err(Error::invalid_argument(format!(
                    "the results are from {other}, not {own}"
                )));
            }
            setups.add(catalog, results, layered(&Constants::default()), &used)?;
        }
        let vgprs = judge_vgprs(catalog, results, &setups.of_lane);
        setups.all.iter_mut().for_each(|setup| setup.vgprs = vgprs.clone());
        Ok(setups)
    }

    /// The place of the setup with these constants, of which only those in `used` matter.
    fn add(
        &mut self,
        catalog: &Catalog,
        results: &Results,
        constants: Constants,
        used: &BTreeSet<&str>,
    ) -> Result<usize> {
        let given = given_names(catalog, &constants);
        let is_alike = |setup: &Setup| {
            let agree =
                |name: &&str| setup.constants.get_canonical(name) == constants.get_canonical(name);
            setup.given == given && used.iter().all(agree)
        };
        if let Some(place) = self.all.iter().position(is_alike) {
            return Ok(place);
        }
        if self.all.len() == MAX_SETUPS {
            return Err(too_many("kinds of GPU", MAX_SETUPS));
        }
        let views = view::views(catalog, results, &constants);
        self.all.push(Setup { constants, given, views, vgprs: Arc::default() });
        Ok(self.all.len() - 1)
    }
}

/// One release of rocprofiler has written all the passes of a folder, so they are judged together.
fn judge_vgprs(catalog: &Catalog, results: &Results, setups: &[Option<usize>]) -> Arc<[Verdict]> {
    let processes = || results.lanes.iter().map(|lane| &results.processes[lane.process]);
    let mut of_folder: HashMap<usize, Evidence> = HashMap::default();
    let mut mixed_folders = BTreeSet::new();
    for (process, setup) in processes().zip(setups) {
        of_folder.entry(process.folder).or_default().merge(process.vgprs.unwrap_or_default());
        if setup.is_none() {
            mixed_folders.insert(process.folder);
        }
    }
    // The counts of another architecture prove nothing.
    for folder in mixed_folders {
        of_folder.insert(folder, Evidence::default());
    }
    let verdict = |process: &Process| match process.vgprs {
        Some(_) => of_folder[&process.folder].verdict(&catalog.gpu.architecture),
        None => Verdict::Right,
    };
    processes().map(verdict).collect()
}

/// The lane that describes each lane's GPU. Where a pass does not, another pass on that GPU may.
fn describing_lanes(results: &Results) -> impl Iterator<Item = &Lane> {
    let gpu_of = |lane: &Lane| (results.processes[lane.process].host, lane.gpu);
    let machine = |lane: &Lane| &results.machines[lane.machine];
    // None where the descriptions differ.
    let mut described: HashMap<_, Option<&Lane>> = HashMap::default();
    for lane in results.lanes.iter().filter(|lane| !machine(lane).constants.is_empty()) {
        let known = described.entry(gpu_of(lane)).or_insert(Some(lane));
        known.take_if(|known| machine(known) != machine(lane));
    }
    results.lanes.iter().map(move |lane| {
        let own = &machine(lane).architecture;
        let fits = |other: &&Lane| own.is_none() || *own == machine(other).architecture;
        described.get(&gpu_of(lane)).copied().flatten().filter(fits).unwrap_or(lane)
    })
}

/// Whether an architecture or a generation is that of a GPU.
fn names(name: &str, gpu: &Gpu) -> bool {
    let is_of_generation = || {
        Hardware::Architecture(name.into())
            .identify()
            .is_ok_and(|it| it.generation == gpu.generation)
    };
    name == gpu.architecture
        || gpu.generation.is_empty()
        || (gpu.architecture == gpu.generation || name == gpu.generation) && is_of_generation()
}

fn given_names(catalog: &Catalog, constants: &Constants) -> HashMap<Symbol, f64> {
    let named = catalog.symbols.names.iter().zip(&catalog.symbols.meanings).enumerate();
    let derived = named.filter(|(_, (_, meaning))| !matches!(meaning, Meaning::Counter(_)));
    derived.filter_map(|(symbol, (name, _))| Some((symbol, constants.get(name)?))).collect()
}

/// The constants that the formulas read. GPUs of one model differ in others, such as their address.
fn used_constants(catalog: &Catalog) -> BTreeSet<&str> {
    let symbols = &catalog.symbols;
    let mut formulas: Vec<_> =
        (0..symbols.names.len()).filter_map(|it| symbols.definition(it)).collect();
    for metric in &catalog.metrics {
        if let Body::Row(row) = &metric.body {
            formulas.extend(row.fields.iter().map(|field| &field.expr));
        }
    }
    let mut used = BTreeSet::from([DIES, CHANNELS]);
    for op in formulas.into_iter().flat_map(|formula| &formula.0) {
        if let Op::Constant(name) = op {
            used.insert(name);
        }
    }
    used
}
