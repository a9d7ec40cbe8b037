//! The named ranges of one process, for the APIs whose ranges are texts: NVTX and ROCTX.

use super::output::Output;
use crate::profile::{NEVER_ENDED, OpenRange, OpenRanges, RangeKey};

#[derive(Default)]
pub(super) struct NamedRanges {
    open: OpenRanges<String>,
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
        Some(self.open.begin(at.key(), name, at.thread as u32, at.host_ns))
    }

    /// Whether an end at `at` would find a range, recorded or not.
    pub fn is_open(&self, at: Boundary) -> bool {
        self.open.is_open(at.key())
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
        for mut range in unended {
            range.name += NEVER_ENDED;
            write(range, output.process.last_seen_ns, output);
        }
    }
}

fn write(range: OpenRange<String>, end_ns: u64, output: &mut Output<'_>) {
    let label = output.range_label(&range.name);
    output.batch.spans.push(range.into_span(output.process.id, label, end_ns));
}
