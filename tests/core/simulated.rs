//! Device clocks whose truth is known.

use gpuscope::clock::{ClockSample, Correlator, Timebase};
use gpuscope::profile::{HostTimestamps, Ticks};

pub const SECOND: u64 = 1_000_000_000;
/// When every simulated run begins, on the host clock.
pub const START: u64 = 1000 * SECOND;

/// A counter whose drift swings around `drift_ppm`, smoothly and in steps.
#[derive(Clone, Copy, Debug)]
pub struct TrueClock {
    pub tick_ns: f64,
    pub valid_bits: u8,
    pub ticks_at_start: u64,
    pub drift_ppm: f64,
    /// The swing, over a period of a minute.
    pub wander_ppm: f64,
    /// A square wave of this height, with a period of 1.4 s.
    pub step_ppm: f64,
}

impl Default for TrueClock {
    fn default() -> Self {
        Self {
            tick_ns: 1.0,
            valid_bits: 64,
            ticks_at_start: 5 * SECOND,
            drift_ppm: 0.0,
            wander_ppm: 0.0,
            step_ppm: 0.0,
        }
    }
}

impl TrueClock {
    pub fn ticks(&self, host_ns: u64) -> u64 {
        let elapsed = (host_ns - START) as f64;
        let radians_a_ns = std::f64::consts::TAU / 60e9;
        let wander = self.wander_ppm * (1.0 - (elapsed * radians_a_ns).cos()) / radians_a_ns;
        let steps = self.step_ppm * (0.7e9 - (elapsed % 1.4e9 - 0.7e9).abs());
        let device_ns = elapsed + (self.drift_ppm * elapsed + wander + steps) * 1e-6;
        self.ticks_at_start.wrapping_add((device_ns / self.tick_ns) as u64)
            & (u64::MAX >> (64 - self.valid_bits))
    }

    pub fn correlator(&self) -> Correlator {
        Correlator::new(Timebase::new(1e9 / self.tick_ns, self.valid_bits, 0).unwrap())
    }

    /// A sample taken at `host_ns`, whose query began `before` and returned `after`.
    pub fn sample(&self, host_ns: u64, before: u64, after: u64) -> ClockSample {
        ClockSample {
            device_ticks: self.ticks(host_ns),
            cpu_ns: host_ns + after,
            system_ticks: host_ns + after,
            system_frequency: SECOND,
            host_before_ns: host_ns - before,
            host_after_ns: host_ns + after,
        }
    }

    /// A command that is queued at `host_ns`, starts 5 µs later and runs for `duration`.
    pub fn command(&self, host_ns: u64, duration: u64) -> (Ticks, HostTimestamps) {
        let [queued, submitted, started, ended] =
            [0, 1000, 5000, 5000 + duration].map(|after| self.ticks(host_ns + after));
        let host = HostTimestamps {
            enqueue_begin_ns: host_ns - 700,
            enqueue_end_ns: host_ns + 900,
            seen_done_ns: host_ns + duration + 9000,
        };
        (Ticks { queued, submitted, started, ended }, host)
    }
}
