//! `gpuscope control`: pausing, resuming, snapshots, and who may ask.

use std::io::{Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::Command;

use gpuscope::profile::Notice;
use nix::sys::signal::Signal;

use super::run::{Run, Running, children_of, eventually, program};
use crate::common::{failure, gpuscope, stdout};

pub fn job(options: &[&str], steps: &str) -> Run {
    Run::of(options, program("job"), &steps.split_whitespace().collect::<Vec<_>>())
}

fn idle_recorder() -> Running {
    Run::of(&[], "sh", &["-c", "echo ready; read line; true"]).start()
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn a_pause_and_a_resume_hold_from_the_moment_that_they_return() {
    let mut running = job(&[], "listen").start();
    for _ in 0..20 {
        running.order("pause");
        running.take("tocks:5 finish");
        running.order("resume");
        running.take("ticks:3");
    }
    let run = running.finish();
    run.assert_timed(&[("tick", 60)]);
    let pauses = run.report().notices.into_iter().filter(|it| matches!(it, Notice::Paused(_)));
    assert_eq!(pauses.count(), 20);
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn an_order_holds_in_processes_that_start_later() {
    let script = "echo ready; while read steps; do $0 $steps; echo done; done";
    let job = program("job");
    let mut running = Run::of(&["--paused"], "sh", &["-c", script, job.to_str().unwrap()]).start();
    running.take("ticks:100");
    running.order("resume");
    running.take("ticks:7");
    running.order("pause");
    assert_eq!(running.status()["paused"], true);
    running.take("ticks:100");
    running.finish().assert_timed(&[("tick", 7)]);
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn a_snapshot_is_a_whole_profile_with_its_open_ranges_and_changes_nothing() {
    let mut running = job(&["--capture", "run.jsonl"], "push:outer ticks:10 listen").start();
    let first = running.snapshot();
    first.assert_timed(&[("tick", 10)]);
    assert!(first.listing().contains(&"span: outer".into()));
    running.take("push:inner ticks:5 pop pop");
    running.snapshot().assert_timed(&[("tick", 15)]);
    running.order("snapshot");
    running.order("snapshot");
    let live = failure(&mut running.control(&["snapshot", "-o", "run.gscope"]), 1);
    assert!(live.contains("a recorder is writing this file"), "{live}");

    let run = running.finish();
    run.assert_timed(&[("tick", 15)]);
    assert_eq!(run.listing().iter().filter(|line| *line == "span: outer").count(), 1);
    assert_eq!(
        run.files(),
        ["run.gscope", "run.jsonl", "run.snapshot1.gscope", "run.snapshot2.gscope"]
    );
    let table = |arguments: [&str; 2]| stdout(gpuscope().current_dir(&run.folder).args(arguments));
    assert_eq!(table(["replay", "run.jsonl"]), table(["report", "run.gscope"]));
}

#[test]
fn an_order_waits_for_a_recorder_that_is_starting() {
    let script = "(sleep 0.3; exec $0 record -q -o run.gscope sleep 60) & \
                  $0 control $! pause && $0 control $! status; kill $!; wait";
    let folder = tempfile::tempdir().unwrap();
    let mut shell = Command::new("sh");
    shell.current_dir(&folder).args(["-c", script, env!("CARGO_BIN_EXE_gpuscope")]);
    assert!(stdout(&mut shell).starts_with("paused: run.gscope"));
}

#[test]
fn a_process_that_is_no_recorder_is_refused_by_name() {
    let ask = |pid: u32| failure(gpuscope().args(["control", &pid.to_string(), "pause"]), 1);
    assert!(ask(std::process::id()).contains("is not a recorder"));
    let mut ended = Command::new("true").spawn().unwrap();
    ended.wait().unwrap();
    assert!(ask(ended.id()).contains("there is no process"));
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn the_programs_own_pid_leads_to_the_recorders() {
    let running = job(&[], "listen").start();
    let (pid, _) = children_of(running.pid()).into_iter().find(|it| it.1 == "job").unwrap();
    let error = failure(gpuscope().args(["control", &pid.to_string(), "status"]), 1);
    assert!(error.contains(&format!("recorded by process {}", running.pid())), "{error}");
    running.finish();
}

#[test]
fn a_stopped_recorder_is_refused_and_does_not_obey_later() {
    let running = idle_recorder();
    running.signal(Signal::SIGSTOP);
    let stat = format!("/proc/{}/stat", running.pid());
    eventually(|| std::fs::read_to_string(&stat).unwrap().contains(") T "));
    let error = failure(&mut running.control(&["pause"]), 1);
    // As a caller does that gave up waiting.
    UnixStream::connect_addr(&socket_of(&running)).unwrap().write_all(b"p").unwrap();
    running.signal(Signal::SIGCONT);
    assert!(error.contains("is stopped"), "{error}");
    assert_eq!(running.status()["paused"], false);
    running.finish();
}

#[test]
fn a_stream_can_be_paused_and_has_no_snapshot() {
    let mut run = Run::of(&[], "true", &[]);
    run.command = gpuscope();
    run.command.args(["record", "-o", "/dev/null", "sh", "-c", "echo ready; read line; true"]);
    let running = run.start();
    running.order("pause");
    assert!(stdout(&mut running.control(&["status"])).starts_with("paused"));
    assert!(failure(&mut running.control(&["snapshot"]), 1).contains("goes to a stream"));
    running.finish();
}

fn socket_of(running: &Running) -> SocketAddr {
    let names = running.folder.path().read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    let mut names = names.map(|name| name.into_string().unwrap());
    SocketAddr::from_abstract_name(names.find(|it| it.starts_with("gpuscope-agent-")).unwrap())
        .unwrap()
}

#[test]
#[ignore = "needs root, to be a second user"]
fn only_the_recorders_own_user_can_control_it() {
    const NOBODY: u32 = 65534;
    let running = idle_recorder();
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("gpuscope");
    // If this process wrote it, another test's fork could hold it open, and it could not be run.
    stdout(Command::new("cp").arg(env!("CARGO_BIN_EXE_gpuscope")).arg(&copy));
    let mut command = Command::new(copy);
    let error =
        failure(command.args(["control", &running.pid().to_string(), "pause"]).uid(NOBODY), 1);
    assert!(error.contains("another user's"), "{error}");

    // The recorder must refuse by itself too. The raw call changes the user of one thread alone.
    let address = socket_of(&running);
    let as_nobody = std::thread::spawn(move || {
        // SAFETY: the call takes only numbers.
        assert_eq!(unsafe { libc::syscall(libc::SYS_setresuid, NOBODY, NOBODY, NOBODY) }, 0);
        let mut connection = UnixStream::connect_addr(&address).unwrap();
        let _ = connection.write_all(b"p");
        let mut answer = Vec::new();
        let _ = connection.read_to_end(&mut answer);
        String::from_utf8(answer).unwrap()
    });
    assert!(as_nobody.join().unwrap().contains("only its own user"));
    assert_eq!(running.status()["paused"], false);
    running.finish();
}
