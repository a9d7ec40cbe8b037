//! How long work that was enqueued during a pause may have run on.
//!
//! Such work has no record, and neither has a queue that only it used. So no recorded command
//! shows that it is over, and nor does a wait for one queue. Only a wait for a whole device does.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Profile;
use crate::Result;
use crate::profile::{Notice, ProcessId, SpanKind};

/// The calls that return once a process has nothing left to run on its device.
const DEVICE_WAITS: [&str; 2] = ["cuCtxSynchronize", "cudaDeviceSynchronize"];

/// For each pause, the time from its end until its work is known to be over.
pub(super) fn after_pauses(profile: &Profile) -> Result<Vec<Range<u64>>> {
    let mut resumptions = Vec::new();
    for notice in &profile.notices {
        if let Notice::Paused(pause) = notice {
            resumptions.push(pause.end_ns.max(pause.begin_ns));
        }
    }
    if resumptions.is_empty() {
        return Ok(Vec::new());
    }
    let waits = device_waits(profile)?;
    let mut backlogs = Vec::new();
    for resumed_ns in resumptions {
        // Any process may have used any device, so each of them must have waited.
        let ends = waits.values().map(|waits| {
            let first = waits.partition_point(|wait| wait.start < resumed_ns);
            waits.get(first).map_or(u64::MAX, |wait| wait.end)
        });
        backlogs.push(resumed_ns..ends.max().unwrap_or(u64::MAX));
    }
    Ok(backlogs)
}

/// Every process, with its waits for a whole device in order.
fn device_waits(profile: &Profile) -> Result<BTreeMap<ProcessId, Vec<Range<u64>>>> {
    let catalog = &profile.catalog;
    let mut waits: BTreeMap<_, _> = catalog.processes.keys().map(|&id| (id, Vec::new())).collect();
    if !catalog.labels.values().any(|label| DEVICE_WAITS.contains(&label.text.as_str())) {
        return Ok(waits);
    }
    profile.for_each_span(|span| {
        let name = catalog.text_of(span.label).unwrap_or_default();
        if span.kind == SpanKind::Wait && DEVICE_WAITS.contains(&name) {
            waits.entry(span.process).or_default().push(span.begin_ns..span.end_ns);
        }
        Ok(())
    })?;
    let mut devices = BTreeMap::new();
    for queue in catalog.queues.values() {
        if *devices.entry(queue.process).or_insert(queue.device) != queue.device {
            // A wait does not say which of several devices it was for.
            waits.insert(queue.process, Vec::new());
        }
    }
    for waits in waits.values_mut() {
        waits.sort_by_key(|wait| wait.start);
    }
    Ok(waits)
}
