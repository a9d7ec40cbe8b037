//! Joining the recording of `gpuscope record`.
//!
//! A joined profiler can serve two profiles at once: the recorder's, and one of the program's own.
//! They begin and pause at different times, and neither may notice the other. So the recorder's
//! runs on a second profiler, the mirror, which no handle knows. Threads record as ever, while
//! either profile wants it, and the `splitter` copies each event to the rings of those that do. The
//! `forwarder` is a thread that drains the mirror into the `agent`, and follows the recorder's orders.

pub(crate) mod agent;
mod branch;
mod forwarder;
mod members;
mod splitter;

use std::sync::{Arc, Mutex, OnceLock, Weak};

use super::Profiler;
use super::profiler::Shared;
use crate::profile::ClockReading;
use crate::{Session, lock};
use agent::Agent;
pub(super) use branch::Switches;
use members::Members;
pub(super) use splitter::Ring;
use splitter::Splitter;

impl Profiler {
    /// Joins the recording, if this process runs under `gpuscope record`, and returns whether it has.
    ///
    /// From then on the recorder gets all that is recorded, until the process exits or the last
    /// handle is dropped. The program's own profiles are unaffected. Outside a recording, and once
    /// it has joined, this does nothing.
    ///
    /// ```
    /// let profiler = gpuscope::Profiler::new();
    /// let has_joined = profiler.join_recording();
    /// assert_eq!(profiler.is_recording(), has_joined);
    /// ```
    pub fn join_recording(&self) -> bool {
        self.join(|| None)
    }

    /// Like [`join_recording`](Self::join_recording), with the clock sources of `session` for the
    /// devices whose clocks are [sampled](super::DeviceClock::sampled).
    pub fn join_recording_with(&self, session: Session) -> bool {
        self.join(|| Some(session))
    }

    /// Outside a recording it does not ask for the session.
    pub(crate) fn join(&self, session: impl FnOnce() -> Option<Session>) -> bool {
        if Agent::get().is_none() {
            return false;
        }
        let joint = &self.0.lanes.joint;
        if !joint.is_joined() {
            let session = session();
            // No profile of the program's own can begin or pause meanwhile.
            self.change_profile(|_| Members::get().join(self, session));
        }
        joint.splitter().is_some_and(|splitter| lock(&splitter).has_mirror())
    }
}

/// What a profiler keeps of having joined. Until then each method costs one load.
#[derive(Default)]
pub(super) struct Joint(OnceLock<Weak<Shared>>);

impl Joint {
    pub fn is_joined(&self) -> bool {
        self.0.get().is_some()
    }

    fn splitter(&self) -> Option<Arc<Mutex<Splitter>>> {
        let profiler = Profiler(self.0.get()?.upgrade()?);
        Some(Members::get().splitter_of(&profiler))
    }

    /// Takes a thread's new ring.
    pub fn add_ring(&self, ring: Ring) {
        if let Some(splitter) = self.splitter() {
            lock(&splitter).add_ring(ring);
        }
    }

    /// Brings the rings of the program's own profile up to date.
    pub fn split(&self) {
        if let Some(splitter) = self.splitter() {
            lock(&splitter).split();
        }
    }

    /// Takes the state of the program's own profile. Returns false if the profiler has not joined.
    pub fn switch_own(&self, switches: Switches) -> bool {
        self.splitter().map(|splitter| lock(&splitter).switch_own(switches)).is_some()
    }

    /// Takes the clock samples of the program's own profile.
    pub fn share_readings(&self, readings: &[ClockReading]) {
        if let Some(splitter) = self.splitter() {
            lock(&splitter).share_readings(readings);
        }
    }
}
