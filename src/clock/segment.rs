//! The evidence about a stretch of time in which a counter did not jump.
//!
//! A tick's *position* is its nominal time since the segment's first tick. Its *offset* is its
//! host time, counted from the segment's first, less its position. Evidence bounds the offset.

use super::corridor::Point;
use super::{DriftLimit, Timebase};

/// Cells start 66 µs wide, and double whenever there are too many.
const FIRST_CELL_SHIFT: u32 = 16;
/// Up to this width (67 ms) wander within a cell is negligible, so few cells are kept.
const COARSE_CELL_SHIFT: u32 = 26;
const MAX_FINE_CELLS: usize = 1 << 10;
const MAX_COARSE_CELLS: usize = 1 << 15;

/// The counter read `ticks` at some host time from `earliest` to `latest`.
pub(super) struct Bracket {
    pub ticks: u64,
    pub earliest: i64,
    pub latest: i64,
    pub from_event: bool,
}

/// The tightest bound from each side within one stretch of positions.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cell {
    pub lower: Point,
    pub upper: Point,
}

#[derive(Clone, Debug)]
pub(super) struct Segment {
    pub origin_ticks: u64,
    pub origin_host: i64,
    /// The segment was in force at some time no later than this.
    pub began_by: i64,
    /// The segment was in force at some time no earlier than this.
    pub lasted_until: i64,
    pub events: u64,
    pub samples: u64,
    /// In order of position.
    pub cells: Vec<Cell>,
    shift: u32,
    last_cell: usize,
    /// A rough slope of the offset. It only decides which of two bounds is the tighter.
    slope: f64,
    /// Recent, narrow evidence, which new evidence has to agree with.
    anchor: Cell,
}

impl Cell {
    fn width(&self) -> i64 {
        self.upper.offset - self.lower.offset
    }

    fn middle(&self) -> i64 {
        self.lower.offset + self.width() / 2
    }

    #[inline]
    fn tighten(&mut self, other: &Self, slope: f64) {
        let excess = |new: Point, old: Point| {
            (new.offset - old.offset) as f64 - slope * (new.position - old.position) as f64
        };
        if excess(other.lower, self.lower) > 0.0 {
            self.lower = other.lower;
        }
        if excess(other.upper, self.upper) < 0.0 {
            self.upper = other.upper;
        }
    }
}

impl Segment {
    pub fn new(bracket: &Bracket) -> Self {
        let cell = Cell {
            lower: Point { position: 0, offset: 0 },
            upper: Point { position: 0, offset: bracket.latest - bracket.earliest },
        };
        Self {
            origin_ticks: bracket.ticks,
            origin_host: bracket.earliest,
            began_by: bracket.latest,
            lasted_until: bracket.earliest,
            events: bracket.from_event.into(),
            samples: (!bracket.from_event).into(),
            cells: vec![cell],
            shift: FIRST_CELL_SHIFT,
            last_cell: 0,
            slope: 0.0,
            anchor: cell,
        }
    }

    pub fn evidence(&self) -> u64 {
        self.events + self.samples
    }

    /// Whether both were certainly in force at once, which cannot be.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.began_by < other.lasted_until && other.began_by < self.lasted_until
    }

    #[inline]
    pub fn distance_to(&self, bracket: &Bracket) -> i64 {
        (self.began_by - bracket.latest).max(bracket.earliest - self.lasted_until).max(0)
    }

    /// The position of `bracket`, if drift alone can explain where it lies.
    #[inline]
    pub fn admit(&self, bracket: &Bracket, timebase: &Timebase, limit: &DriftLimit) -> Option<i64> {
        let anchor = &self.anchor;
        let expected = (bracket.earliest + bracket.latest) / 2 - self.origin_host - anchor.middle();
        let position = timebase.position(self.origin_ticks, bracket.ticks, expected)?;
        let drift = limit.drift_ns(position - anchor.lower.position);
        let cell = self.cell(position, bracket);
        // With this much play, the tick could as well be from another wrap.
        let play = drift + (cell.width() + anchor.width()) / 2;
        if timebase.wrap_ns().is_some_and(|wrap| play > wrap as i64 / 2) {
            return None;
        }
        let gap =
            (cell.lower.offset - anchor.upper.offset).max(anchor.lower.offset - cell.upper.offset);
        (gap <= drift + DriftLimit::SMALLEST_JUMP_NS as i64).then_some(position)
    }

    /// A host time, from `floor_ns` on, before which a wrapping counter cannot have read `ticks`.
    pub fn earliest_ns(
        &self,
        ticks: u64,
        floor_ns: i64,
        timebase: &Timebase,
        limit: &DriftLimit,
    ) -> Option<i64> {
        let since_origin = floor_ns - self.origin_host;
        let before =
            self.cells.partition_point(|it| it.upper.position + it.upper.offset < since_origin);
        let near = &self.cells[before.saturating_sub(1)];
        let margin = |position: i64, bound: Point| {
            limit.drift_ns(position - bound.position)
                + (DriftLimit::SMALLEST_JUMP_NS + timebase.resolution_ns()) as i64
        };
        let mut position =
            timebase.position(self.origin_ticks, ticks, since_origin - near.middle())?;
        if position + near.upper.offset + margin(position, near.upper) < since_origin {
            position += timebase.wrap_ns()? as i64;
        }
        let earliest = position + near.lower.offset - margin(position, near.lower);
        Some(floor_ns.max(self.origin_host + earliest))
    }

    #[inline]
    pub fn add(&mut self, position: i64, bracket: &Bracket, limit: &DriftLimit) {
        self.began_by = self.began_by.min(bracket.latest);
        self.lasted_until = self.lasted_until.max(bracket.earliest);
        *if bracket.from_event { &mut self.events } else { &mut self.samples } += 1;

        let cell = self.cell(position, bracket);
        if cell.width()
            <= self.anchor.width() + 2 * limit.drift_ns(position - self.anchor.lower.position)
        {
            self.anchor = cell;
        }
        let (shift, key) = (self.shift, position >> self.shift);
        if self.cells[self.last_cell].lower.position >> shift != key {
            match self.cells.binary_search_by_key(&key, |cell| cell.lower.position >> shift) {
                Ok(index) => self.last_cell = index,
                Err(index) => return self.insert(index, cell, limit),
            }
        }
        self.cells[self.last_cell].tighten(&cell, self.slope);
    }

    #[inline]
    fn cell(&self, position: i64, bracket: &Bracket) -> Cell {
        let point = |host: i64| Point { position, offset: host - self.origin_host - position };
        Cell { lower: point(bracket.earliest), upper: point(bracket.latest) }
    }

    fn insert(&mut self, index: usize, cell: Cell, limit: &DriftLimit) {
        self.cells.insert(index, cell);
        self.last_cell = index;
        while self.cells.len()
            > if self.shift < COARSE_CELL_SHIFT { MAX_FINE_CELLS } else { MAX_COARSE_CELLS }
        {
            self.widen_cells(limit);
        }
    }

    fn widen_cells(&mut self, limit: &DriftLimit) {
        let quarter = self.cells.len() / 4;
        let narrowest = |cells: &[Cell]| cells.iter().copied().min_by_key(Cell::width);
        if let (Some(early), Some(late)) =
            (narrowest(&self.cells[..quarter]), narrowest(&self.cells[3 * quarter..]))
        {
            let slope = (late.middle() - early.middle()) as f64
                / (late.lower.position - early.lower.position) as f64;
            self.slope = slope.clamp(-limit.rate(), limit.rate());
        }
        self.shift += 1;
        self.last_cell = 0;
        let (shift, slope) = (self.shift, self.slope);
        self.cells.dedup_by(|next, kept| {
            let merges = next.lower.position >> shift == kept.lower.position >> shift;
            if merges {
                kept.tighten(next, slope);
            }
            merges
        });
    }
}
