//! A backend of the user's own: ahead of the built-in ones, captured, and replayed with or without it.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use gpuscope::analysis::{Profile, Report};
use gpuscope::backends::replay::{Origin, Tape, TapedSession, replay};
use gpuscope::backends::{Backend, OpenOptions, Registry, host};
use gpuscope::clock::{ClockSample, SampledDevice};
use gpuscope::embed::{DeviceClock, Grid, Run};
use gpuscope::profile::{Filter, MemorySink, SessionInfo};
use gpuscope::topology::{Access, Device, Hop, LinkKind, PairFacts, Topology};
use gpuscope::{ActivitySource, ClockSource, Profiler, Result, TopologyFacts};

use crate::common::{failure, gpuscope, json, repository, stdout};

#[derive(Clone)]
struct Acme {
    /// Live, unless it is to ask its driver through the registry's tape.
    tape: Tape,
    runtime: Profiler,
    /// How often its own code has run.
    calls: Arc<AtomicU64>,
}

impl Backend for Acme {
    fn summary(&self) -> String {
        "two Acme cards".into()
    }

    fn clock(&self) -> Result<Box<dyn ClockSource>> {
        Ok(Box::new(self.clone()))
    }

    fn topology(&self) -> Result<Box<dyn TopologyFacts>> {
        Ok(Box::new(self.clone()))
    }

    fn activity(&self) -> Result<Box<dyn ActivitySource>> {
        Ok(self.runtime.source())
    }
}

fn counter() -> SampledDevice {
    SampledDevice { driver_uid: 3, frequency_hz: Some(1e9), ..SampledDevice::default() }
}

impl ClockSource for Acme {
    fn devices(&mut self) -> Result<Vec<SampledDevice>> {
        Ok(vec![counter()])
    }

    fn sample(&mut self, _: u32) -> Result<ClockSample> {
        self.calls.fetch_add(1, Relaxed);
        self.tape.ask("acme", "counter", || host::sample_around(|| Ok(host::now_ns() + 500)))
    }
}

impl TopologyFacts for Acme {
    fn devices(&mut self) -> Result<Vec<Device>> {
        Ok(vec![Device { name: "Acme 9000".into(), ..Device::default() }; 2])
    }

    fn pair(&mut self, from: usize, to: usize) -> Result<Vec<PairFacts>> {
        let hops = if from == to { vec![] } else { vec![Hop::new(LinkKind::Xgmi, 15)] };
        Ok(vec![PairFacts::new("acme", Access::Default, hops)])
    }
}

struct Capture {
    folder: tempfile::TempDir,
    registry: Registry,
    calls: Arc<AtomicU64>,
    profile: MemorySink,
    topology: Topology,
}

impl Capture {
    fn new(uses_tape: bool) -> Self {
        let acme = Acme { tape: Tape::default(), runtime: Profiler::new(), calls: Arc::default() };
        let queue =
            acme.runtime.device("Acme 9000", DeviceClock::sampled(&counter())).queue("main");
        let kernel = acme.runtime.program("demo").kernel("blur").unwrap();
        let calls = acme.calls.clone();
        let mut registry = Registry::builtin();
        registry.register_first("acme", move |options| {
            let tape = if uses_tape { options.tape.clone() } else { Tape::default() };
            Ok(Box::new(Acme { tape, ..acme.clone() }))
        });

        let folder = tempfile::tempdir().unwrap();
        let file = File::create(folder.path().join("run.jsonl")).unwrap();
        let tape = Tape::capture(Origin::Synthetic { about: "Acme".into() }, file);
        let probe = registry.probe_all(&OpenOptions { tape: tape.clone(), ..Default::default() });
        let (name, mut facts) = probe.topology().unwrap();
        assert_eq!(name, "acme");
        let topology = Topology::discover(facts.as_mut()).unwrap();

        let mut session = TapedSession::of_backends(&tape, &probe, Filter::default());
        let profile = MemorySink::new();
        let info = SessionInfo { families: session.families(), ..SessionInfo::default() };
        session.begin(&info, profile.clone()).unwrap();
        let now = host::now_ns();
        queue.dispatch(&kernel, Grid::linear(64, 64), Run::ticks(now, now + 400));
        session.flush().and(session.end()).and(tape.finish()).unwrap();
        calls.store(0, Relaxed);
        Self { folder, registry, calls, profile, topology }
    }

    fn fixture(&self) -> PathBuf {
        self.folder.path().join("run.jsonl")
    }
}

#[test]
fn the_library_runs_a_backend_again_only_if_it_asks_through_the_tape() {
    for uses_tape in [false, true] {
        let capture = Capture::new(uses_tape);
        let replayed = MemorySink::new();
        let tape = Tape::open(&capture.fixture()).unwrap();
        replay(&tape, &capture.registry, replayed.clone()).unwrap();
        assert_eq!(replayed.records(), capture.profile.records());
        assert_eq!(capture.calls.load(Relaxed) > 0, uses_tape);
    }
}

#[test]
fn the_command_replays_its_activity_its_topology_and_its_clock() {
    for uses_tape in [false, true] {
        let capture = Capture::new(uses_tape);
        let live = Profile::read(capture.profile.clone()).unwrap();
        let live = Report::of(&live, &Default::default()).unwrap();
        let report = json(gpuscope().arg("replay").arg(capture.fixture()).arg("--format=json"));
        assert_eq!(report["commands"], serde_json::json!(live.commands));
        assert_eq!(report["commands"][0]["total_ns"], 400);

        let topology =
            json(gpuscope().args(["topo", "--format=json", "--replay"]).arg(capture.fixture()));
        assert_eq!(topology, serde_json::json!(capture.topology));

        let mut clock = gpuscope();
        clock.env("GPUSCOPE_BACKEND", "replay").env("GPUSCOPE_FIXTURE", capture.fixture());
        let clocks = json(clock.args(["clock", "--format=json"]));
        assert_eq!(clocks["clocks"][0]["frequency_hz"], 1e9, "{clocks}");
    }
}

#[test]
fn the_replay_backend_answers_with_it_and_not_with_a_built_in_one() {
    let capture = Capture::new(false);
    for registry in [Registry::builtin(), capture.registry.clone()] {
        let tape = Tape::open(&capture.fixture()).unwrap();
        let options = OpenOptions { backend: Some("replay".into()), tape, sysfs: None };
        let (_, mut clock) = registry.probe(&options).unwrap().first(|it| it.clock()).unwrap();
        assert_eq!(clock.devices().unwrap(), [counter()]);
        assert_eq!(clock.sample(3).unwrap(), first_sample(&capture));
    }
    let by_name =
        stdout(gpuscope().args(["topo", "--backend=acme", "--replay"]).arg(capture.fixture()));
    assert!(by_name.contains("Acme 9000"), "{by_name}");
}

fn first_sample(capture: &Capture) -> ClockSample {
    let fixture = std::fs::read_to_string(capture.fixture()).unwrap();
    let line = fixture.lines().find(|line| line.contains("sample of 3")).unwrap();
    serde_json::from_value(serde_json::from_str::<serde_json::Value>(line).unwrap()["reply"].take())
        .unwrap()
}

#[test]
fn it_never_answers_for_a_fixture_of_another_machine() {
    let tape = Tape::open(&repository("fixtures/nvidia/h100.jsonl")).unwrap();
    let probe = Capture::new(false).registry.probe_all(&OpenOptions { tape, ..Default::default() });
    assert_eq!(probe.topology().unwrap().0, "nvidia");
}

#[test]
fn no_later_backend_answers_what_it_was_not_asked_during_the_capture() {
    let mut registry = Registry::empty();
    for name in ["acme", "other"] {
        let acme = Acme { tape: Tape::default(), runtime: Profiler::new(), calls: Arc::default() };
        registry.register(name, move |_| Ok(Box::new(acme.clone())));
    }
    let fixture = tempfile::NamedTempFile::new().unwrap();
    let tape = Tape::capture(Origin::Synthetic { about: "two".into() }, fixture.reopen().unwrap());
    let probe = registry.probe_all(&OpenOptions { tape: tape.clone(), ..Default::default() });
    let other = &probe.opened[1].backend;
    other.clock().unwrap().sample(3).unwrap();
    Topology::discover(other.topology().unwrap().as_mut()).unwrap();
    tape.finish().unwrap();

    for (command, source) in [("clock", "clock"), ("topo", "topology")] {
        let mut replay = gpuscope();
        replay.env("GPUSCOPE_BACKEND", "replay").env("GPUSCOPE_FIXTURE", fixture.path());
        let message = failure(replay.arg(command), 1);
        assert!(message.contains(&format!("not hold the {source} of backend acme")), "{message}");
    }
}

/// A backend whose activity fails to open, or else fails at the call of this name.
struct Failing(&'static str);

impl Backend for Failing {
    fn summary(&self) -> String {
        self.0.into()
    }

    fn activity(&self) -> Result<Box<dyn ActivitySource>> {
        let failing = self.0;
        let outcome = move |call: &str| match call {
            _ if call == failing => Err(gpuscope::Error::internal(format!("{call} broke"))),
            _ => Ok(()),
        };
        outcome("open")?;
        let mut source = gpuscope::mock::MockActivitySource::new();
        source.expect_families().return_const(gpuscope::Families::TIMELINE);
        source.expect_describe().returning(move |_| outcome("describe"));
        source.expect_start().returning(move |_| outcome("start"));
        source.expect_collect().returning(move |_| outcome("collect"));
        source.expect_stop().returning(move |_| outcome("stop"));
        Ok(Box::new(source))
    }
}

#[test]
#[cfg(target_os = "linux")]
fn one_that_fails_leaves_a_notice_and_the_recording_and_its_replay_go_on() {
    use gpuscope::backends::record::{RecordOptions, record};

    for call in ["open", "describe", "start", "collect", "stop"] {
        let mut registry = Registry::empty();
        registry.register("acme", move |_| Ok(Box::new(Failing(call))));
        let fixture = tempfile::NamedTempFile::new().unwrap();
        let tape =
            Tape::capture(Origin::Synthetic { about: call.into() }, fixture.reopen().unwrap());
        let options = RecordOptions { program: "true".into(), tape, ..Default::default() };
        let profile = MemorySink::new();
        assert_eq!(record(options, &registry, profile.clone()).unwrap().failure, None);

        let live = Report::of(&Profile::read(profile).unwrap(), &Default::default()).unwrap();
        assert!(!live.complete && live.remarks().concat().contains(&format!("{call} broke")));
        let replayed = json(gpuscope().arg("replay").arg(fixture.path()).arg("--format=json"));
        assert_eq!(replayed, serde_json::json!(live));
    }
}

#[test]
fn the_replay_backend_supplies_a_session_with_each_backend_of_its_fixture() {
    let capture = Capture::new(false);
    let tape = Tape::open(&capture.fixture()).unwrap();
    let options = OpenOptions { backend: Some("replay".into()), tape, sysfs: None };
    let probe = Registry::builtin().probe(&options).unwrap();
    let members: Vec<_> = probe.opened[0].backend.members().iter().map(|it| it.0).collect();
    assert_eq!(members[0], "acme");

    let mut session = probe.supply(gpuscope::Session::new());
    let sink = MemorySink::new();
    let info = SessionInfo { families: session.families(), ..SessionInfo::default() };
    session.begin(&info, sink.clone()).and(session.flush()).and(session.end()).unwrap();
    assert_eq!(sink.records(), capture.profile.records());
}
