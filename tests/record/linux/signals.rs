//! Signals, job control and terminals work as they do with the program alone.

use std::io::{Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use gpuscope::profile::Exit;
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use super::run::{Run, Running, children_of, eventually, program};

/// Runs `signal_log` in a group of its own, as a shell does.
fn logging(options: &[&str]) -> Running {
    let mut run = Run::of(options, program("signal_log"), &[]);
    run.command.process_group(0);
    run.start()
}

fn send(pid: i32, number: i32) {
    // SAFETY: the call takes two numbers.
    assert_eq!(unsafe { libc::kill(pid, number) }, 0);
}

/// The signals that the program has had since the last call.
fn received(running: &mut Running) -> Vec<i32> {
    // Signals are passed on in order, and this one is also the last to be delivered.
    send(running.pid().as_raw(), libc::SIGRTMAX());
    let lines = std::iter::repeat_with(|| running.line().parse().unwrap());
    lines.take_while(|&number| number != libc::SIGRTMAX()).collect()
}

fn catchable() -> impl Iterator<Item = i32> {
    let standard = (1..=31).filter(|number| ![libc::SIGKILL, libc::SIGSTOP].contains(number));
    standard.chain([libc::SIGRTMIN(), libc::SIGRTMIN() + 5])
}

#[test]
#[ignore = "needs a C compiler"]
fn every_signal_reaches_the_program_once_however_it_is_sent() {
    let mut running = logging(&[]);
    let recorder = running.pid().as_raw();
    let mut job = vec![recorder];
    job.extend(children_of(running.pid()).iter().map(|(pid, _)| pid.as_raw()));
    for number in catchable() {
        for targets in [&[recorder][..], &[-recorder], &job] {
            // A scheduler signals each process in turn, and the recorder may be slow to hear of it.
            targets.iter().rev().for_each(|&pid| send(pid, number));
            assert_eq!(running.line(), number.to_string(), "{targets:?}");
            assert_eq!(received(&mut running), [0; 0], "{number} to {targets:?}");
        }
    }
    assert_eq!(running.finish().output.status.code(), Some(0));
}

#[test]
#[ignore = "needs a C compiler"]
fn real_time_signals_keep_their_count() {
    let mut running = logging(&[]);
    for _ in 0..5 {
        send(running.pid().as_raw(), libc::SIGRTMIN());
        send(-running.pid().as_raw(), libc::SIGRTMIN());
    }
    assert_eq!(received(&mut running), [libc::SIGRTMIN(); 10]);
}

#[test]
#[ignore = "needs a C compiler"]
fn the_user_signals_are_the_recorders_only_under_paused() {
    for (options, expected) in [(&["--paused"][..], &[][..]), (&["--delay", "1h"], &[10, 12])] {
        let mut running = logging(options);
        running.signal(Signal::SIGUSR1);
        running.signal(Signal::SIGUSR2);
        let mut numbers = received(&mut running);
        numbers.sort_unstable();
        assert_eq!(numbers, expected);
    }
}

#[test]
fn only_the_recorder_is_found_by_its_name_or_its_executable() {
    let running = Run::of(&[], "sh", &["-c", "echo ready; read line"]).start();
    let children = children_of(running.pid());
    assert_eq!(children.len(), 2);
    for (pid, name) in children {
        let executable = std::fs::read_link(format!("/proc/{pid}/exe")).unwrap();
        let command_line = std::fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap();
        assert!(!executable.ends_with("gpuscope") && !(name + &command_line).contains("gpuscope"));
    }
}

#[test]
fn the_recorder_stops_and_goes_on_with_the_program() {
    let mut run = Run::of(&[], "sh", &["-c", "echo ready; echo $$; read line; exit 4"]);
    run.command.process_group(0);
    let mut running = run.start();
    let recorder = running.pid();
    let program = Pid::from_raw(running.line().parse().unwrap());
    let next_state = || waitpid(recorder, Some(WaitPidFlag::WUNTRACED | WaitPidFlag::WCONTINUED));

    killpg(recorder, Signal::SIGTSTP).unwrap();
    assert_eq!(next_state(), Ok(WaitStatus::Stopped(recorder, Signal::SIGTSTP)));
    killpg(recorder, Signal::SIGCONT).unwrap();
    assert_eq!(next_state(), Ok(WaitStatus::Continued(recorder)));

    for (target, stop) in [(recorder, Signal::SIGTSTP), (program, Signal::SIGSTOP)] {
        // The witness's word on the last SIGCONT must not be taken for the next.
        std::thread::sleep(Duration::from_millis(200));
        kill(target, stop).unwrap();
        assert_eq!(next_state(), Ok(WaitStatus::Stopped(recorder, stop)));
        kill(target, Signal::SIGCONT).unwrap();
        assert_eq!(next_state(), Ok(WaitStatus::Continued(recorder)));
    }
    killpg(recorder, Signal::SIGSTOP).unwrap();
    assert_eq!(next_state(), Ok(WaitStatus::Stopped(recorder, Signal::SIGSTOP)));
    kill(recorder, Signal::SIGCONT).unwrap();
    assert_eq!(running.finish().output.status.code(), Some(4));
}

#[test]
fn the_profile_and_the_recorder_end_as_the_program_did() {
    for (script, exit) in [
        ("exit 3", Exit::Code(3)),
        ("kill -KILL $$", Exit::Signal(9)),
        ("kill -USR1 $$", Exit::Signal(10)),
        ("kill -40 $$", Exit::Signal(40)),
    ] {
        let run = Run::of(&["-q", "--capture", "run.jsonl"], "sh", &["-c", script]).finish();
        let status = run.output.status;
        assert_eq!(status.signal().map(Exit::Signal).or(status.code().map(Exit::Code)), Some(exit));
        assert_eq!(run.report().exit, Some(exit));
        assert!(run.stderr().contains(&exit.to_string()), "{}", run.stderr());
        let mut replay = crate::common::gpuscope();
        replay.current_dir(&run.folder).args(["replay", "run.jsonl", "--format=json"]);
        assert_eq!(crate::common::json(&mut replay)["exit"], serde_json::json!(exit));
        let streamed =
            crate::common::gpuscope().args(["record", "-o", "-", "sh", "-c", script]).output();
        assert!(String::from_utf8_lossy(&streamed.unwrap().stderr).contains(&exit.to_string()));
    }
}

#[test]
fn a_pipe_that_the_program_closes_ends_for_its_reader() {
    let mut running = Run::of(&[], "sh", &["-c", "echo ready; exec >&-; read line"]).start();
    assert_eq!(running.line(), "");
    assert!(running.child.try_wait().unwrap().is_none());
}

/// An interactive shell on a terminal of its own.
struct Prompt {
    terminal: std::fs::File,
    shell: std::process::Child,
    screen: String,
    _folder: tempfile::TempDir,
}

impl Prompt {
    fn new() -> Self {
        let pair = nix::pty::openpty(None, None).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let mut shell = Command::new("bash");
        shell.args(["--norc", "--noediting", "-i"]).current_dir(&folder).env("HISTFILE", "");
        shell.env("PS1", "prompt$((1))>").env("G", env!("CARGO_BIN_EXE_gpuscope"));
        let side = || Stdio::from(pair.slave.try_clone().unwrap());
        shell.stdin(side()).stdout(side()).stderr(side());
        // SAFETY: these calls are safe between fork and exec.
        unsafe {
            shell.pre_exec(|| {
                // The tests can themselves be a background job, which ignores these.
                for signal in [libc::SIGINT, libc::SIGHUP, libc::SIGTSTP] {
                    libc::signal(signal, libc::SIG_DFL);
                }
                nix::unistd::setsid()?;
                libc::ioctl(0, libc::TIOCSCTTY, 0);
                Ok(())
            })
        };
        let shell = shell.spawn().unwrap();
        let flags = nix::fcntl::FcntlArg::F_SETFL(nix::fcntl::OFlag::O_NONBLOCK);
        nix::fcntl::fcntl(&pair.master, flags).unwrap();
        let mut prompt =
            Self { terminal: pair.master.into(), shell, screen: String::new(), _folder: folder };
        prompt.type_and_see("", "prompt1>");
        prompt
    }

    #[track_caller]
    fn type_and_see(&mut self, keys: &str, expected: &str) {
        self.screen.clear();
        self.terminal.write_all(keys.as_bytes()).unwrap();
        let began = Instant::now();
        while !self.screen.contains(expected) {
            assert!(began.elapsed().as_secs() < 30, "no {expected:?} in {:?}", self.screen);
            let mut bytes = [0; 4096];
            match self.terminal.read(&mut bytes) {
                Ok(length) => self.screen += &String::from_utf8_lossy(&bytes[..length]),
                Err(_) => std::thread::sleep(Duration::from_millis(10)),
            }
        }
    }
}

impl Drop for Prompt {
    fn drop(&mut self) {
        let _ = kill(Pid::from_raw(self.shell.id() as i32), Signal::SIGHUP);
        let _ = self.shell.wait();
    }
}

#[test]
#[ignore = "needs bash"]
fn at_a_prompt_the_program_reads_is_suspended_and_is_interrupted() {
    for wrapper in ["", "timeout 60"] {
        let mut prompt = Prompt::new();
        let command = format!("$G record -q -- {wrapper} tr a-z A-Z\nfirst\n");
        prompt.type_and_see(&command, "FIRST");
        prompt.type_and_see("\x1a", "prompt1>");
        assert!(prompt.screen.contains("Stopped"), "{}", prompt.screen);
        prompt.type_and_see("fg\nsecond\n", "SECOND");
        prompt.type_and_see("\x03", "prompt1>");
        prompt.type_and_see("echo status $?\n", "status 130");
    }
}

#[test]
#[ignore = "needs bash"]
fn at_a_prompt_the_next_command_of_a_pipeline_can_still_use_the_terminal() {
    let mut prompt = Prompt::new();
    let pager = "(read line; sleep 0.5; echo $line; head -1 </dev/tty | tr a-z A-Z)";
    prompt.type_and_see(&format!("$G record -q -- timeout 60 yes | {pager}\n"), "y\r\n");
    prompt.type_and_see("typed\n", "TYPED");
}

#[test]
#[ignore = "needs bash"]
fn at_a_prompt_one_key_reaches_a_whole_pipeline() {
    let mut prompt = Prompt::new();
    let program = "timeout 60 sh -c 'sleep 0.5; echo up$((1)) >&2; exec sleep 60'";
    prompt.type_and_see(&format!("$G record -q -- {program} | sleep 60\n"), "up1");
    prompt.type_and_see("\x1a", "prompt1>");
    prompt.type_and_see("fg\n", "sleep 60");
    std::thread::sleep(Duration::from_millis(500));
    prompt.type_and_see("\x03", "prompt1>");
}

#[test]
#[ignore = "needs the right to make namespaces"]
fn as_a_containers_first_process_it_reaps_orphans_and_passes_on_the_status() {
    let folder = tempfile::tempdir().unwrap();
    let script = "for i in $(seq 20); do (true &); done; echo ready; read line; kill -TERM $$";
    let mut unshare = Command::new("unshare");
    unshare.args([
        "--map-root-user",
        "--pid",
        "--fork",
        "--mount-proc",
        env!("CARGO_BIN_EXE_gpuscope"),
    ]);
    unshare.args(["record", "-o", "run.gscope", "--", "sh", "-c", script]).current_dir(&folder);
    let running = Run { command: unshare, folder }.start();
    let (recorder, _) = children_of(running.pid())[0];
    eventually(|| children_of(recorder).len() == 2);
    assert_eq!(running.finish().output.status.code(), Some(128 + 15));
}
