//! The search for the fewest passes.
//!
//! It packs greedily, then empties one pass after another. An item that finds no room pushes its
//! way into the pass where it displaces the least, and weighs more each time that it has to, so
//! the hard items settle first and the easy ones fill the gaps.

use std::cmp::Reverse;

use super::packer::{Bin, Packer};
use super::problem::Problem;

/// The steps allowed for the cube of the number of items: a small plan stays interactive, and a
/// large one, whose passes cost the user most, gets a real search.
const STEPS_PER_CUBE: u64 = 4;
const MIN_STEPS: u64 = 20_000;
pub(super) const MAX_STEPS: u64 = 40_000_000;

/// A search can lock in a counter that is needlessly in two passes, so it starts afresh this often.
const ATTEMPTS: u64 = 16;

/// The items of each pass. `largest` is [`Problem::largest_items`]; the search stops at `enough`.
pub(super) fn pack(problem: &Problem, largest: &[usize], enough: usize) -> Vec<Vec<usize>> {
    let mut packer = Packer::new(problem);
    let effort =
        (largest.len() as u64).pow(3).saturating_mul(STEPS_PER_CUBE).clamp(MIN_STEPS, MAX_STEPS);
    let mut order = largest.to_vec();
    let mut best = attempt(&mut packer, &order, enough, effort / ATTEMPTS);
    while best.len() > enough.max(1) && packer.steps < effort {
        order.sort_by_cached_key(|&item| {
            Reverse(problem.price(item) * (100 + packer.random(100)) as u64)
        });
        let bins = attempt(&mut packer, &order, enough, effort / ATTEMPTS);
        if bins.len() < best.len() {
            best = bins;
        }
    }
    let mut is_placed = vec![false; problem.items.len()];
    largest.iter().for_each(|&item| is_placed[item] = true);
    let free: Vec<_> = (0..is_placed.len()).filter(|&item| !is_placed[item]).collect();
    packer.place_all(&mut best, &free);
    best.into_iter().map(|bin| bin.items).collect()
}

/// Packs items in this order, then empties passes for as long as `effort` lasts.
fn attempt(packer: &mut Packer<'_>, order: &[usize], enough: usize, effort: u64) -> Vec<Bin> {
    let mut best = Vec::new();
    packer.place_all(&mut best, order);
    let last_step = packer.steps + effort;
    while best.len() > enough.max(1) {
        let mut bins = best.clone();
        bins.sort_by_key(|bin| Reverse(bin.price));
        let homeless = bins.pop().map(|bin| bin.items).unwrap_or_default();
        packer.steps += packer.problem.items.len() as u64;
        if !settle(packer, &mut bins, homeless, last_step) {
            break;
        }
        best = bins;
    }
    best
}

/// Finds room in `bins` for the `homeless` items, unless the steps run out.
fn settle(
    packer: &mut Packer<'_>,
    bins: &mut [Bin],
    mut homeless: Vec<usize>,
    last_step: u64,
) -> bool {
    let mut weights = vec![1_u64; packer.problem.items.len()];
    let (mut trial, mut best) = (packer.empty_bin(), packer.empty_bin());
    let (mut displaced, mut best_displaced) = (Vec::new(), Vec::new());
    while !homeless.is_empty() {
        if packer.steps > last_step {
            return false;
        }
        let item = homeless.swap_remove(packer.random(homeless.len()));
        if packer.place(bins, item) {
            continue;
        }
        weights[item] += 1;
        let (mut least, mut chosen) = (u64::MAX, 0);
        let first = packer.random(bins.len());
        for index in (first..bins.len()).chain(0..first) {
            // Refill the pass around the newcomer, the heaviest items first.
            bins[index].items.sort_by_key(|&other| Reverse(weights[other]));
            trial.clear();
            displaced.clear();
            packer.add(&mut trial, item);
            let mut loss = 0;
            for &other in &bins[index].items {
                if packer.cost(&trial, other).is_some() {
                    packer.add(&mut trial, other);
                    continue;
                }
                displaced.push(other);
                loss += weights[other];
                if loss >= least {
                    break;
                }
            }
            if loss < least {
                (least, chosen) = (loss, index);
                std::mem::swap(&mut trial, &mut best);
                std::mem::swap(&mut displaced, &mut best_displaced);
            }
        }
        std::mem::swap(&mut bins[chosen], &mut best);
        homeless.append(&mut best_displaced);
    }
    true
}
