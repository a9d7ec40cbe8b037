//! Sorts any number of records in bounded memory, by their first fields.

use std::marker::PhantomData;

use bytemuck::Pod;

use crate::Result;
use crate::store::scratch::{self, Merge, Scratch};

/// A record is `N` words, and is sorted by them in order. So the fields that matter come first,
/// each as a `u64`.
#[derive(Default)]
pub struct Sorter<T, const N: usize> {
    rows: scratch::Sorter<N>,
    scratch: Scratch,
    count: u64,
    record: PhantomData<T>,
}

impl<T: Pod, const N: usize> Sorter<T, N> {
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    #[inline]
    pub fn push(&mut self, record: T) -> Result<()> {
        self.count += 1;
        self.rows.add(bytemuck::must_cast(record), &self.scratch)
    }

    pub fn sorted(mut self) -> Result<Sorted<T, N>> {
        let rows = self.rows.merge(&self.scratch)?;
        let mut sorted = Sorted { rows, scratch: self.scratch, next: None };
        sorted.pop()?;
        Ok(sorted)
    }
}

pub struct Sorted<T, const N: usize> {
    rows: Merge<N>,
    scratch: Scratch,
    next: Option<T>,
}

impl<T: Pod, const N: usize> Sorted<T, N> {
    pub fn peek(&self) -> Option<&T> {
        self.next.as_ref()
    }

    #[inline]
    pub fn pop(&mut self) -> Result<Option<T>> {
        let next = self.rows.next(&self.scratch)?.map(bytemuck::must_cast);
        Ok(std::mem::replace(&mut self.next, next))
    }

    pub fn pop_if(&mut self, is_wanted: impl FnOnce(&T) -> bool) -> Result<Option<T>> {
        if self.peek().is_some_and(is_wanted) { self.pop() } else { Ok(None) }
    }
}
