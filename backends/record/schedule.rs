//! When recording pauses and resumes. Times are on the host clock.

use std::time::Duration;

use super::options::RecordOptions;
use crate::backends::host::now_ns;
use crate::profile::Pause;

pub(super) struct Schedule {
    began_ns: u64,
    paused_since: Option<u64>,
    resume_at: Option<u64>,
    pause_at: Option<u64>,
    /// How long to record for, until recording has been on for the first time.
    duration: Option<Duration>,
    finished_pauses: Vec<Pause>,
}

fn after(ns: u64, duration: Duration) -> u64 {
    ns.saturating_add(duration.as_nanos().try_into().unwrap_or(u64::MAX))
}

impl Schedule {
    pub fn new(options: &RecordOptions) -> Self {
        let began_ns = now_ns();
        let mut schedule = Self {
            began_ns,
            paused_since: None,
            resume_at: None,
            pause_at: None,
            duration: options.duration,
            finished_pauses: Vec::new(),
        };
        let starts_paused = match options.delay {
            Some(delay) => !delay.is_zero(),
            None => options.start_paused,
        };
        if starts_paused {
            schedule.paused_since = Some(began_ns);
            schedule.resume_at = options.delay.map(|delay| after(began_ns, delay));
        } else {
            schedule.resume();
        }
        schedule
    }

    pub fn is_paused(&self) -> bool {
        self.paused_since.is_some()
    }

    /// Resumes or pauses if it is time to.
    pub fn advance(&mut self) {
        let now = now_ns();
        if self.resume_at.take_if(|at| *at <= now).is_some() {
            self.resume();
        } else if self.pause_at.take_if(|at| *at <= now).is_some() {
            self.pause();
        }
    }

    pub fn pause(&mut self) {
        self.paused_since.get_or_insert(now_ns());
    }

    pub fn resume(&mut self) {
        let now = now_ns();
        if let Some(duration) = self.duration.take() {
            self.pause_at = Some(after(now, duration));
        }
        if let Some(begin_ns) = self.paused_since.take() {
            let program_began_ns = Some(self.began_ns);
            self.finished_pauses.push(Pause { begin_ns, end_ns: now, program_began_ns });
        }
    }

    /// The pauses that have ended since the last call.
    pub fn take_finished_pauses(&mut self) -> Vec<Pause> {
        std::mem::take(&mut self.finished_pauses)
    }
}
