//! Bad intervals are flagged, left out of statistics, and abort nothing.

use gpuscope::analysis::{Profile, Report, ReportOptions};
use gpuscope::clock::{Faults, Phases, Timebase};
use gpuscope::profile::*;

use crate::simulated::{SECOND, START, TrueClock};

fn good(index: u64) -> Command {
    let (ticks, host) = TrueClock::default().command(START + index * 100_000, 1000);
    Command { id: index, queue: QueueId(1), ticks, host, ..Command::default() }
}

fn profile_of(commands: impl IntoIterator<Item = Command>) -> Profile {
    let mut sink = MemorySink::new();
    let definitions = [
        Definition::Clock(Clock { id: ClockId(1), frequency_hz: Some(1e9), ..Clock::default() }),
        Definition::Queue(QueueInfo { id: QueueId(1), clock: ClockId(1), ..QueueInfo::default() }),
    ];
    sink.write(Chunk::Definitions(&definitions)).unwrap();
    sink.write(Chunk::Commands(&commands.into_iter().collect::<Vec<_>>())).unwrap();
    sink.end(&Ending::default()).unwrap();
    Profile::read(sink).unwrap()
}

fn report_of(profile: &Profile) -> Report {
    Report::of(profile, &ReportOptions::default()).unwrap()
}

#[test]
fn a_submit_after_the_start_is_marked_and_the_duration_holds() {
    let ticks = Ticks { queued: 100, submitted: 900, started: 300, ended: 500 };
    let expected =
        Phases { execute_ns: Some(200), faults: Faults::INCONSISTENT_SUBMIT, ..Phases::default() };
    assert_eq!(Timebase::NANOSECONDS.measure(&ticks, &HostTimestamps::default()), expected);
}

#[test]
fn an_end_of_zero_affects_neither_the_mean_nor_the_extent() {
    let bad = Command {
        ticks: Ticks { started: 19_000_000_000_000, ended: 0, ..good(3).ticks },
        ..good(3)
    };
    let profile = profile_of([good(1), good(2), bad]);
    let row = &report_of(&profile).commands[0];
    assert_eq!((row.calls, row.timed, row.mean_ns), (3, 2, Some(1000)));
    let mut starts = Vec::new();
    profile
        .for_each_command(|timed| {
            starts.extend(timed.placement.started.map(|time| (time.ns - START) / 100_000));
            Ok(())
        })
        .unwrap();
    assert_eq!(starts, [1, 2]);
}

#[test]
fn a_duration_that_the_host_contradicts_is_flagged_and_left_out() {
    let Command { ticks, host, .. } = good(2);
    let host = HostTimestamps { seen_done_ns: host.enqueue_begin_ns + 2_000_000, ..host };
    let bad =
        Command { ticks: Ticks { ended: ticks.started + 600 * SECOND, ..ticks }, host, ..good(2) };
    let report = report_of(&profile_of([good(1), bad, good(3)]));
    assert_eq!((report.commands[0].timed, report.commands[0].max_ns), (2, Some(1000)));
    assert_eq!(report.remarks(), ["1 command is longer than the host saw it take"]);
}

#[test]
fn records_with_zero_timestamps_are_counted_and_told() {
    let zeroed = |index| Command { ticks: Ticks::default(), ..good(index) };
    let report = report_of(&profile_of((1..=900).map(good).chain((901..=1000).map(zeroed))));
    assert_eq!(
        (report.commands[0].calls, report.commands[0].timed, report.commands[0].total_ns),
        (1000, 900, 900_000)
    );
    assert_eq!(report.remarks(), ["100 commands have no start or end time"]);
}
