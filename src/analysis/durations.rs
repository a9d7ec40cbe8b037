//! Statistics of durations, in bounded memory.

use hdrhistogram::Histogram;

/// Up to this many values are kept as they are, which takes less room than a histogram.
const MAX_EXACT: usize = 1 << 13;

/// A distribution. Percentiles are exact up to [`MAX_EXACT`] values, and within 0.1% beyond.
#[derive(Clone, Debug, Default)]
pub(super) struct Durations {
    count: u64,
    total: u64,
    extremes: Option<(u64, u64)>,
    exact: Vec<u64>,
    histogram: Option<Histogram<u64>>,
}

impl Durations {
    #[inline]
    pub fn add(&mut self, ns: u64) {
        self.count += 1;
        self.total = self.total.saturating_add(ns);
        self.extremes =
            Some(self.extremes.map_or((ns, ns), |(min, max)| (min.min(ns), max.max(ns))));
        match &mut self.histogram {
            Some(histogram) => record(histogram, ns),
            None if self.exact.len() < MAX_EXACT => self.exact.push(ns),
            None => self.switch_to_histogram(ns),
        }
    }

    #[cold]
    fn switch_to_histogram(&mut self, ns: u64) {
        self.exact.push(ns);
        if let Ok(mut histogram) = Histogram::new(3) {
            std::mem::take(&mut self.exact).into_iter().for_each(|ns| record(&mut histogram, ns));
            self.histogram = Some(histogram);
        }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn min(&self) -> Option<u64> {
        self.extremes.map(|(min, _)| min)
    }

    pub fn max(&self) -> Option<u64> {
        self.extremes.map(|(_, max)| max)
    }

    /// The smallest value that at least `percent` of the values do not exceed.
    pub fn percentile(&mut self, percent: u64) -> Option<u64> {
        let (min, max) = self.extremes?;
        Some(match &self.histogram {
            Some(histogram) => histogram.value_at_percentile(percent as f64).clamp(min, max),
            None => {
                *self
                    .exact
                    .select_nth_unstable((self.count * percent).div_ceil(100).max(1) as usize - 1)
                    .1
            }
        })
    }
}

#[inline]
fn record(histogram: &mut Histogram<u64>, ns: u64) {
    // It resizes itself, so it refuses only values that no duration reaches.
    let _ = histogram.record(ns);
}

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
        let margin = (student_95(count - 1.0) * spread).ceil() as u64;
        let estimate = self.estimate(unseen);
        (
            estimate.saturating_sub(margin).max(self.estimate(0)),
            Some(estimate.saturating_add(margin)),
        )
    }
}

/// The two-sided 95% point of Student's t, to within 1%.
fn student_95(freedom: f64) -> f64 {
    match freedom {
        ..1.5 => 12.71,
        ..2.5 => 4.303,
        _ => {
            1.96 + 2.372 / freedom
                + 2.823 / freedom.powi(2)
                + 2.556 / freedom.powi(3)
                + 1.59 / freedom.powi(4)
        }
    }
}
