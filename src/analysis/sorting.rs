//! Two ways to bring intervals to their sweeps in order, both in bounded memory.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use super::sweep::{Interval, Sweep};
use crate::{At, Result};

/// Sorts within a sliding window, which is enough for nearly every profile.
/// An interval that comes later than that spoils its sweep.
pub(super) struct SlidingSort {
    waiting: Vec<Vec<Interval>>,
    count: usize,
    sweeps: Vec<Sweep>,
}

impl SlidingSort {
    const WINDOW: usize = 1 << 17;

    pub fn new(sweeps: Vec<Sweep>) -> Self {
        Self { waiting: vec![Vec::new(); sweeps.len()], count: 0, sweeps }
    }

    pub fn add(&mut self, device: u32, intervals: &[Interval]) {
        self.waiting[device as usize].extend_from_slice(intervals);
        self.count += intervals.len();
        if self.count > Self::WINDOW {
            self.retire(|waiting| waiting.div_ceil(2));
        }
    }

    pub fn finish(mut self) -> Vec<Sweep> {
        self.retire(|waiting| waiting);
        self.sweeps
    }

    fn retire(&mut self, share: fn(usize) -> usize) {
        for (waiting, sweep) in self.waiting.iter_mut().zip(&mut self.sweeps) {
            // The stable sort merges the runs that are already in order.
            waiting.sort_by_key(|interval| interval.start_ns);
            let count = share(waiting.len());
            waiting.drain(..count).for_each(|interval| sweep.add(interval));
            waiting.shrink_to(4 * waiting.len());
            self.count -= count;
        }
    }
}

/// Sorts any disorder, as runs in a temporary file that are then merged.
pub(super) struct FullSort {
    waiting: Vec<Interval>,
    file: Box<dyn Scratch>,
    /// Counted in intervals.
    runs: Vec<Range<u64>>,
}

trait Scratch: Read + Write + Seek + Send {}

impl<T: Read + Write + Seek + Send> Scratch for T {}

const SCRATCH: &str = "a temporary file";

impl FullSort {
    const RUN: usize = 1 << 18;
    const READ: u64 = 1 << 9;
    const BYTES: usize = 24;

    pub fn new() -> Self {
        #[cfg(feature = "interchange")]
        let file = Box::new(tempfile::spooled_tempfile(1 << 23));
        #[cfg(not(feature = "interchange"))]
        let file = Box::new(io::Cursor::new(Vec::new()));
        Self { waiting: Vec::new(), file, runs: Vec::new() }
    }

    pub fn add(&mut self, device: u32, intervals: &[Interval]) -> Result<()> {
        self.waiting.extend(intervals.iter().map(|interval| Interval { device, ..*interval }));
        if self.waiting.len() >= Self::RUN { self.write_run().at(SCRATCH) } else { Ok(()) }
    }

    pub fn finish(mut self, sweeps: &mut [Sweep]) -> Result<()> {
        self.write_run().and_then(|()| self.merge(sweeps)).at(SCRATCH)
    }

    fn write_run(&mut self) -> io::Result<()> {
        self.waiting.sort_by_key(|interval| interval.start_ns);
        let start = self.runs.last().map_or(0, |run| run.end);
        self.runs.push(start..start + self.waiting.len() as u64);
        let mut bytes = Vec::with_capacity(self.waiting.len() * Self::BYTES);
        for Interval { start_ns, end_ns, row, device } in self.waiting.drain(..) {
            let words = [start_ns, end_ns, u64::from(row) << 32 | u64::from(device)];
            bytes.extend_from_slice(words.map(u64::to_le_bytes).as_flattened());
        }
        self.file.write_all(&bytes)
    }

    fn merge(&mut self, sweeps: &mut [Sweep]) -> io::Result<()> {
        let mut ahead = vec![Vec::new(); self.runs.len()];
        let mut heads = BinaryHeap::new();
        for (run, ahead) in ahead.iter_mut().enumerate() {
            heads.extend(self.next(run, ahead)?.map(|interval| Reverse((interval, run))));
        }
        while let Some(mut head) = heads.peek_mut() {
            let Reverse((interval, run)) = *head;
            if let Some(sweep) = sweeps.get_mut(interval.device as usize) {
                sweep.add(interval);
            }
            match self.next(run, &mut ahead[run])? {
                Some(next) => *head = Reverse((next, run)),
                None => _ = PeekMut::pop(head),
            }
        }
        Ok(())
    }

    /// `ahead` holds what has been read of the run, last first.
    fn next(&mut self, run: usize, ahead: &mut Vec<Interval>) -> io::Result<Option<Interval>> {
        let run = &mut self.runs[run];
        if ahead.is_empty() && !run.is_empty() {
            let count = Self::READ.min(run.end - run.start);
            let mut bytes = vec![0; count as usize * Self::BYTES];
            self.file.seek(SeekFrom::Start(run.start * Self::BYTES as u64))?;
            self.file.read_exact(&mut bytes)?;
            run.start += count;
            ahead.extend(bytes.as_chunks::<8>().0.as_chunks::<3>().0.iter().rev().map(|words| {
                let [start_ns, end_ns, both] = words.map(u64::from_le_bytes);
                Interval { start_ns, end_ns, row: (both >> 32) as u32, device: both as u32 }
            }));
        }
        Ok(ahead.pop())
    }
}
