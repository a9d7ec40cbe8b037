//! Counter samples that a runtime feeds to a session.

use std::path::Path;

use gpuscope::analysis::{Profile, Selection};
use gpuscope::counters::{Results, ValueOrigin};
use gpuscope::profile::*;
use gpuscope::store::FileSink;

use crate::common::{failure, json, snapshot, stdout, succeed};
use crate::support::*;

/// A counter, and its instances in each of two launches of one kernel.
type Counted<'a> = (&'a str, [&'a [f64]; 2]);

fn record(counters: &[Counted<'_>], attributes: &[(&str, &str)], sink: impl ProfileSink + 'static) {
    let (queue, kernel) = (QueueId(1), KernelId(1));
    let definitions = vec![
        Definition::Clock(Clock {
            id: ClockId(1),
            is_host_clock: true,
            frequency_hz: Some(1e9),
            ..Clock::default()
        }),
        Definition::Queue(QueueInfo { id: queue, clock: ClockId(1), ..QueueInfo::default() }),
        Definition::Kernel(KernelInfo {
            id: kernel,
            name: "scale".into(),
            ..KernelInfo::default()
        }),
    ];
    let mut batch = Batch { definitions, ..Batch::default() };
    for id in 1..=2 {
        let start = id * 10_000;
        let ticks =
            Ticks { queued: start, submitted: start, started: start, ended: start + id * 1000 };
        batch.commands.push(Command {
            id,
            queue,
            work: Work::kernel(kernel, [256, 0, 0], [64, 0, 0]),
            ticks,
            ..Command::default()
        });
    }
    for (id, (name, launches)) in (1..).map(SeriesId).zip(counters) {
        let attributes =
            attributes.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        batch.definitions.push(Definition::Series(Series {
            id,
            name: name.to_string(),
            attributes,
            ..Series::default()
        }));
        for (command, values) in (1..).zip(launches) {
            batch.counters.extend((0..).zip(*values).map(|(instance, &value)| CounterSample {
                series: id,
                queue,
                command,
                instance,
                value,
            }));
        }
    }
    let mut runtime = MockActivitySource::new();
    runtime.expect_families().return_const(Families::COUNTER_SAMPLES);
    runtime.expect_describe().returning(|_| Ok(()));
    runtime.expect_start().returning(|_| Ok(()));
    runtime.expect_collect().returning(move |collected| {
        collected.append(&mut batch);
        Ok(())
    });
    runtime.expect_stop().returning(|_| Ok(()));
    let mut session = Session::new().with_activity(Box::new(runtime));
    session
        .begin(&SessionInfo { families: Families::COUNTER_SAMPLES, ..SessionInfo::default() }, sink)
        .unwrap();
    session.flush().unwrap();
    session.end().unwrap();
}

const GFX942: &[(&str, &str)] = &[(Results::ARCHITECTURE, "gfx942"), ("cu_per_gpu", "4")];
const HITS: Counted<'_> = ("TCC_HIT", [&[10.0, 20.0], &[5.0, 5.0]]);
const MISSES: Counted<'_> = ("TCC_MISS", [&[4.0, 6.0], &[0.0, 10.0]]);

fn results(runs: &[&[Counted<'_>]]) -> Results {
    let mut results = Results::default();
    for counters in runs {
        let sink = MemorySink::new();
        record(counters, GFX942, sink.clone());
        results.add_profile("run", &Profile::read(sink).unwrap(), &Selection::default()).unwrap();
    }
    results
}

fn write(path: &Path, counters: &[Counted<'_>]) {
    record(counters, GFX942, FileSink::create(path).unwrap());
}

#[test]
fn each_profile_is_one_run() {
    for (runs, origin) in [
        (&[&[HITS, MISSES][..]][..], ValueOrigin::OneRun),
        (&[&[HITS], &[MISSES]], ValueOrigin::SeveralRuns),
    ] {
        let outcome = evaluate(&compute(), &results(runs), "L2HitRate", &[]).unwrap();
        assert_eq!((outcome.numbers(), outcome.origin), (vec![62.5, 50.0, 75.0], origin));
    }
}

#[test]
fn samples_bring_their_instances_constants_and_durations() {
    let results = results(&[&[
        ("SQ_LEVEL_WAVES_ACCUM", [&[300.0, 500.0], &[800.0, 800.0]]),
        ("GRBM_GUI_ACTIVE", [&[10.0, 100.0], &[100.0, 50.0]]),
    ]]);
    let outcome = evaluate(&compute(), &results, "Occupancy", &[]).unwrap();
    assert_eq!((outcome.numbers(), outcome.notes.len()), (vec![3.0, 2.0, 4.0], 0));
    assert_eq!(
        evaluate(&with_panels("gfx942", "panels").unwrap(), &results, "Duration", &[])
            .unwrap()
            .numbers(),
        [1500.0, 2000.0]
    );
}

#[test]
fn a_launch_that_lost_an_instance_is_left_out_of_its_sum() {
    let results = results(&[&[("TCC_HIT", [&[10.0, 20.0], &[5.0]])]]);
    let outcome = evaluate(&compute(), &results, "TCC_HIT_sum", &[]).unwrap();
    assert_eq!(outcome.numbers(), [30.0; 3]);
    assert!(results.notes()[0].contains("1 counter samples are absent"), "{:?}", results.notes());
}

#[test]
fn a_runtime_can_say_how_the_instances_lie() {
    let (sink, mut results) = (MemorySink::new(), Results::default());
    record(
        &[("TCC_HIT", [&[1.0, 2.0, 30.0, 40.0]; 2])],
        &[(Results::DIMENSIONS, "SHADER_ENGINE=2,WGP=2")],
        sink.clone(),
    );
    results.add_profile("run", &Profile::read(sink).unwrap(), &Selection::default()).unwrap();
    let defs = folder(&[(
        "counter_defs.yaml",
        "M: {architectures: {gfx942: {expression: 'select(TCC_HIT,[DIMENSION_WGP=[1]])'}}}",
    )]);
    assert_eq!(
        evaluate(&open(&request("gfx942", &defs)).unwrap(), &results, "M", &[]).unwrap().numbers()
            [0],
        42.0
    );
}

#[test]
fn eval_reads_profiles_and_takes_the_architecture_from_them() {
    let folder = tempfile::tempdir().unwrap();
    write(&folder.path().join("1.gscope"), &[HITS]);
    write(&folder.path().join("2.gscope"), &[MISSES]);
    let output = json(
        command("counters eval --defs counter_defs.yaml --format json L2HitRate")
            .arg(folder.path()),
    );
    let metric = &output["kernels"][0]["metrics"][0];
    assert_eq!((&metric["value"], &metric["origin"]), (&62.5.into(), &"several_runs".into()));
}

#[test]
fn report_evaluates_counters_as_eval_does() {
    let folder = tempfile::tempdir().unwrap();
    let paths = ["1.gscope", "2.gscope"].map(|name| folder.path().join(name));
    write(&paths[0], &[HITS, MISSES]);
    write(
        &paths[1],
        &[("SQ_WAVES", [&[4.0]; 2]), ("SQ_INSTS", [&[40.0], &[80.0]]), ("NEW_EVENT", [&[1.0]; 2])],
    );
    let with = |arguments: &str| {
        let mut command = command(&format!("{arguments} --defs counter_defs.yaml"));
        command.args(&paths);
        command
    };
    let text = stdout(&mut with("report"));
    snapshot("counters-report", text.split_once("\nCounters\n").unwrap().1);

    let report = json(&mut with("report --format json --metric L2HitRate"));
    assert_eq!(report["commands"][0]["calls"], 4);
    assert_eq!(report["counters"], json(&mut with("counters eval --format json L2HitRate")));
    let rows = stdout(&mut with("report --format csv --counters --metric L2HitRate"));
    assert_eq!(rows, stdout(&mut with("counters eval --format csv L2HitRate")));

    let later = json(&mut with("report --format json --metric L2HitRate --from 5us"));
    assert_eq!(later["counters"]["kernels"][0]["metrics"][0]["value"], 50.0);
    assert!(failure(&mut with("report --metric L2HitRat"), 1).contains("did you mean"));
}

#[test]
fn with_no_definitions_report_shows_the_recorded_counters() {
    let file = tempfile::NamedTempFile::new().unwrap();
    write(file.path(), &[("cycles.sum", HITS.1)]);
    let counters = &json(command("report --format json").arg(file.path()))["counters"];
    let metric = &counters["kernels"][0]["metrics"][0];
    assert_eq!((&metric["name"], &metric["value"]), (&"cycles.sum".into(), &20.0.into()));
    assert!(counters["notes"][0].as_str().unwrap().contains("only the recorded counters"));
}

#[test]
fn faulty_counters_do_not_cost_a_report_its_times() {
    let file = tempfile::NamedTempFile::new().unwrap();
    record(&[HITS], &[(Results::DIMENSIONS, "many")], FileSink::create(file.path()).unwrap());
    let output = succeed(command("report").arg(file.path()));
    assert!(String::from_utf8_lossy(&output.stdout).contains("scale"));
    assert!(String::from_utf8_lossy(&output.stderr).contains("`many` is not a list of dimensions"));
    failure(command("report --metric TCC_HIT").arg(file.path()), 1);
}
