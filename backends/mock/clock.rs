//! A host clock and a device counter that are wholly under a test's control.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crate::clock::{ClockSample, SampledDevice};
use crate::embed::{DeviceClock, Draining, Host, ProfilerOptions, ProfilingOptions, Run};
use crate::profile::{HostInfo, Process, Ticks};
use crate::{ClockSource, Error, Profiler, Result, Session};

/// A device counter with a chosen rate and drift, and the host clock beside it.
///
/// Time moves only through [`advance`](Self::advance), [`run`](Self::run) and sampling, so a test
/// gives the same profile every time. Clones share the time.
///
/// ```
/// use std::time::Duration;
/// use gpuscope::embed::Grid;
/// use gpuscope::mock::SimulatedClock;
/// use gpuscope::sinks::on_command;
///
/// let clock = SimulatedClock::new(100e6).drifting(20.0);
/// let profiler = clock.profiler();
/// let queue = profiler.device("gpu", clock.device_clock()).queue("compute");
/// let kernel = profiler.program("blas").kernel("saxpy")?;
///
/// let (sender, ends) = std::sync::mpsc::channel();
/// let sink = on_command(move |command| sender.send(command.times.ended.unwrap()).unwrap());
/// let profiling = profiler.start_with(clock.profiling_options(), sink)?;
/// queue.dispatch(&kernel, Grid::default(), clock.run(Duration::from_secs(1)));
/// let true_end = profiler.now_ns();
/// profiling.stop()?;
/// assert!(ends.recv().unwrap().contains(true_end));
/// # Ok::<(), gpuscope::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct SimulatedClock {
    host_ns: Arc<AtomicU64>,
    frequency_hz: f64,
    drift_ppm: f64,
    first_tick: u64,
    valid_bits: u8,
    query_time: Duration,
}

impl SimulatedClock {
    /// The driver uid of its one device.
    pub const DRIVER_UID: u32 = 1;
    /// Where its host clock begins.
    pub const START_NS: u64 = 1_000_000_000;

    /// A 64-bit counter that keeps to its nominal rate, and takes 1 µs to sample.
    pub fn new(frequency_hz: f64) -> Self {
        Self {
            host_ns: Arc::new(AtomicU64::new(Self::START_NS)),
            frequency_hz,
            drift_ppm: 0.0,
            first_tick: 1_000,
            valid_bits: 64,
            query_time: Duration::from_micros(1),
        }
    }

    /// The counter runs fast by this many parts in a million, or slow if it is negative.
    #[must_use]
    pub fn drifting(self, drift_ppm: f64) -> Self {
        Self { drift_ppm, ..self }
    }

    /// The counter reads `first_tick` at [`START_NS`](Self::START_NS).
    #[must_use]
    pub fn starting_at(self, first_tick: u64) -> Self {
        Self { first_tick, ..self }
    }

    /// The counter wraps at two to the power of `valid_bits`.
    #[must_use]
    pub fn wrapping_at(self, valid_bits: u8) -> Self {
        Self { valid_bits, ..self }
    }

    /// Each sample takes this long, with the counter read in the middle.
    #[must_use]
    pub fn sampled_in(self, query_time: Duration) -> Self {
        Self { query_time, ..self }
    }

    /// Lets time pass.
    pub fn advance(&self, time: Duration) {
        self.host_ns.fetch_add(time.as_nanos() as u64, Ordering::Relaxed);
    }

    /// What the counter reads now.
    pub fn ticks(&self) -> u64 {
        self.ticks_at(self.now_ns())
    }

    /// What the counter reads at a host time.
    pub fn ticks_at(&self, host_ns: u64) -> u64 {
        let elapsed_ns = host_ns.wrapping_sub(Self::START_NS) as i64 as f64;
        let ticks = elapsed_ns * self.frequency_hz / 1e9 * (1.0 + self.drift_ppm / 1e6);
        let mask = u64::MAX >> (64 - self.valid_bits.clamp(1, 64));
        self.first_tick.wrapping_add_signed(ticks.floor() as i64) & mask
    }

    /// Simulates a command that is submitted 1 µs from now, starts 1 µs later and runs for
    /// `duration`. Time moves to its end.
    pub fn run(&self, duration: Duration) -> Run {
        let (begin_ns, queued) = (self.now_ns(), self.ticks());
        let step = Duration::from_micros(1);
        let [submitted, started, ended] = [step, step, duration].map(|time| {
            self.advance(time);
            self.ticks()
        });
        Run::from(Ticks { queued, submitted, started, ended })
            .enqueued(begin_ns, begin_ns + step.as_nanos() as u64)
            .seen_done(self.now_ns())
    }

    /// A profiler on this host clock.
    pub fn profiler(&self) -> Profiler {
        Profiler::with_options(ProfilerOptions::on(self.clone()))
    }

    /// The counter, as a profiler's device has it.
    pub fn device_clock(&self) -> DeviceClock {
        DeviceClock::sampled(&self.device())
    }

    /// Options for a profile that samples this counter, and starts no thread.
    pub fn profiling_options(&self) -> ProfilingOptions {
        let session = Session::new().with_clock(Box::new(self.clone()));
        ProfilingOptions { session, draining: Draining::Manual, ..ProfilingOptions::default() }
    }

    fn device(&self) -> SampledDevice {
        SampledDevice {
            driver_uid: Self::DRIVER_UID,
            name: "simulated device".into(),
            frequency_hz: Some(self.frequency_hz),
            method: "a simulation".into(),
            valid_bits: Some(self.valid_bits),
            ..SampledDevice::default()
        }
    }
}

impl Host for SimulatedClock {
    fn now_ns(&self) -> u64 {
        self.host_ns.load(Ordering::Relaxed)
    }

    fn thread_id(&self) -> u32 {
        1
    }

    fn process(&self) -> Process {
        Process { pid: 1, name: "simulation".into(), ..Process::default() }
    }

    fn info(&self) -> Option<HostInfo> {
        Some(HostInfo { host_ns: self.now_ns(), ..HostInfo::default() })
    }
}

impl ClockSource for SimulatedClock {
    fn devices(&mut self) -> Result<Vec<SampledDevice>> {
        Ok(vec![self.device()])
    }

    fn sample(&mut self, driver_uid: u32) -> Result<ClockSample> {
        if driver_uid != Self::DRIVER_UID {
            return Err(Error::invalid_argument(format!("no device has driver uid {driver_uid}")));
        }
        let before_ns = self.now_ns();
        self.advance(self.query_time / 2);
        let ticks = self.ticks();
        self.advance(self.query_time / 2);
        Ok(self.sample_since(before_ns, ticks))
    }
}
