//! A whole traced API, added from outside: its own files, and one line on each side.
#![cfg(all(feature = "cli", target_os = "linux"))]

#[path = "../common/mod.rs"]
mod common;
mod toy;

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use common::{gpuscope, json};
use gpuscope::analysis::Profile;
use gpuscope::backends::record::seam::{TracedApis, record_apis};
use gpuscope::backends::record::{RecordOptions, record};
use gpuscope::backends::replay::{Origin, Tape, replay_with_agents};
use gpuscope::backends::{Backend, Registry, host};
use gpuscope::clock::{ClockSample, SampledDevice};
use gpuscope::profile::{Chunk, Ending, Notice, SessionInfo};
use gpuscope::sinks::{FileSink, MemorySink, Tee};
use gpuscope::{ClockSource, Error, ProfileSink, Result};

/// Holds the toy's agent and its program, which are built as examples.
static EXAMPLES: LazyLock<PathBuf> =
    LazyLock::new(|| common::built_examples(&["toy_agent", "toy_program"]));

fn builtin_apis() -> TracedApis {
    let mut apis = TracedApis::builtin().unwrap();
    apis.agent = fs::read(EXAMPLES.join("libtoy_agent.so")).unwrap().leak();
    apis
}

fn apis_with_toy() -> TracedApis {
    let mut apis = builtin_apis();
    apis.register::<toy::Toy>().unwrap();
    apis
}

/// The toy's driver, as a backend and as its clock.
#[derive(Clone, Copy)]
struct ToyDriver {
    is_broken: bool,
}

impl Backend for ToyDriver {
    fn summary(&self) -> String {
        "a toy".into()
    }

    fn clock(&self) -> Result<Box<dyn ClockSource>> {
        Ok(Box::new(*self))
    }
}

impl ClockSource for ToyDriver {
    fn devices(&mut self) -> Result<Vec<SampledDevice>> {
        Ok(vec![SampledDevice { driver_uid: 7, ..SampledDevice::default() }])
    }

    fn sample(&mut self, _: u32) -> Result<ClockSample> {
        if self.is_broken {
            return Err(Error::unavailable("the toy's clock is broken"));
        }
        host::sample_around(|| Ok(5_000 + host::now_ns() / 10))
    }
}

struct Recording {
    folder: tempfile::TempDir,
    profile: MemorySink,
}

impl Recording {
    /// Runs the toy's program from a shell script, in which `"$@"` is that program.
    fn of(script: &str, apis: TracedApis, driver: ToyDriver) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let fixture = fs::File::create(folder.path().join("run.jsonl")).unwrap();
        let program = [EXAMPLES.join("toy_program"), folder.path().join("starts")];
        let arguments = ["-c".into(), script.into(), "sh".into()].into_iter().chain(program);
        let options = RecordOptions {
            program: "sh".into(),
            arguments: arguments.map(PathBuf::into_os_string).collect(),
            tape: Tape::capture(Origin::Synthetic { about: "a toy".into() }, fixture),
            ..RecordOptions::default()
        };
        let mut registry = Registry::builtin();
        registry.register_first("toy", move |_| Ok(Box::new(driver)));
        let profile = MemorySink::new();
        let file = FileSink::create(folder.path().join("run.gscope")).unwrap();
        let sink = Box::new(Tee::new().and(profile.clone()).and(file));
        assert!(record_apis(apis, options, &registry, sink).unwrap().status.success());
        Self { folder, profile }
    }

    fn of_toy() -> Self {
        Self::of("\"$@\"", apis_with_toy(), ToyDriver { is_broken: false })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

#[test]
fn its_commands_are_placed_by_a_backends_clock() {
    let run = Recording::of_toy();
    let mut export = gpuscope();
    export.arg("export").arg(run.path("run.gscope")).args(["--format", "jsonl", "-o", "-"]);
    let rows = common::stdout(&mut export);
    let rows = rows.lines().map(|row| serde_json::from_str::<serde_json::Value>(row).unwrap());
    let commands: Vec<_> = rows.filter(|row| row["type"] == "command").collect();

    let starts = fs::read_to_string(run.path("starts")).unwrap();
    assert_eq!(commands.len(), 3);
    for (command, start) in commands.iter().zip(starts.lines()) {
        let miss = command["start_ns"].as_u64().unwrap().abs_diff(start.parse().unwrap());
        assert!(miss <= command["error_ns"].as_u64().unwrap(), "{command} {start}");
        assert_eq!(command["duration_ns"], 250);
    }
    assert_eq!(
        run.profile.records().notices,
        [Notice::Note { text: "the toy ran 3 times".into() }]
    );
}

#[test]
fn its_capture_is_scrubbed_and_replays_to_the_same_records() {
    let run = Recording::of_toy();
    let fixture = fs::read_to_string(run.path("run.jsonl")).unwrap();
    assert!(fixture.contains(r#"{"toy_opened":{"driver_uid":7,"source_file":"~/kernel.toy"}}"#));

    let tape = Tape::open(&run.path("run.jsonl")).unwrap();
    let replayed = MemorySink::new();
    let agents = apis_with_toy().recorded_on(&tape);
    replay_with_agents(&tape, &Registry::builtin(), agents, replayed.clone()).unwrap();
    assert_eq!(replayed.records(), run.profile.records());
}

#[test]
fn messages_that_no_api_declared_are_counted() {
    let capture = Recording::of_toy();
    let report = json(gpuscope().arg("replay").arg(capture.path("run.jsonl")).arg("--format=json"));
    assert_eq!((&report["dropped"], &report["complete"]), (&4.into(), &false.into()));

    let script = "TOY_TOOL=$CUDA_INJECTION64_PATH \"$@\"";
    let live = Recording::of(script, builtin_apis(), ToyDriver { is_broken: false });
    let notices = live.profile.records().notices;
    let dropped = notices.iter().map(|notice| match notice {
        Notice::Dropped { count, .. } => *count,
        _ => 0,
    });
    assert_eq!(dropped.sum::<u64>(), 4, "{notices:?}");
}

/// Refuses its first commands, and with `panics` does worse.
struct Flaky {
    kept: MemorySink,
    has_refused: bool,
    panics: bool,
}

impl ProfileSink for Flaky {
    fn begin(&mut self, info: &SessionInfo) -> Result<()> {
        self.kept.begin(info)
    }

    fn write(&mut self, chunk: Chunk<'_>) -> Result<()> {
        if matches!(chunk, Chunk::Commands(_)) && !self.has_refused {
            assert!(!self.panics);
            self.has_refused = true;
            return Err(Error::unavailable("not now"));
        }
        self.kept.write(chunk)
    }

    fn end(&mut self, ending: &Ending) -> Result<()> {
        self.kept.end(ending)
    }
}

#[test]
fn a_sink_that_fails_once_loses_nothing_and_one_that_panics_spares_the_program() {
    for panics in [false, true] {
        let arguments = ["-c", "$0 /dev/null; sleep 0.3; $0 /dev/null; exit 5"].map(Into::into);
        let arguments = [&arguments[..], &[EXAMPLES.join("toy_program").into()]].concat();
        let options = RecordOptions { program: "sh".into(), arguments, ..Default::default() };
        let kept = MemorySink::new();
        let sink = Box::new(Flaky { kept: kept.clone(), has_refused: false, panics });
        let recorded = record_apis(apis_with_toy(), options, &Registry::empty(), sink).unwrap();
        assert_eq!((recorded.status.code(), recorded.failure.is_some()), (Some(5), panics));
        assert_eq!(kept.records().commands.len(), if panics { 0 } else { 6 });
    }
}

#[test]
fn a_clock_that_fails_costs_no_command() {
    let run =
        Recording::of("\"$@\"; sleep 0.3; \"$@\"", apis_with_toy(), ToyDriver { is_broken: true });
    assert_eq!(run.profile.records().commands.len(), 6);
    let notices = Profile::read(run.profile).unwrap().notices;
    assert!(notices.iter().any(|it| it.to_string().contains("clock is broken")), "{notices:?}");
}

#[test]
fn an_api_cannot_take_the_name_of_anothers_message() {
    let error = apis_with_toy().register::<toy::Toy>().unwrap_err();
    assert_eq!(error.to_string(), "Toy's message \"toy_opened\" needs another name");
}

#[test]
fn a_program_that_does_not_start_leaves_the_sink_untouched() {
    let options = RecordOptions { program: "./absent".into(), ..RecordOptions::default() };
    let sink = gpuscope::mock::MockProfileSink::new();
    let error = record(options, &Registry::empty(), sink).unwrap_err();
    assert!(error.to_string().starts_with("./absent: "), "{error}");
}
