//! Lanes of things in time, which merge with their neighbours whenever there are too many.

pub trait Cell {
    fn start_ns(&self) -> u64;
    /// Takes in a neighbour.
    fn absorb(&mut self, other: &Self);
}

pub struct Coarse<T> {
    pub lanes: Vec<Vec<T>>,
    /// Cells that start within one step of two to this power are one.
    shift: Option<u32>,
    count: usize,
    limit: usize,
}

impl<T: Cell> Coarse<T> {
    /// `limit` must be well above the number of lanes.
    pub fn new(limit: usize) -> Self {
        Self { lanes: Vec::new(), shift: None, count: 0, limit }
    }

    /// The step within which cells are merged, once any are.
    pub fn step_ns(&self) -> Option<u64> {
        self.shift.map(|shift| 1 << shift)
    }

    #[inline]
    pub fn push(&mut self, lane: usize, cell: T) {
        if lane >= self.lanes.len() {
            self.lanes.resize_with(lane + 1, Vec::new);
        }
        let cells = &mut self.lanes[lane];
        match (cells.last_mut(), self.shift) {
            (Some(last), Some(shift)) if (last.start_ns() ^ cell.start_ns()) >> shift == 0 => {
                last.absorb(&cell)
            }
            _ => {
                cells.push(cell);
                self.count += 1;
                // Twice the limit, so that cells which merely came out of order cost no detail.
                if self.count > 2 * self.limit {
                    self.settle();
                }
            }
        }
    }

    /// Puts each lane in order, with no more cells in all than the limit.
    pub fn settle(&mut self) {
        self.lanes.iter_mut().for_each(|cells| cells.sort_by_key(T::start_ns));
        self.merge();
        while self.count > self.limit && self.coarsen() {}
    }

    /// Doubles the step of lanes that are settled. `false` if it cannot grow.
    pub fn coarsen(&mut self) -> bool {
        let shift = self.shift.map_or(0, |shift| shift + 1);
        if shift < u64::BITS {
            self.shift = Some(shift);
            self.merge();
        }
        shift < u64::BITS
    }

    fn merge(&mut self) {
        let Some(shift) = self.shift else { return };
        for cells in &mut self.lanes {
            cells.dedup_by(|next, kept| {
                let merges = (next.start_ns() ^ kept.start_ns()) >> shift == 0;
                if merges {
                    kept.absorb(next);
                }
                merges
            });
            cells.shrink_to(2 * cells.len());
        }
        self.count = self.lanes.iter().map(Vec::len).sum();
    }
}
