//! The union of intervals that arrive in order of their starts.

/// Gaps shorter than this are put down to the cost of launching.
pub(super) const SHORT_GAP_NS: u64 = 100_000;
pub(super) const LONGEST_GAPS: usize = 5;

/// A time during which a command kept a device busy.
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
}

#[derive(Clone, Debug, Default)]
pub(super) struct Sweep {
    pub first_ns: Option<u64>,
    /// The latest stretch without a gap, and the row of the command that ends it.
    pub last: Interval,
    pub idle_ns: u64,
    pub short_gaps_ns: u64,
    /// Longest first.
    pub longest: Vec<IdleGap>,
    /// An interval came too late to be counted, so the results are wrong.
    pub is_spoilt: bool,
}

impl Sweep {
    #[inline]
    pub fn add(&mut self, next: Interval) {
        if self.first_ns.is_none() {
            (self.first_ns, self.last) = (Some(next.start_ns), next);
        } else if next.start_ns > self.last.end_ns {
            let length_ns = next.start_ns - self.last.end_ns;
            self.idle_ns += length_ns;
            self.short_gaps_ns += if length_ns < SHORT_GAP_NS { length_ns } else { 0 };
            if self.longest.get(LONGEST_GAPS - 1).is_none_or(|gap| length_ns > gap.length_ns) {
                let rows = [self.last.row, next.row];
                self.keep(IdleGap { start_ns: self.last.end_ns, length_ns, rows });
            }
            self.last = next;
        } else if next.start_ns < self.last.start_ns {
            self.is_spoilt = true;
        } else if next.end_ns > self.last.end_ns {
            (self.last.end_ns, self.last.row) = (next.end_ns, next.row);
        }
    }

    #[cold]
    fn keep(&mut self, gap: IdleGap) {
        let place = self.longest.partition_point(|kept| kept.length_ns >= gap.length_ns);
        self.longest.insert(place, gap);
        self.longest.truncate(LONGEST_GAPS);
    }
}
