//! How a runtime tests its own code with no GPU: a machine made by hand, a simulated clock, and a
//! snapshot of what it did. Then a capture of a run on real threads and the real host clock, whose
//! replay is the same byte for byte. It needs the `mock` feature.
//!
//! ```text
//! cargo test --example snapshot_test
//! ```

use std::fmt::Write;
use std::fs::File;
use std::path::Path;
use std::time::Duration;

use gpuscope::analysis::{Profile, Report};
use gpuscope::backends::host;
use gpuscope::backends::replay::{Origin, Tape};
use gpuscope::embed::{DeviceClock, Grid, Queue, Run};
use gpuscope::mock::{SimulatedClock, TopologyBuilder};
use gpuscope::profile::CommandKind;
use gpuscope::sinks::{FileSink, MemorySink};
use gpuscope::topology::{CopyMethod, Hop, LinkKind, Topology};
use gpuscope::{Error, Result};

/// The code under test: it brings a megabyte from another GPU, in the best way that there is.
fn fetch(queue: &Queue, clock: &SimulatedClock, method: CopyMethod) {
    let legs = match method {
        CopyMethod::Staged { .. } => {
            &[CommandKind::CopyDeviceToHost, CommandKind::CopyHostToDevice][..]
        }
        CopyMethod::Direct { .. } | CopyMethod::AfterGrant { .. } => &[CommandKind::CopyPeer],
    };
    for &kind in legs {
        queue.transfer(kind, 1_000_000, clock.run(Duration::from_micros(40)));
    }
}

/// The report of a fetch and a kernel, on two GPUs with or without a link between them.
fn scenario(link: Option<Hop>) -> Result<String> {
    let mut machine = TopologyBuilder::new();
    let cpu = machine.cpu();
    let (near, far) = (machine.gpu(cpu), machine.gpu(cpu));
    if let Some(link) = link {
        machine.link(near, far, link);
    }
    let method = Topology::discover(&mut machine)?.copy_plan(far, near)?.method;

    let clock = SimulatedClock::new(100e6).drifting(20.0);
    let profiler = clock.profiler();
    let queue = profiler.device("gpu", clock.device_clock()).queue("main");
    let kernel = profiler.program("model").kernel("reduce")?;
    let memory = MemorySink::new();
    let profiling = profiler.start_with(clock.profiling_options(), memory.clone())?;
    fetch(&queue, &clock, method);
    queue.dispatch(&kernel, Grid::linear(250_000, 64), clock.run(Duration::from_micros(100)));
    profiling.stop()?;
    totals(&Profile::read(memory)?)
}

fn totals(profile: &Profile) -> Result<String> {
    let mut text = String::new();
    for row in Report::of(profile, &Default::default())?.commands {
        let _ = writeln!(text, "{}: {} ns", row.name, row.total_ns);
    }
    Ok(text)
}

/// Stands for a driver's timestamp query: the ticks, at 100 MHz, of a kernel of 20 µs.
fn query_timestamps() -> Result<[u64; 2]> {
    let started = host::now_ns() / 10;
    std::thread::sleep(Duration::from_micros(20));
    Ok([started, started + 2_000])
}

/// More code under test: it submits three frames, and another thread reads their timestamps back.
fn render(tape: &Tape, output: &Path) -> Result<()> {
    // The one call. The same code then runs live, captures a fixture, or replays one.
    let profiler = tape.profiler();
    let queue = profiler.device("gpu", DeviceClock::hz(100e6)).queue("main");
    let (frame, blur) = (profiler.label("frame"), profiler.program("post").kernel("blur")?);
    let profiling = profiler.start(FileSink::create(output)?)?;

    let (submit, submitted) = std::sync::mpsc::channel();
    let read_back = || -> Result<()> {
        for (begin_ns, end_ns) in submitted {
            let [started, ended] = tape.ask("my driver", "timestamps", query_timestamps)?;
            let run = Run::ticks(started, ended).enqueued(begin_ns, end_ns);
            queue.dispatch(&blur, Grid::linear(4096, 64), run.seen_done(profiler.now_ns()));
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let reader = scope.spawn(read_back);
        for _ in 0..3 {
            let _range = frame.enter();
            let begin_ns = profiler.now_ns();
            // If the reader has failed, joining it tells why.
            let _ = submit.send((begin_ns, profiler.now_ns()));
        }
        drop(submit);
        reader.join().map_err(|_| Error::internal("the reader panicked"))?
    })?;
    profiling.stop().and(tape.finish())
}

/// A real runtime captures once, on its GPU, and keeps the fixture beside its tests.
fn capture_and_replay(folder: &Path) -> Result<String> {
    let [fixture, captured, replayed] =
        ["run.jsonl", "captured.gscope", "replayed.gscope"].map(|name| folder.join(name));
    let origin = Origin::Synthetic { about: "three frames on a made-up driver".into() };
    render(&Tape::capture(origin, File::create(&fixture)?), &captured)?;

    render(&Tape::open(&fixture)?, &replayed)?;
    assert!(std::fs::read(&replayed)? == std::fs::read(&captured)?, "the profiles differ");
    totals(&Profile::open(&replayed)?)
}

fn main() -> Result<()> {
    println!("{}\n{}", scenario(Some(Hop::new(LinkKind::NvLink, 15)))?, scenario(None)?);
    println!("{}", capture_and_replay(tempfile::tempdir()?.path())?);
    Ok(())
}

#[test]
fn linked_gpus_copy_once() {
    insta::assert_snapshot!(scenario(Some(Hop::new(LinkKind::NvLink, 15))).unwrap(), @r"
    reduce: 100000 ns
    copy between devices: 40000 ns
    ");
}

#[test]
fn unlinked_gpus_go_through_the_host() {
    insta::assert_snapshot!(scenario(None).unwrap(), @r"
    reduce: 100000 ns
    copy device to host: 40000 ns
    copy host to device: 40000 ns
    ");
}

#[test]
fn a_replay_is_its_capture_byte_for_byte() {
    let folder = tempfile::tempdir().unwrap();
    insta::assert_snapshot!(capture_and_replay(folder.path()).unwrap(), @"blur: 60000 ns");
}
