//! The order of the driver's calls, and what it does after each failure.

use std::sync::{Arc, Mutex};

use gpuscope::backends::unavailable::Unavailable;
use gpuscope::clock::{ClockSample, MockClockSource};
use gpuscope::profile::*;
use gpuscope::{Error, ErrorKind};
use mockall::Sequence;

const UID: u32 = 4242;

fn info(families: Families) -> SessionInfo {
    SessionInfo { families, ..SessionInfo::default() }
}

fn sample() -> ClockSample {
    ClockSample {
        device_ticks: 5,
        cpu_ns: 110,
        system_ticks: 7,
        system_frequency: 1_000_000_000,
        host_before_ns: 100,
        host_after_ns: 120,
    }
}

fn definitions() -> Vec<Definition> {
    let kernel = |id, name: &str| KernelInfo {
        id: KernelId(id),
        name: name.into(),
        vgprs: Some(8),
        ..KernelInfo::default()
    };
    vec![
        Definition::Device(DeviceInfo {
            id: DeviceId(1),
            name: "Big GPU".into(),
            ..DeviceInfo::default()
        }),
        Definition::Clock(Clock { id: ClockId(1), driver_uid: Some(UID), ..Clock::default() }),
        Definition::Queue(QueueInfo {
            id: QueueId(1),
            device: DeviceId(1),
            ..QueueInfo::default()
        }),
        Definition::Kernel(kernel(1, "gemm")),
        Definition::Kernel(kernel(2, "relu")),
    ]
}

/// A launch of kernel 1 for an odd id, and of kernel 2 for an even one.
fn launch(id: u64) -> Command {
    let work = Work::kernel(KernelId(2 - id as u32 % 2), [1, 0, 0], [0; 3]);
    Command {
        id,
        queue: QueueId(1),
        work,
        ticks: Ticks { started: 1, ended: 2, ..Ticks::default() },
        ..Command::default()
    }
}

fn described_source() -> MockActivitySource {
    let mut source = MockActivitySource::new();
    source.expect_families().return_const(Families::TIMELINE);
    source.expect_describe().returning(|batch| {
        batch.definitions.extend(definitions());
        Ok(())
    });
    source
}

/// Gives one more launch at each collection.
fn launching_source() -> MockActivitySource {
    let (mut source, mut id) = (described_source(), 0);
    source.expect_start().returning(|_| Ok(()));
    source.expect_collect().returning(move |batch| {
        id += 1;
        batch.commands.push(launch(id));
        Ok(())
    });
    source.expect_stop().times(1..).returning(|_| Ok(()));
    source
}

fn working_clock() -> MockClockSource {
    let mut clock = MockClockSource::new();
    clock.expect_sample().returning(|_| Ok(sample()));
    clock
}

fn session(source: MockActivitySource, clock: impl gpuscope::ClockSource + 'static) -> Session {
    Session::new().with_activity(Box::new(source)).with_clock(Box::new(clock))
}

fn failure() -> Error {
    Error::internal("planted")
}

/// A sink that takes everything, and must be ended once, with an error of this kind.
fn sink_ending_with(kind: ErrorKind) -> MockProfileSink {
    let mut sink = MockProfileSink::new();
    sink.expect_begin().times(1).returning(|_| Ok(()));
    sink.expect_write().returning(|_| Ok(()));
    sink.expect_end()
        .times(1)
        .withf(move |ending| ending.error.as_ref().map(Error::kind) == Some(kind))
        .returning(|_| Ok(()));
    sink
}

#[test]
fn begin_flush_and_end_make_their_calls_in_order() {
    let (mut source, mut clock, mut metrics) =
        (MockActivitySource::new(), MockClockSource::new(), MockMetricSource::new());
    let (mut sink, mut order) = (MockProfileSink::new(), Sequence::new());
    source.expect_families().return_const(Families::TIMELINE);
    macro_rules! then {
        (write $name:literal) => {
            sink.expect_write()
                .times(1)
                .in_sequence(&mut order)
                .withf(|chunk| chunk.name() == $name)
                .returning(|_| Ok(()))
        };
        ($mock:ident.$call:ident => $reply:expr) => {
            $mock.$call().times(1).in_sequence(&mut order).returning($reply)
        };
    }
    let value = || Ok(vec![MetricValue { series: 0, host_ns: 9, value: 1.5 }]);
    let one_launch = |batch: &mut Batch| {
        batch.commands.push(launch(1));
        Ok(())
    };

    then!(sink.expect_begin => |_| Ok(()));
    then!(source.expect_describe => |batch| { batch.definitions = definitions(); Ok(()) });
    then!(write "definitions");
    then!(clock.expect_sample => |uid| { assert_eq!(uid, UID); Ok(sample()) });
    then!(write "clocks");
    then!(metrics.expect_series => || Ok(vec![Series::default()]));
    then!(write "definitions");
    then!(source.expect_start => |_| Ok(()));

    then!(source.expect_collect => one_launch);
    then!(write "commands");
    then!(clock.expect_sample => |_| Ok(sample()));
    then!(metrics.expect_sample => value);
    then!(write "clocks");
    then!(write "metrics");
    then!(sink.expect_flush => || Ok(()));

    then!(source.expect_collect => |_| Ok(()));
    then!(source.expect_stop => one_launch);
    then!(write "commands");
    then!(clock.expect_sample => |_| Ok(sample()));
    then!(metrics.expect_sample => value);
    then!(write "clocks");
    then!(write "metrics");
    then!(sink.expect_end => |ending| { assert_eq!(ending.error, None); Ok(()) });

    let mut session = session(source, clock).with_metrics(Box::new(metrics));
    session.begin(&info(Families::DISPATCH_EVENTS | Families::DEVICE_METRICS), sink).unwrap();
    session.flush().unwrap();
    session.end().unwrap();
}

#[test]
fn host_only_families_work_with_an_unavailable_clock() {
    let (mut session, sink) = (session(launching_source(), Unavailable), MemorySink::new());
    let families = Families::QUEUE_EVENTS | Families::MEMORY_EVENTS | Families::EXECUTABLE_METADATA;
    session.begin(&info(families), sink.clone()).unwrap();
    session.flush().unwrap();
    session.end().unwrap();
    let records = sink.records();
    assert_eq!(records.clocks, []);
    assert_eq!(
        records.commands.iter().map(|command| (command.id, command.ticks)).collect::<Vec<_>>(),
        [(1, Ticks::default()), (2, Ticks::default())]
    );
}

#[test]
fn device_timed_families_are_refused_by_an_unavailable_clock() {
    for families in [Families::DISPATCH_EVENTS, Families::DEVICE_QUEUE_EVENTS] {
        let mut session = session(described_source(), Unavailable);
        let error =
            session.begin(&info(families), sink_ending_with(ErrorKind::Unimplemented)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unimplemented);
        assert!(!session.is_active());
    }
}

#[test]
fn a_zero_counter_fails_begin_and_names_the_field_and_the_uid() {
    let zeroed = [
        ("device_ticks", ClockSample { device_ticks: 0, ..sample() }),
        ("cpu_ns", ClockSample { cpu_ns: 0, ..sample() }),
        ("system_ticks", ClockSample { system_ticks: 0, ..sample() }),
        ("system_frequency", ClockSample { system_frequency: 0, ..sample() }),
    ];
    for (field, sample) in zeroed {
        let mut clock = MockClockSource::new();
        clock.expect_sample().times(1).returning(move |_| Ok(sample));
        let sink = sink_ending_with(ErrorKind::FailedPrecondition);
        let error = session(described_source(), clock)
            .begin(&info(Families::DISPATCH_EVENTS), sink)
            .unwrap_err();
        assert!(error.to_string().contains(field) && error.to_string().contains("4242"), "{error}");
    }
}

#[test]
fn a_family_that_no_source_supplies_is_refused_before_the_sink_begins() {
    let mut session = session(described_source(), working_clock());
    let error = session
        .begin(&info(Families::DISPATCH_EVENTS | Families::COUNTER_SAMPLES), MockProfileSink::new())
        .unwrap_err();
    assert_eq!(
        (error.kind(), error.to_string().as_str()),
        (ErrorKind::Unimplemented, "no source supplies COUNTER_SAMPLES")
    );
}

#[test]
fn wrong_calls_to_begin_are_refused() {
    let mut session = session(launching_source(), working_clock());
    let unknown = info(Families::from_bits_retain(1 << 20));
    assert_eq!(
        session.begin(&unknown, MockProfileSink::new()).unwrap_err().kind(),
        ErrorKind::InvalidArgument
    );
    session.begin(&info(Families::TIMELINE), MemorySink::new()).unwrap();
    let nested = session.begin(&info(Families::TIMELINE), MockProfileSink::new());
    assert_eq!(nested.unwrap_err().kind(), ErrorKind::FailedPrecondition);

    let mut filtered =
        Session::new().with_filter(Filter { kernels: vec![String::new()], ..Filter::default() });
    assert_eq!(
        filtered.begin(&info(Families::empty()), MockProfileSink::new()).unwrap_err().kind(),
        ErrorKind::InvalidArgument
    );
}

#[test]
fn with_no_family_or_no_session_nothing_is_called() {
    let mut session = Session::new().with_activity(Box::new(MockActivitySource::new()));
    session.begin(&info(Families::empty()), MockProfileSink::new()).unwrap();
    assert_eq!((session.flush(), session.end(), session.is_active()), (Ok(()), Ok(()), false));
}

#[test]
fn a_sink_that_fails_to_begin_is_not_ended() {
    let mut sink = MockProfileSink::new();
    sink.expect_begin().times(1).returning(|_| Err(failure()));
    assert_eq!(
        session(described_source(), working_clock()).begin(&info(Families::TIMELINE), sink),
        Err(failure())
    );
}

#[test]
fn a_failed_start_ends_the_sink_and_leaves_the_session_ready() {
    let (mut source, mut outcomes) = (described_source(), vec![Ok(()), Err(failure())]);
    source.expect_start().times(2).returning(move |_| outcomes.pop().unwrap());
    source.expect_collect().returning(|_| Ok(()));
    source.expect_stop().times(1).returning(|_| Ok(()));
    let mut session = session(source, working_clock());
    assert_eq!(
        session.begin(&info(Families::TIMELINE), sink_ending_with(ErrorKind::Internal)),
        Err(failure())
    );

    let sink = MemorySink::new();
    session.begin(&info(Families::TIMELINE), sink.clone()).unwrap();
    session.end().unwrap();
    assert_eq!(sink.records().definitions, definitions());
}

#[test]
fn a_failed_write_loses_and_repeats_no_record() {
    // Begin makes the first two writes; each flush then makes two more.
    for failing_write in 3..=6 {
        let (written, mut sink, mut writes) =
            (Arc::new(Mutex::new(Batch::default())), MockProfileSink::new(), 0);
        let kept = written.clone();
        sink.expect_begin().returning(|_| Ok(()));
        sink.expect_flush().returning(|| Ok(()));
        sink.expect_write().returning(move |chunk| {
            writes += 1;
            if writes == failing_write {
                return Err(failure());
            }
            kept.lock().unwrap().push(chunk);
            Ok(())
        });
        sink.expect_end().times(1).withf(|ending| ending.error.is_none()).returning(|_| Ok(()));

        let mut session = session(launching_source(), working_clock());
        session.begin(&info(Families::TIMELINE), sink).unwrap();
        assert_eq!((0..3).filter(|_| session.flush().is_err()).count(), 1);
        session.end().unwrap();
        assert_eq!(written.lock().unwrap().commands, [1, 2, 3, 4].map(launch));
    }
}

#[test]
fn what_a_source_gave_before_it_failed_is_kept() {
    let mut source = described_source();
    source.expect_start().returning(|_| Ok(()));
    source.expect_collect().returning(|batch| {
        batch.commands.push(launch(1));
        Err(failure())
    });
    source.expect_stop().times(1).returning(|_| Ok(()));
    let (mut session, sink) = (session(source, working_clock()), MemorySink::new());
    session.begin(&info(Families::TIMELINE), sink.clone()).unwrap();
    assert_eq!(session.end(), Err(failure()));
    assert_eq!(
        (sink.records().commands, sink.ending().unwrap().error),
        (vec![launch(1)], Some(failure()))
    );
}

#[test]
fn end_stops_the_source_and_closes_the_sink_after_a_failed_write() {
    let mut sink = MockProfileSink::new();
    sink.expect_begin().returning(|_| Ok(()));
    sink.expect_write()
        .times(3)
        .returning(|chunk| if chunk.name() == "commands" { Err(failure()) } else { Ok(()) });
    sink.expect_end()
        .times(1)
        .withf(|ending| ending.error == Some(failure()))
        .returning(|_| Ok(()));
    let mut session = session(launching_source(), working_clock());
    session.begin(&info(Families::TIMELINE), sink).unwrap();
    assert_eq!((session.end(), session.is_active()), (Err(failure()), false));
}

#[test]
fn dropping_a_session_ends_it() {
    let sink = MemorySink::new();
    session(launching_source(), working_clock())
        .begin(&info(Families::TIMELINE), sink.clone())
        .unwrap();
    assert_eq!(sink.ending(), Some(Ending::default()));
}

#[test]
fn a_filter_keeps_what_it_names_and_counts_the_rest() {
    let run = |kernels: &[&str], devices: &[&str]| {
        let owned = |globs: &[&str]| globs.iter().map(|&glob| glob.into()).collect();
        let filter = Filter { kernels: owned(kernels), devices: owned(devices) };
        let (mut session, sink) =
            (session(launching_source(), working_clock()).with_filter(filter), MemorySink::new());
        session.begin(&info(Families::TIMELINE), sink.clone()).unwrap();
        (0..3).for_each(|_| session.flush().unwrap());
        session.end().unwrap();
        let mut records = sink.records();
        Notice::merge(&mut records.notices);
        (records.commands.iter().map(|command| command.id).collect::<Vec<_>>(), records.notices)
    };
    let excluded = |count| vec![Notice::Excluded { count, cause: "the filter".into() }];
    assert_eq!(run(&["ge*"], &[]), (vec![1, 3], excluded(2)));
    assert_eq!(run(&["relu"], &["Big*"]), (vec![2, 4], excluded(2)));
    assert_eq!(run(&[], &["0"]), (vec![1, 2, 3, 4], vec![]));
    assert_eq!(run(&["*"], &["1"]), (vec![], excluded(4)));
}

#[test]
fn numbers_go_wherever_their_commands_go() {
    let run = |families, kernels: &[&str]| {
        let mut source = described_source();
        source.expect_start().returning(|_| Ok(()));
        source.expect_collect().returning(|_| Ok(()));
        source.expect_stop().returning(|batch| {
            let series = SeriesId(1);
            batch
                .definitions
                .push(Definition::Series(Series { id: series, ..Series::number("rays", "") }));
            let works = [
                launch(1).work,
                Work::draw(KernelId(2), 3, 1),
                Work::zone(),
                Work::transfer(CommandKind::CopyBuffer, 8),
            ];
            for (id, work) in (1..).zip(works) {
                batch.commands.push(Command { work, ..launch(id) });
                batch.counters.push(CounterSample {
                    series,
                    queue: QueueId(1),
                    command: id,
                    instance: 0,
                    value: 1.0,
                });
            }
            Ok(())
        });
        let filter =
            Filter { kernels: kernels.iter().map(|&glob| glob.into()).collect(), devices: vec![] };
        let (mut session, sink) =
            (session(source, working_clock()).with_filter(filter), MemorySink::new());
        session.begin(&info(families), sink.clone()).and_then(|()| session.end()).unwrap();
        let records = sink.records();
        let ids: Vec<_> = records.commands.iter().map(|command| command.id).collect();
        assert_eq!(Vec::from_iter(records.counters.iter().map(|it| it.command)), ids);
        ids
    };
    assert_eq!(run(Families::TIMELINE, &[]), [1, 2, 3, 4]);
    assert_eq!(run(Families::TIMELINE, &["gemm"]), [1, 3, 4]);
    assert_eq!(run(Families::DISPATCH_EVENTS, &[]), [1, 2, 3]);
    assert_eq!(run(Families::DEVICE_QUEUE_EVENTS, &[]), [3, 4]);
}

#[test]
fn kernel_resources_belong_to_executable_metadata() {
    let (mut session, sink) = (session(launching_source(), working_clock()), MemorySink::new());
    session.begin(&info(Families::DISPATCH_EVENTS), sink.clone()).unwrap();
    let bare = KernelInfo { id: KernelId(1), name: "gemm".into(), ..KernelInfo::default() };
    assert_eq!(sink.records().definitions[3], Definition::Kernel(bare));
}
