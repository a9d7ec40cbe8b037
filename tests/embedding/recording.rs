//! What is recorded is what the profile holds.

use std::collections::BTreeSet;
use std::thread;
use std::time::Duration;

use gpuscope::Profiler;
use gpuscope::analysis::Profile;
use gpuscope::embed::{DeviceClock, Grid, ProfilerOptions, Run};
use gpuscope::mock::SimulatedClock;
use gpuscope::profile::{CommandKind, MemoryAction, Outcome, SpanKind, Work};
use gpuscope::sinks::MemorySink;
use proptest::prelude::*;

use crate::common;
use crate::runtime::{Runtime, report};

#[test]
fn each_kind_of_record_arrives_whole() {
    let runtime = Runtime::new();
    let (step, wait) = (runtime.profiler.label("step"), runtime.profiler.label("finish"));
    let tile = runtime.device.sub_device(1, DeviceClock::host()).out_of_order_queue("copies");
    let memory = runtime.profile(|_| {
        let _range = step.enter();
        runtime.device.allocated(0xa000, 4096);
        let run = Run { launch: 3, ..runtime.clock.run(Duration::from_micros(7)).with_id(42) };
        runtime.queue.dispatch(&runtime.kernel, Grid { global: [8, 4, 2], local: [4, 2, 1] }, run);
        tile.transfer(CommandKind::CopyDeviceToHost, 4096, Run::untimed(Outcome::Failed));
        wait.record(SpanKind::Wait, runtime.profiler.now_ns() - 500, runtime.profiler.now_ns());
        runtime.device.freed(0xa000, 4096);
    });
    common::snapshot(
        "embedding-records",
        &serde_json::to_string_pretty(&memory.records()).unwrap(),
    );
}

#[test]
fn threads_that_come_and_go_lose_nothing() {
    let profiler =
        Profiler::with_options(ProfilerOptions { ring_records: 2048, ..Default::default() });
    let queue = profiler.device("gpu", DeviceClock::nanoseconds()).queue("shared");
    let memory = MemorySink::new();
    let profiling = profiler.start(memory.clone()).unwrap();
    thread::scope(|scope| {
        for index in 0..8 {
            let (profiler, queue) = (&profiler, &queue);
            scope.spawn(move || {
                let kernel = profiler.program("jit").kernel(&format!("k{index}")).unwrap();
                for launch in 1..=2000 {
                    queue.dispatch(&kernel, Grid::default(), Run::ticks(launch, launch + index));
                }
            });
        }
    });
    profiling.stop().unwrap();

    let report = report(&memory);
    assert!(report.complete);
    let mut rows: Vec<_> =
        report.commands.iter().map(|row| (row.name.clone(), row.total_ns)).collect();
    rows.sort();
    assert_eq!(rows, (0..8).map(|index| (format!("k{index}"), 2000 * index)).collect::<Vec<_>>());
    let commands = memory.records().commands;
    assert!(commands.iter().map(|it| it.id).collect::<BTreeSet<_>>().into_iter().eq(1..=16_000));
    assert_eq!(commands.iter().map(|it| it.thread).collect::<BTreeSet<_>>().len(), 8);
}

#[test]
fn a_thread_can_record_as_it_exits() {
    struct LastWords(std::sync::Arc<Runtime>);
    impl Drop for LastWords {
        fn drop(&mut self) {
            self.0.launch(1);
        }
    }
    thread_local!(static EARLY: std::cell::OnceCell<LastWords> = const { std::cell::OnceCell::new() });
    thread_local!(static LATE: std::cell::OnceCell<LastWords> = const { std::cell::OnceCell::new() });

    let runtime = std::sync::Arc::new(Runtime::new());
    let memory = runtime.profile(|_| {
        let runtime = runtime.clone();
        // One of the two is dropped after the thread's ring, whatever the order.
        let work = move || {
            EARLY.with(|cell| drop(cell.set(LastWords(runtime.clone()))));
            runtime.launch(1);
            LATE.with(|cell| drop(cell.set(LastWords(runtime.clone()))));
        };
        thread::spawn(work).join().unwrap();
    });
    assert_eq!(memory.records().commands.len(), 3);
}

#[test]
fn a_command_with_no_witness_gets_the_time_of_its_drain() {
    let runtime = Runtime::new();
    let mut drained_ns = 0;
    let memory = runtime.profile(|profiling| {
        for run in
            [Run::ticks(1, 2), Run::ticks(1, 2).seen_done(77), Run::untimed(Outcome::Unfinished)]
        {
            runtime.queue.dispatch(&runtime.kernel, Grid::default(), run);
        }
        runtime.clock.advance(Duration::from_millis(3));
        drained_ns = runtime.profiler.now_ns();
        profiling.flush().unwrap();
    });
    let seen: Vec<_> = memory.records().commands.iter().map(|it| it.host.seen_done_ns).collect();
    assert_eq!(seen, [drained_ns, 77, 0]);
}

#[test]
fn a_runtimes_own_clock_readings_place_its_commands() {
    let clock = SimulatedClock::new(19.2e6).drifting(-35.0);
    let runtime = Runtime::on(clock.clone(), 64);
    let device = runtime.profiler.device("own clock", DeviceClock::unknown_rate());
    let queue = device.queue("main");
    let mut true_end = 0;
    let memory = runtime.profile(|_| {
        device.sample_clock(|| clock.ticks());
        device.sample_clock(|| 0);
        let ticks = clock.run(Duration::from_millis(50)).ticks;
        true_end = runtime.profiler.now_ns();
        queue.dispatch(&runtime.kernel, Grid::default(), ticks.into());
        clock.advance(Duration::from_millis(50));
        device.sample_clock(|| clock.ticks());
    });
    let mut ends = Vec::new();
    let keep_end = |timed: gpuscope::analysis::TimedCommand| {
        ends.extend(timed.placement.ended);
        Ok(())
    };
    Profile::read(memory).unwrap().for_each_command(keep_end).unwrap();
    assert!(ends[0].contains(true_end) && ends[0].error_ns < 5_000, "{ends:?} {true_end}");
}

#[test]
fn another_profilers_kernel_is_not_taken_for_one_of_ours() {
    let (runtime, other) = (Runtime::new(), Runtime::new());
    let memory = runtime
        .profile(|_| runtime.queue.dispatch(&other.kernel, Grid::default(), Run::ticks(1, 2)));
    assert_eq!(memory.records().commands[0].work, Work::default());
}

proptest! {
    #![proptest_config(common::seeded(48))]

    #[test]
    fn every_record_is_kept_in_order_or_counted(
        ring_records in 0usize..40,
        bursts in prop::collection::vec(0u64..80, 1..8),
    ) {
        let runtime = Runtime::on(SimulatedClock::new(1e9), ring_records);
        let (mut expected, mut total) = (Vec::new(), 0);
        let memory = runtime.profile(|profiling| {
            for &burst in &bursts {
                (total..total + burst).for_each(|id| runtime.device.allocated(id, 1));
                expected.extend((total..total + burst).take(ring_records.next_power_of_two()));
                total += burst;
                profiling.flush().unwrap();
            }
        });
        let kept = memory.records().memory;
        prop_assert!(kept.iter().all(|event| event.action == MemoryAction::Allocate));
        prop_assert_eq!(kept.iter().map(|event| event.allocation).collect::<Vec<_>>(), &expected[..]);
        let report = report(&memory);
        prop_assert_eq!(report.dropped, total - expected.len() as u64);
        prop_assert_eq!(report.complete, report.dropped == 0);
    }
}
