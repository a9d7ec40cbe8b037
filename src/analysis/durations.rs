//! Statistics of durations, in bounded memory.

use foldhash::HashMap;

use crate::profile::DurationTotal;

/// Up to this many values are kept as they are.
const MAX_EXACT: usize = 1 << 13;
/// A bucket holds the values that share this many leading bits, so its middle is within 0.1%.
const SIGNIFICANT_BITS: u32 = 10;
const PAGE_BUCKETS: usize = 32;

/// A distribution. Percentiles are exact up to [`MAX_EXACT`] values, and within 0.1% beyond.
#[derive(Clone, Debug)]
pub(super) struct Durations {
    count: u64,
    total: u64,
    min: u64,
    max: u64,
    exact: Vec<u64>,
    histogram: Option<Histogram>,
}

impl Default for Durations {
    fn default() -> Self {
        Self { count: 0, total: 0, min: u64::MAX, max: 0, exact: Vec::new(), histogram: None }
    }
}

impl Durations {
    #[inline(always)]
    pub fn add(&mut self, ns: u64) {
        self.count += 1;
        self.total = self.total.saturating_add(ns);
        (self.min, self.max) = (self.min.min(ns), self.max.max(ns));
        match &mut self.histogram {
            Some(histogram) => histogram.add(ns),
            None => {
                self.exact.push(ns);
                if self.exact.len() > MAX_EXACT {
                    self.compact();
                }
            }
        }
    }

    /// Adds values that were folded. Percentiles are then within 1%.
    pub fn add_total(&mut self, total: &DurationTotal) {
        if total.histogram.is_empty() {
            return;
        }
        self.compact();
        self.total = self.total.saturating_add(total.total_ns);
        self.min = self.min.min(total.min_ns);
        self.max = self.max.max(total.max_ns);
        let histogram = self.histogram.get_or_insert_default();
        for &(ns, count) in &total.histogram {
            self.count += count;
            histogram.add_many(ns, count);
        }
    }

    /// What a profile stores in place of the values.
    #[cfg(feature = "record")]
    pub fn to_total(&self) -> DurationTotal {
        /// The middle of such a bucket is within 0.8% of its values, and stays in it for ever.
        const FOLDED_BITS: u32 = 7;
        let mut counts = std::collections::BTreeMap::new();
        let exact = self.exact.iter().map(|&ns| (ns, 1));
        for (ns, count) in exact.chain(self.histogram.iter().flat_map(Histogram::buckets)) {
            let shift = (u64::BITS - ns.leading_zeros()).saturating_sub(FOLDED_BITS);
            *counts.entry((ns >> shift << shift) + (1 << shift) / 2).or_default() += count;
        }
        DurationTotal {
            total_ns: self.total,
            min_ns: self.min().unwrap_or(0),
            max_ns: self.max,
            histogram: counts.into_iter().collect(),
        }
    }

    /// How many values it keeps as they are.
    pub fn exact_count(&self) -> usize {
        self.exact.len()
    }

    /// Gives up exact percentiles, to save memory.
    #[cold]
    pub fn compact(&mut self) {
        let histogram = self.histogram.get_or_insert_default();
        std::mem::take(&mut self.exact).into_iter().for_each(|ns| histogram.add(ns));
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn min(&self) -> Option<u64> {
        (self.count > 0).then_some(self.min)
    }

    pub fn max(&self) -> Option<u64> {
        (self.count > 0).then_some(self.max)
    }

    /// The smallest value that at least `percent` of the values do not exceed.
    pub fn percentile(&mut self, percent: u64) -> Option<u64> {
        let (min, max) = self.min().zip(self.max())?;
        let rank = (self.count * percent).div_ceil(100).max(1);
        let Some(histogram) = &self.histogram else {
            return Some(*self.exact.select_nth_unstable(rank as usize - 1).1);
        };
        let mut seen = 0;
        let reached = histogram.buckets().find(|(_, count)| {
            seen += count;
            seen >= rank
        });
        Some(reached.map_or(max, |(ns, _)| ns.clamp(min, max)))
    }

    /// How many values are above `ns`.
    pub fn count_above(&self, ns: u64) -> u64 {
        self.values().filter(|&(value, _)| value > ns).map(|(_, count)| count).sum()
    }

    /// Each value, or the middle of each bucket, with its count.
    fn values(&self) -> impl Iterator<Item = (u64, u64)> {
        let exact = self.exact.iter().map(|&ns| (ns, 1));
        exact.chain(self.histogram.iter().flat_map(Histogram::buckets))
    }

    /// The counts in `bins` steps of equal ratio, from the least value to the greatest. They span
    /// at least 1%, so that the rounding of ticks does not look like two peaks.
    pub fn bins(&self, bins: usize) -> Vec<u64> {
        let Some((min, max)) = self.min().zip(self.max()).filter(|_| bins > 0) else {
            return Vec::new();
        };
        let scale = |ns: u64| (ns.max(1) as f64).ln();
        let (low, width) = (scale(min), (scale(max) - scale(min)).max(0.01));
        let mut counts = vec![0; bins];
        for (ns, count) in self.values() {
            let bin = (scale(ns.clamp(min, max)) - low) / width * bins as f64;
            counts[(bin as usize).min(bins - 1)] += count;
        }
        counts
    }
}

/// Only the pages in use take room, so a profile can have thousands of these.
#[derive(Clone, Debug, Default)]
struct Histogram {
    /// For each page of buckets, one more than its place in `pages`.
    directory: Vec<u16>,
    /// The low byte of each count.
    pages: Vec<[u8; PAGE_BUCKETS]>,
    /// The rest of each count that has more, by bucket.
    carried: HashMap<usize, u64>,
}

impl Histogram {
    #[inline(always)]
    fn add(&mut self, ns: u64) {
        let (bucket, count) = self.bucket_of(ns);
        *count = count.wrapping_add(1);
        if *count == 0 {
            self.carry(bucket);
        }
    }

    fn add_many(&mut self, ns: u64, count: u64) {
        let (bucket, _) = self.bucket_of(ns);
        *self.carried.entry(bucket).or_default() += count;
    }

    /// The number of the bucket of `ns`, and the low byte of its count.
    #[inline(always)]
    fn bucket_of(&mut self, ns: u64) -> (usize, &mut u8) {
        let shift = (u64::BITS - ns.leading_zeros()).saturating_sub(SIGNIFICANT_BITS);
        let bucket = ((shift as usize) << (SIGNIFICANT_BITS - 1)) + (ns >> shift) as usize;
        let place = match self.directory.get(bucket / PAGE_BUCKETS) {
            Some(&place @ 1..) => place,
            _ => self.add_page(bucket / PAGE_BUCKETS),
        };
        (bucket, &mut self.pages[usize::from(place) - 1][bucket % PAGE_BUCKETS])
    }

    #[cold]
    fn carry(&mut self, bucket: usize) {
        *self.carried.entry(bucket).or_default() += 1 << u8::BITS;
    }

    #[cold]
    fn add_page(&mut self, page: usize) -> u16 {
        self.directory.resize(self.directory.len().max(page + 1), 0);
        if self.pages.len() == self.pages.capacity() {
            self.pages.reserve_exact(4 + self.pages.len() / 8);
        }
        self.pages.push([0; PAGE_BUCKETS]);
        self.directory[page] = self.pages.len() as u16;
        self.directory[page]
    }

    /// The middle and the count of each bucket in use, in order.
    fn buckets(&self) -> impl Iterator<Item = (u64, u64)> {
        let middle = |bucket: usize| {
            let shift = (bucket >> (SIGNIFICANT_BITS - 1)).saturating_sub(1);
            let leading = (bucket - (shift << (SIGNIFICANT_BITS - 1))) as u64;
            (leading << shift) + (1 << shift) / 2
        };
        let pages = self.directory.iter().enumerate().filter(|(_, place)| **place > 0);
        pages
            .flat_map(|(page, &place)| {
                (page * PAGE_BUCKETS..).zip(self.pages[usize::from(place) - 1])
            })
            .map(|(bucket, low)| (bucket, u64::from(low) + self.carried.get(&bucket).unwrap_or(&0)))
            .filter(|(_, count)| *count > 0)
            .map(move |(bucket, count)| (middle(bucket), count))
    }
}
