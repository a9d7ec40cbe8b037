//! What recording needs from the machine.

use crate::clock::ClockSample;
use crate::profile::{HostInfo, Process};
use crate::{Result, Session};

/// The host's clock and identity. A test can put a simulated one in place of the machine's own.
pub trait Host: Send + Sync {
    /// The host clock.
    fn now_ns(&self) -> u64;

    /// A clock that keeps running through a suspend.
    fn system_ns(&self) -> u64 {
        self.now_ns()
    }

    /// The id of the calling thread.
    fn thread_id(&self) -> u32;

    /// The calling process. The profiler sets its `id`.
    fn process(&self) -> Process;

    /// What tells this machine's clock from another's.
    fn info(&self) -> Option<HostInfo> {
        None
    }

    /// A sample of a device counter that read `device_ticks` between `host_before_ns` and now.
    fn sample_since(&self, host_before_ns: u64, device_ticks: u64) -> ClockSample {
        let host_after_ns = self.now_ns();
        ClockSample {
            device_ticks,
            cpu_ns: host_after_ns,
            system_ticks: self.system_ns(),
            system_frequency: 1_000_000_000,
            host_before_ns,
            host_after_ns,
        }
    }

    /// Whether its answers are captured or replayed, so that no record may depend on how threads race.
    #[doc(hidden)]
    fn is_taped(&self) -> bool {
        false
    }

    /// Captures or replays the other sources of a profile along with its own answers.
    #[doc(hidden)]
    fn tape_sources(&self, session: Session) -> Result<Session> {
        Ok(session)
    }

    /// Fails if it has had to give an answer that it did not know.
    #[doc(hidden)]
    fn check(&self) -> Result<()> {
        Ok(())
    }
}
