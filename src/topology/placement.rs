//! Choosing the GPUs that are best connected to each other.

use std::cmp::Reverse;

use super::{DeviceKind, Topology};
use crate::{Error, Result};

const EXACT_UP_TO: usize = 20;
/// A step is one pair looked at. These are enough to try every set of a small machine.
const SEARCH_STEPS: usize = EXACT_UP_TO << EXACT_UP_TO;
const MAX_SEEDS: usize = 64;

/// The rank of a set's worst pair, then the sum of its pairs' ranks. Less is better.
type Score = (u32, u64);

impl Topology {
    /// The ids of the `count` GPUs whose worst link is best; among those, whose links are best
    /// in sum. Links are ranked by copy cost, then route, weight and bandwidth.
    ///
    /// The answer is exact for up to 20 GPUs. For more, it is the best that a bounded search finds.
    ///
    /// Each partition of a card is a GPU, and those of one card are linked best. For whole cards,
    /// use [`best_cards`](Self::best_cards).
    pub fn best_gpus(&self, count: usize) -> Result<Vec<usize>> {
        let gpus: Vec<_> = self.ids_of(DeviceKind::Gpu).map(|id| vec![id]).collect();
        Ok(self.best_groups(&gpus, count, "GPUs")?.concat())
    }

    /// Like [`best_gpus`](Self::best_gpus), for `count` cards: the ids of the GPUs of each. The link
    /// between two cards is the worst between their partitions.
    pub fn best_cards(&self, count: usize) -> Result<Vec<Vec<usize>>> {
        let mut cards = self.cards();
        for card in &mut cards {
            card.retain(|&id| self.devices[id].kind == DeviceKind::Gpu);
        }
        cards.retain(|card| !card.is_empty());
        self.best_groups(&cards, count, "cards")
    }

    fn best_groups(
        &self,
        groups: &[Vec<usize>],
        count: usize,
        noun: &str,
    ) -> Result<Vec<Vec<usize>>> {
        if !(1..=groups.len()).contains(&count) {
            let usable = groups.len();
            return Err(Error::out_of_range(format!("cannot choose {count} of {usable} {noun}")));
        }
        let ranks = Ranks::new(self, groups);
        let seeds = (0..groups.len()).step_by(groups.len().div_ceil(MAX_SEEDS));
        let best = seeds.map(|seed| ranks.grow(seed, count)).min().unwrap_or_default();
        let mut search = Search { ranks: &ranks, count, steps_left: SEARCH_STEPS, best };
        search.extend(&mut Vec::new(), (0, 0));
        let chosen: Vec<_> = search.best.1.iter().map(|&index| groups[index].clone()).collect();
        for from in &chosen {
            for to in chosen.iter().filter(|&to| to != from) {
                pairs(from, to).try_for_each(|(&a, &b)| self.known_edge(a, b).map(drop))?;
            }
        }
        Ok(chosen)
    }
}

fn pairs<'a, T>(from: &'a [T], to: &'a [T]) -> impl Iterator<Item = (&'a T, &'a T)> {
    from.iter().flat_map(move |a| to.iter().map(move |b| (a, b)))
}

/// For each pair of GPUs or cards, the place of its worst link among the machine's kinds of link.
struct Ranks {
    gpus: usize,
    ranks: Vec<u32>,
}

impl Ranks {
    fn new(topology: &Topology, groups: &[Vec<usize>]) -> Self {
        let one_way = |from, to| {
            let edge = topology.edge(from, to);
            let key = edge.map(|edge| {
                (edge.copy_cost, edge.route, edge.weight, Reverse(edge.bandwidth_mb_s))
            });
            (key.is_none(), key)
        };
        let worst = |(from, to): (&Vec<usize>, &Vec<usize>)| {
            pairs(from, to).map(|(&a, &b)| one_way(a, b).max(one_way(b, a))).max()
        };
        let keys: Vec<_> = pairs(groups, groups).map(worst).collect();
        let mut kinds = keys.clone();
        kinds.sort_unstable();
        kinds.dedup();
        let rank = |key| kinds.partition_point(|kind| kind < key) as u32;
        Self { gpus: groups.len(), ranks: keys.iter().map(rank).collect() }
    }

    fn add_pair(&self, (worst, sum): Score, a: usize, b: usize) -> Score {
        let rank = self.ranks[a * self.gpus + b];
        (worst.max(rank), sum + u64::from(rank))
    }

    /// Adds the GPU that costs least, again and again.
    fn grow(&self, seed: usize, count: usize) -> (Score, Vec<usize>) {
        let mut outside: Vec<_> = (0..self.gpus).map(|gpu| ((0, 0), gpu != seed, gpu)).collect();
        let (mut score, mut set): (Score, _) = ((0, 0), Vec::new());
        while let Some(next) = (0..outside.len()).min_by_key(|&index| outside[index])
            && set.len() < count
        {
            let ((worst, sum), _, added) = outside.swap_remove(next);
            score = (score.0.max(worst), score.1 + sum);
            set.push(added);
            for (cost, _, gpu) in &mut outside {
                *cost = self.add_pair(*cost, added, *gpu);
            }
        }
        set.sort_unstable();
        (score, set)
    }
}

/// Tries sets in order, and leaves a branch once it is no better than the best so far.
struct Search<'a> {
    ranks: &'a Ranks,
    count: usize,
    steps_left: usize,
    best: (Score, Vec<usize>),
}

impl Search<'_> {
    fn extend(&mut self, set: &mut Vec<usize>, score: Score) {
        if set.len() == self.count {
            self.best = (score, set.clone());
            return;
        }
        let last_that_fits = self.ranks.gpus - (self.count - set.len());
        for gpu in set.last().map_or(0, |last| last + 1)..=last_that_fits {
            let Some(steps_left) = self.steps_left.checked_sub(set.len().max(EXACT_UP_TO)) else {
                return;
            };
            self.steps_left = steps_left;
            let score =
                set.iter().fold(score, |score, &other| self.ranks.add_pair(score, gpu, other));
            if score < self.best.0 {
                set.push(gpu);
                self.extend(set, score);
                set.pop();
            }
        }
    }
}
