//! The named ranges of one process, for the APIs whose ranges are texts: NVTX and ROCTX.

use foldhash::HashMap;

use super::output::Output;
use crate::profile::{NEVER_ENDED, OpenRange, OpenRanges, RangeKey};

/// A flight recorder counts the open ranges each time that this many have begun.
const COUNT_EVERY: u64 = 256;
/// Even with those, a reader can nest them all.
const MOST_OPEN_ON_A_THREAD: usize = 768;
const MOST_OPEN: usize = 8192;
const LEAKED: &str = "so many ranges were open at once that the flight recorder ended them, \
                      as if their ends were missing from the program";

#[derive(Default)]
pub(super) struct NamedRanges {
    open: OpenRanges<String>,
    begun: u64,
    has_leaked: bool,
}

/// One end of a range, as an agent reports it.
#[derive(Clone, Copy)]
pub(super) struct Boundary {
    pub thread: u64,
    pub domain: u64,
    /// Zero for a push or a pop.
    pub id: u64,
    pub host_ns: u64,
}

impl Boundary {
    fn key(self) -> RangeKey {
        if self.id != 0 {
            return RangeKey::Started { id: self.id };
        }
        RangeKey::Pushed { thread: self.thread as u32, domain: self.domain }
    }
}

impl NamedRanges {
    /// `None` if the range is not recorded. Otherwise the caller can add its arguments.
    pub fn begin(
        &mut self,
        at: Boundary,
        name: String,
        is_paused: bool,
        output: &mut Output<'_>,
    ) -> Option<&mut OpenRange<String>> {
        output.saw_process_at(at.host_ns);
        if is_paused {
            self.open.begin_unrecorded(at.key());
            return None;
        }
        self.begun += 1;
        if self.begun.is_multiple_of(COUNT_EVERY) && output.is_flight_recorder() {
            self.end_leaked(at.host_ns, output);
        }
        Some(self.open.begin(at.key(), name, at.thread as u32, at.host_ns))
    }

    /// A program that forgets a pop in each step would fill the recorder's memory.
    fn end_leaked(&mut self, host_ns: u64, output: &mut Output<'_>) {
        if self.open.recorded().count() <= MOST_OPEN_ON_A_THREAD {
            return;
        }
        let mut counts: HashMap<u32, usize> = HashMap::default();
        for range in self.open.recorded() {
            *counts.entry(range.thread).or_default() += 1;
        }
        let are_too_many = counts.values().sum::<usize>() > MOST_OPEN;
        let leaks = |thread| are_too_many || counts[&thread] > MOST_OPEN_ON_A_THREAD;
        let leaked = self.open.take_unended_on(leaks);
        if !leaked.is_empty() && !std::mem::replace(&mut self.has_leaked, true) {
            output.note(LEAKED);
        }
        write_never_ended(leaked, host_ns, output);
    }

    /// Whether the beginning that belongs to an end at `at` can have been seen.
    pub fn knows(&self, at: Boundary) -> bool {
        self.has_leaked || self.open.is_open(at.key())
    }

    pub fn end(&mut self, at: Boundary, output: &mut Output<'_>) {
        output.saw_process_at(at.host_ns);
        if let Some(range) = self.open.end(at.key()) {
            write(range, at.host_ns, output);
        }
    }

    /// Writes a copy of each open range, which ends at the last sign of the process.
    pub fn in_flight(&self, output: &mut Output<'_>) {
        for range in self.open.unended() {
            write(range.clone(), output.process.last_seen_ns, output);
        }
    }

    /// Ends what is still open at the last sign of the process.
    pub fn finish(mut self, api: &str, output: &mut Output<'_>) {
        let unended = self.open.take_unended();
        if !unended.is_empty() {
            output.note(format!(
                "some {api} ranges never ended, and stop at the last sign of their process"
            ));
        }
        write_never_ended(unended, output.process.last_seen_ns, output);
    }
}

fn write_never_ended(ranges: Vec<OpenRange<String>>, end_ns: u64, output: &mut Output<'_>) {
    for mut range in ranges {
        range.name += NEVER_ENDED;
        write(range, end_ns, output);
    }
}

fn write(range: OpenRange<String>, end_ns: u64, output: &mut Output<'_>) {
    let label = output.range_label(&range.name);
    output.batch.spans.push(range.into_span(output.process.id, label, end_ns));
}
