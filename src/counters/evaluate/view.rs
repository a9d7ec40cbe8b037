//! The columns of each run, by the names of a catalog.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use crate::counters::constants::{CHANNELS, DIES};
use crate::counters::expr::machine::Shape;
use crate::counters::expr::{Dimension, Fact};
use crate::counters::results::{Part, Results, Run, RunKind};
use crate::counters::symbols::{Meaning, Symbol};
use crate::counters::{Catalog, Constants};

/// Where a row has the values of one name.
#[derive(Debug, Default)]
pub(super) struct Cells {
    pub total: Option<usize>,
    pub instances: BTreeMap<u32, usize>,
    /// All the instances, where nothing says which is which.
    pub unnumbered: Vec<usize>,
    /// How the instances lie, if they are all there.
    pub shape: Option<Shape>,
}

pub(super) struct View {
    pub cells: HashMap<Symbol, Cells>,
    /// Nothing shows that its columns came from several runs.
    pub is_one_run: bool,
}

pub(super) fn views(catalog: &Catalog, results: &Results, constants: &Constants) -> Vec<View> {
    let mut views: Vec<_> = results.runs.iter().map(|run| view(catalog, results, run)).collect();
    let summed: HashSet<Symbol> = views
        .iter()
        .flat_map(|view| &view.cells)
        .filter(|(_, cells)| cells.total.is_some() || !cells.unnumbered.is_empty())
        .map(|(&symbol, _)| symbol)
        .collect();
    let [dies, channels] = [DIES, CHANNELS].map(|name| constants.count(name).unwrap_or(1) as usize);
    for (&symbol, cells) in views.iter_mut().flat_map(|view| &mut view.cells) {
        if !cells.unnumbered.is_empty() {
            cells.shape = Some(vec![(Dimension::UNKNOWN, cells.unnumbered.len())]);
            continue;
        }
        let count = cells.instances.len();
        // Instances that were picked by number may be just some, so a recorded sum is trusted first.
        let seem_whole = !summed.contains(&symbol)
            && count >= channels
            && cells.instances.keys().next_back().is_some_and(|&last| last as usize + 1 == count);
        if cells.shape.is_some() || seem_whole {
            let size = |shape: &Shape| {
                shape.iter().try_fold(1_usize, |product, &(_, size)| product.checked_mul(size))
            };
            let recorded = results
                .shapes
                .get(&catalog.symbols.names[symbol])
                .filter(|shape| size(shape) == Some(count));
            let mut shape = recorded.cloned().unwrap_or_else(|| match count % dies {
                0 => vec![(Dimension::DIE, dies), (Dimension::INSTANCE, count / dies)],
                _ => vec![(Dimension::INSTANCE, count)],
            });
            shape.retain(|&(_, size)| size > 1);
            cells.shape = Some(shape);
        }
    }
    views
}

fn view(catalog: &Catalog, results: &Results, run: &Run) -> View {
    let symbols = &catalog.symbols;
    let columns = || run.columns.iter().map(|&column| &results.columns[column]);
    let mut cells: HashMap<Symbol, Cells> = HashMap::default();
    for ((name, part), cell) in columns().zip(Fact::COUNT..) {
        // Older collectors have one name for every accumulator, and put one level in its run.
        let mut accumulator = None;
        if name.eq_ignore_ascii_case("SQ_ACCUM_PREV_HIRES") {
            let names = columns().map(|(name, _)| name.to_ascii_uppercase());
            let levels: HashSet<_> =
                names.filter(|name| name.starts_with("SQ") && name.contains("_LEVEL")).collect();
            accumulator = levels
                .iter()
                .next()
                .filter(|_| levels.len() == 1)
                .and_then(|level| symbols.find(&format!("{level}_ACCUM")));
        }
        let Some(symbol) = accumulator.or_else(|| symbols.find(name)) else { continue };
        let own = cells.entry(symbol).or_default();
        match *part {
            Part::Total => own.total = Some(cell),
            Part::Instance(index) => {
                own.instances.insert(index, cell);
                own.shape = Some(Shape::new());
            }
            Part::Unnumbered(_) => own.unnumbered.push(cell),
            Part::Picked(index) => {
                own.instances.insert(index, cell);
                if let Some(picked) = symbols.find(&format!("{name}[{index}]")) {
                    cells.entry(picked).or_default().total = Some(cell);
                }
            }
        }
        if let Some(counter) = symbols
            .definition(symbol)
            .and_then(|expr| expr.summed())
            .filter(|_| *part == Part::Total)
        {
            cells.entry(counter).or_default().total.get_or_insert(cell);
        }
    }
    let counter = |symbol: &Symbol| {
        if let Meaning::Counter(id) = symbols.meanings[*symbol] { Some(id) } else { None }
    };
    let is_one_run = match run.kind {
        RunKind::Single => true,
        RunKind::Unknown => catalog.rules.fit(&Vec::from_iter(cells.keys().filter_map(counter))),
        RunKind::Joined => false,
    };
    View { cells, is_one_run }
}
