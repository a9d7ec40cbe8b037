//! Two ways to bring intervals to their sweeps in order, both in bounded memory.

use super::interval::Interval;
use super::sweeps::Sweeps;
use crate::Result;
use crate::store::scratch::{Scratch, Sorter};

/// Sorts within a sliding window, which is enough for nearly every profile.
/// An interval that comes later than that spoils its sweep.
#[derive(Default)]
pub(super) struct SlidingSort {
    /// By cluster. Merged files come one after another, so their clusters cannot share an order.
    waiting: Vec<Vec<Interval>>,
    count: usize,
}

impl SlidingSort {
    const WINDOW: usize = 1 << 17;

    pub fn add(&mut self, device: u32, intervals: &[Interval], sweeps: &mut Sweeps) -> Result<()> {
        let cluster = sweeps.cluster_of(device);
        if self.waiting.len() <= cluster {
            self.waiting.resize(cluster + 1, Vec::new());
        }
        self.waiting[cluster].extend(intervals.iter().map(|it| Interval { device, ..*it }));
        self.count += intervals.len();
        if self.count <= Self::WINDOW {
            return Ok(());
        }
        self.retire(|waiting| waiting.div_ceil(2), sweeps)
    }

    pub fn finish(mut self, sweeps: &mut Sweeps) -> Result<()> {
        self.retire(|waiting| waiting, sweeps)
    }

    fn retire(&mut self, share: fn(usize) -> usize, sweeps: &mut Sweeps) -> Result<()> {
        for waiting in &mut self.waiting {
            // The stable sort merges the runs that are already in order.
            waiting.sort_by_key(|interval| interval.start_ns);
            let count = share(waiting.len());
            waiting[..count].iter().try_for_each(|interval| sweeps.add(interval))?;
            waiting.drain(..count);
            waiting.shrink_to(4 * waiting.len());
            self.count -= count;
        }
        Ok(())
    }
}

/// Sorts any disorder, in a scratch file.
#[derive(Default)]
pub(super) struct FullSort {
    scratch: Scratch,
    sorter: Sorter<11>,
    count: u64,
}

impl FullSort {
    pub fn add(&mut self, device: u32, intervals: &[Interval]) -> Result<()> {
        for &interval in intervals {
            self.count += 1;
            self.sorter.add(Interval { device, ..interval }.to_row(self.count), &self.scratch)?;
        }
        Ok(())
    }

    pub fn finish(mut self, sweeps: &mut Sweeps) -> Result<()> {
        self.sorter.for_each(&self.scratch, |row| sweeps.add(&Interval::from_row(row)))
    }
}
