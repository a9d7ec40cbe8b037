//! The HIP calls behind commands and waits.
//!
//! A command's call is its stack, of one frame. The nodes of one graph launch also share a number.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::messages::{HipFunction, HsaWait};
use crate::backends::record::output::Output;
use crate::profile::{SpanKind, StackId};

/// A call that waits again after longer than this has done other work in between.
const LONGEST_GAP_IN_WAIT_NS: u64 = 100_000;

struct Function {
    name: String,
    stack: StackId,
    launches_graph: bool,
}

#[derive(Default)]
pub(super) struct Calls {
    functions: HashMap<u64, Function>,
    /// The last wait of each thread. HIP spins and then sleeps, which is one wait to the program.
    waits: BTreeMap<u64, HsaWait>,
}

impl Calls {
    pub fn name(&mut self, HipFunction { id, name }: HipFunction, output: &mut Output<'_>) {
        self.functions.entry(id).or_insert_with(|| Function {
            stack: output.define_call(&name),
            launches_graph: name.starts_with("hipGraphLaunch"),
            name,
        });
    }

    /// The `stack` and the `launch` of a command.
    #[inline]
    pub fn origin(&self, thread: u64, function: u64, call: u64) -> (StackId, u64) {
        let Some(function) = self.functions.get(&function) else { return (StackId(0), 0) };
        if !function.launches_graph {
            return (function.stack, 0);
        }
        // A graph's nodes can come in several streams, so the number is made of what they share.
        // Linux's thread ids have 22 bits.
        (function.stack, call << 22 | thread)
    }

    pub fn add_wait(&mut self, wait: HsaWait, output: &mut Output<'_>) {
        output.saw_process_at(wait.end_ns);
        if let Some(last) = self.waits.get_mut(&wait.thread)
            && wait.function != 0
            && last.call == wait.call
            && wait.begin_ns.saturating_sub(last.end_ns) < LONGEST_GAP_IN_WAIT_NS
        {
            last.end_ns = wait.end_ns;
            return;
        }
        if let Some(earlier) = self.waits.insert(wait.thread, wait) {
            self.write(&earlier, output);
        }
    }

    pub fn finish(self, output: &mut Output<'_>) {
        for wait in self.waits.values() {
            self.write(wait, output);
        }
    }

    fn write(&self, wait: &HsaWait, output: &mut Output<'_>) {
        let name = self.functions.get(&wait.function).map_or("hsa_signal_wait", |it| &it.name);
        output.span(SpanKind::Wait, name, wait.thread as u32, wait.begin_ns..wait.end_ns);
    }
}
