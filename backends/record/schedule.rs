//! When recording pauses and resumes. Times count from the start of the recording.

use std::fmt;
use std::time::{Duration, Instant};

use super::options::RecordOptions;
use crate::text;

/// A stretch of time in which nothing was recorded.
pub(super) struct Pause {
    from: Duration,
    to: Duration,
}

impl fmt::Display for Pause {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let from = text::duration(self.from.as_nanos() as u64);
        let to = text::duration(self.to.as_nanos() as u64);
        write!(formatter, "recording was paused from {from} to {to} after the program started")
    }
}

pub(super) struct Schedule {
    began: Instant,
    paused_since: Option<Duration>,
    resume_at: Option<Duration>,
    pause_at: Option<Duration>,
    /// How long to record for, until recording has been on for the first time.
    duration: Option<Duration>,
    finished_pauses: Vec<Pause>,
}

impl Schedule {
    pub fn new(options: &RecordOptions) -> Self {
        let mut schedule = Self {
            began: Instant::now(),
            paused_since: None,
            resume_at: options.delay,
            pause_at: None,
            duration: options.duration,
            finished_pauses: Vec::new(),
        };
        if options.start_paused || options.delay.is_some() {
            schedule.paused_since = Some(Duration::ZERO);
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
        let now = self.began.elapsed();
        if self.resume_at.take_if(|at| *at <= now).is_some() {
            self.resume();
        } else if self.pause_at.take_if(|at| *at <= now).is_some() {
            self.pause();
        }
    }

    pub fn pause(&mut self) {
        self.paused_since.get_or_insert(self.began.elapsed());
    }

    pub fn resume(&mut self) {
        let now = self.began.elapsed();
        if let Some(duration) = self.duration.take() {
            self.pause_at = now.checked_add(duration);
        }
        if let Some(from) = self.paused_since.take() {
            self.finished_pauses.push(Pause { from, to: now });
        }
    }

    /// The pauses that have ended since the last call.
    pub fn take_finished_pauses(&mut self) -> Vec<Pause> {
        std::mem::take(&mut self.finished_pauses)
    }
}
