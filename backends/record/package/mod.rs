//! Turns one process's `gpuscope.range` messages into ranges.
//!
//! Generators and tasks take turns on a thread, so Python's ranges need not end in order. Each key
//! is therefore paired as a domain of its own, and this module keeps how the keys nest.

#[path = "../../agent/package/messages.rs"]
mod messages;

use foldhash::HashMap;

use super::api::{Injection, TracedApi};
use super::footprints::Footprint;
use super::output::Output;
use super::protocol::wire;
use super::ranges::{Boundary, NamedRanges};
use crate::backends::privacy::Scrubber;
use crate::profile::SpanId;
use messages::{Message, PackageBegin, PackageEnd, PackageSuspend};

/// Past this many on one thread, the outer half are taken never to end.
const MOST_NESTED: usize = 1 << 16;
const OVERLAP_NOTE: &str = "some gpuscope.range blocks were open across an await or a yield, and hold what their thread did meanwhile. \
                            Put @gpuscope.range on such a function, and its ranges pause with it";

#[derive(Default)]
pub(super) struct Package {
    ranges: NamedRanges,
    /// The open ranges of each thread, outermost first. No list is empty.
    threads: HashMap<u64, Vec<Nested>>,
    /// By the key of a suspended range, those that were open inside it.
    suspended: HashMap<u64, Vec<Nested>>,
    has_noted_overlap: bool,
}

struct Nested {
    key: u64,
    name: String,
    /// The parent of what begins inside it: itself, unless it began during a pause.
    parent: SpanId,
}

fn boundary(thread: u64, key: u64, host_ns: u64) -> Boundary {
    Boundary { thread, domain: key, id: 0, host_ns }
}

impl Package {
    fn begin(&mut self, at: Boundary, name: String, is_paused: bool, output: &mut Output<'_>) {
        let open = self.threads.entry(at.thread).or_default();
        if open.len() == MOST_NESTED {
            open.drain(..MOST_NESTED / 2);
        }
        let mut parent = open.last().map_or(SpanId(0), |outer| outer.parent);
        if let Some(range) = self.ranges.begin(at, name.clone(), is_paused, output) {
            range.parent = parent;
            parent = range.id;
        }
        open.push(Nested { key: at.domain, name, parent });
    }

    fn end(&mut self, mut at: Boundary, output: &mut Output<'_>) {
        // A forked child leaves blocks that only its parent entered.
        let Some((thread, place)) = self.find(at.thread, at.domain) else { return };
        let open = self.threads.entry(thread).or_default();
        open.remove(place);
        let is_overlapped = place < open.len() || thread != at.thread;
        if open.is_empty() {
            self.threads.remove(&thread);
        }
        if is_overlapped && !std::mem::replace(&mut self.has_noted_overlap, true) {
            output.note(OVERLAP_NOTE);
        }
        at.thread = thread;
        self.ranges.end(at, output);
    }

    fn suspend(&mut self, at: Boundary, output: &mut Output<'_>) {
        let Some((thread, place)) = self.find(at.thread, at.domain) else { return };
        let inner = self.threads.entry(thread).or_default().split_off(place + 1);
        for range in inner.iter().rev() {
            self.ranges.end(boundary(thread, range.key, at.host_ns), output);
        }
        if !inner.is_empty() {
            self.suspended.insert(at.domain, inner);
        }
        self.end(at, output);
    }

    /// The thread and the place of the innermost range of `key`. A generator can have moved since
    /// it began one, so the other threads are searched too.
    fn find(&self, thread: u64, key: u64) -> Option<(u64, usize)> {
        let on = |thread: u64| {
            let place = self.threads.get(&thread)?.iter().rposition(|range| range.key == key)?;
            Some((thread, place))
        };
        on(thread).or_else(|| self.threads.keys().copied().filter_map(on).min())
    }
}

impl TracedApi for Package {
    const NAME: &str = "gpuscope.range";
    const INJECTION: &[Injection] = &[Injection::Single { name: "GPUSCOPE_PYTHON_AGENT" }];
    /// It does no work on a GPU.
    const FOOTPRINTS: &[Footprint] = &[];

    type Message = Message;

    fn translate(&mut self, message: Message, output: &mut Output<'_>) {
        match message {
            Message::PackageBegin(PackageBegin { thread, key, is_paused, text, host_ns }) => {
                let is_paused = is_paused != 0;
                let name = if text.is_empty() { "unnamed".into() } else { text };
                self.begin(boundary(thread, key, host_ns), name, is_paused, output);
                for inner in self.suspended.remove(&key).unwrap_or_default() {
                    self.begin(boundary(thread, inner.key, host_ns), inner.name, is_paused, output);
                }
            }
            Message::PackageEnd(PackageEnd { thread, key, host_ns }) => {
                self.end(boundary(thread, key, host_ns), output);
            }
            Message::PackageSuspend(PackageSuspend { thread, key, host_ns }) => {
                self.suspend(boundary(thread, key, host_ns), output);
            }
        }
    }

    fn in_flight(&self, output: &mut Output<'_>) {
        self.ranges.in_flight(output);
    }

    fn finish(self, output: &mut Output<'_>) {
        self.ranges.finish("Python", output);
    }

    fn scrub(message: &mut Message, scrubber: &Scrubber) {
        match message {
            Message::PackageBegin(begin) => scrubber.scrub_paths(&mut begin.text),
            Message::PackageEnd(_) | Message::PackageSuspend(_) => {}
        }
    }
}
