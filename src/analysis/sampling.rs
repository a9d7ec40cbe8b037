//! Totals over launches of which only some were timed.
//!
//! Student's interval alone is far too short for skewed durations: a sample that has missed the
//! long launches has both a low mean and a small spread. So each end also allows for as many
//! launches as can all have escaped the draw, and takes them to be unlike any that was timed.
//!
//! Where whole stretches of time were drawn, the launches of one stretch are not independent of
//! each other. They count as one draw, and the same reasoning is applied to the stretches.

use std::collections::BTreeMap;

use super::{ProfileCatalog, student};
use crate::profile::{Command, Outcome, PhaseTotal};

/// The chance of a miss that each end of the interval may have.
const TAIL: f64 = 0.025;
/// A launch that escaped is taken to last this many times the mean, or as long as the longest.
const STALL_FACTOR: f64 = 100.0;
/// Fewer draws say too little about the mean to bound anything by it.
const MIN_DRAWS: u64 = 20;
/// The commands of different queues come in no order, so this many stretches stay open.
const MOST_OPEN_STRETCHES: usize = 64;

/// How a launch came to be timed.
#[derive(Clone, Copy)]
pub(super) enum Chosen {
    Always,
    ByChance,
    /// Its stretch of time, which has this number, was chosen by chance.
    WithStretch(u64),
}

impl Chosen {
    #[inline]
    pub fn of(command: &Command, catalog: &ProfileCatalog) -> Self {
        if command.outcome != Outcome::Sampled {
            return Self::Always;
        }
        let stretch_ns = catalog.queues.get(&command.queue).map_or(0, |queue| queue.stretch_ns);
        let stretch = command.host.enqueue_begin_ns.checked_div(stretch_ns);
        stretch.map_or(Self::ByChance, Self::WithStretch)
    }
}

/// The launches that one draw has timed.
#[derive(Clone, Copy, Debug, Default)]
struct Draw {
    sum: u64,
    count: u64,
}

impl PhaseTotal {
    #[inline]
    fn add_draw(&mut self, draw: Draw) {
        let (sum, count) = (draw.sum as f64, draw.count as f64);
        self.sampled += sum;
        self.sampled_count = self.sampled_count.saturating_add(draw.count);
        self.draws = self.draws.saturating_add(1);
        self.squared_sums += sum * sum;
        self.squared_counts += count * count;
        self.products += sum * count;
        self.largest_draw = self.largest_draw.max(draw.sum);
    }

    /// Of a launch.
    fn mean(&self) -> f64 {
        match self.sampled_count {
            0 => self.certain as f64 / self.certain_count.max(1) as f64,
            count => self.sampled / count as f64,
        }
    }

    /// Of a draw's sum, about what the mean gives for as many launches.
    fn variance(&self) -> f64 {
        let mean = self.mean();
        let squares =
            self.squared_sums - 2.0 * mean * self.products + mean * mean * self.squared_counts;
        squares.max(0.0) / (self.draws - 1) as f64
    }
}

/// A sum over launches, of which some were only counted.
#[derive(Clone, Debug, Default)]
pub(super) struct SampledSum {
    closed: PhaseTotal,
    /// The stretches that may get further launches.
    open: BTreeMap<u64, Draw>,
}

impl SampledSum {
    #[inline]
    pub fn add(&mut self, value: u64, chosen: Chosen) {
        match chosen {
            Chosen::Always => {
                self.closed.certain = self.closed.certain.saturating_add(value);
                self.closed.certain_count += 1;
            }
            Chosen::ByChance => self.closed.add_draw(Draw { sum: value, count: 1 }),
            Chosen::WithStretch(stretch) => self.add_to_stretch(value, stretch),
        }
    }

    fn add_to_stretch(&mut self, value: u64, stretch: u64) {
        let draw = self.open.entry(stretch).or_default();
        draw.sum = draw.sum.saturating_add(value);
        draw.count += 1;
        // The one to close is the furthest in time: another process's commands can start afresh.
        if self.open.len() > MOST_OPEN_STRETCHES
            && let Some(&furthest) = self.open.keys().max_by_key(|open| open.abs_diff(stretch))
            && let Some(draw) = self.open.remove(&furthest)
        {
            self.closed.add_draw(draw);
        }
    }

    pub fn merge(&mut self, other: &PhaseTotal) {
        let total = &mut self.closed;
        total.certain = total.certain.saturating_add(other.certain);
        total.certain_count += other.certain_count;
        total.sampled += other.sampled;
        total.sampled_count += other.sampled_count;
        total.draws = total.draws.saturating_add(other.draws);
        total.squared_sums += other.squared_sums;
        total.squared_counts += other.squared_counts;
        total.products += other.products;
        total.largest_draw = total.largest_draw.max(other.largest_draw);
    }

    pub fn to_total(&self) -> PhaseTotal {
        let mut total = self.closed;
        for &draw in self.open.values() {
            total.add_draw(draw);
        }
        total
    }

    pub fn has_values(&self) -> bool {
        let total = self.to_total();
        total.certain_count > 0 || total.sampled_count > 0
    }

    /// The sum, with `unseen` further launches like the sampled ones.
    pub fn estimate(&self, unseen: u64) -> u64 {
        let total = self.to_total();
        total.certain.saturating_add((total.sampled + total.mean() * unseen as f64).round() as u64)
    }

    /// A 95% interval for [`estimate`](Self::estimate). With few draws it has no upper end.
    pub fn interval(&self, unseen: u64) -> (u64, Option<u64>) {
        let total = self.to_total();
        if total.draws < 2 {
            return (self.estimate(0), None);
        }
        let draws = total.draws as f64;
        // The unseen launches make this many draws of the usual size.
        let missed = unseen as f64 * draws / total.sampled_count as f64;
        let spread = (total.variance() * missed * (1.0 + missed / draws)).sqrt();
        let margin = student::point_95(draws - 1.0) * spread;
        // This many particular draws are all missed with a chance of `TAIL`.
        let escaped = (-TAIL.ln() / (draws / missed).ln_1p()).min(missed);
        let estimate = self.estimate(unseen);
        let below = (margin + escaped * total.sampled / draws).ceil() as u64;
        let low = estimate.saturating_sub(below).max(self.estimate(0));
        if total.draws < MIN_DRAWS {
            return (low, None);
        }
        let stall = (STALL_FACTOR * total.mean()).max(total.largest_draw as f64);
        let above = (margin + escaped * stall).ceil() as u64;
        (low, Some(estimate.saturating_add(above)))
    }
}
