//! How the agent starts, pauses, flushes and gives up CUPTI, on a stand-in for it.

use std::io::Write;

use nix::sys::signal::{Signal, kill};

use super::super::run::{Finished, Run, children_of, eventually, program};
use crate::common::failure;

/// The stand-in as a driver that can be hooked, as one that cannot, and as that with an old CUPTI.
const RELEASES: [&str; 3] = ["libodd_cuda", "libodd_cuda_unhooked", "libodd_cuda_12_4"];

fn on(release: &str, options: &[&str], steps: &str) -> Run {
    let library = program(release);
    let arguments: Vec<_> = library.to_str().into_iter().chain(steps.split_whitespace()).collect();
    let run = Run::of(options, program("odd_cuda_user"), &arguments);
    super::with_stand_in(run, &library)
}

pub(super) fn hooked(options: &[&str], steps: &str) -> Run {
    on(RELEASES[0], options, steps)
}

fn in_state(state: &str, steps: &str) -> Run {
    hooked(&[], steps).env("ODD_CUPTI", state)
}

#[track_caller]
pub(super) fn assert_incomplete(run: &Finished, cause: &str) {
    assert!(!run.report().complete && run.stderr().contains(cause), "{}", run.stderr());
}

#[test]
#[ignore = "needs a C compiler"]
fn every_launch_is_timed_and_has_its_call_with_or_without_a_flush_before_the_exit() {
    for release in RELEASES {
        let run = on(release, &[], "launch:5000 flushed fork launch:7").succeed();
        run.assert_timed(&[("tick", 5007)]);
        let commands = run.records().commands;
        assert!(commands.iter().all(|command| command.host.enqueue_begin_ns != 0), "{release}");
        assert_eq!(run.report().devices[0].device, "Odd GPU");
    }
}

#[test]
#[ignore = "needs a C compiler"]
fn pause_and_resume_hold_from_the_next_launch_and_are_no_takeover() {
    for release in RELEASES {
        let steps =
            "launch:1 say:ready line launch:1000 say:done line launch:300 print:odd_is_tracing";
        let mut running = on(release, &["--paused"], steps).start();
        running.order("resume");
        running.take("");
        running.order("pause");
        writeln!(running.child.stdin.as_ref().unwrap()).unwrap();
        assert_eq!(running.line(), "0");
        running.finish().assert_timed(&[("tick", 1000)]);
    }
}

#[test]
#[ignore = "needs a C compiler"]
fn an_order_fails_while_a_process_that_has_to_follow_it_is_stopped_and_still_stands() {
    // The shell keeps the recorder from stopping with the program.
    let [user, library] =
        ["odd_cuda_user", RELEASES[1]].map(|it| program(it).display().to_string());
    let script = "$0 $1 say:ready line launch:20 flushed; true";
    let run = Run::of(&["--paused"], "sh", &["-c", script, &user, &library]);
    let run = run.env("GPUSCOPE_CUPTI", &library).env("ODD_VERSION", "130001");
    let running = run.env("ODD_CUPTI", "").start();
    let (shell, _) = children_of(running.pid()).into_iter().find(|it| it.1 == "sh").unwrap();
    let (user, _) = children_of(shell)[0];
    kill(user, Signal::SIGSTOP).unwrap();
    eventually(|| std::fs::read_to_string(format!("/proc/{user}/stat")).unwrap().contains(") T "));
    let error = failure(&mut running.control(&["resume"]), 1);
    kill(user, Signal::SIGCONT).unwrap();
    assert!(
        error.contains(&format!("process {user}, which is stopped, has not resumed")),
        "{error}"
    );
    assert_eq!(running.status()["paused"], false);
    running.order("resume");
    writeln!(running.child.stdin.as_ref().unwrap()).unwrap();
    assert_eq!(running.finish().kernels()["tick"], (20, 20));
}

#[test]
#[ignore = "needs a C compiler"]
fn a_driver_that_cannot_be_hooked_follows_signals_and_says_what_it_lacks() {
    let steps = "say:ready on launch:20 say:done off launch:300 flushed";
    let mut running = on(RELEASES[1], &["--paused", "--sample", "4"], steps).start();
    running.signal(Signal::SIGUSR2);
    assert_eq!(running.line(), "done");
    running.signal(Signal::SIGUSR1);
    let run = running.finish();
    run.assert_timed(&[("tick", 20)]);
    for note in ["cudaProfilerStart is ignored", "every launch was timed"] {
        assert!(run.stderr().contains(note), "{}", run.stderr());
    }
}

#[test]
#[ignore = "needs a C compiler"]
fn a_program_that_takes_cupti_over_gets_its_records_and_the_profile_says_so() {
    for release in RELEASES {
        for takeover in ["take", "flushed sleep:30 sneak"] {
            let run = on(release, &[], &format!("launch:5 {takeover} launch:9")).succeed();
            let counted = if release == RELEASES[0] { 14 } else { 5 };
            assert_eq!(run.stdout(), "own profiler: 9\n", "{release} {takeover}");
            assert_eq!(run.kernels()["tick"], (counted, 5));
            assert_incomplete(&run, "took CUPTI over");
        }
    }
}

#[test]
#[ignore = "needs a C compiler"]
fn a_signal_from_the_program_itself_holds_from_its_next_launch() {
    let [pause, resume] = [Signal::SIGUSR1, Signal::SIGUSR2].map(|signal| signal as i32);
    let steps = format!("launch:100 signal:{resume} launch:1000 signal:{pause} launch:1000");
    hooked(&["--paused"], &steps).succeed().assert_timed(&[("tick", 1000)]);
}

#[test]
#[ignore = "needs a C compiler"]
fn a_kernel_that_is_unfinished_at_the_exit_is_counted() {
    let run = in_state("", "launch:3 hang flushed").succeed();
    assert_eq!((run.kernels()["tick"], run.kernels()["hangs"]), ((3, 3), (1, 0)));
}

#[test]
#[ignore = "needs a C compiler"]
fn a_killed_program_keeps_what_was_flushed() {
    let steps = "launch:40 flushed kill";
    let run = hooked(&[], steps).finish();
    assert_eq!(run.kernels()["tick"], (40, 40));
    assert_eq!(run.report().devices[0].unknown_ns, 0);

    let unhooked = on(RELEASES[1], &[], steps).finish();
    assert_eq!(unhooked.kernels()["tick"], (40, 40));
    assert_incomplete(&unhooked, "no last flush");
}

#[test]
#[ignore = "needs a C compiler"]
fn a_flush_or_a_switch_that_fails_is_told() {
    assert_incomplete(&in_state("failing_flush", "launch:1").succeed(), "no last flush");

    let steps = "call:cuProfilerStart launch:1 call:cuProfilerStop launch:1";
    let run = hooked(&["--paused"], steps).env("ODD_CUPTI", "stuck_switches").succeed();
    assert_incomplete(&run, "did not pause or resume");
}

#[test]
#[ignore = "needs a C compiler"]
fn records_that_cupti_drops_or_that_cannot_be_read_are_counted() {
    assert_eq!(in_state("no_room", "launch:12").succeed().report().dropped, 12);

    let run = in_state("odd_records", "").succeed();
    assert_eq!(run.report().dropped, 1);
    assert_incomplete(&run, "the rest of a buffer");
}

#[test]
#[ignore = "needs a C compiler"]
fn a_cupti_that_is_unknown_taken_or_missing_is_refused_by_name() {
    let plain = || in_state("", "launch:3");
    for (run, cause) in [
        (plain().env("ODD_VERSION", "140000"), "the records of CUPTI version 140000 are unknown"),
        (in_state("subscribed", "launch:3"), "already holds the CUPTI subscription"),
        (in_state("collecting", "launch:3"), "already collects CUPTI's records"),
        (plain().env("GPUSCOPE_CUPTI", "./absent.so"), "./absent.so does not load"),
    ] {
        let run = run.succeed();
        assert_incomplete(&run, cause);
        assert_eq!(run.kernels()["tick"], (3, 0));
    }
}

#[test]
#[ignore = "needs a C compiler"]
fn cupti_is_found_in_the_toolkit_of_the_compiler_on_the_path() {
    let run = in_state("", "").env("ODD_VERSION", "140000");
    let toolkit = run.folder.path().join("toolkit");
    for file in ["bin/nvcc", "extras/CUPTI/lib64/libcupti.so.13"].map(|file| toolkit.join(file)) {
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::copy(program(RELEASES[0]), file).unwrap();
    }
    let run = run.env("GPUSCOPE_CUPTI", "").env("PATH", toolkit.join("bin")).succeed();
    assert_incomplete(&run, "version 140000");
}
