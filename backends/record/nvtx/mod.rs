//! Turns one process's NVTX messages into ranges.

mod arguments;
#[path = "../../agent/nvtx/messages.rs"]
mod messages;

use super::api::{Injection, TracedApi};
use super::footprints::Footprint;
use super::output::Output;
use crate::backends::privacy::Scrubber;
use super::protocol::wire;
use crate::profile::{OpenRange, OpenRanges, RangeKey};
use messages::Message;

#[derive(Default)]
pub(super) struct Nvtx {
    open: OpenRanges<String>,
}

impl TracedApi for Nvtx {
    const NAME: &str = "NVTX";
    const INJECTION: &[Injection] = &[Injection::Single { name: "NVTX_INJECTION64_PATH" }];
    /// It is only headers, and does no work on a GPU.
    const FOOTPRINTS: &[Footprint] = &[];

    type Message = Message;

    fn translate(&mut self, message: Message, output: &mut Output<'_>) {
        match message {
            Message::NvtxBegin(begin) => {
                output.saw_process_at(begin.host_ns);
                let key = key(begin.thread, begin.domain, begin.id);
                if begin.is_paused != 0 {
                    return self.open.begin_unrecorded(key);
                }
                let mut name = begin.text;
                let arguments = arguments::split_off(&mut name, output);
                self.open.begin(key, name, begin.thread as u32, begin.host_ns).arguments = arguments;
            }
            Message::NvtxEnd(end) => {
                output.saw_process_at(end.host_ns);
                if let Some(range) = self.open.end(key(end.thread, end.domain, end.id)) {
                    write(range, end.host_ns, output);
                }
            }
        }
    }

    /// Ends what is still open at the last sign of the process.
    fn finish(mut self, output: &mut Output<'_>) {
        let unended = self.open.take_unended();
        if !unended.is_empty() {
            output.note("some NVTX ranges never ended, and stop at the last sign of their process");
        }
        for mut range in unended {
            range.name += " (never ended)";
            write(range, output.process.last_seen_ns, output);
        }
    }

    fn scrub(message: &mut Message, scrubber: &Scrubber) {
        match message {
            Message::NvtxBegin(begin) => scrubber.scrub_paths(&mut begin.text),
            Message::NvtxEnd(_) => {}
        }
    }
}

fn key(thread: u64, domain: u64, id: u64) -> RangeKey {
    if id != 0 {
        return RangeKey::Started { id };
    }
    RangeKey::Pushed { thread: thread as u32, domain }
}

fn write(range: OpenRange<String>, end_ns: u64, output: &mut Output<'_>) {
    let label = output.label(&range.name);
    output.batch.spans.push(range.into_span(output.process.id, label, end_ns));
}
