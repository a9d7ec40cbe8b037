//! Joins one thread's samples into stretches.
//!
//! A sample stands for the time around it: as far as the thread's nearest calls, or halfway to its
//! nearest other samples.

use super::stacks::Stacks;
use crate::protocol::messages::PythonSample;

/// A longer stretch is sent in pieces, so that a hang or a kill finds it recorded.
const LONGEST_PIECE_NS: u64 = 100_000_000;

#[derive(Default)]
pub struct Track {
    open: Option<PythonSample>,
    /// No new stretch reaches back further.
    closed_ns: u64,
    pub changed_ns: u64,
    pub looked_ns: u64,
}

impl Track {
    /// `sample` reaches from the thread's last call to now.
    pub fn add(&mut self, sample: PythonSample, stacks: &Stacks) {
        let now_ns = sample.end_ns;
        match &mut self.open {
            Some(open) if open.stack == sample.stack => {
                open.end_ns = now_ns;
                if now_ns - open.begin_ns < LONGEST_PIECE_NS {
                    return;
                }
                self.close(None, stacks);
            }
            Some(open) => {
                let halfway_ns = open.end_ns.midpoint(now_ns);
                self.close(Some(halfway_ns), stacks);
                self.changed_ns = now_ns;
            }
            None => self.changed_ns = now_ns,
        }
        self.open = Some(PythonSample { begin_ns: sample.begin_ns.max(self.closed_ns), ..sample });
    }

    /// Sends the open stretch, which ends at `end_ns` or else at its last sample.
    pub fn close(&mut self, end_ns: Option<u64>, stacks: &Stacks) {
        let Some(mut open) = self.open.take() else { return };
        open.end_ns = end_ns.unwrap_or(open.end_ns);
        self.closed_ns = self.closed_ns.max(open.end_ns);
        if open.stack != 0 && open.begin_ns < open.end_ns {
            stacks.send(&open);
        }
    }

    /// Keeps later stretches from reaching back before `now_ns`.
    pub fn pause(&mut self, now_ns: u64, stacks: &Stacks) {
        self.close(None, stacks);
        self.closed_ns = now_ns;
    }
}
