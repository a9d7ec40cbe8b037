//! Totals over launches of which only some were timed.
//!
//! Student's interval alone is far too short for skewed durations: a sample that has missed the
//! long launches has both a low mean and a small spread. So each end also allows for as many
//! launches as can all have escaped the draw, and takes them to be unlike any that was timed.

use super::student;
pub(super) use crate::profile::PhaseTotal as SampledSum;

/// The chance of a miss that each end of the interval may have.
const TAIL: f64 = 0.025;
/// A launch that escaped is taken to last this many times the mean, or as long as the longest.
const STALL_FACTOR: f64 = 100.0;
/// Fewer draws say too little about the mean to bound anything by it.
const MIN_DRAWS: u64 = 20;

impl SampledSum {
    #[inline]
    pub(super) fn add(&mut self, value: u64, was_sampled: bool) {
        if was_sampled {
            self.sampled += value as f64;
            self.sampled_squares += (value as f64).powi(2);
            self.sampled_count += 1;
            self.sampled_max = self.sampled_max.max(value);
        } else {
            self.certain = self.certain.saturating_add(value);
            self.certain_count += 1;
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.certain = self.certain.saturating_add(other.certain);
        self.certain_count += other.certain_count;
        self.sampled += other.sampled;
        self.sampled_squares += other.sampled_squares;
        self.sampled_count += other.sampled_count;
        self.sampled_max = self.sampled_max.max(other.sampled_max);
    }

    pub(super) fn has_values(&self) -> bool {
        self.certain_count + self.sampled_count > 0
    }

    /// The sum, with `unseen` further launches like the sampled ones.
    pub(super) fn estimate(&self, unseen: u64) -> u64 {
        let mean = match self.sampled_count {
            0 => self.certain as f64 / self.certain_count.max(1) as f64,
            count => self.sampled / count as f64,
        };
        self.certain.saturating_add((self.sampled + mean * unseen as f64).round() as u64)
    }

    /// A 95% interval for [`estimate`](Self::estimate). With few draws it has no upper end.
    pub(super) fn interval(&self, unseen: u64) -> (u64, Option<u64>) {
        if self.sampled_count < 2 {
            return (self.estimate(0), None);
        }
        let (count, unseen_count) = (self.sampled_count as f64, unseen as f64);
        let variance =
            ((self.sampled_squares - self.sampled.powi(2) / count) / (count - 1.0)).max(0.0);
        let spread = (variance * unseen_count * (1.0 + unseen_count / count)).sqrt();
        let margin = student::point_95(count - 1.0) * spread;
        // This many particular launches all escape the draw with a chance of `TAIL`.
        let escaped = (-TAIL.ln() / (count / unseen_count).ln_1p()).min(unseen_count);
        let mean = self.sampled / count;
        let estimate = self.estimate(unseen);
        let below = (margin + escaped * mean).ceil() as u64;
        let low = estimate.saturating_sub(below).max(self.estimate(0));
        if self.sampled_count < MIN_DRAWS {
            return (low, None);
        }
        let stall = (STALL_FACTOR * mean).max(self.sampled_max as f64);
        let above = (margin + escaped * stall).ceil() as u64;
        (low, Some(estimate.saturating_add(above)))
    }
}
