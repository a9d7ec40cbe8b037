//! Tables of 64-bit numbers, stored so that a general compressor does well on them.
//!
//! Each column keeps only what the best of a few predictors leaves, one byte plane at a time.

use std::ops::Range;

use super::unknown::{Addition, Unknown};
use crate::{Error, Result};

pub(super) const MAX_ROWS: usize = 1 << 16;
const COLUMN_HEADER_BYTES: usize = 12;

/// Subtracts an earlier column of the same row, then the previous row, or either, or neither.
#[derive(Clone, Copy)]
struct Predictor {
    base: Option<usize>,
    delta: bool,
}

impl Predictor {
    #[inline]
    fn residual(self, columns: &[Vec<u64>], column: &[u64], row: usize) -> i64 {
        let value =
            |row: usize| column[row].wrapping_sub(self.base.map_or(0, |base| columns[base][row]));
        value(row).wrapping_sub(if self.delta && row > 0 { value(row - 1) } else { 0 }) as i64
    }

    /// The predictor that leaves the fewest bits in a sample of the rows.
    fn best(earlier: &[Vec<u64>], column: &[u64]) -> Self {
        // An odd stride does not lock onto the usual even periods of a program.
        let rows = || (1..column.len()).step_by((column.len() / 64) | 1);
        let bits = |predictor: &Self| -> u32 {
            rows()
                .map(|row| 64 - zigzag(predictor.residual(earlier, column, row)).leading_zeros())
                .sum()
        };
        let bases = std::iter::once(None).chain((0..earlier.len()).map(Some));
        let predictors = bases.flat_map(|base| [false, true].map(|delta| Self { base, delta }));
        predictors.min_by_key(bits).unwrap_or(Self { base: None, delta: false })
    }
}

#[inline]
fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

#[inline]
fn unzigzag(value: u64) -> u64 {
    (value >> 1) ^ (value & 1).wrapping_neg()
}

/// A table, one vector a column. It is reused from block to block.
#[derive(Default)]
pub(super) struct Table {
    columns: Vec<Vec<u64>>,
}

impl Table {
    /// Appends up to [`MAX_ROWS`] rows to `output`.
    pub fn encode<const N: usize>(
        &mut self,
        rows: impl Iterator<Item = [u64; N]>,
        output: &mut Vec<u8>,
    ) {
        self.columns.resize_with(N, Vec::new);
        self.columns.iter_mut().for_each(Vec::clear);
        for row in rows {
            self.columns.iter_mut().zip(row).for_each(|(column, value)| column.push(value));
        }
        output.extend((self.columns[0].len() as u32).to_le_bytes());
        if self.columns[0].is_empty() {
            // With no row there are no columns.
            return output.push(0);
        }
        output.push(N as u8);
        let mut residuals = Vec::new();
        for (index, column) in self.columns.iter().enumerate() {
            let predictor = Predictor::best(&self.columns[..index], column);
            residuals.clear();
            residuals.extend(
                (1..column.len()).map(|row| predictor.residual(&self.columns, column, row) as u64),
            );
            // Timers that move in steps leave low bits that are always zero.
            let shift =
                residuals.iter().fold(0, |all, residual| all | residual).trailing_zeros() % 64;
            residuals.iter_mut().for_each(|residual| *residual = zigzag(*residual as i64 >> shift));
            let planes =
                8 - residuals.iter().fold(0, |all, residual| all | residual).leading_zeros() / 8;

            output.extend([
                predictor.base.map_or(0, |base| base as u8 + 1),
                predictor.delta.into(),
                shift as u8,
                planes as u8,
            ]);
            output.extend(predictor.residual(&self.columns, column, 0).to_le_bytes());
            for plane in 0..planes {
                output.extend(residuals.iter().map(|residual| (residual >> (8 * plane)) as u8));
            }
        }
    }

    /// Reads one table from the front of `input`, and returns how many rows it has.
    ///
    /// It keeps `N` columns. Those that the table lacks are zero, and further ones are skipped.
    pub fn decode<const N: usize>(
        &mut self,
        input: &mut &[u8],
        unknown: &mut Unknown,
    ) -> Result<usize> {
        let malformed = || Error::data_loss("its table is malformed");
        let mut take = |bytes: usize| input.split_off(..bytes).ok_or_else(malformed);
        let &[a, b, c, d, count] = take(5)? else { return Err(malformed()) };
        let rows = u32::from_le_bytes([a, b, c, d]) as usize;
        let count = usize::from(count);
        if rows > MAX_ROWS || (rows == 0) != (count == 0) {
            return Err(malformed());
        }
        self.columns.resize_with(N, Vec::new);
        for missing in self.columns.iter_mut().skip(count) {
            missing.clear();
            missing.resize(rows, 0);
        }
        let mut has_skipped_values = false;
        for index in 0..count {
            let header: [u8; COLUMN_HEADER_BYTES] =
                take(COLUMN_HEADER_BYTES)?.try_into().map_err(|_| malformed())?;
            let [base, delta, shift, planes, first @ ..] = header;
            if usize::from(base) > index || delta > 1 || shift > 63 || planes > 8 {
                return Err(malformed());
            }
            let bytes = take((rows - 1) * usize::from(planes))?;
            if index >= N {
                // A column of zeros says nothing, so nothing is lost with it.
                has_skipped_values |= base != 0 || planes != 0 || first != [0; 8];
                continue;
            }
            let (earlier, later) = self.columns.split_at_mut(index);
            let column = &mut later[0];
            column.resize(rows, 0);
            column[0] = u64::from_le_bytes(first);
            let restore = [
                restore::<0>,
                restore::<1>,
                restore::<2>,
                restore::<3>,
                restore::<4>,
                restore::<5>,
                restore::<6>,
                restore::<7>,
                restore::<8>,
            ];
            restore[usize::from(planes)](column, bytes, shift, delta == 1);
            if let Some(base) = usize::from(base).checked_sub(1) {
                column
                    .iter_mut()
                    .zip(&earlier[base])
                    .for_each(|(value, base)| *value = value.wrapping_add(*base));
            }
        }
        if has_skipped_values {
            unknown.count(Addition::Field, rows);
        }
        Ok(rows)
    }

    /// Removes each row for which `is_kept` is false.
    pub fn retain(&mut self, is_kept: &[bool]) {
        for column in &mut self.columns {
            let mut is_kept = is_kept.iter();
            column.retain(|_| is_kept.next() == Some(&true));
        }
    }

    /// Some rows of the table that was decoded.
    #[inline]
    pub fn rows<const N: usize>(&self, rows: Range<usize>) -> impl Iterator<Item = [u64; N]> {
        let count = rows.len();
        let columns: [&[u64]; N] =
            std::array::from_fn(|index| &self.columns[index][rows.start..][..count]);
        (0..count).map(move |row| std::array::from_fn(|index| columns[index][row]))
    }

    pub fn column(&self, index: usize) -> &[u64] {
        &self.columns[index]
    }
}

/// Fills a column after its first value. A fixed number of planes lets the loop be vectorised.
fn restore<const PLANES: usize>(column: &mut [u64], bytes: &[u8], shift: u8, is_delta: bool) {
    let [first, rest @ ..] = column else { return };
    let count = rest.len();
    let planes: [&[u8]; PLANES] = std::array::from_fn(|plane| &bytes[plane * count..][..count]);
    let residuals = (0..count).map(|row| {
        let bits =
            (0..PLANES).fold(0, |bits, plane| bits | u64::from(planes[plane][row]) << (8 * plane));
        unzigzag(bits) << shift
    });
    if is_delta {
        let mut previous = *first;
        for (value, residual) in rest.iter_mut().zip(residuals) {
            previous = previous.wrapping_add(residual);
            *value = previous;
        }
    } else {
        rest.iter_mut().zip(residuals).for_each(|(value, residual)| *value = residual);
    }
}
