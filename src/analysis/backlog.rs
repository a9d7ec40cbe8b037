//! How long work that was enqueued during a pause may have run on.
//!
//! Such work has no record, and neither has a queue that only it used. So no recorded command
//! shows that it is over, and nor does a wait for one queue. Only a wait for a whole device does,
//! or the word of the agent, which knows every queue.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;

use super::Profile;
use crate::Result;
use crate::profile::{CAUGHT_UP, Notice, ProcessId, SpanKind};

/// The calls that return once a process has nothing left to run on its device.
const DEVICE_WAITS: [&str; 2] = ["cuCtxSynchronize", "cudaDeviceSynchronize"];

/// A process that has ended was last seen at most this long before.
const UNSEEN_NS: u64 = 1_000_000_000;

/// What shows that a process's earlier work is over. Each list is in order.
#[derive(Default)]
struct Proofs {
    device_waits: Vec<Range<u64>>,
    /// The times of [`CAUGHT_UP`].
    caught_up: Vec<u64>,
    /// By then it had ended, and its work with it.
    ended_ns: Option<u64>,
}

impl Proofs {
    fn caught_up_after(&self, resumed_ns: u64) -> Option<u64> {
        self.caught_up.get(self.caught_up.partition_point(|&ns| ns < resumed_ns)).copied()
    }

    fn first_after(&self, resumed_ns: u64) -> u64 {
        let first = self.device_waits.partition_point(|wait| wait.start < resumed_ns);
        let waited_ns = self.device_waits.get(first).map_or(u64::MAX, |wait| wait.end);
        let others = [self.caught_up_after(resumed_ns), self.ended_ns];
        others.into_iter().flatten().fold(waited_ns, u64::min).max(resumed_ns)
    }
}

/// The times from the end of each pause until its work is known to be over. They can overlap.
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
    resumptions.sort_unstable();
    let proofs = proofs(profile)?;
    let mut backlogs = ahead_of_commands(profile, &resumptions, &proofs)?;
    for resumed_ns in resumptions {
        // Any process may have used any device, so each of them needs a proof.
        let ends = proofs.values().map(|proofs| proofs.first_after(resumed_ns));
        backlogs.push(resumed_ns..ends.max().unwrap_or(u64::MAX));
    }
    backlogs.retain(|backlog| !backlog.is_empty());
    Ok(backlogs)
}

/// Those of every process.
fn proofs(profile: &Profile) -> Result<BTreeMap<ProcessId, Proofs>> {
    let catalog = &profile.catalog;
    let mut proofs: BTreeMap<_, _> =
        catalog.processes.keys().map(|&id| (id, Proofs::default())).collect();
    for sight in catalog.in_flight.values().filter(|sight| sight.has_ended) {
        proofs.entry(sight.process).or_default().ended_ns = sight.host_ns.checked_add(UNSEEN_NS);
    }
    let mut names = catalog.labels.values().map(|label| label.text.as_str());
    if !names.any(|name| name == CAUGHT_UP || DEVICE_WAITS.contains(&name)) {
        return Ok(proofs);
    }
    profile.for_each_span(|span| {
        let name = catalog.text_of(span.label).unwrap_or_default();
        if span.kind == SpanKind::Wait && DEVICE_WAITS.contains(&name) {
            proofs.entry(span.process).or_default().device_waits.push(span.begin_ns..span.end_ns);
        } else if span.kind == SpanKind::Call && name == CAUGHT_UP {
            proofs.entry(span.process).or_default().caught_up.push(span.end_ns);
        }
        Ok(())
    })?;
    let mut devices = BTreeMap::new();
    for queue in catalog.queues.values() {
        if *devices.entry(queue.process).or_insert(queue.device) != queue.device {
            // A wait does not say which of several devices it was for.
            proofs.entry(queue.process).or_default().device_waits.clear();
        }
    }
    for proofs in proofs.values_mut() {
        proofs.device_waits.sort_by_key(|wait| wait.start);
        proofs.caught_up.sort_unstable();
    }
    Ok(proofs)
}

/// When a process has caught up, its work can still lie ahead of the first command of each queue.
/// One that is untimed needs no entry: all the time from its enqueue is unknown anyway.
fn ahead_of_commands(
    profile: &Profile,
    resumptions: &[u64],
    proofs: &BTreeMap<ProcessId, Proofs>,
) -> Result<Vec<Range<u64>>> {
    if proofs.values().all(|proofs| proofs.caught_up.is_empty()) {
        return Ok(Vec::new());
    }
    let queues = &profile.catalog.queues;
    // By resumption and queue, the earliest enqueue and its start.
    let mut firsts = HashMap::default();
    profile.for_each_command(|timed| {
        let (queue, enqueued_ns) = (timed.command.queue, timed.command.host.enqueue_begin_ns);
        let earlier = &resumptions[..resumptions.partition_point(|&ns| ns <= enqueued_ns)];
        let Some(&resumed_ns) = earlier.last() else { return Ok(()) };
        let proofs = queues.get(&queue).and_then(|queue| proofs.get(&queue.process));
        if proofs.and_then(|it| it.caught_up_after(resumed_ns)).is_some_and(|ns| enqueued_ns <= ns)
        {
            let times = (enqueued_ns, timed.ran().map_or(resumed_ns, |(start_ns, _)| start_ns));
            let first = firsts.entry((resumed_ns, queue)).or_insert(times);
            *first = times.min(*first);
        }
        Ok(())
    })?;
    let backlogs = firsts.into_iter().map(|((resumed_ns, _), (_, start_ns))| resumed_ns..start_ns);
    Ok(backlogs.collect())
}
