//! The correlator, against clocks whose truth is known.

use gpuscope::clock::{ClockMap, Correlator, Faults, MockClockSource, Phases, Placement, Timebase};
use gpuscope::internals::{FrequencyEstimator, best_sample};
use gpuscope::profile::{HostTimestamps, Ticks};
use proptest::prelude::*;

use crate::common::seeded;
use crate::simulated::{SECOND, START, TrueClock};

const MILLISECOND: u64 = 1_000_000;

fn time(map: &ClockMap, (ticks, host): &(Ticks, HostTimestamps)) -> (Phases, Placement) {
    let phases = map.measure(ticks, host);
    (phases, map.place(ticks, host, &phases, &mut 0))
}

/// Asserts that `command`, made by [`TrueClock::command`] at `queued_ns`, is placed rightly and tightly.
#[track_caller]
fn assert_placed(map: &ClockMap, command: &(Ticks, HostTimestamps), queued_ns: u64, duration: u64) {
    let (phases, placement) = time(map, command);
    assert!(phases.execute_ns.unwrap().abs_diff(duration) <= 52, "{phases:?}");
    let (started, ended) = (placement.started.unwrap(), placement.ended.unwrap());
    assert!(
        started.contains(queued_ns + 5000) && ended.contains(queued_ns + 5000 + duration),
        "{placement:?} at {queued_ns}"
    );
    assert!(started.error_ns < 5000, "{started:?}");
}

#[test]
fn an_hour_of_drift_and_wander_stays_inside_a_5_us_bound() {
    let clock =
        TrueClock { drift_ppm: 20.0, wander_ppm: 2.0, tick_ns: 10.0, ..TrueClock::default() };
    let mut correlator = clock.correlator();
    (1..=3601).for_each(|second| {
        correlator.add_sample(&clock.sample(START + second * SECOND, 300 + second % 700, 500))
    });
    let map = correlator.map();
    for truth in (START + SECOND..START + 3601 * SECOND).step_by(77_777_777) {
        let time = map.convert(clock.ticks(truth)).unwrap();
        assert!(time.contains(truth) && time.error_ns < 5000, "{time:?} for {truth}");
    }
    let ticks =
        [0, 7, 3000, 2, 9000].map(|second| clock.ticks(START + second * SECOND) * second.min(1));
    assert_eq!(map.convert_all(ticks).collect::<Vec<_>>(), ticks.map(|ticks| map.convert(ticks)));
    let drift = map.segments()[0].drift().unwrap();
    assert!((drift.ppm - 20.0).abs() < 0.05 && map.contradictions() == 0, "{drift:?}");
}

#[test]
fn a_stalled_last_sample_does_not_stretch_a_kernel() {
    let clock = TrueClock { tick_ns: 10.0, ..TrueClock::default() };
    let (mut correlator, mut estimator) = (clock.correlator(), FrequencyEstimator::new(64));
    for index in 1..=11 {
        let sample = clock.sample(
            START + index * 1_500_000,
            400,
            if index == 11 { 2 * MILLISECOND } else { 400 },
        );
        correlator.add_sample(&sample);
        estimator.add_sample(&sample);
    }
    assert_eq!(estimator.frequency_hz(), Some(100e6));
    let (ticks, _) = clock.command(START + 16 * MILLISECOND, 10_000);
    let (phases, placement) = time(&correlator.map(), &(ticks, HostTimestamps::default()));
    assert_eq!(
        (phases.execute_ns, placement.ended.unwrap().ns - placement.started.unwrap().ns),
        (Some(10_000), 10_000)
    );
    assert!(placement.error_ns().unwrap() < 1000);
}

#[test]
fn slower_samples_mean_bounded_tries_the_best_sample_and_a_wider_bound() {
    let clock = TrueClock::default();
    let mut correlator = clock.correlator();
    for second in 1..=20 {
        let mut windows = if second <= 10 { vec![1000] } else { vec![9000, 3000, 5000, 4000] };
        let mut source = MockClockSource::new();
        source.expect_sample().times(windows.len()).returning(move |_| {
            let half = windows.pop().unwrap() / 2;
            Ok(clock.sample(START + second * SECOND, half, half))
        });
        let sample = best_sample(&mut source, 1).unwrap();
        assert_eq!(sample.window_ns(), if second <= 10 { 1000 } else { 3000 });
        correlator.add_sample(&sample);
    }
    let error_at = |second: u64| {
        correlator.map().convert(clock.ticks(START + second * SECOND)).unwrap().error_ns
    };
    assert!((500..520).contains(&error_at(5)) && (1500..1520).contains(&error_at(15)));
}

#[test]
fn a_narrow_counter_is_measured_across_its_wrap() {
    for valid_bits in [32, 36] {
        let timebase = Timebase::new(1e9 / 52.0, valid_bits, 0).unwrap();
        let ticks = Ticks { started: (1 << valid_bits) - 100, ended: 400, ..Ticks::default() };
        assert_eq!(timebase.measure(&ticks, &HostTimestamps::default()).execute_ns, Some(26_000));
    }
}

#[test]
fn a_narrow_counter_is_placed_across_several_wraps_in_an_idle_gap() {
    for valid_bits in [32, 36] {
        // The second command runs across the first wrap.
        let ticks_at_start = (1 << valid_bits) - (2 * MILLISECOND + 10_000) / 52;
        let clock = TrueClock {
            tick_ns: 52.0,
            valid_bits,
            ticks_at_start,
            drift_ppm: 30.0,
            ..TrueClock::default()
        };
        let gap = (52 << valid_bits) * 7 / 2;
        let times =
            [MILLISECOND, 2 * MILLISECOND, gap, gap + MILLISECOND].map(|after| START + after);
        let commands = times.map(|at| clock.command(at, 26_000));
        assert!(commands[1].0.ended < commands[1].0.started);
        let mut correlator = clock.correlator();
        commands.iter().for_each(|(ticks, host)| correlator.add_command(ticks, host));
        let map = correlator.map();
        commands
            .iter()
            .zip(times)
            .for_each(|(command, at)| assert_placed(&map, command, at, 26_000));
        assert_eq!((map.segments().len(), map.contradictions()), (1, 0));
    }
}

#[test]
fn a_jump_starts_a_segment_and_an_event_across_it_has_no_duration() {
    let before = TrueClock::default();
    // Far forwards, back to ticks that were seen before, and forwards by less than the event is long.
    for ticks_at_start in [1 << 62, 4 * SECOND, 5 * SECOND + 300_000] {
        let after = TrueClock { ticks_at_start, ..before };
        let jump = START + SECOND + 5 * MILLISECOND;
        let times: Vec<u64> = (1..200).map(|step| START + step * 10 * MILLISECOND).collect();
        let command_at = |at: u64| if at < jump { before } else { after }.command(at, 10_000);
        let mut correlator = before.correlator();
        times
            .iter()
            .map(|&at| command_at(at))
            .for_each(|(ticks, host)| correlator.add_command(&ticks, &host));
        let map = correlator.map();
        assert_eq!((map.segments().len(), map.contradictions()), (2, 0));
        times.iter().for_each(|&at| assert_placed(&map, &command_at(at), at, 10_000));

        let (ticks, host) = before.command(jump - 50 * MILLISECOND, 100 * MILLISECOND);
        let ended = after.ticks(jump + 50 * MILLISECOND);
        let (phases, placement) = time(
            &map,
            &(Ticks { ended, ..ticks }, HostTimestamps { seen_done_ns: jump + SECOND, ..host }),
        );
        assert_eq!(
            (phases.execute_ns, phases.faults, placement),
            (None, Faults::ACROSS_JUMP, Placement::default())
        );
    }
}

#[test]
fn a_late_readback_across_a_jump_of_a_narrow_counter_stays_inside_its_bound() {
    let before = TrueClock { valid_bits: 32, ..TrueClock::default() };
    let after = TrueClock { ticks_at_start: before.ticks_at_start + SECOND, ..before };
    let clock_at = |at: u64| if at < START + 6 * SECOND { before } else { after };
    let times = Vec::from_iter((1..150).map(|step| START + step * 100 * MILLISECOND));
    let mut correlator = before.correlator();
    times.iter().for_each(|&at| correlator.add_sample(&clock_at(at).sample(at, 400, 400)));
    let map = correlator.map();
    assert_eq!(map.segments().len(), 2);

    for at in times.into_iter().map(|at| at + 777).filter(|at| at / SECOND != START / SECOND + 5) {
        let (ticks, prompt) = clock_at(at).command(at, 10_000);
        assert_placed(&map, &(ticks, prompt), at, 10_000);
        for (lag, enqueue_begin_ns) in [3, 9].into_iter().flat_map(|it| [(it, 0), (it, at - 700)]) {
            let seen_done_ns = at + lag * SECOND;
            let late = HostTimestamps { enqueue_begin_ns, enqueue_end_ns: 0, seen_done_ns };
            let started = time(&map, &(ticks, late)).1.started;
            assert!(started.is_none_or(|it| it.contains(at + 5000)), "{started:?} for {late:?}");
        }
    }
}

#[test]
fn a_suspend_is_marked_and_leaves_launch_delays_alone() {
    let before = TrueClock::default();
    // The device's counter runs on through the suspend, or stops with the host's.
    for device_ran_ns in [30 * SECOND, 0] {
        let after = TrueClock { ticks_at_start: before.ticks_at_start + device_ran_ns, ..before };
        let mut correlator = before.correlator();
        for step in 1..=20 {
            let (clock, slept) = if step <= 10 { (before, 0) } else { (after, 30 * SECOND) };
            let mut sample = clock.sample(START + step * SECOND, 400, 400);
            sample.system_ticks += slept;
            correlator.add_sample(&sample);
        }
        let map = correlator.map();
        for (clock, at) in [(before, START + 9 * SECOND + 777), (after, START + 12 * SECOND + 777)]
        {
            let command = clock.command(at, 10_000);
            assert_placed(&map, &command, at, 10_000);
            assert!(
                (time(&map, &command).1.started.unwrap().ns - command.1.enqueue_begin_ns)
                    .abs_diff(5700)
                    < 10
            );
        }
        let [suspend] = map.suspends() else { panic!("{:?}", map.suspends()) };
        assert_eq!((suspend.slept_ns, suspend.after_ns), (30 * SECOND, START + 10 * SECOND + 400));
    }
}

#[test]
fn events_that_lie_150_ms_off_the_samples_are_placed_by_their_brackets() {
    let sampled = TrueClock::default();
    let events =
        TrueClock { ticks_at_start: sampled.ticks_at_start + 150 * MILLISECOND, ..sampled };
    let mut correlator = sampled.correlator();
    (1..=50).for_each(|step| {
        correlator.add_sample(&sampled.sample(START + step * 100 * MILLISECOND, 400, 400))
    });
    let times = [START + SECOND, START + SECOND + MILLISECOND, START + 2 * SECOND];
    times
        .iter()
        .map(|&at| events.command(at, 10_000))
        .for_each(|(ticks, host)| correlator.add_command(&ticks, &host));
    let map = correlator.map();
    times.iter().for_each(|&at| assert_placed(&map, &events.command(at, 10_000), at, 10_000));
    assert_eq!(map.contradictions(), 50);
}

#[test]
fn evidence_that_contradicts_itself_is_counted_and_widens_the_bound() {
    let clock = TrueClock::default();
    let mut correlator = clock.correlator();
    (1..=100).for_each(|step| {
        correlator.add_sample(&clock.sample(START + step * MILLISECOND, 400, 400))
    });
    let at = START + 50 * MILLISECOND + 500_000;
    correlator.add_bracket(clock.ticks(at), at + 20_000, at + 21_000);
    correlator.add_bracket(clock.ticks(at), at + 1, at);
    let map = correlator.map();
    let time = map.convert(clock.ticks(at)).unwrap();
    assert!(
        map.contradictions() >= 2 && time.contains(at) && time.contains(at + 20_000),
        "{time:?}"
    );
}

#[test]
fn a_long_stream_is_kept_in_bounded_memory_and_converted_as_it_goes() {
    let clock = TrueClock { drift_ppm: -80.0, ..TrueClock::default() };
    let mut correlator = clock.correlator();
    for step in 1..=200_000 {
        let at = START + step * 300_000;
        correlator.add_bracket(
            clock.ticks(at),
            at - 300 - step * 7919 % 3000,
            at + 300 + step * 104_729 % 3000,
        );
        if step % 20_000 == 0 {
            let time = correlator.map_since(at).convert(clock.ticks(at)).unwrap();
            assert!(time.contains(at) && time.error_ns < 2000, "{time:?}");
        }
    }
    assert!(correlator.map().segments()[0].points().count() < 2100);
}

#[test]
fn with_no_evidence_durations_hold_and_nothing_is_placed() {
    let (phases, placement) = time(
        &Correlator::new(Timebase::NANOSECONDS).map(),
        &TrueClock::default().command(START + 999, 70),
    );
    assert_eq!((phases.execute_ns, placement), (Some(70), Placement::default()));
}

fn any_clock() -> impl Strategy<Value = TrueClock> {
    let tick_ns = prop::sample::select(vec![1.0, 10.0, 52.0, 0.4, 1000.0]);
    let start = prop_oneof![1..1u64 << 40, Just((1 << 63) - SECOND), Just(u64::MAX - SECOND)];
    (tick_ns, prop::sample::select(vec![32, 36, 64, 64]), start, -480.0..480.0, 0.0..9.0, 0.0..2.0)
        .prop_map(|(tick_ns, valid_bits, ticks_at_start, drift_ppm, wander_ppm, step_ppm)| {
            TrueClock { tick_ns, valid_bits, ticks_at_start, drift_ppm, wander_ppm, step_ppm }
        })
}

/// Gaps from a microsecond to a minute, and windows from 10 ns to a millisecond on each side.
fn any_evidence() -> impl Strategy<Value = Vec<(u64, u64, u64)>> {
    let scaled = |digits: std::ops::Range<f64>| digits.prop_map(|digits| 10f64.powf(digits) as u64);
    prop::collection::vec((scaled(3.0..10.8), scaled(1.0..6.0), scaled(1.0..6.0)), 1..120)
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn the_truth_lies_inside_the_bound_and_order_is_kept(clock in any_clock(), evidence in any_evidence(), backwards: bool) {
        let mut at = START + SECOND;
        let mut brackets: Vec<_> = evidence.iter().map(|&(gap, before, after)| { at += gap; (at, before, after) }).collect();
        let mut truths: Vec<u64> = brackets.iter().zip(&evidence).flat_map(|(&(at, ..), &(gap, ..))| [at - gap / 2, at - gap / 50, at, at + 1, at + 9999]).collect();
        truths.extend([START, at + 5 * SECOND]);
        truths.sort_unstable();
        if backwards {
            brackets.reverse();
        }
        let mut correlator = clock.correlator();
        brackets.iter().for_each(|&(at, before, after)| correlator.add_bracket(clock.ticks(at), at - before, at + after));
        let map = correlator.map();
        prop_assert_eq!((map.contradictions(), map.segments().len()), (0, 1));
        let mut previous = 0;
        for truth in truths.into_iter().filter(|&truth| clock.ticks(truth) != 0) {
            let time = map.convert_near(clock.ticks(truth), truth).unwrap();
            prop_assert!(time.contains(truth) && time.ns >= previous, "{time:?} for {truth}, after {previous}");
            previous = time.ns;
        }
    }
}
