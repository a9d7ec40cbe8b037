//! At which line of the user's own code a thread was on its way to a launch.
//!
//! Samples, waits and a trace's functions tell. Between launches that follow each other quickly there
//! are none, and then the time is the run-up to the next launch, and goes on its line. Before that, a
//! thread that is in none of the user's code, such as a pool's idle worker, waits for the main thread.

use super::interval::Launch;
use super::join::{Join, Layer, Locator, NodeId, ROOT};
use crate::Result;

/// Twice the recorder's period.
const RUN_UP_NS: u64 = 1_000_000;

pub(super) struct HostLines<'a> {
    join: &'a Join,
    spans: Locator<'a>,
    main_spans: Locator<'a>,
}

impl<'a> HostLines<'a> {
    pub fn new(join: &'a Join) -> Self {
        Self { join, spans: join.locator(Layer::Line), main_spans: join.locator(Layer::Line) }
    }

    /// The line from which a call was made.
    pub fn of_call(&mut self, call: Launch) -> Result<NodeId> {
        if call.line != ROOT {
            return Ok(call.line);
        }
        Ok(self.spans.at(call.thread, call.begin_ns)?.node)
    }

    /// Gives `visit` each line from `from_ns` to `to_ns`, and how long it held.
    #[inline]
    pub fn cover(
        &mut self,
        next: Launch,
        from_ns: u64,
        to_ns: u64,
        mut visit: impl FnMut(NodeId, u64),
    ) -> Result<()> {
        let Self { join, spans, main_spans } = self;
        let mut visit_span = |line, from_ns: u64, to_ns: u64| {
            if line != ROOT || next.line == ROOT {
                visit(line, to_ns - from_ns);
                return Ok(());
            }
            let run_up_ns = next.begin_ns.saturating_sub(RUN_UP_NS).clamp(from_ns, to_ns);
            if run_up_ns > from_ns {
                let main = join.main_thread(next.thread.process).unwrap_or(next.thread);
                main_spans.cover(main, from_ns, run_up_ns, |line, from_ns, to_ns| {
                    visit(line, to_ns - from_ns);
                    Ok(())
                })?;
            }
            if to_ns > run_up_ns {
                visit(next.line, to_ns - run_up_ns);
            }
            Ok(())
        };
        // The locator would lend it the main thread's lines during its run-up too.
        if next.line != ROOT && !join.has_lines(next.thread) && from_ns < to_ns {
            return visit_span(ROOT, from_ns, to_ns);
        }
        spans.cover(next.thread, from_ns, to_ns, visit_span)
    }
}
