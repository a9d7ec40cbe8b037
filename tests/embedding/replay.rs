//! `Tape::profiler`: a replay writes the same file as its capture.

use std::fs::File;
use std::path::Path;
use std::thread;
use std::time::Duration;

use gpuscope::analysis::{Profile, Report};
use gpuscope::backends::host;
use gpuscope::backends::replay::{Origin, Tape};
use gpuscope::clock::SampledDevice;
use gpuscope::embed::{DeviceClock, Grid, ProfilingOptions, Run};
use gpuscope::mock::{MockClockSource, MockMetricSource};
use gpuscope::profile::{MetricValue, Series};
use gpuscope::sinks::FileSink;
use gpuscope::{Result, Session};

/// A clock source and a metric source that know nothing of the tape.
fn sources() -> Session {
    let (mut clock, mut metrics) = (MockClockSource::new(), MockMetricSource::new());
    clock.expect_sample().returning(|_| host::sample_around(|| Ok(host::now_ns())));
    metrics.expect_series().returning(|| Ok(vec![Series::default()]));
    let value = || MetricValue { series: 0, host_ns: host::now_ns(), value: 0.1 };
    metrics.expect_sample().returning(move || Ok(vec![value()]));
    Session::new().with_clock(Box::new(clock)).with_metrics(Box::new(metrics))
}

/// Two rounds of three threads that race. The one numbered `slowest` records last.
fn run(tape: &Tape, launches: u32, slowest: u64, output: &Path) -> Result<Vec<u8>> {
    let profiler = tape.profiler();
    let counter = SampledDevice { frequency_hz: Some(1e9), ..SampledDevice::default() };
    let gpu = profiler.device("gpu", DeviceClock::sampled(&counter));
    let (queue, step) = (gpu.queue("main"), profiler.label("step"));
    let kernel = profiler.program("blas").kernel("saxpy")?;
    let options = ProfilingOptions { session: sources(), ..ProfilingOptions::default() };
    let profiling = profiler.start_with(options, FileSink::create(output)?)?;
    let work = |number: u64| {
        thread::sleep(Duration::from_millis(if number == slowest { 10 } else { 0 }));
        profiler.name_thread(&format!("worker {number}"));
        for _ in 0..launches {
            let _range = step.enter();
            let begin_ns = profiler.now_ns();
            queue.dispatch(&kernel, Grid::linear(number, 1), Run::ticks(begin_ns, begin_ns + 9));
            gpu.allocated(number, 64);
        }
    };
    for _ in 0..2 {
        thread::scope(|scope| {
            let spawn = |number| {
                let named = thread::Builder::new().name(format!("worker {number}"));
                named.spawn_scoped(scope, move || work(number)).unwrap()
            };
            [0, 1, 2].map(spawn).into_iter().for_each(|worker| worker.join().unwrap());
        });
        gpu.sample_clock(|| tape.ask("driver", "counter", || Ok(host::now_ns())).unwrap());
        profiling.flush()?;
    }
    profiling.pause();
    profiling.resume();
    profiling.stop().and(tape.finish())?;
    Ok(std::fs::read(output)?)
}

fn capture(folder: &Path) -> Vec<u8> {
    let fixture = File::create(folder.join("run.jsonl")).unwrap();
    let tape = Tape::capture(Origin::Synthetic { about: "three threads".into() }, fixture);
    run(&tape, 20, 0, &folder.join("captured.gscope")).unwrap()
}

fn replay(folder: &Path, launches: u32, slowest: u64) -> Result<Vec<u8>> {
    run(&Tape::open(&folder.join("run.jsonl"))?, launches, slowest, &folder.join("replayed.gscope"))
}

#[test]
fn a_replay_is_the_same_file_however_its_threads_race() {
    let folder = tempfile::tempdir().unwrap();
    let captured = capture(folder.path());
    for slowest in 0..3 {
        let on_another_thread = || replay(folder.path(), 20, slowest).unwrap();
        let replayed = thread::scope(|scope| scope.spawn(on_another_thread).join().unwrap());
        assert!(replayed == captured, "it differs when thread {slowest} is last");
    }
    let profile = Profile::open(folder.path().join("replayed.gscope"));
    let report = Report::of(&profile.unwrap(), &Default::default()).unwrap();
    assert_eq!((report.commands[0].total_ns, report.complete), (2 * 3 * 20 * 9, true));
}

#[test]
fn the_process_is_the_fixtures_and_the_host_name_is_in_neither() {
    let folder = tempfile::tempdir().unwrap();
    capture(folder.path());
    let fixture = folder.path().join("run.jsonl");
    let text = std::fs::read_to_string(&fixture).unwrap();
    assert!(text.contains(r#""query":"machine","reply":{"name":"","#), "{text}");
    let own_pid = format!(r#""pid":{}"#, std::process::id());
    std::fs::write(&fixture, text.replace(&own_pid, r#""pid":4000000000"#)).unwrap();

    replay(folder.path(), 20, 0).unwrap();
    let profile = Profile::open(folder.path().join("replayed.gscope"));
    let pids: Vec<_> = profile.unwrap().catalog.processes.values().map(|it| it.pid).collect();
    assert_eq!(pids, [4_000_000_000]);
}

#[test]
fn a_program_that_outruns_its_fixture_fails_and_is_told_why() {
    let folder = tempfile::tempdir().unwrap();
    capture(folder.path());
    let error = replay(folder.path(), 21, 0).unwrap_err();
    assert!(error.to_string().contains("run.jsonl has no reply to \"time of worker"), "{error}");
    assert!(error.remedy().unwrap().contains("capture the fixture again"));
}
