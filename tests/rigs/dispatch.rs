//! `dispatch KIND COUNT` records that many commands in a function `work_KIND`, for callgrind to count.
//! No other thread runs, and all must arrive.

use std::hint::black_box;

use gpuscope::embed::{DeviceClock, Draining, Grid, ProfilingOptions, Queue, Run, Zone};
use gpuscope::profile::Ticks;
use gpuscope::sinks::MemorySink;
use gpuscope::{Kernel, Profiler, Result};

// The handles are read afresh each time, as they are in a runtime's submission path.

#[unsafe(no_mangle)]
#[inline(never)]
fn work_dispatch(queue: &Queue, kernel: &Kernel, count: u64) {
    for n in 1..count + 1 {
        let ticks = Ticks { queued: n, submitted: n + 1, started: n + 2, ended: n + 3 };
        let run = Run::from(ticks).enqueued(n + 4, n + 5).seen_done(n + 6).with_id(n);
        black_box(queue).dispatch(black_box(kernel), Grid::linear(1024 + n % 16, 64), run);
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
fn work_late(queue: &Queue, kernel: &Kernel, zone: &Zone, count: u64) {
    let ticket = queue.ticket();
    for n in 1..count + 1 {
        let run = Run::ticks(n, n + 1).with_ticket(*black_box(&ticket)).inside(black_box(zone));
        black_box(queue).dispatch(black_box(kernel), Grid::linear(1024 + n % 16, 64), run);
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
fn work_zone(queue: &Queue, zone: &Zone, count: u64) {
    for n in 1..count + 1 {
        black_box(queue).zone(black_box(zone), Run::ticks(n, n + 1));
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
fn work_ticket(queue: &Queue, zone: &Zone, count: u64) {
    for n in 1..count + 1 {
        let ticket = black_box(queue).ticket();
        black_box(queue).zone(black_box(zone), Run::ticks(n, n + 1).with_ticket(ticket));
    }
}

fn main() -> Result<()> {
    let kind = std::env::args().nth(1).expect("a kind");
    let count = std::env::args().nth(2).and_then(|count| count.parse().ok()).expect("a count");
    let profiler = Profiler::new();
    let queue = profiler.device("gpu", DeviceClock::nanoseconds()).queue("main");
    let kernel = profiler.program("blas").kernel("saxpy")?;
    let zone = profiler.zone("pass");
    let sink = MemorySink::default();
    let options = ProfilingOptions { draining: Draining::Manual, ..Default::default() };
    let profiling = profiler.start_with(options, sink.clone())?;
    profiler.attach_thread();
    match &*kind {
        "dispatch" => work_dispatch(&queue, &kernel, count),
        "late" => work_late(&queue, &kernel, &zone, count),
        "zone" => work_zone(&queue, &zone, count),
        "ticket" => work_ticket(&queue, &zone, count),
        _ => panic!("{kind} is no kind"),
    }
    profiling.stop()?;
    assert_eq!(sink.records().commands.len() as u64, count);
    Ok(())
}
