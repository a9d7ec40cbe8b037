//! `dispatch COUNT` records that many dispatches in `work`, for callgrind to count. No other thread
//! runs, and all must arrive.

use std::hint::black_box;

use gpuscope::embed::{DeviceClock, Draining, Grid, ProfilingOptions, Queue, Run};
use gpuscope::profile::Ticks;
use gpuscope::sinks::MemorySink;
use gpuscope::{Kernel, Profiler, Result};

#[unsafe(no_mangle)]
#[inline(never)]
fn work(queue: &Queue, kernel: &Kernel, count: u64) {
    for n in 1..count + 1 {
        let ticks = Ticks { queued: n, submitted: n + 1, started: n + 2, ended: n + 3 };
        let run = Run::from(ticks).enqueued(n + 4, n + 5).seen_done(n + 6).with_id(n);
        // The handles are read afresh each time, as they are in a runtime's submission path.
        black_box(queue).dispatch(black_box(kernel), Grid::linear(1024 + n % 16, 64), run);
    }
}

fn main() -> Result<()> {
    let count = std::env::args().nth(1).and_then(|count| count.parse().ok()).expect("a count");
    let profiler = Profiler::new();
    let queue = profiler.device("gpu", DeviceClock::nanoseconds()).queue("main");
    let kernel = profiler.program("blas").kernel("saxpy")?;
    let sink = MemorySink::default();
    let options = ProfilingOptions { draining: Draining::Manual, ..Default::default() };
    let profiling = profiler.start_with(options, sink.clone())?;
    profiler.attach_thread();
    work(&queue, &kernel, count);
    profiling.stop()?;
    assert_eq!(sink.records().commands.len() as u64, count);
    Ok(())
}
