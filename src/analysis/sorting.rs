//! Two ways to bring intervals to their sweeps in order, both in bounded memory.

use std::collections::VecDeque;

use super::interval::Interval;
use super::sweeps::Sweeps;
use crate::Result;
use crate::store::scratch::{Scratch, Sorter};

/// Sorts within a sliding window, which is enough for nearly every profile.
/// An interval that comes later than that spoils its sweep.
#[derive(Default)]
pub(super) struct SlidingSort {
    /// By cluster. Merged files come one after another, so their clusters cannot share an order.
    clusters: Vec<Waiting>,
    count: usize,
}

impl SlidingSort {
    const WINDOW: usize = 1 << 17;

    pub fn add(&mut self, intervals: &[Interval], sweeps: &mut Sweeps) -> Result<()> {
        // Short runs keep the window nearly full.
        let parts = intervals.chunks(Self::WINDOW / 128);
        for run in parts.flat_map(|part| part.chunk_by(|a, b| a.device == b.device)) {
            if self.count + run.len() > Self::WINDOW {
                self.retire(|waiting| waiting.div_ceil(2), sweeps)?;
            }
            let cluster = sweeps.cluster_of(run[0].device);
            if self.clusters.len() <= cluster {
                self.clusters.resize_with(cluster + 1, Waiting::default);
            }
            self.clusters[cluster].add(run);
            self.count += run.len();
        }
        Ok(())
    }

    pub fn finish(mut self, sweeps: &mut Sweeps) -> Result<()> {
        self.retire(|waiting| waiting, sweeps)
    }

    fn retire(&mut self, share: fn(usize) -> usize, sweeps: &mut Sweeps) -> Result<()> {
        for waiting in &mut self.clusters {
            let count = share(waiting.intervals.len());
            waiting.retire(count, sweeps)?;
            self.count -= count;
        }
        Ok(())
    }
}

/// Intervals that nearly come in order are kept in order, and then need no sort.
#[derive(Default)]
struct Waiting {
    intervals: VecDeque<Interval>,
    needs_sort: bool,
}

impl Waiting {
    /// How far an interval is moved to its place as it comes.
    const REACH: usize = 8;

    fn add(&mut self, intervals: &[Interval]) {
        for in_order in intervals.chunk_by(|a, b| a.start_ns <= b.start_ns) {
            let mut rest = in_order;
            while let [next, later @ ..] = rest
                && self.insert_if_late(next)
            {
                rest = later;
            }
            self.intervals.extend(rest);
        }
    }

    fn insert_if_late(&mut self, next: &Interval) -> bool {
        let last = self.intervals.iter().rev().take(Self::REACH);
        let passed = last.take_while(|it| it.start_ns > next.start_ns).count();
        self.needs_sort |= passed == Self::REACH;
        if passed == 0 || self.needs_sort {
            return false;
        }
        self.intervals.insert(self.intervals.len() - passed, *next);
        true
    }

    fn retire(&mut self, count: usize, sweeps: &mut Sweeps) -> Result<()> {
        if std::mem::take(&mut self.needs_sort) {
            // The stable sort merges the runs that are already in order.
            self.intervals.make_contiguous().sort_by_key(|interval| interval.start_ns);
        }
        self.intervals.range(..count).try_for_each(|interval| sweeps.add(interval))?;
        self.intervals.drain(..count);
        self.intervals.shrink_to(4 * self.intervals.len());
        Ok(())
    }
}

/// Sorts any disorder, in a scratch file.
#[derive(Default)]
pub(super) struct FullSort {
    scratch: Scratch,
    sorter: Sorter<12>,
    count: u64,
}

impl FullSort {
    pub fn add(&mut self, intervals: &[Interval]) -> Result<()> {
        for interval in intervals {
            self.count += 1;
            self.sorter.add(interval.to_row(self.count), &self.scratch)?;
        }
        Ok(())
    }

    pub fn finish(mut self, sweeps: &mut Sweeps) -> Result<()> {
        self.sorter.for_each(&self.scratch, |row| sweeps.add(&Interval::from_row(row)))
    }
}
