//! Chooses commands by when they were enqueued or ran, since a runtime reports them much later.

use std::collections::VecDeque;

use super::event::Origin;
use crate::analysis::{LiveTimeline, Timeline};
use crate::clock::HostTime;
use crate::profile::{Chunk, ClockReading, Command, Definition, Notice, Pause};

/// A runtime can pause in every frame, and reads nothing back this many frames late.
const MAX_PAUSES: usize = 1 << 16;
/// Ticks from before this are placed too, with a wider bound.
const FITTED_NS: u64 = 10_000_000_000;

/// When one profile was recording.
#[derive(Default)]
pub(super) struct Choice {
    started_ns: u64,
    /// Those that have ended, in order.
    pauses: VecDeque<Pause>,
    paused_since_ns: Option<u64>,
    /// Places the commands that have nothing but ticks.
    clocks: LiveTimeline,
    /// Made when a drain first needs it.
    timeline: Option<Timeline>,
    has_older_tickets: bool,
    undated: u64,
}

impl Choice {
    pub fn start(&mut self, started_ns: u64) {
        self.started_ns = started_ns;
    }

    pub fn add_definitions(&mut self, definitions: &[Definition]) {
        for definition in definitions {
            if matches!(definition, Definition::Clock(_) | Definition::Queue(_)) {
                self.clocks.add(Chunk::Definitions(std::slice::from_ref(definition)));
                self.timeline = None;
            }
        }
    }

    pub fn add_readings(&mut self, readings: &[ClockReading]) {
        if !readings.is_empty() {
            self.clocks.add(Chunk::Clocks(readings));
            self.timeline = None;
        }
    }

    pub fn add_pauses(&mut self, ended: &[Pause], paused_since_ns: Option<u64>) {
        self.pauses.extend(ended);
        self.pauses.drain(..self.pauses.len().saturating_sub(MAX_PAUSES));
        self.paused_since_ns = paused_since_ns;
    }

    /// Whether a command that was drained at `now_ns` belongs in the profile.
    #[inline]
    pub fn keeps(&mut self, command: &Command, origin: Origin, now_ns: u64) -> bool {
        if origin == Origin::Ticket {
            let is_from_before = command.host.enqueue_begin_ns < self.started_ns;
            self.has_older_tickets |= is_from_before;
            return !is_from_before;
        }
        if self.pauses.is_empty() && self.paused_since_ns.is_none() {
            return true;
        }
        if let Some(was_recording) = self.was_recording_for(command, now_ns) {
            return was_recording;
        }
        self.undated += u64::from(origin == Origin::Paused);
        origin == Origin::Recording
    }

    /// `None` if nothing tells on which side of a switch the command was enqueued or ran.
    fn was_recording_for(&mut self, command: &Command, now_ns: u64) -> Option<bool> {
        let HostTime { ns, error_ns } = match command.host.enqueue_begin_ns {
            0 => self.start_of(command, now_ns)?,
            ns => HostTime { ns, error_ns: 0 },
        };
        let earliest_ns = ns.saturating_sub(error_ns).max(self.started_ns);
        let latest_ns = ns.saturating_add(error_ns).min(now_ns);
        let switches = self.switches_by(earliest_ns);
        if earliest_ns > latest_ns || switches != self.switches_by(latest_ns) {
            return None;
        }
        Some(switches.is_multiple_of(2))
    }

    /// How often recording had gone off or on by then.
    fn switches_by(&self, host_ns: u64) -> usize {
        let ended = self.pauses.partition_point(|pause| pause.end_ns <= host_ns);
        let next_ns = self.pauses.get(ended).map(|pause| pause.begin_ns).or(self.paused_since_ns);
        2 * ended + usize::from(next_ns.is_some_and(|begin_ns| begin_ns <= host_ns))
    }

    fn start_of(&mut self, command: &Command, now_ns: u64) -> Option<HostTime> {
        let since_ns = now_ns.saturating_sub(FITTED_NS);
        let timeline = self.timeline.get_or_insert_with(|| self.clocks.timeline_since(since_ns));
        let timed = timeline.time(std::slice::from_ref(command)).next()?;
        timed.placement.started
    }

    /// Tells what was left out for another reason than being enqueued during a pause.
    pub fn add_notices(&mut self, notices: &mut Vec<Notice>) {
        if std::mem::take(&mut self.has_older_tickets) {
            // They lie ahead of all that is recorded on their queues, so nothing is missing.
            let text = "commands with tickets from before this profile are left out".into();
            notices.push(Notice::Note { text });
        }
        if self.undated > 0 {
            let cause =
                "a pause: they were reported during it, and nothing tells when they ran".into();
            notices.push(Notice::Excluded { count: std::mem::take(&mut self.undated), cause });
        }
    }
}
