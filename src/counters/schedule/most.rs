//! The search for the most metrics in a given number of passes.
//!
//! It adds the cheapest metrics first. Then, again and again, it takes out those that share a few
//! tokens, refills in a shuffled order, and keeps the outcome unless it is worse.

use std::ops::Range;

use super::fewest::MAX_STEPS;
use super::packer::{Bin, Packer};
use super::problem::Problem;

/// The steps allowed for the square of the number of items.
const STEPS_PER_SQUARE: u64 = 400;

#[derive(Clone)]
struct State {
    bins: Vec<Bin>,
    is_chosen: Vec<bool>,
}

impl State {
    fn count(&self) -> usize {
        self.is_chosen.iter().filter(|&&is_chosen| is_chosen).count()
    }

    /// Adds a metric if all its items fit.
    fn offer(&mut self, packer: &mut Packer<'_>, metric: usize, items: &Range<usize>) {
        self.is_chosen[metric] = items.clone().all(|item| packer.place(&mut self.bins, item));
        if !self.is_chosen[metric] && items.len() > 1 {
            self.bins.iter_mut().for_each(|bin| packer.retain(bin, |item| !items.contains(&item)));
        }
    }

    /// Offers each metric that is left out, the cheapest first, with `noise` percent of chance.
    fn fill(&mut self, packer: &mut Packer<'_>, metrics: &[Range<usize>], noise: usize) {
        let mut waiting = Vec::new();
        for (metric, items) in
            metrics.iter().enumerate().filter(|&(metric, _)| !self.is_chosen[metric])
        {
            let cost: Option<u64> =
                items.clone().map(|item| Some(packer.best_bin(&self.bins, item)?.1)).sum();
            waiting.extend(cost.map(|cost| (cost * (100 + packer.random(noise)) as u64, metric)));
        }
        waiting.sort_unstable();
        for (_, metric) in waiting {
            self.offer(packer, metric, &metrics[metric]);
        }
    }
}

/// The items of each pass, and whether each metric is among them. `metrics` has the items of each.
pub(super) fn choose(
    problem: &Problem,
    metrics: &[Range<usize>],
    passes: usize,
) -> (Vec<Vec<usize>>, Vec<bool>) {
    let mut packer = Packer::new(problem);
    let owners: Vec<_> = metrics
        .iter()
        .enumerate()
        .flat_map(|(metric, items)| items.clone().map(move |_| metric))
        .collect();
    let holders = problem.holders(&Vec::from_iter(0..owners.len()));
    let mut best =
        State { bins: vec![packer.empty_bin(); passes], is_chosen: vec![false; metrics.len()] };
    best.fill(&mut packer, metrics, 0);
    let last_step = packer.steps + ((owners.len() as u64).pow(2) * STEPS_PER_SQUARE).min(MAX_STEPS);
    while packer.steps < last_step && best.count() < metrics.len() {
        let mut state = best.clone();
        packer.steps += owners.len() as u64;
        for _ in 0..=packer.random(8) {
            let items = &state.bins[packer.random(passes)].items;
            let tokens =
                items.get(packer.random(items.len())).map_or(&[][..], |&item| &problem.items[item]);
            if let Some(&token) = tokens.get(packer.random(tokens.len())) {
                holders[token].iter().for_each(|&item| state.is_chosen[owners[item]] = false);
            }
        }
        state
            .bins
            .iter_mut()
            .for_each(|bin| packer.retain(bin, |item| state.is_chosen[owners[item]]));
        // A dear metric can pay for itself by making others free, so some go in out of turn.
        for _ in 0..packer.random(6) {
            let metric = packer.random(metrics.len());
            if !state.is_chosen[metric] {
                state.offer(&mut packer, metric, &metrics[metric]);
            }
        }
        state.fill(&mut packer, metrics, 200);
        if state.count() >= best.count() {
            best = state;
        }
    }
    (
        best.bins.into_iter().map(|bin| bin.items).filter(|items| !items.is_empty()).collect(),
        best.is_chosen,
    )
}
