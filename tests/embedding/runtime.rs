//! A small runtime on a simulated clock.

use std::time::Duration;

use gpuscope::analysis::{Profile, Report};
use gpuscope::embed::{Device, Grid, ProfilerOptions, Profiling, Queue};
use gpuscope::mock::SimulatedClock;
use gpuscope::sinks::MemorySink;
use gpuscope::{Kernel, ProfileSink, Profiler};

pub struct Runtime {
    pub clock: SimulatedClock,
    pub profiler: Profiler,
    pub device: Device,
    pub queue: Queue,
    pub kernel: Kernel,
}

impl Runtime {
    pub fn new() -> Self {
        Self::on(SimulatedClock::new(1e9), 1 << 10)
    }

    pub fn on(clock: SimulatedClock, ring_records: usize) -> Self {
        let options = ProfilerOptions { ring_records, ..ProfilerOptions::on(clock.clone()) };
        let profiler = Profiler::with_options(options);
        let device = profiler.device("gpu", clock.device_clock());
        let kernel = profiler.program("blas").kernel("saxpy").unwrap();
        Self { queue: device.queue("compute"), clock, profiler, device, kernel }
    }

    /// Begins a profile that only `flush` and `stop` drain.
    pub fn start(&self, sink: impl ProfileSink + 'static) -> Profiling {
        self.profiler.start_with(self.clock.profiling_options(), sink).unwrap()
    }

    pub fn launch(&self, micros: u64) {
        let run = self.clock.run(Duration::from_micros(micros));
        self.queue.dispatch(&self.kernel, Grid::linear(1024, 64), run);
    }

    /// The profile of whatever `work` does.
    pub fn profile(&self, work: impl FnOnce(&Profiling)) -> MemorySink {
        let memory = MemorySink::new();
        let profiling = self.start(memory.clone());
        work(&profiling);
        profiling.stop().unwrap();
        memory
    }
}

pub fn report(memory: &MemorySink) -> Report {
    Report::of(&Profile::read(memory.clone()).unwrap(), &Default::default()).unwrap()
}

/// Waits for what another thread is about to do.
#[track_caller]
pub fn eventually(is_done: impl Fn() -> bool) {
    let start = std::time::Instant::now();
    while !is_done() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(1));
    }
}
