//! Timestamps that are read back late: on counters that wrap, and on clocks that are never sampled.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use gpuscope::analysis::{Profile, TimedCommand};
use gpuscope::clock::{HostTime, Placement};
use gpuscope::embed::{DeviceClock, Draining, Grid, ProfilingOptions, Queue, Run};
use gpuscope::mock::SimulatedClock;
use gpuscope::profile::{CommandKind, Ticks};
use gpuscope::sinks::{MemorySink, Tee, on_command};
use gpuscope::{ClockSource, Profiler};
use proptest::prelude::*;

use crate::common::seeded;

const MICROSECOND: u64 = 1000;
const MILLISECOND: u64 = 1000 * MICROSECOND;
const SECOND: u64 = 1000 * MILLISECOND;
/// Of a 32-bit count of nanoseconds.
const WRAP: u64 = 1 << 32;

/// A command's true times, in nanoseconds since its profile began.
#[derive(Clone, Copy, Debug)]
struct Truth {
    enqueued: u64,
    started: u64,
    ended: u64,
    read_back: u64,
}

impl Truth {
    fn new(enqueued: u64, wait: u64, duration: u64, lag: u64) -> Self {
        let (started, ended) = (enqueued + wait, enqueued + wait + duration);
        Self { enqueued, started, ended, read_back: ended + lag }
    }
}

/// What a runtime tells of when it enqueued a command.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Enqueue {
    Unknown,
    Begin,
    /// The beginning and the end of the call, and the ticks of queueing and submitting.
    Call,
}

#[derive(Clone, Copy, Debug)]
struct Runtime {
    enqueue: Enqueue,
    is_sampled: bool,
    is_in_order: bool,
}

impl Runtime {
    fn sampled(enqueue: Enqueue) -> Self {
        Self { enqueue, is_sampled: true, is_in_order: true }
    }

    /// Like a runtime on Vulkan or wgpu, which cannot read the device's clock.
    const UNSAMPLED: Self = Self { enqueue: Enqueue::Begin, is_sampled: false, is_in_order: true };

    /// Records each command when it is read back, and flushes every 100 ms. Asserts that no time
    /// is outside its bound, live or stored. Returns the stored start of each, and then the live one.
    fn place(self, clock: &SimulatedClock, commands: &[Truth]) -> [Vec<Option<HostTime>>; 2] {
        let profiler = clock.profiler();
        let (memory, live) = (MemorySink::new(), Arc::new(Mutex::new(BTreeMap::new())));
        let keep = live.clone();
        let sink = Tee::new().and(memory.clone()).and(on_command(move |command| {
            keep.lock().unwrap().insert(command.id, command.times);
        }));
        let unsampled = ProfilingOptions { draining: Draining::Manual, ..Default::default() };
        let options = if self.is_sampled { clock.profiling_options() } else { unsampled };
        let queue = self.register(&profiler, clock);
        let kernel = profiler.program("demo").kernel("blur").unwrap();
        let profiling = profiler.start_with(options, sink).unwrap();

        let origin = profiler.now_ns();
        let wait_until = |ns: u64| {
            clock.advance(Duration::from_nanos((origin + ns).saturating_sub(profiler.now_ns())));
        };
        let mut flush_at = 100 * MILLISECOND;
        for command in commands {
            if flush_at < command.read_back {
                wait_until(flush_at);
                profiling.flush().unwrap();
                flush_at = command.read_back + 100 * MILLISECOND;
            }
            wait_until(command.read_back);
            let run = self.run(clock, origin, command).seen_done(profiler.now_ns());
            queue.dispatch(&kernel, Grid::default(), run);
        }
        profiling.stop().unwrap();

        let live = Vec::from_iter(live.lock().unwrap().values().copied());
        [stored(memory), live].map(|placements| {
            assert_eq!(placements.len(), commands.len());
            let check = |(placement, truth): (&Placement, &Truth)| {
                let times =
                    [placement.queued, placement.submitted, placement.started, placement.ended];
                let truths = [truth.enqueued, truth.enqueued, truth.started, truth.ended];
                let holds = |(time, ns): (Option<HostTime>, u64)| {
                    time.is_none_or(|time| time.contains(origin + ns))
                };
                assert!(times.into_iter().zip(truths).all(holds), "{placement:?} for {truth:?}");
                placement.started.map(|time| HostTime { ns: time.ns.wrapping_sub(origin), ..time })
            };
            placements.iter().zip(commands).map(check).collect()
        })
    }

    fn register(self, profiler: &Profiler, clock: &SimulatedClock) -> Queue {
        let counter = clock.clone().devices().unwrap().remove(0);
        let unsampled =
            DeviceClock::hz(counter.frequency_hz.unwrap()).wrapping_at(counter.valid_bits.unwrap());
        let gpu =
            profiler.device("gpu", if self.is_sampled { clock.device_clock() } else { unsampled });
        if self.is_in_order { gpu.queue("main") } else { gpu.out_of_order_queue("main") }
    }

    fn run(self, clock: &SimulatedClock, origin: u64, truth: &Truth) -> Run {
        let [queued, started, ended] =
            [truth.enqueued, truth.started, truth.ended].map(|ns| clock.ticks_at(origin + ns));
        let begin_ns = origin + truth.enqueued;
        match self.enqueue {
            Enqueue::Unknown => Run::ticks(started, ended),
            Enqueue::Begin => Run::ticks(started, ended).enqueued(begin_ns, 0),
            Enqueue::Call => Run::from(Ticks { queued, submitted: queued, started, ended })
                .enqueued(begin_ns, begin_ns + MICROSECOND),
        }
    }
}

fn stored(memory: MemorySink) -> Vec<Placement> {
    let mut placements = Vec::new();
    let keep = |timed: TimedCommand<'_>| {
        placements.push(timed.placement);
        Ok(())
    };
    Profile::read(memory).unwrap().for_each_command(keep).unwrap();
    placements
}

fn narrow_clock() -> SimulatedClock {
    SimulatedClock::new(1e9).wrapping_at(32).drifting(20.0)
}

/// The widest bound. Each command must have a place.
fn widest(starts: &[Option<HostTime>]) -> u64 {
    starts.iter().map(|start| start.expect("it has no place").error_ns).max().unwrap()
}

const ENQUEUES: [Enqueue; 3] = [Enqueue::Unknown, Enqueue::Begin, Enqueue::Call];

#[test]
fn a_command_read_back_over_a_wrap_late_has_a_bound_that_covers_both_wraps() {
    for enqueue in ENQUEUES {
        let command = Truth::new(MILLISECOND, MICROSECOND, 10 * MICROSECOND, 5 * SECOND);
        for starts in Runtime::sampled(enqueue).place(&narrow_clock(), &[command]) {
            assert!((WRAP..WRAP + WRAP / 100).contains(&widest(&starts)), "{enqueue:?} {starts:?}");
        }
    }
}

#[test]
fn one_read_back_just_within_a_wrap_of_its_enqueue_stays_tight() {
    for (wait, lag) in [(MICROSECOND, WRAP - WRAP / 200), (WRAP - WRAP / 200, MICROSECOND)] {
        let command = Truth::new(MILLISECOND, wait, 10 * MICROSECOND, lag);
        let [stored, _] = Runtime::sampled(Enqueue::Begin).place(&narrow_clock(), &[command]);
        assert!(widest(&stored) < 10 * MICROSECOND, "{stored:?}");
    }
}

#[test]
fn a_runtime_that_reads_back_frames_late_stays_tight_through_many_wraps() {
    let frame = |number: u64| {
        Truth::new(number * 50 * MILLISECOND, MILLISECOND, MILLISECOND, 150 * MILLISECOND)
    };
    let frames = Vec::from_iter((1..400).map(frame));
    for enqueue in ENQUEUES {
        for starts in Runtime::sampled(enqueue).place(&narrow_clock(), &frames) {
            assert!(widest(&starts) < 10 * MICROSECOND, "{enqueue:?}: {}", widest(&starts));
        }
    }
}

#[test]
fn the_order_of_a_queue_picks_the_wraps_of_a_long_backlog() {
    let behind = |number: u64| {
        Truth::new(number * MICROSECOND, number * 200 * MILLISECOND, 190 * MILLISECOND, MILLISECOND)
    };
    let backlog = Vec::from_iter((1..60).map(behind));
    for enqueue in ENQUEUES {
        let runtime = Runtime::sampled(enqueue);
        for starts in runtime.place(&narrow_clock(), &backlog) {
            assert!(widest(&starts) < 10 * MICROSECOND, "{enqueue:?}: {}", widest(&starts));
        }
        let [stored, _] =
            Runtime { is_in_order: false, ..runtime }.place(&narrow_clock(), &backlog);
        assert!(widest(&stored[..10]) < 10 * MICROSECOND && widest(&stored) > 2 * WRAP);
    }
}

#[test]
fn a_command_that_is_held_back_while_later_ones_are_recorded_stays_inside_its_bound() {
    let prompt = |number: u64| Truth::new(number * 10 * MILLISECOND, 0, MILLISECOND, MILLISECOND);
    for (enqueue, late) in ENQUEUES.into_iter().flat_map(|it| [(it, 440), (it, 500), (it, 900)]) {
        let mut commands = Vec::from_iter((2..1000).map(prompt));
        commands.insert(late, Truth { read_back: commands[late - 1].read_back, ..prompt(1) });
        let [stored, _] = Runtime::sampled(enqueue).place(&narrow_clock(), &commands);
        assert!(stored[late].unwrap().error_ns > WRAP);
        assert!(widest(&stored[late + 1..]) < 10 * MICROSECOND, "{enqueue:?}, {late}");
    }
}

#[test]
fn after_an_idle_wrap_only_an_enqueue_time_tells_a_prompt_readback_from_a_late_one() {
    let commands =
        [SECOND, 7 * SECOND].map(|at| Truth::new(at, MICROSECOND, MICROSECOND, MICROSECOND));
    let [stored, _] = Runtime::sampled(Enqueue::Begin).place(&narrow_clock(), &commands);
    assert!(widest(&stored) < 10 * MICROSECOND);

    let [stored, _] = Runtime::sampled(Enqueue::Unknown).place(&narrow_clock(), &commands);
    let after_the_gap = stored[1].unwrap();
    assert!(widest(&stored[..1]) < 10 * MICROSECOND && after_the_gap.error_ns > WRAP);
    assert!(after_the_gap.ns.abs_diff(commands[1].started) < 10 * MICROSECOND);
}

#[test]
fn a_device_that_is_first_sampled_at_the_readback_is_bounded_by_the_profiles_beginning() {
    let (clock, memory) = (narrow_clock(), MemorySink::new());
    let profiler = clock.profiler();
    let profiling = profiler.start_with(clock.profiling_options(), memory.clone()).unwrap();
    let queue = profiler.device("gpu", clock.device_clock()).queue("main");
    let Ticks { started, ended, .. } = clock.run(Duration::from_micros(10)).ticks;
    let true_end = profiler.now_ns();
    clock.advance(Duration::from_millis(4400));
    queue.transfer(CommandKind::CopyBuffer, 1, Run::ticks(started, ended));
    profiling.stop().unwrap();

    let ended = stored(memory)[0].ended.unwrap();
    assert!(ended.contains(true_end), "{ended:?}");
}

/// One submission: passes of two dispatches, each in a zone, and all in a frame's. The zones come
/// after what they hold, or before it.
fn frame(enqueued: u64, wait: u64, lag: u64, are_zones_first: bool) -> Vec<Truth> {
    let length = 3 * MILLISECOND;
    let part = |from: u64, to: u64| Truth::new(enqueued, wait + from, to - from, length - to + lag);
    let mut commands = Vec::new();
    for pass in [0, MILLISECOND, 2 * MILLISECOND] {
        commands.extend([part(pass + 1000, pass + 400_000), part(pass + 500_000, pass + 900_000)]);
        commands.push(part(pass + 500, pass + 950_000));
    }
    commands.push(part(0, length));
    if are_zones_first {
        commands.reverse();
    }
    commands
}

#[test]
fn with_no_samples_the_bound_is_half_of_the_shortest_wait_and_the_shortest_lag() {
    // One frame in ten starts soon after its submission, and another is read back soonest.
    let (wait, lag) = (200 * MICROSECOND, 29 * MILLISECOND);
    let frames = (0..600u64).flat_map(|number| {
        let wait = if number % 10 == 0 { wait } else { 2 * MILLISECOND };
        let lag = if number % 10 == 5 { lag } else { 33 * MILLISECOND };
        frame((1 + number) * 16 * MILLISECOND, wait, lag, number % 3 == 0)
    });
    let frames = Vec::from_iter(frames);
    let least = (wait + lag) / 2;
    for clock in [narrow_clock(), SimulatedClock::new(19.2e6).drifting(-80.0)] {
        let [stored, live] = Runtime::UNSAMPLED.place(&clock, &frames);
        // One offset serves throughout, so the bound also holds half of the drift.
        let bounds = least..least + 500 * MICROSECOND;
        assert!(bounds.contains(&widest(&stored)), "{}", widest(&stored));
        // The first flush has yet to see a frame that was read back soonest.
        assert!(bounds.contains(&widest(&live[100..])), "{}", widest(&live[100..]));
    }
}

fn any_clock() -> impl Strategy<Value = SimulatedClock> {
    let counter =
        prop::sample::select(vec![(1e9, 32), (1e8, 28), (19.2e6, 26), (1e9, 36), (1e8, 64)]);
    (counter, any::<u64>(), -480.0..480.0).prop_map(
        |((frequency_hz, valid_bits), first_tick, ppm)| {
            SimulatedClock::new(frequency_hz)
                .wrapping_at(valid_bits)
                .starting_at(first_tick)
                .drifting(ppm)
        },
    )
}

fn any_runtime() -> impl Strategy<Value = Runtime> {
    (prop::sample::select(&ENQUEUES[..]), any::<bool>(), any::<bool>())
        .prop_map(|(enqueue, is_sampled, is_in_order)| Runtime { enqueue, is_sampled, is_in_order })
}

/// From a microsecond to several wraps, and often about one.
fn any_time() -> impl Strategy<Value = u64> {
    let scaled = (3.0..10.2).prop_map(|digits: f64| 10f64.powf(digits) as u64);
    prop_oneof![4 => scaled, 1 => 2 * SECOND..5 * SECOND]
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn no_time_is_outside_its_bound_however_late_it_is_read_back(
        clock in any_clock(),
        runtime in any_runtime(),
        submissions in prop::collection::vec((any_time(), any_time(), any_time(), any::<bool>()), 1..12),
    ) {
        let (mut commands, mut enqueued, mut busy_until, mut read_back) = (Vec::new(), 0, 0u64, 0);
        for (gap, wait, lag, are_zones_first) in submissions {
            enqueued += gap;
            let behind = if runtime.is_in_order { busy_until.saturating_sub(enqueued) } else { 0 };
            for command in frame(enqueued, behind + wait, lag, are_zones_first) {
                busy_until = busy_until.max(command.ended);
                read_back = command.read_back.max(read_back);
                commands.push(Truth { read_back, ..command });
            }
        }
        let [stored, _] = runtime.place(&clock, &commands);
        prop_assert!(!runtime.is_sampled || stored.iter().all(Option::is_some), "{stored:?}");
    }
}
