//! Sorts any number of records in bounded memory, as runs in a temporary file.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use bytemuck::Pod;

use crate::import::spool::TEMPORARY_FILE;
use crate::{At, Result};

const RUN_BYTES: usize = 8 << 20;
const READ_BYTES: usize = 16 << 10;

pub trait Record: Pod {
    type Key: Ord;

    fn key(&self) -> Self::Key;
}

pub struct Sorter<T> {
    waiting: Vec<T>,
    /// Most traces never need it.
    file: Option<File>,
    /// Counted in records.
    runs: Vec<Range<u64>>,
}

impl<T> Default for Sorter<T> {
    fn default() -> Self {
        Self { waiting: Vec::new(), file: None, runs: Vec::new() }
    }
}

impl<T: Record> Sorter<T> {
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.runs.is_empty()
    }

    #[inline]
    pub fn push(&mut self, record: T) -> Result<()> {
        if self.waiting.len() >= RUN_BYTES / size_of::<T>() {
            self.write_run().at(TEMPORARY_FILE)?;
        }
        self.waiting.push(record);
        Ok(())
    }

    pub fn sorted(mut self) -> Result<Sorted<T>> {
        self.waiting.sort_by_key(T::key);
        let last = Run { ahead: self.waiting, position: 0, unread: 0..0 };
        let written =
            self.runs.into_iter().map(|unread| Run { ahead: vec![], position: 0, unread });
        let runs = written.chain([last]).collect();
        let mut sorted = Sorted { file: self.file, runs, heads: BinaryHeap::new() };
        for run in 0..sorted.runs.len() {
            sorted.offer(run)?;
        }
        Ok(sorted)
    }

    fn write_run(&mut self) -> io::Result<()> {
        // The stable sort merges the stretches that are already in order.
        self.waiting.sort_by_key(T::key);
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        file.write_all(bytemuck::cast_slice(&self.waiting))?;
        let start = self.runs.last().map_or(0, |run| run.end);
        self.runs.push(start..start + self.waiting.len() as u64);
        self.waiting.clear();
        Ok(())
    }
}

struct Run<T> {
    ahead: Vec<T>,
    position: usize,
    unread: Range<u64>,
}

pub struct Sorted<T: Record> {
    file: Option<File>,
    runs: Vec<Run<T>>,
    /// The next key of each run that has one.
    heads: BinaryHeap<Reverse<(T::Key, usize)>>,
}

impl<T: Record> Sorted<T> {
    pub fn peek(&self) -> Option<&T> {
        let Reverse((_, run)) = self.heads.peek()?;
        let run = &self.runs[*run];
        run.ahead.get(run.position)
    }

    pub fn pop(&mut self) -> Result<Option<T>> {
        let Some(Reverse((_, index))) = self.heads.pop() else { return Ok(None) };
        let run = &mut self.runs[index];
        let record = run.ahead[run.position];
        run.position += 1;
        self.offer(index)?;
        Ok(Some(record))
    }

    pub fn pop_if(&mut self, is_wanted: impl FnOnce(&T) -> bool) -> Result<Option<T>> {
        if self.peek().is_some_and(is_wanted) { self.pop() } else { Ok(None) }
    }

    fn offer(&mut self, index: usize) -> Result<()> {
        let run = &mut self.runs[index];
        if run.position == run.ahead.len()
            && let Some(file) = &mut self.file
        {
            let size = size_of::<T>();
            let count = (run.unread.end - run.unread.start).min((READ_BYTES / size) as u64);
            run.ahead.resize(count as usize, T::zeroed());
            file.seek(SeekFrom::Start(run.unread.start * size as u64)).at(TEMPORARY_FILE)?;
            file.read_exact(bytemuck::cast_slice_mut(&mut run.ahead)).at(TEMPORARY_FILE)?;
            run.unread.start += count;
            run.position = 0;
        }
        if let Some(record) = run.ahead.get(run.position) {
            self.heads.push(Reverse((record.key(), index)));
        }
        Ok(())
    }
}
