//! The tee, the callback, the live statistics and the async bridge.

use std::sync::mpsc;
use std::time::Duration;

use gpuscope::embed::{DeviceClock, Grid, Run};
use gpuscope::mock::{MockProfileSink, SimulatedClock};
use gpuscope::profile::{Chunk, Command, CommandKind, Ending, Outcome, SessionInfo};
use gpuscope::sinks::*;
use gpuscope::{Error, ErrorKind, ProfileSink, Result};

use crate::runtime::{Runtime, report};

/// Passes a profile on to `memory`, but refuses the first `failures` chunks of commands.
fn flaky(memory: &MemorySink, mut failures: usize) -> MockProfileSink {
    let (mut sink, [mut begun, mut written, mut ended]) =
        (MockProfileSink::new(), [(); 3].map(|()| memory.clone()));
    sink.expect_begin().times(1).returning(move |info| begun.begin(info));
    sink.expect_flush().returning(|| Ok(()));
    sink.expect_write().returning(move |chunk| match (chunk, failures) {
        (Chunk::Commands(_), 1..) => {
            failures -= 1;
            Err(Error::data_loss("the disk is full"))
        }
        _ => written.write(chunk),
    });
    sink.expect_end().times(1).returning(move |ending| ended.end(ending));
    sink
}

#[test]
fn a_tee_gives_each_record_once_to_each_sink_though_one_stumbles() {
    let (runtime, steady, unsteady) = (Runtime::new(), MemorySink::new(), MemorySink::new());
    let profiling = runtime.start(Tee::new().and(flaky(&unsteady, 3)).and(steady.clone()));
    runtime.launch(1);
    assert_eq!(profiling.flush(), Err(Error::data_loss("the disk is full")));
    runtime.launch(2);
    profiling.stop().unwrap();
    assert_eq!((unsteady.records(), steady.records().commands.len()), (steady.records(), 2));
}

#[test]
fn a_dead_branch_costs_the_others_nothing() {
    let (runtime, steady, dead) = (Runtime::new(), MemorySink::new(), MemorySink::new());
    let profiling = runtime.start(Tee::new().and(flaky(&dead, usize::MAX)).and(steady.clone()));
    runtime.launch(1);
    assert_eq!(profiling.stop(), Err(Error::data_loss("the disk is full")));
    assert!(report(&steady).complete && report(&steady).commands[0].calls == 1);
    assert!(!report(&dead).complete);
}

#[test]
fn a_tee_that_cannot_begin_ends_what_it_began() {
    let (begun, mut refusing) = (MemorySink::new(), MockProfileSink::new());
    refusing.expect_begin().returning(|_| Err(Error::unavailable("no")));
    let mut tee = Tee::new().and(begun.clone()).and(refusing).and(MockProfileSink::new());
    assert_eq!(tee.begin(&SessionInfo::default()), Err(Error::unavailable("no")));
    assert_eq!(begun.ending().unwrap().error, Some(Error::unavailable("no")));
}

#[test]
fn the_callbacks_four_times_hold_the_truth_under_drift_and_wraps() {
    let clock = SimulatedClock::new(19.2e6).drifting(80.0).wrapping_at(24);
    let (runtime, (sender, calls)) = (Runtime::on(clock, 64), mpsc::channel());
    let profiling = runtime.start(on_command(move |command| {
        let (times, program) = (command.times, command.program.unwrap().name.clone());
        let times = [times.queued, times.submitted, times.started, times.ended];
        sender
            .send(([command.queue.name.clone(), command.name.into(), program], command.id, times))
            .unwrap();
    }));
    for id in 1..=100 {
        let queued_ns = runtime.profiler.now_ns();
        runtime.launch(30_000);
        profiling.flush().unwrap();
        let (names, called_id, times) = calls.try_recv().unwrap();
        assert_eq!((names, called_id), (["compute", "saxpy", "blas"].map(String::from), id));
        for (time, delay_ns) in times.into_iter().zip([0, 1_000, 2_000, 30_002_000]) {
            let time = time.unwrap();
            assert!(time.contains(queued_ns + delay_ns) && time.error_ns < 2_000, "{id}: {time:?}");
        }
    }
}

#[test]
fn the_callback_waits_for_a_rate_and_passes_over_unfinished_commands() {
    let (runtime, (sender, calls)) = (Runtime::new(), mpsc::channel());
    let device = runtime.profiler.device("unknown rate", DeviceClock::unknown_rate());
    let queue = device.queue("copies");
    let profiling = runtime.start(on_command(move |command| {
        sender.send((command.name.to_owned(), command.phases.execute_ns)).unwrap()
    }));
    device.sample_clock(|| runtime.clock.ticks());
    queue.transfer(CommandKind::FillBuffer, 8, runtime.clock.run(Duration::from_millis(40)));
    runtime.queue.dispatch(&runtime.kernel, Grid::default(), Run::untimed(Outcome::Failed));
    runtime.queue.dispatch(&runtime.kernel, Grid::default(), Run::untimed(Outcome::Unfinished));
    profiling.flush().unwrap();
    assert_eq!(calls.try_iter().collect::<Vec<_>>(), [("saxpy".into(), None)]);
    device.sample_clock(|| runtime.clock.ticks());
    profiling.stop().unwrap();
    assert_eq!(calls.try_iter().collect::<Vec<_>>(), [("fill buffer".into(), Some(40_000_000))]);
}

#[test]
fn live_statistics_equal_the_report_of_the_stored_profile() {
    let runtime = Runtime::on(SimulatedClock::new(100e6).drifting(20.0), 64);
    let (live, memory) = (LiveStatistics::new(), MemorySink::new());
    let profiling = runtime.start(Tee::new().and(live.clone()).and(memory.clone()));
    for round in 1..=3 {
        (0..20).for_each(|micros| runtime.launch(round * micros));
        runtime.queue.transfer(
            CommandKind::CopyPeer,
            4096,
            runtime.clock.run(Duration::from_micros(2)),
        );
        profiling.flush().unwrap();
        assert_eq!(live.report().commands[0].calls, 20 * round);
    }
    (0..100).for_each(|_| runtime.launch(1));
    profiling.stop().unwrap();
    let table = |mut report: gpuscope::analysis::Report| {
        report.commands.iter_mut().for_each(|row| row.slowest_at_ns = None);
        serde_json::json!([report.commands, report.notices, report.untimed])
    };
    assert_eq!(table(live.report()), table(report(&memory)));
    assert_eq!((live.report().complete, live.report().dropped), (false, 36));

    runtime.start(live.clone()).stop().unwrap();
    assert!(live.report().commands.is_empty() && live.report().complete);
}

/// Awaits before each call to a synchronous sink.
struct Awaiting<S>(S);

#[async_trait]
impl<S: ProfileSink> AsyncProfileSink for Awaiting<S> {
    async fn begin(&mut self, info: &SessionInfo) -> Result<()> {
        self.0.begin(info)
    }

    async fn write(&mut self, chunk: Chunk<'_>) -> Result<()> {
        tokio::task::yield_now().await;
        self.0.write(chunk)
    }

    async fn end(&mut self, ending: &Ending) -> Result<()> {
        self.0.end(ending)
    }
}

#[tokio::test]
async fn a_small_queue_slows_the_drain_and_loses_nothing() {
    let (direct, bridged) = (MemorySink::new(), MemorySink::new());
    let (bridge, delivery) = AsyncBridge::new(Awaiting(bridged.clone()), 2);
    let sink = Tee::new().and(bridge.waiting_at_most(Duration::from_secs(60))).and(direct.clone());
    let work = tokio::task::spawn_blocking(|| {
        let runtime = Runtime::new();
        let profiling = runtime.start(sink);
        for micros in 0..200 {
            runtime.launch(micros);
            profiling.flush()?;
        }
        profiling.stop()
    });
    tokio::spawn(delivery).await.unwrap().unwrap();
    work.await.unwrap().unwrap();
    assert_eq!((bridged.records(), direct.records().commands.len()), (direct.records(), 200));
    assert_eq!(bridged.ending(), Some(Ending::default()));
}

#[tokio::test]
async fn a_stalled_executor_cannot_hang_the_profile_and_the_loss_is_counted() {
    let memory = MemorySink::new();
    let (bridge, delivery) = AsyncBridge::new(Awaiting(memory.clone()), 10);
    let mut bridge = bridge.waiting_at_most(Duration::from_millis(5));
    bridge.begin(&SessionInfo::default()).unwrap();
    (0..5000).for_each(|_| bridge.write(Chunk::Commands(&[Command::default()])).unwrap());
    bridge.end(&Ending::default()).unwrap();
    delivery.await.unwrap();
    assert_eq!((memory.records().commands.len(), report(&memory).dropped), (10, 4990));
}

#[tokio::test]
async fn an_async_sinks_error_reaches_both_ends() {
    let (runtime, memory) = (Runtime::new(), MemorySink::new());
    let (bridge, delivery) = AsyncBridge::new(Awaiting(flaky(&memory, 1)), 100);
    let profiling = runtime.start(bridge);
    runtime.launch(1);
    profiling.flush().unwrap();
    let error = Error::data_loss("the disk is full");
    assert_eq!(delivery.await.err(), Some(error.clone()));
    assert_eq!(profiling.stop(), Err(error.clone()));
    assert_eq!(memory.ending().unwrap().error, Some(error));
}

#[tokio::test]
async fn dropping_either_end_of_the_bridge_is_an_error_at_the_other() {
    let (mut bridge, delivery) = AsyncBridge::new(Awaiting(MockProfileSink::new()), 1);
    drop(delivery);
    assert_eq!(
        bridge.begin(&SessionInfo::default()).unwrap_err().kind(),
        ErrorKind::FailedPrecondition
    );
    let (bridge, delivery) = AsyncBridge::new(Awaiting(MockProfileSink::new()), 1);
    drop(bridge);
    assert_eq!(delivery.await.err().unwrap().kind(), ErrorKind::FailedPrecondition);
}
