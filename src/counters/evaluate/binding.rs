//! Choosing the runs that a metric is read from: one, if any has all its inputs.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};

use super::view::View;
use crate::counters::Metric;
use crate::counters::catalog::Body;
use crate::counters::symbols::{Symbol, Symbols};

/// A name, and whether single instances of it are read.
pub(super) type Read = (Symbol, bool);

#[derive(Debug, Default)]
pub(super) struct Binding {
    /// Places among the kernel's runs. The first gives the facts about each dispatch.
    pub runs: Vec<usize>,
    /// The run of each name. Any other name is computed from its definition.
    pub run_of: HashMap<Read, usize>,
}

pub(super) struct Binder<'a> {
    pub symbols: &'a Symbols,
    pub views: &'a [View],
    /// The names whose values are given as constants.
    pub given: &'a HashMap<Symbol, f64>,
    pub supplied: HashMap<(usize, Symbol), bool>,
}

impl Binder<'_> {
    /// Whether a run has a name, or all that defines it.
    fn supplies(&mut self, run: usize, (symbol, is_indexed): Read) -> bool {
        let cells = self.views[run].cells.get(&symbol);
        if is_indexed {
            return cells.is_some_and(|cells| !cells.instances.is_empty());
        }
        if cells.is_some_and(|cells| cells.total.is_some() || cells.shape.is_some())
            || self.given.contains_key(&symbol)
        {
            return true;
        }
        let Some(expr) = self.symbols.definition(symbol) else { return false };
        if let Some(&known) = self.supplied.get(&(run, symbol)) {
            return known;
        }
        let supplies = expr.symbols().all(|read| self.supplies(run, read));
        self.supplied.insert((run, symbol), supplies);
        supplies
    }

    /// Binds a metric to some of `runs`, earlier ones first, or says what they all lack.
    pub fn bind(&mut self, metric: &Metric, runs: &[usize]) -> Result<Binding, String> {
        let (mut waiting, mut wanted, mut seen) =
            (metric.body.reads(), Vec::new(), HashSet::default());
        waiting.reverse();
        while let Some(read) = waiting.pop() {
            if !seen.insert(read) {
                continue;
            }
            let name = &self.symbols.names[read.0];
            match self.symbols.definition(read.0) {
                _ if runs.iter().any(|&run| self.supplies(run, read)) => wanted.push(read),
                Some(expr) if !read.1 => waiting.extend(expr.symbols()),
                _ if read.1 => {
                    return Err(format!("the results lack the single instances of {name}"));
                }
                _ => return Err(format!("the results lack {name}")),
            }
        }
        let anchor = if let Body::Row(row) = &metric.body { row.anchor } else { None };
        let mut binding = Binding::default();
        while binding.runs.is_empty() || !wanted.is_empty() {
            let best = runs.iter().enumerate().min_by_key(|&(_, &run)| {
                let count = wanted.iter().filter(|&&read| self.supplies(run, read)).count();
                let is_anchored = anchor.is_some_and(|anchor| self.supplies(run, (anchor, false)));
                Reverse((
                    count > 0 && self.views[run].is_one_run && count == wanted.len(),
                    count,
                    is_anchored,
                ))
            });
            let (place, &run) = best.ok_or("the kernel has no counters")?;
            binding.run_of.extend(
                wanted.extract_if(.., |read| self.supplies(run, *read)).map(|read| (read, place)),
            );
            binding.runs.push(place);
        }
        Ok(binding)
    }
}
