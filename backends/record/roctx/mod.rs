//! Turns one process's ROCTX messages into ranges.

#[path = "../../agent/roctx/messages.rs"]
mod messages;

use super::api::{Injection, TracedApi};
use super::footprints::Footprint;
use super::output::Output;
use super::protocol::wire;
use super::ranges::{Boundary, NamedRanges};
use crate::backends::privacy::Scrubber;
use messages::{Message, RoctxBegin, RoctxEnd};

const UNSEEN_BEGINNING: &str = "they end ROCTX ranges that began before the HSA runtime started";

#[derive(Default)]
pub(super) struct Roctx {
    ranges: NamedRanges,
}

impl TracedApi for Roctx {
    const NAME: &str = "ROCTX";
    /// The agent comes in with the HSA runtime.
    const INJECTION: &[Injection] = &[];
    const FOOTPRINTS: &[Footprint] =
        &[Footprint { with: &["libroctx64*.so*", "libhsa-runtime64*.so*", "kfd"], without: &[] }];

    type Message = Message;

    fn translate(&mut self, message: Message, output: &mut Output<'_>) {
        match message {
            Message::RoctxBegin(RoctxBegin { thread, id, is_paused, text, host_ns }) => {
                let name = if text.is_empty() { "unnamed".into() } else { text };
                let at = Boundary { thread, domain: 0, id, host_ns };
                self.ranges.begin(at, name, is_paused != 0, output);
            }
            Message::RoctxEnd(RoctxEnd { thread, id, host_ns }) => {
                let at = Boundary { thread, domain: 0, id, host_ns };
                if !self.ranges.knows(at) {
                    output.report_dropped(1, UNSEEN_BEGINNING);
                }
                self.ranges.end(at, output);
            }
        }
    }

    fn in_flight(&self, output: &mut Output<'_>) {
        self.ranges.in_flight(output);
    }

    fn finish(self, output: &mut Output<'_>) {
        self.ranges.finish(Self::NAME, output);
    }

    fn scrub(message: &mut Message, scrubber: &Scrubber) {
        match message {
            Message::RoctxBegin(begin) => scrubber.scrub_paths(&mut begin.text),
            Message::RoctxEnd(_) => {}
        }
    }
}
