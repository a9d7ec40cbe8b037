//! Pausing, filters and sampling.

use std::time::Duration;

use gpuscope::profile::{Notice, Outcome};
use nix::sys::signal::Signal;

use super::run::{Run, program};

fn run(options: &[&str], arguments: &[&str]) -> Run {
    Run::of(options, program("scenario"), arguments)
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn signals_pause_and_resume() {
    let mut running = run(&["--paused"], &["on_demand"]).start();
    running.launch(1);
    for (signal, count) in [(Signal::SIGUSR2, 20), (Signal::SIGUSR1, 300), (Signal::SIGUSR2, 4000)]
    {
        running.signal(signal);
        std::thread::sleep(Duration::from_millis(700));
        running.launch(count);
    }
    let run = running.finish();
    run.assert_timed(&[("tick", 4020)]);
    assert_eq!(
        (run.stdout().as_str(), run.stderr().matches("recording was paused").count()),
        ("ticks 4321\n", 2)
    );
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn delay_and_duration_choose_a_window() {
    // Compiling the kernels can outlast the delay and the window, so the cache is filled first.
    run(&[], &["steady", "0.01"]).succeed();
    let run = run(&["--delay", "3s", "--duration", "1s"], &["steady", "5"]).succeed();
    let pause_of = |notice| if let Notice::Paused(pause) = notice { Some(pause) } else { None };
    let pauses: Vec<_> = run.report().notices.into_iter().filter_map(pause_of).collect();
    let [delay, rest] = pauses[..] else { panic!("{pauses:?}") };
    // A busy machine can make each later, and never earlier.
    assert!(delay.end_ns - delay.begin_ns >= 3_000_000_000, "{delay:?}");
    assert!(rest.begin_ns - delay.end_ns >= 1_000_000_000, "{rest:?}");
    let launches: Vec<_> =
        run.records().commands.iter().map(|it| it.host.enqueue_begin_ns).collect();
    assert!(launches.iter().min() >= Some(&delay.end_ns));
    assert!(launches.iter().max() < Some(&rest.begin_ns.midpoint(rest.end_ns)));
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn filters_keep_what_they_name_and_count_the_rest() {
    let by_name = run(&["--kernel", "to?k", "--device", "0"], &["reuse"]).succeed();
    by_name.assert_timed(&[("tock", 100)]);
    assert!(by_name.stderr().contains("200 commands were left out by the filter"));
    run(&["--device", "no such device"], &["reuse"]).succeed().assert_timed(&[]);
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn sampling_counts_every_launch_and_locks_onto_no_period() {
    let run = run(&["--sample", "16"], &["periodic"]).succeed();
    let report = run.report();
    for row in report.commands.iter().filter(|row| row.name != "tock") {
        assert!(
            row.calls == 16_000 && (800..1200).contains(&row.timed) && row.estimated,
            "{row:?}"
        );
        assert!(
            row.total_low_ns < Some(row.total_ns) && Some(row.total_ns) < row.total_high_ns,
            "{row:?}"
        );
    }
    assert_eq!(run.kernels()["tock"], (1, 1));
    assert!(run.stderr().contains("95% interval"));

    let mut phases = [0; 32];
    run.records()
        .commands
        .iter()
        .filter(|command| command.outcome == Outcome::Sampled)
        .for_each(|command| phases[command.id as usize % 32] += 1);
    assert!(phases.iter().all(|count| (20..120).contains(count)), "{phases:?}");
}

#[test]
fn no_delay_is_no_pause() {
    let run = Run::of(&["--paused", "--delay", "0s"], "true", &[]).succeed();
    assert!(!run.stderr().contains("paused"), "{}", run.stderr());
}
