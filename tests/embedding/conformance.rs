//! The conformance suite: our backends pass it, and each kind of breach fails it.

use std::time::Duration;

use gpuscope::backends::replay::Tape;
use gpuscope::backends::{OpenOptions, Registry};
use gpuscope::clock::{ClockSample, SampledDevice};
use gpuscope::mock::conformance::{CheckResult, Conformance, HostTimes};
use gpuscope::mock::*;
use gpuscope::profile::{Command, MetricValue, Series};
use gpuscope::topology::{Access, PairFacts};
use gpuscope::{ClockSource, Families};

use crate::common;
use crate::runtime::Runtime;

/// Checks each backend that opens, and returns the names of those that have any source.
fn check_builtin(tape: impl Fn() -> Tape, host_times: HostTimes) -> Vec<String> {
    let (registry, mut with_sources) = (Registry::builtin(), Vec::new());
    for name in registry.names() {
        let options =
            OpenOptions { backend: Some(name.into()), tape: tape(), ..Default::default() };
        for opened in registry.probe(&options).unwrap().opened {
            let suite = Conformance::of(opened.backend.as_ref(), host_times);
            println!("{name}\n{suite}");
            suite.assert_passed();
            let mut passed =
                suite.checks().iter().filter(|check| check.verdict == CheckResult::Passed);
            with_sources.extend(
                passed.any(|check| check.rule.contains("it lists")).then(|| name.to_owned()),
            );
        }
    }
    with_sources
}

#[cfg(feature = "backends")]
#[test]
fn our_backends_conform_on_their_fixtures() {
    let mut checked = std::collections::BTreeSet::new();
    for name in ["opencl", "partitions", "two-sockets", "wsl"] {
        let path = common::repository(&format!("fixtures/topology/{name}.jsonl"));
        checked.extend(check_builtin(|| Tape::open(&path).unwrap(), HostTimes::Recorded));
    }
    assert_eq!(Vec::from_iter(checked), ["hsa", "kfd", "opencl", "replay"]);
}

#[test]
#[ignore = "needs OpenCL"]
fn our_backends_conform_on_this_machine() {
    assert!(check_builtin(Tape::default, HostTimes::Live).contains(&"opencl".into()));
}

#[test]
fn the_profilers_own_source_conforms() {
    let runtime = Runtime::new();
    let label = runtime.profiler.label("step");
    let work = || {
        let _range = label.enter();
        runtime.launch(1);
    };
    let mut suite = Conformance::new(HostTimes::Recorded);
    suite.activity(runtime.profiler.source().as_mut(), work).assert_passed();
    assert_eq!(suite.checks().len(), 4);
}

fn failures(
    host_times: HostTimes,
    check: impl FnOnce(&mut Conformance) -> &mut Conformance,
) -> Vec<&'static str> {
    check(&mut Conformance::new(host_times)).failures().map(|check| check.rule).collect()
}

/// The rules that a simulated clock breaks once `spoil` has changed its samples.
fn clock_failures(
    host_times: HostTimes,
    spoil: fn(ClockSample) -> ClockSample,
) -> Vec<&'static str> {
    let (mut real, mut source) =
        (SimulatedClock::new(1e9).sampled_in(Duration::from_micros(1)), MockClockSource::new());
    source.expect_devices().return_const(real.devices());
    source.expect_sample().returning(move |uid| {
        real.advance(Duration::from_millis(10));
        real.sample(uid).map(spoil)
    });
    failures(host_times, |suite| suite.clock(&mut source))
}

#[test]
fn each_breach_of_a_clocks_contract_is_found() {
    let recorded = |spoil| clock_failures(HostTimes::Recorded, spoil);
    let rate = ["clock: the counter advances at its stated rate"];
    assert_eq!(recorded(|sample| sample), [""; 0]);
    assert_eq!(recorded(|it| ClockSample { device_ticks: 5, ..it }), rate);
    assert_eq!(
        recorded(|it| ClockSample { device_ticks: it.device_ticks * 101 / 100, ..it }),
        rate
    );
    assert_eq!(
        recorded(|it| ClockSample { system_frequency: 0, ..it }),
        ["clock: each device gives valid samples"]
    );
    assert_eq!(
        recorded(|_| panic!("a fault of the backend's"))[0],
        "clock: each device gives valid samples"
    );
    assert!(
        recorded(|it| ClockSample { host_before_ns: it.host_after_ns + 1, ..it })
            .contains(&"clock: host times are in order")
    );
    assert_eq!(
        clock_failures(HostTimes::Live, |sample| sample),
        ["clock: host times are the host clock's"]
    );

    let (mut real, mut careless) = (SimulatedClock::new(1e9), MockClockSource::new());
    careless
        .expect_devices()
        .return_const(real.devices().map(|devices| [&devices[..]; 2].concat()));
    careless.expect_sample().returning(move |_| real.sample(SimulatedClock::DRIVER_UID));
    let expected =
        ["clock: driver uids are distinct", "clock: an unknown device gives no valid sample"];
    assert_eq!(failures(HostTimes::Recorded, |suite| suite.clock(&mut careless)), expected);
}

#[test]
fn a_counter_that_wraps_during_the_suite_passes_if_its_width_is_stated() {
    let rate = ["clock: the counter advances at its stated rate"];
    for (frequency_hz, valid_bits, expected) in [
        (Some(1e9), Some(32), &[][..]),
        (None, Some(32), &[]),
        (Some(1e9), None, &rate),
        (None, None, &rate),
        (Some(1e9), Some(8), &rate),
        (Some(2e9), Some(32), &rate),
    ] {
        let mut real = SimulatedClock::new(1e9).wrapping_at(32).starting_at((1 << 32) - 15_000_000);
        let device =
            SampledDevice { frequency_hz, valid_bits, ..real.devices().unwrap().remove(0) };
        let mut source = MockClockSource::new();
        source.expect_devices().return_const(Ok(vec![device]));
        source.expect_sample().returning(move |uid| {
            real.advance(Duration::from_millis(10));
            real.sample(uid)
        });
        let broken = failures(HostTimes::Recorded, |suite| suite.clock(&mut source));
        assert_eq!(broken, expected, "{frequency_hz:?} Hz, {valid_bits:?} bits");
    }
    let mut itself = SimulatedClock::new(1e9).wrapping_at(32).starting_at((1 << 32) - 1000);
    Conformance::new(HostTimes::Recorded).clock(&mut itself).assert_passed();
}

#[test]
fn each_breach_of_a_topologys_contract_is_found() {
    let with = |spoil: fn(&mut TopologyBuilder)| {
        let mut machine = TopologyBuilder::new();
        let cpu = machine.cpu();
        machine.gpu(cpu);
        machine.gpu(cpu);
        spoil(&mut machine);
        failures(HostTimes::Recorded, |suite| suite.topology(&mut machine))
    };
    assert_eq!(with(|_| {}), [""; 0]);
    assert_eq!(
        with(|it| _ = it.set(1, 2, [PairFacts::default()])),
        ["topology: each pair has valid facts, or none"]
    );
    assert_eq!(
        with(|it| it.device_mut(2).unwrap().driver_uid = Some(1001)),
        ["topology: the driver uids of GPUs are distinct"]
    );
    assert_eq!(
        with(|it| it.device_mut(2).unwrap().name.clear()),
        ["topology: each device has a name and a source"]
    );
    let unreachable = with(|it| _ = it.set(1, 1, [PairFacts::new("test", Access::Never, [])]));
    assert_eq!(unreachable, ["topology: each device reaches its own memory"]);
}

#[test]
fn breaches_by_metrics_and_activity_are_found() {
    let mut metrics = MockMetricSource::new();
    metrics.expect_series().return_const(Ok(vec![
        Series {
            name: "power".into(),
            ..Default::default()
        };
        2
    ]));
    metrics.expect_sample().return_const(Ok(vec![MetricValue {
        series: 2,
        host_ns: 1,
        value: 0.0,
    }]));
    assert_eq!(failures(HostTimes::Live, |suite| suite.metrics(&mut metrics)).len(), 3);

    let mut activity = MockActivitySource::new();
    activity.expect_families().return_const(Families::TIMELINE);
    activity.expect_describe().return_const(Ok(()));
    activity.expect_start().return_const(Ok(()));
    activity.expect_stop().return_const(Ok(()));
    activity.expect_collect().returning(|batch| {
        batch.commands.extend([Command::default(); 2]);
        Ok(())
    });
    let expected = [
        "activity: a definition comes before its use",
        "activity: a command's id is unique on its queue",
    ];
    assert_eq!(
        failures(HostTimes::Recorded, |suite| suite.activity(&mut activity, || {})),
        expected
    );
}
