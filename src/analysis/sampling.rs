//! Totals over launches of which only some were timed.

use super::student;

/// A sum over launches, of which some were only counted.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct SampledSum {
    /// The values that stand for themselves alone.
    certain: u64,
    certain_count: u64,
    /// The values that were chosen at random.
    sampled: f64,
    sampled_squares: f64,
    sampled_count: u64,
}

impl SampledSum {
    #[inline]
    pub fn add(&mut self, value: u64, was_sampled: bool) {
        if was_sampled {
            self.sampled += value as f64;
            self.sampled_squares += (value as f64).powi(2);
            self.sampled_count += 1;
        } else {
            self.certain = self.certain.saturating_add(value);
            self.certain_count += 1;
        }
    }

    pub fn has_values(&self) -> bool {
        self.certain_count + self.sampled_count > 0
    }

    /// The sum, with `unseen` further launches like the sampled ones.
    pub fn estimate(&self, unseen: u64) -> u64 {
        let mean = match self.sampled_count {
            0 => self.certain as f64 / self.certain_count.max(1) as f64,
            count => self.sampled / count as f64,
        };
        self.certain.saturating_add((self.sampled + mean * unseen as f64).round() as u64)
    }

    /// A 95% interval for [`estimate`](Self::estimate). With under two samples it has no upper end.
    pub fn interval(&self, unseen: u64) -> (u64, Option<u64>) {
        if self.sampled_count < 2 {
            return (self.estimate(0), None);
        }
        let (count, unseen_count) = (self.sampled_count as f64, unseen as f64);
        let variance =
            ((self.sampled_squares - self.sampled.powi(2) / count) / (count - 1.0)).max(0.0);
        let spread = (variance * unseen_count * (1.0 + unseen_count / count)).sqrt();
        let margin = (student::point_95(count - 1.0) * spread).ceil() as u64;
        let estimate = self.estimate(unseen);
        (
            estimate.saturating_sub(margin).max(self.estimate(0)),
            Some(estimate.saturating_add(margin)),
        )
    }
}
