//! A session with more than one source of activity, and of clocks.

use gpuscope::analysis::{Profile, Report};
use gpuscope::clock::{ClockSample, SampledDevice};
use gpuscope::embed::{DeviceClock, Draining, Grid, ProfilingOptions, Run};
use gpuscope::mock::{MockActivitySource, MockClockSource};
use gpuscope::profile::*;
use gpuscope::{Error, Profiler};

/// A driver of one device, whose counter always reads `ticks`.
fn driver(driver_uid: u32, method: &str, ticks: u64) -> (Box<MockClockSource>, DeviceClock) {
    let device = SampledDevice { driver_uid, method: method.into(), ..SampledDevice::default() };
    let clock = DeviceClock::sampled(&device);
    let mut source = MockClockSource::new();
    source.expect_devices().return_const(Ok(vec![device]));
    source.expect_sample().return_const(Ok(ClockSample {
        device_ticks: ticks,
        cpu_ns: 1,
        system_ticks: 1,
        system_frequency: 1,
        ..ClockSample::default()
    }));
    (Box::new(source), clock)
}

fn manual(session: Session) -> ProfilingOptions {
    ProfilingOptions { session, draining: Draining::Manual, ..ProfilingOptions::default() }
}

/// The counter's value in the first sample of each clock.
fn first_ticks(sink: &MemorySink, clocks: usize) -> Vec<u64> {
    sink.records().clocks[..clocks].iter().map(|reading| reading.sample.device_ticks).collect()
}

#[test]
fn two_runtimes_that_use_the_same_ids_stay_apart() {
    let runtimes = [Profiler::new(), Profiler::new()];
    let sink = MemorySink::new();
    let session = Session::new().with_activity(runtimes[1].source());
    let profiling = runtimes[0].start_with(manual(session), sink.clone()).unwrap();
    for (runtime, (name, ticks)) in runtimes.iter().zip([("blur", 10), ("sharpen", 30)]) {
        let queue = runtime.device(name, DeviceClock::nanoseconds()).queue("main");
        let kernel = runtime.program(name).kernel(name).unwrap();
        queue.dispatch(&kernel, Grid::linear(1, 1), Run::ticks(100, 100 + ticks));
    }
    profiling.stop().unwrap();

    assert_eq!(sink.records().commands[0].queue, QueueId(1));
    let profile = Profile::read(sink).unwrap();
    let report = Report::of(&profile, &Default::default()).unwrap();
    let rows: Vec<_> = report.commands.iter().map(|row| (&*row.name, row.total_ns)).collect();
    assert_eq!((rows, profile.catalog.devices.len()), (vec![("sharpen", 30), ("blur", 10)], 2));
}

#[test]
fn each_clock_is_sampled_from_the_source_that_lists_it() {
    let drivers = [driver(1, "ioctl", 11), driver(2, "ioctl", 22), driver(2, "register", 33)];
    let profiler = Profiler::new();
    let mut session = Session::new();
    let mut devices = Vec::new();
    for (source, clock) in drivers {
        session = session.with_clock(source);
        devices.push(profiler.device("gpu", clock));
    }
    let sink = MemorySink::new();
    profiler.start_with(manual(session), sink.clone()).unwrap().stop().unwrap();
    assert_eq!(first_ticks(&sink, 3), [11, 22, 33]);
}

#[test]
fn clocks_that_cannot_be_told_apart_are_refused_unless_they_come_with_their_activity() {
    let runtimes = [Profiler::new(), Profiler::new()];
    let _devices = runtimes.each_ref().map(|runtime| runtime.device("gpu", driver(0, "", 1).1));
    let info = SessionInfo { families: Families::DISPATCH_EVENTS, ..SessionInfo::default() };

    let session = Session::new().with_clock(driver(0, "", 11).0).with_clock(driver(0, "", 22).0);
    let error = runtimes[0].start_with(manual(session), MemorySink::new()).err().unwrap();
    assert_eq!(error.to_string(), "several clock sources have a device with driver uid 0");

    let mut session = Session::new()
        .with_activity_on(runtimes[0].source(), driver(0, "", 11).0)
        .with_activity_on(runtimes[1].source(), driver(0, "", 22).0);
    let sink = MemorySink::new();
    session.begin(&info, sink.clone()).unwrap();
    assert_eq!(first_ticks(&sink, 2), [11, 22]);
}

#[test]
fn a_clock_is_never_sampled_from_another_drivers_device_of_the_same_uid() {
    let runtimes = [Profiler::new(), Profiler::new()];
    let _device = runtimes[0].device("gpu", driver(7, "mine", 1).1);
    let session = Session::new().with_activity_on(runtimes[1].source(), driver(7, "theirs", 2).0);
    let error = runtimes[0].start_with(manual(session), MemorySink::new()).err().unwrap();
    assert_eq!(error.to_string(), "the session has no clock source for driver uid 7");
}

fn idle_source() -> Box<MockActivitySource> {
    let mut source = MockActivitySource::new();
    source.expect_families().return_const(Families::QUEUE_EVENTS);
    source.expect_describe().returning(|_| Ok(()));
    Box::new(source)
}

#[test]
fn a_source_that_does_not_start_stops_those_before_it() {
    let mut first = idle_source();
    first.expect_start().once().return_const(Ok(()));
    first.expect_stop().once().returning(|_| Ok(()));
    let mut second = idle_source();
    second.expect_start().once().return_const(Err(Error::unavailable("busy")));

    let mut session = Session::new().with_activity(first).with_activity(second);
    let info = SessionInfo { families: Families::QUEUE_EVENTS, ..SessionInfo::default() };
    assert_eq!(session.begin(&info, MemorySink::new()).unwrap_err().to_string(), "busy");
}

#[test]
fn a_source_that_fails_holds_up_no_other() {
    let mut failing = idle_source();
    failing.expect_start().return_const(Ok(()));
    failing.expect_collect().returning(|_| Err(Error::unavailable("lost")));
    failing.expect_stop().once().returning(|_| Ok(()));
    let runtime = Profiler::new();
    let mut session = Session::new().with_activity(failing).with_activity(runtime.source());
    let sink = MemorySink::new();
    let info = SessionInfo { families: Families::QUEUE_EVENTS, ..SessionInfo::default() };
    session.begin(&info, sink.clone()).unwrap();

    runtime.label("load").record(SpanKind::Range, 1, 2);
    assert_eq!(session.flush().unwrap_err().to_string(), "lost");
    assert_eq!(sink.records().spans.len(), 1);
}
