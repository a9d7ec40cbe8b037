//! Tables of numbers that may outgrow memory. They are kept packed, in a temporary file once
//! there are many.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::Mutex;

use super::columns::Table;
use super::unknown::Unknown;
use crate::{At, Result, lock};

const NAME: &str = "a temporary file";

/// The rows of a page. A reader holds one page of each list that it is in the middle of.
pub const PAGE_ROWS: usize = 1 << 10;

trait Storage: Read + Write + Seek + Send {}

impl<T: Read + Write + Seek + Send> Storage for T {}

/// Holds pages of rows.
pub struct Scratch(Mutex<State>);

struct State {
    storage: Box<dyn Storage>,
    length: u64,
    table: Table,
    bytes: Vec<u8>,
}

/// Where some rows are kept.
#[derive(Clone, Copy)]
pub struct Page {
    /// The first number of its first row.
    pub first: u64,
    offset: u64,
    bytes: usize,
}

impl Default for Scratch {
    fn default() -> Self {
        #[cfg(feature = "interchange")]
        let storage = Box::new(tempfile::spooled_tempfile(1 << 24));
        #[cfg(not(feature = "interchange"))]
        let storage = Box::new(std::io::Cursor::new(Vec::new()));
        Self(Mutex::new(State { storage, length: 0, table: Table::default(), bytes: Vec::new() }))
    }
}

impl Scratch {
    /// Stores `rows`, and adds their pages to `pages`.
    pub fn write<const N: usize>(&self, rows: &[[u64; N]], pages: &mut Vec<Page>) -> Result<()> {
        let State { storage, length, table, bytes } = &mut *lock(&self.0);
        storage.seek(SeekFrom::Start(*length)).at(NAME)?;
        for rows in rows.chunks(PAGE_ROWS) {
            bytes.clear();
            table.encode(rows.iter().copied(), bytes);
            storage.write_all(bytes).at(NAME)?;
            pages.push(Page { first: rows[0][0], offset: *length, bytes: bytes.len() });
            *length += bytes.len() as u64;
        }
        Ok(())
    }

    /// Replaces `rows` with those of a page.
    pub fn read<const N: usize>(&self, page: Page, rows: &mut Vec<[u64; N]>) -> Result<()> {
        let State { storage, table, bytes, .. } = &mut *lock(&self.0);
        bytes.resize(page.bytes, 0);
        storage.seek(SeekFrom::Start(page.offset)).at(NAME)?;
        storage.read_exact(bytes).at(NAME)?;
        let count = table.decode::<N>(&mut &bytes[..], &mut Unknown::default()).at(NAME)?;
        rows.clear();
        rows.extend(table.rows(0..count));
        Ok(())
    }
}

/// Sorts any number of rows: it stores them as sorted runs, and merges those.
#[derive(Default)]
pub struct Sorter<const N: usize> {
    waiting: Vec<[u64; N]>,
    runs: Vec<Vec<Page>>,
}

impl<const N: usize> Sorter<N> {
    /// How many rows should wait in memory at most.
    pub const RUN_ROWS: usize = (8 << 20) / size_of::<[u64; N]>();

    /// Adds a row, which waits in memory until [`store`](Self::store).
    pub fn push(&mut self, row: [u64; N]) {
        self.waiting.push(row);
    }

    /// Adds a row, and stores a run when one is full.
    pub fn add(&mut self, row: [u64; N], scratch: &Scratch) -> Result<()> {
        self.push(row);
        if self.waiting.len() < Self::RUN_ROWS {
            return Ok(());
        }
        self.store(scratch)
    }

    /// Stores the rows that wait.
    pub fn store(&mut self, scratch: &Scratch) -> Result<()> {
        let mut rows = std::mem::take(&mut self.waiting);
        if rows.is_empty() {
            return Ok(());
        }
        // The stable sort merges the stretches that are already in order.
        rows.sort();
        scratch.write(&rows, self.runs.push_mut(Vec::new()))
    }

    /// Gives every row to `visit`, in order.
    pub fn for_each(
        &mut self,
        scratch: &Scratch,
        mut visit: impl FnMut([u64; N]) -> Result<()>,
    ) -> Result<()> {
        let mut merge = self.merge(scratch)?;
        while let Some(row) = merge.next(scratch)? {
            visit(row)?;
        }
        Ok(())
    }

    /// Every row, to be taken in order.
    pub fn merge(&mut self, scratch: &Scratch) -> Result<Merge<N>> {
        self.store(scratch)?;
        Ok(self.merge_stored())
    }

    /// The same, once no row waits.
    pub fn merge_stored(&self) -> Merge<N> {
        let mut merge = Merge { readers: Vec::new(), heads: BinaryHeap::new() };
        for (run, pages) in self.runs.iter().enumerate() {
            // A run is not read until its turn comes, so runs that hardly overlap take little memory.
            let mut least = [0; N];
            least[0] = pages[0].first;
            merge.heads.push(Reverse((least, run)));
            merge.readers.push(RunReader {
                pages: pages.clone().into_iter(),
                rows: Vec::new(),
                next: 0,
            });
        }
        merge
    }
}

/// The rows of a [`Sorter`].
pub struct Merge<const N: usize> {
    readers: Vec<RunReader<N>>,
    heads: BinaryHeap<Reverse<([u64; N], usize)>>,
}

impl<const N: usize> Merge<N> {
    /// The least row that has not been taken.
    #[inline]
    pub fn next(&mut self, scratch: &Scratch) -> Result<Option<[u64; N]>> {
        while let Some(mut head) = self.heads.peek_mut() {
            let Reverse((row, run)) = *head;
            let reader = &mut self.readers[run];
            let has_begun = reader.next > 0;
            match reader.advance(scratch)? {
                Some(next) => *head = Reverse((next, run)),
                None => _ = PeekMut::pop(head),
            }
            if has_begun {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }
}

struct RunReader<const N: usize> {
    /// Those that are still to be read.
    pages: std::vec::IntoIter<Page>,
    rows: Vec<[u64; N]>,
    /// Zero only before the first row.
    next: usize,
}

impl<const N: usize> RunReader<N> {
    fn advance(&mut self, scratch: &Scratch) -> Result<Option<[u64; N]>> {
        if self.next == self.rows.len() {
            let Some(page) = self.pages.next() else {
                self.rows = Vec::new();
                return Ok(None);
            };
            scratch.read(page, &mut self.rows)?;
            self.next = 0;
        }
        self.next += 1;
        Ok(self.rows.get(self.next - 1).copied())
    }
}
