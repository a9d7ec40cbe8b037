//! The recorder stalls, dies or runs out of disk, and the program does not notice.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::time::Duration;

use gpuscope::analysis::Profile;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::Signal;

use super::run::{Run, Running, eventually, program};
use crate::common::{gpuscope, succeed};

fn on_demand() -> Run {
    Run::scenario(&["on_demand"])
}

fn wait_for_a_written_command(running: &Running) {
    let path = running.folder.path().join("run.gscope");
    let has_queue = || Profile::open(&path).is_ok_and(|profile| !profile.catalog.queues.is_empty());
    eventually(has_queue);
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn a_burst_while_the_recorder_is_stopped_loses_nothing() {
    let mut running = on_demand().start();
    running.signal(Signal::SIGSTOP);
    (0..30).for_each(|_| running.launch(10_000));
    running.signal(Signal::SIGCONT);
    running.finish().assert_timed(&[("tick", 300_000)]);
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn an_output_that_stalls_loses_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = gpuscope();
    // No one reads the pipe until the program has ended.
    command
        .args(["record", "-q", "-o", "-", "--", "sh", "-c", "\"$0\" launches 200000; touch ended"])
        .arg(program("scenario"));
    let child = command.current_dir(&folder).stdout(std::process::Stdio::piped()).spawn().unwrap();
    while !folder.path().join("ended").exists() {
        std::thread::sleep(Duration::from_millis(20));
    }
    let output = child.wait_with_output().unwrap();
    std::fs::write(folder.path().join("run.gscope"), &output.stdout).unwrap();
    super::run::Finished { output, folder }.assert_timed(&[("tick", 200_000)]);
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn a_killed_recorder_leaves_a_running_program_and_a_readable_file() {
    let mut running = on_demand().start();
    running.launch(100);
    wait_for_a_written_command(&running);
    let workspace = running
        .folder
        .path()
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .find(|path| path.is_dir())
        .unwrap();
    assert_eq!(workspace.metadata().unwrap().permissions().mode() & 0o777, 0o700);

    running.signal(Signal::SIGKILL);
    running.launch(50_000);
    let run = running.finish();
    assert_eq!(run.stdout(), "ticks 50100\n");
    let report = run.report();
    assert!(
        !report.complete && report.remarks().concat().contains("before its session does"),
        "{report:?}"
    );
    assert_eq!(run.kernels()["tick"].0, 100);

    succeed(gpuscope().env("TMPDIR", run.folder.path()).args([
        "record",
        "-o",
        "/dev/null",
        "--",
        "true",
    ]));
    assert_eq!(run.files(), ["run.gscope"]);
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn a_file_that_cannot_grow_says_what_it_lacks() {
    // The agent is a file too, and must fit.
    const LIMIT: u64 = 4 << 20;
    // The runtime's cache of compiled kernels is filled first, since the limit holds for it too.
    Run::scenario(&["launches", "1"]).succeed();
    let mut run = on_demand();
    // SAFETY: the call is safe between fork and exec.
    unsafe { run.command.pre_exec(|| Ok(setrlimit(Resource::RLIMIT_FSIZE, LIMIT, LIMIT)?)) };
    let mut running = run.start();
    (0..100).for_each(|_| running.launch(10_000));
    let run = running.finish();
    assert_eq!((run.output.status.code(), run.stdout().as_str()), (Some(0), "ticks 1000000\n"));
    assert!(
        run.stderr().contains("File too large") && run.stderr().contains("which is incomplete"),
        "{}",
        run.stderr()
    );
    assert!(!run.report().complete && run.kernels()["tick"].1 > 100_000);
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn a_full_disk_is_reported_and_the_status_is_the_programs() {
    let output = succeed(
        gpuscope()
            .args(["record", "-o", "/dev/full", "--"])
            .arg(program("scenario"))
            .args(["launches", "1000"]),
    );
    assert!(String::from_utf8_lossy(&output.stderr).contains("No space left on device"));
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn a_process_that_outlives_the_program_is_named() {
    let run = Run::scenario(&["linger"]).start().finish();
    assert_eq!(run.kernels()["tick"], (4, 4));
    assert!(
        !run.report().complete
            && run.stderr().contains("was still running when the recording ended")
    );
}
