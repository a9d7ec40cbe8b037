//! The union of intervals that arrive in order of their starts.

use std::ops::Range;

use super::unknown::BlindSpots;

/// Gaps shorter than this are put down to the cost of launching.
pub(super) const SHORT_GAP_NS: u64 = 100_000;
pub(super) const LONGEST_GAPS: usize = 5;

/// The row of the far side of a gap that a pause cuts short.
pub(super) const PAUSE_ROW: u32 = u32::MAX;
/// Rows from here on stand for commands that are left out or untimed. Their time is unknown:
/// neither busy nor idle.
pub(super) const FIRST_UNKNOWN_ROW: u32 = 1 << 31;

/// A time during which a command kept a device busy, or may have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Interval {
    pub start_ns: u64,
    pub end_ns: u64,
    /// The command's row in the report.
    pub row: u32,
    /// The device's place in the list of sweeps.
    pub device: u32,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct IdleGap {
    pub start_ns: u64,
    pub length_ns: u64,
    /// The rows of the commands before and after it.
    pub rows: [u32; 2],
    /// Work that was enqueued during a pause may have run in it.
    pub is_upper_limit: bool,
}

/// A sum of gaps. One that is only an upper limit is listed, and not added.
#[derive(Clone, Debug, Default)]
pub(super) struct Idle {
    pub total_ns: u64,
    pub short_gaps_ns: u64,
    /// Longest first.
    pub longest: Vec<IdleGap>,
}

impl Idle {
    #[inline]
    fn add(&mut self, gap: IdleGap) {
        if !gap.is_upper_limit {
            self.total_ns += gap.length_ns;
            if gap.length_ns < SHORT_GAP_NS {
                self.short_gaps_ns += gap.length_ns;
            }
        }
        if self.longest.get(LONGEST_GAPS - 1).is_none_or(|kept| gap.length_ns > kept.length_ns) {
            self.keep(gap);
        }
    }

    fn absorb(&mut self, later: Self) {
        self.total_ns += later.total_ns;
        self.short_gaps_ns += later.short_gaps_ns;
        later.longest.into_iter().for_each(|gap| self.keep(gap));
    }

    #[cold]
    fn keep(&mut self, gap: IdleGap) {
        let place = self.longest.partition_point(|kept| kept.length_ns >= gap.length_ns);
        self.longest.insert(place, gap);
        self.longest.truncate(LONGEST_GAPS);
    }
}

/// One device's time, from the start of its first timed command to the end of its last.
#[derive(Clone, Debug, Default)]
pub(super) struct Sweep {
    blind_spots: BlindSpots,
    pub first_ns: Option<u64>,
    /// The latest stretch in which the device was known to be busy.
    pub busy: Range<u64>,
    pub busy_ns: u64,
    /// The latest stretch without a gap, and the row of the command that ends it.
    last: Interval,
    pub idle: Idle,
    /// The gaps since the last timed command. They count only if another follows.
    trailing: Idle,
    /// An interval came too late to be counted, so the results are wrong.
    pub is_spoilt: bool,
}

impl Sweep {
    pub fn new(blind_spots: BlindSpots) -> Self {
        Self { blind_spots, ..Self::default() }
    }

    #[inline]
    pub fn add(&mut self, next: Interval) {
        let is_timed = next.row < FIRST_UNKNOWN_ROW;
        if is_timed && !self.trailing.longest.is_empty() {
            self.idle.absorb(std::mem::take(&mut self.trailing));
        }
        if next.start_ns > self.last.end_ns {
            match self.gap_before(&next) {
                Some(gap) if is_timed => self.idle.add(gap),
                Some(gap) => self.trailing.add(gap),
                None => {}
            }
            self.last = next;
        } else if next.start_ns < self.last.start_ns {
            self.is_spoilt = true;
        } else if next.end_ns > self.last.end_ns {
            (self.last.end_ns, self.last.row) = (next.end_ns, next.row);
        }
        if is_timed {
            self.add_busy(&next);
        }
    }

    /// The part of the time from the last stretch to `next` in which every command would have a record.
    #[inline]
    fn gap_before(&self, next: &Interval) -> Option<IdleGap> {
        self.first_ns?;
        let start_ns = self.last.end_ns;
        // The time from a pause to the next recorded command is no gap at all.
        let (end_ns, row) = match self.blind_spots.first_ending_after(self.last.start_ns) {
            Some(begin_ns) if begin_ns < next.start_ns => (begin_ns, PAUSE_ROW),
            _ => (next.start_ns, next.row),
        };
        if end_ns <= start_ns {
            return None;
        }
        Some(IdleGap {
            start_ns,
            length_ns: end_ns - start_ns,
            rows: [self.last.row, row],
            is_upper_limit: self.blind_spots.has_backlog(start_ns..end_ns),
        })
    }

    #[inline]
    fn add_busy(&mut self, next: &Interval) {
        if self.first_ns.is_none() || next.start_ns > self.busy.end {
            self.first_ns.get_or_insert(next.start_ns);
            self.busy = next.start_ns..next.start_ns;
        } else if next.start_ns < self.busy.start {
            self.is_spoilt = true;
        }
        self.busy_ns += next.end_ns.saturating_sub(self.busy.end);
        self.busy.end = self.busy.end.max(next.end_ns);
    }
}
