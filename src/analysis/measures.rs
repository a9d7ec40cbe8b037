//! What each run of a comparison measured of one kernel.

use super::significance::{Estimate, Side};
use super::{ReportRow, Statistic, Typical};

/// A stall or two must not be able to slow every call of a side.
const MIN_SLOW_CALLS: u64 = 3;

/// One run's rows of one name.
pub(super) struct Measure {
    pub estimate: Estimate,
    calls: f64,
    timed: u64,
    /// The shortest call and the median, which stalls leave alone. For a total, times the calls.
    steady_ns: [f64; 2],
}

impl Measure {
    /// `None` if no call was timed.
    pub fn of(run: usize, rows: &[&ReportRow], statistic: Statistic) -> Option<Self> {
        let timed = || rows.iter().filter(|row| row.timed > 0);
        let shortest = timed().map(|row| row.min_ns.unwrap_or(0)).min()? as f64;
        let sum = |part: &dyn Fn(&ReportRow) -> f64| timed().map(|row| part(row)).sum::<f64>();
        let measured = |row: &ReportRow| (row.timed + row.not_sampled) as f64;
        let total = sum(&|row| row.total_ns as f64);
        let count = sum(&measured);
        let median = sum(&|row| row.p50_ns.unwrap_or(0) as f64 * measured(row)) / count;
        let calls = rows.iter().map(|row| row.calls as f64).sum();
        let scale = if statistic == Statistic::Total { calls } else { 1.0 };
        let ns = if statistic == Statistic::Median { median } else { total / count * scale };
        let variance = sum(&|row| sampling_variance(row) / total.max(1.0).powi(2));
        Some(Self {
            estimate: Estimate { run, log_ns: ns.max(1.0).ln(), variance },
            calls,
            timed: timed().map(|row| row.timed).fold(0, u64::saturating_add),
            steady_ns: [shortest * scale, median * scale],
        })
    }
}

/// By the low end of the interval. The high end is mostly an allowance for unseen stalls.
fn sampling_variance(row: &ReportRow) -> f64 {
    match row.total_low_ns {
        None => 0.0,
        Some(_) if row.timed < 3 => f64::INFINITY,
        Some(low) => (row.total_ns.saturating_sub(low) as f64 / 1.96).powi(2),
    }
}

pub(super) fn side(runs: &[Measure]) -> Side {
    let mut side = Side::default();
    runs.iter().for_each(|run| side.add(&run.estimate));
    side
}

pub(super) fn typical(runs: &[Measure]) -> Option<Typical> {
    if runs.is_empty() {
        return None;
    }
    let side = side(runs);
    Some(Typical {
        runs: runs.len(),
        ns: side.mean.exp(),
        noise: side.variance().map(f64::sqrt),
        calls: runs.iter().map(|run| run.calls).sum::<f64>() / runs.len() as f64,
    })
}

/// Whether every run of `slow` is slower throughout than every run of `fast`, by over `fraction`.
pub(super) fn is_slower_throughout(slow: &[Measure], fast: &[Measure], fraction: f64) -> bool {
    let calls = slow.iter().map(|run| run.timed).fold(0, u64::saturating_add);
    let is_slower = |which: usize| {
        let least = slow.iter().map(|run| run.steady_ns[which]).fold(f64::MAX, f64::min);
        let most = fast.iter().map(|run| run.steady_ns[which]).fold(0.0, f64::max);
        least > most * (1.0 + fraction)
    };
    calls >= MIN_SLOW_CALLS && is_slower(0) && is_slower(1)
}
