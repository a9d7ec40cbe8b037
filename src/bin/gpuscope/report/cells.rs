//! What the report's tables share.

use gpuscope::text::count;

pub fn percent(fraction: f64) -> String {
    format!("{:.1}%", fraction * 100.0)
}

pub fn part_of(ns: u64, whole_ns: u64) -> String {
    percent(ns as f64 / whole_ns.max(1) as f64)
}

pub fn sum(values: impl IntoIterator<Item = u64>) -> u64 {
    values.into_iter().fold(0, u64::saturating_add)
}

/// The rows to show, and those that one row sums.
pub fn top_and_rest<T>(rows: &[T], top: usize) -> (&[T], &[T]) {
    rows.split_at(top.min(rows.len()))
}

/// What the row that sums the rest is called.
pub fn others(rows: usize) -> String {
    format!("({} more)", count(rows as u64))
}
