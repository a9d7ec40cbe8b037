//! The agent runs short of something. The program goes on, and what is lost is counted.

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Duration;

use gpuscope::analysis::{Profile, Report, ReportOptions};
use nix::sys::signal::Signal;

use super::run::{Finished, Running, program};
use super::stand_in::{VENDORS, on_stand_in, steps};
use crate::common::{gpuscope, stdout};

/// Each pair begins a shortage and ends it.
const SHORTAGES: [(&str, &str); 3] = [
    ("limit_descriptors:0", "limit_descriptors:-1"),
    ("limit_address_space:0", "limit_address_space:-1"),
    ("limit_file_size:0", "limit_file_size:-1"),
];

/// An enqueue and its times for each launch, and a wait for each hundred.
fn records_of(launches: u64) -> u64 {
    2 * launches + launches.div_ceil(100)
}

struct Usage {
    rings: u64,
    heap_bytes: u64,
}

/// What two `print_usage` steps printed.
fn usage_before_and_after(output: &str) -> [Usage; 2] {
    let mut usages = output.lines().filter_map(|line| {
        let (rings, heap_bytes) = line.strip_prefix("rings ")?.split_once(" heap ")?;
        Some(Usage { rings: rings.parse().unwrap(), heap_bytes: heap_bytes.parse().unwrap() })
    });
    [(); 2].map(|()| usages.next().expect(output))
}

#[track_caller]
fn assert_flat(output: &str) {
    let [before, after] = usage_before_and_after(output);
    assert!(
        after.rings <= before.rings && after.heap_bytes < before.heap_bytes + 65_536,
        "{output}"
    );
}

#[track_caller]
fn assert_incomplete(run: &Finished, cause: &str) {
    let report = run.report();
    assert!(!report.complete && report.remarks().concat().contains(cause), "{report:?}");
}

/// Lets an `await_line` step go on, once the file holds this many timed commands.
fn go_on_after(running: &Running, timed: u64) {
    let timed_so_far = || {
        let profile = Profile::open(running.folder.path().join("run.gscope")).ok()?;
        let report = Report::of(&profile, &ReportOptions::default()).ok()?;
        Some(report.commands.iter().map(|row| row.timed).sum::<u64>())
    };
    for _ in 0..1200 {
        if timed_so_far() == Some(timed) {
            return writeln!(running.child.stdin.as_ref().unwrap()).unwrap();
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    panic!("{:?} of {timed} commands arrived", timed_so_far());
}

#[test]
#[ignore = "needs an OpenCL loader"]
fn a_shortage_during_a_queues_first_enqueue_loses_nothing() {
    for (begin, end) in SHORTAGES {
        let run = steps(&format!("make_queue {begin} launch:1 {end} launch:1000")).succeed();
        run.assert_timed(&[("first", 1001)]);
    }
}

#[test]
#[ignore = "needs an OpenCL loader"]
fn a_shortage_that_lasts_to_the_end_has_its_true_count() {
    // Of the device, the queue, the program and the kernel.
    const DEFINITIONS: u64 = 4;
    for (begin, _) in SHORTAGES {
        for (ending, code) in [("", Some(0)), ("die", None)] {
            let run = steps(&format!("make_queue {begin} launch:20000 {ending}")).finish();
            assert_eq!(run.output.status.code(), code, "{}", run.stderr());
            assert_eq!(run.report().dropped, DEFINITIONS + records_of(20_000), "{begin} {ending}");
            assert_incomplete(&run, "no more shared memory");
        }
    }
}

#[test]
#[ignore = "needs an OpenCL loader"]
fn a_long_shortage_drops_launches_and_keeps_definitions() {
    let shortage = "limit_descriptors:0 launch:50000 second_kernel launch:1 limit_descriptors:-1";
    // The agent tries for a ring no more than once in 10 ms.
    let run = steps(&format!("make_queue {shortage} sleep_ms:20 launch:1000")).succeed();
    let kernels = run.kernels();
    assert_eq!(kernels["second"], (1000, 1000));
    let (calls, timed) = kernels["first"];
    assert!((40_000..50_000).contains(&timed), "{timed}");
    let kept = calls + timed + 2 * 1000 + run.records().spans.len() as u64;
    assert_eq!(kept + run.report().dropped, records_of(50_000) + records_of(1) + records_of(1000));
    assert_incomplete(&run, "no more shared memory");
}

#[test]
#[ignore = "needs an OpenCL loader"]
fn a_small_limit_on_file_sizes_only_makes_the_rings_small() {
    steps("limit_file_size:20000 make_queue launch:5000")
        .succeed()
        .assert_timed(&[("first", 5000)]);
}

#[test]
#[ignore = "needs an OpenCL loader"]
fn with_no_thread_commands_are_timed_at_waits_and_at_exit() {
    let run = steps("forbid_threads make_queue launch:100 enqueue:5000").succeed();
    run.assert_timed(&[("first", 5100)]);
    assert!(run.stderr().contains("no thread could start"), "{}", run.stderr());
}

#[test]
#[ignore = "needs an OpenCL loader"]
fn a_ring_that_the_program_overwrites_is_told_of_and_used_again() {
    for byte in [0, 0x01, 0xff] {
        let round = format!("launch:100 await_line scribble:{byte}");
        let mut running = steps(&format!("make_queue {round} {round}")).start();
        go_on_after(&running, 100);
        assert_eq!(running.line(), "ready");
        go_on_after(&running, 200);
        let run = running.finish();
        assert_eq!((run.output.status.code(), run.kernels()["first"]), (Some(0), (200, 200)));
        assert_incomplete(&run, "overwrote some of its own records");
    }
}

const AFTER_THE_RECORDER: &str = "launch_until_untraced print_usage launch:1000000 print_usage";

#[test]
#[ignore = "needs an OpenCL loader"]
fn the_agent_stops_when_its_recorder_is_killed() {
    let running = steps(&format!("make_queue launch:1 await_line {AFTER_THE_RECORDER}")).start();
    running.signal(Signal::SIGKILL);
    assert_flat(&running.finish().stdout());
}

#[test]
#[ignore = "needs an OpenCL loader"]
fn the_agent_stops_when_its_recorder_has_failed() {
    let mut command = gpuscope();
    command.args(["record", "-o", "-", "--"]).arg(program("steps")).arg("make_queue");
    command.args(AFTER_THE_RECORDER.split(' ')).env("OCL_ICD_VENDORS", &*VENDORS);
    let mut recorder = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // No one will read the profile. The program's own output goes to standard error.
    recorder.stdout = None;
    assert_flat(&String::from_utf8_lossy(&recorder.wait_with_output().unwrap().stderr));
}

#[test]
#[ignore = "needs Debian's OpenCL loader"]
fn on_debian_pocl_a_thirteenth_loader_works_and_is_told_of() {
    let loader = stdout(Command::new("cc").arg("-print-file-name=libOpenCL.so.1"));
    let folder = tempfile::tempdir().unwrap();
    let copies: Vec<_> = (0..13).map(|index| folder.path().join(index.to_string())).collect();
    for copy in &copies {
        std::fs::copy(loader.trim(), copy).unwrap();
    }
    let copies: Vec<_> = copies.iter().map(|copy| copy.to_str().unwrap()).collect();
    let run = on_stand_in(program("opener"), &copies).succeed();
    assert_eq!(run.stdout(), "1 platforms, properties 0\n".repeat(13));
    assert_eq!(run.kernels()["opened"], (120, 120));
    assert_incomplete(&run, "too many OpenCL loaders");
}

#[test]
#[ignore = "needs an OpenCL loader"]
fn work_that_an_exit_handler_leaves_after_the_agents_own_is_counted_and_told() {
    let run = steps("enqueue_at_exit:7 make_queue enqueue:3").succeed();
    assert_eq!(run.kernels()["first"], (10, 3));
    assert!(run.stderr().contains("7 commands were not seen to finish"), "{}", run.stderr());
}

#[test]
#[ignore = "needs an OpenCL loader"]
fn leaked_queues_take_no_more_rings_and_little_memory() {
    let run = steps("leak_queues:100 print_usage leak_queues:70000 print_usage").succeed();
    run.assert_timed(&[("first", 70_100)]);
    let [before, after] = usage_before_and_after(&run.stdout());
    assert!(after.rings <= 40, "{}", run.stdout());
    assert!(after.heap_bytes - before.heap_bytes < 70_000 * 1024, "{}", run.stdout());
}

#[test]
#[ignore = "needs an OpenCL loader"]
fn released_queues_programs_and_kernels_leave_nothing_behind() {
    let run = steps("make_queue churn:1000 print_usage churn:20000 print_usage").succeed();
    run.assert_timed(&[("first", 21_000)]);
    assert_flat(&run.stdout());
}
