//! Records that wait for a sink which cannot take them yet.

use crate::profile::{Batch, Chunk, Notice};

/// Adds a chunk to `backlog`, or only counts its events as lost if `limit` records are there.
///
/// Definitions and notices are always kept: without them the rest would mislead.
pub(super) fn keep_or_count(backlog: &mut Batch, chunk: Chunk<'_>, limit: usize, cause: &str) {
    let count = match chunk {
        _ if backlog.len() < limit => return backlog.push(chunk),
        Chunk::Definitions(_) => return backlog.push(chunk),
        Chunk::Notices(_) => {
            backlog.push(chunk);
            return Notice::merge(&mut backlog.notices);
        }
        Chunk::Spans(records) => records.len(),
        Chunk::Memory(records) => records.len(),
        Chunk::Commands(records) => records.len(),
        Chunk::Counters(records) => records.len(),
        Chunk::Clocks(records) => records.len(),
        Chunk::Metrics(records) => records.len(),
    };
    backlog.notices.push(Notice::Dropped { count: count as u64, cause: cause.into() });
    Notice::merge(&mut backlog.notices);
}
