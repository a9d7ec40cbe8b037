//! Keeps a hang on disk, since what ends a hung job often kills its recorder too.
//!
//! Unfinished commands and open ranges are otherwise only in the recorder's memory. While the job
//! stalls, a provisional copy of them follows the last records of the file.

use std::time::{Duration, Instant};

use super::live_file::LiveFile;
use crate::backends::host;
use crate::profile::{Batch, Command, Outcome};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// A command that has been in flight for this long is stalling.
const STALL_NS: u64 = 1_000_000_000;
/// Copying takes at most one part in this many of the recorder's time. And a copy that still holds
/// is renewed once the stall has grown by such a part, so a hang of days adds few.
const PARTS: u32 = 20;

pub(super) struct Stall {
    /// `None` while the job moves.
    since: Option<Instant>,
    look_at: Instant,
    rest_until: Instant,
    /// How many commands the file had at the last look.
    commands: u64,
}

impl Stall {
    pub fn new() -> Self {
        let now = Instant::now();
        Self { since: None, look_at: now + LOOK_EVERY, rest_until: now, commands: 0 }
    }

    pub fn is_due(&self, file: &LiveFile) -> bool {
        let now = Instant::now();
        let is_outdated = self.since.is_some() && !file.has_provisional();
        now >= self.rest_until && (is_outdated || now >= self.look_at)
    }

    /// `file` has every record that has been made. Writes `in_flight` to it if a command stalls, or
    /// none has come since the last look.
    pub fn look(&mut self, file: &LiveFile, in_flight: impl FnOnce() -> Batch) {
        let began = Instant::now();
        let records = in_flight();
        let is_quiet = std::mem::replace(&mut self.commands, file.commands()) == self.commands;
        let now_ns = host::now_ns();
        let is_stalling = |command: &Command| {
            command.outcome == Outcome::Unfinished
                && now_ns.saturating_sub(command.host.enqueue_begin_ns) > STALL_NS
        };
        let mut period = LOOK_EVERY;
        if records.commands.iter().any(is_stalling) || is_quiet && !records.is_empty() {
            period = period.max(self.since.get_or_insert(began).elapsed() / PARTS);
            // A sink that fails tells so at the next flush.
            let _ = file.write_provisional(&records);
        } else {
            self.since = None;
        }
        self.look_at = began + period;
        self.rest_until = began + began.elapsed() * PARTS;
    }
}
