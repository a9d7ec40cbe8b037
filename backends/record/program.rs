//! Runs the profiled program so that it gets the signals that it would get alone, once each.

use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitCode, ExitStatus};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, kill, killpg, raise, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{Pid, getpgid, getpgrp};

use super::options::RecordOptions;
use super::witness::Witness;
use crate::{At, Result};

/// These would end the recorder, which has to outlive the program.
const WATCHED: [Signal; 7] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGALRM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
];

/// Rust ignores SIGPIPE before `main` and gives children the default, so only a constructor can
/// learn what the program would have inherited. Under systemd, for one, it is ignored.
static BEGAN_IGNORING_SIGPIPE: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".init_array")]
static LOOK_AT_SIGPIPE: extern "C" fn() = {
    extern "C" fn look() {
        // SAFETY: the action is plain data, and with no new one the call only reads.
        let handler = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(libc::SIGPIPE, std::ptr::null(), &mut action);
            action.sa_sigaction
        };
        BEGAN_IGNORING_SIGPIPE.store(handler == libc::SIG_IGN, Relaxed);
    }
    look
};

pub(super) enum Event {
    Nothing,
    Pause,
    Resume,
    Exited,
}

pub(super) struct Program {
    child: Child,
    signals: SignalFd,
    witness: Option<Witness>,
}

impl Program {
    /// Call it before any thread starts, so that they all inherit the blocked signals.
    pub fn start(options: &RecordOptions, environment: Vec<(&str, OsString)>) -> Result<Self> {
        // Blocking, unlike a handler, leaves alone the dispositions that the program inherits.
        // With SIGXFSZ blocked, passing a limit on file sizes is an ordinary write error.
        let blocked: SigSet =
            WATCHED.into_iter().chain([Signal::SIGCHLD, Signal::SIGXFSZ]).collect();
        let original = blocked.thread_swap_mask(SigmaskHow::SIG_BLOCK).map_err(io::Error::from)?;
        let signals =
            SignalFd::with_flags(&blocked, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)
                .map_err(io::Error::from)?;
        // SAFETY: the default is not a handler. An ignored SIGCHLD would discard the program's status.
        let on_child =
            unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }.map_err(io::Error::from)?;
        let witness = Witness::start();

        let mut command = Command::new(&options.program);
        command.args(&options.arguments).envs(environment);
        if options.divert_stdout {
            command.stdout(io::stderr());
        }
        // SAFETY: these calls are safe between fork and exec, and put back what we were started with.
        unsafe {
            command.pre_exec(move || {
                if BEGAN_IGNORING_SIGPIPE.load(Relaxed) {
                    signal(Signal::SIGPIPE, SigHandler::SigIgn)?;
                }
                Ok(signal(Signal::SIGCHLD, on_child).and_then(|_| original.thread_set_mask())?)
            })
        };
        Ok(Self { child: command.spawn().at(options.program.display())?, signals, witness })
    }

    /// Waits at most `patience` for the program to exit or for a signal to the recorder.
    pub fn wait(&mut self, patience: Duration) -> Result<Event> {
        // An interrupted wait is only a shorter one.
        let _ = poll(
            &mut [PollFd::new(self.signals.as_fd(), PollFlags::POLLIN)],
            PollTimeout::try_from(patience).unwrap_or(PollTimeout::MAX),
        );
        while let Ok(Some(received)) = self.signals.read_signal() {
            match Signal::try_from(received.ssi_signo as i32) {
                Ok(signal) if WATCHED.contains(&signal) => {
                    let program = Pid::from_raw(self.child.id() as i32);
                    match signal {
                        _ if self.reached_the_group(signal) => pass_to_own_group(program, signal),
                        Signal::SIGUSR1 => return Ok(Event::Pause),
                        Signal::SIGUSR2 => return Ok(Event::Resume),
                        _ => kill(program, signal).unwrap_or(()),
                    }
                }
                _ => {}
            }
        }
        if self.child.try_wait()?.is_some() {
            return Ok(Event::Exited);
        }
        Ok(Event::Nothing)
    }

    /// Waits for the program to exit, and lets signals end the recorder again.
    pub fn finish(mut self) -> Result<ExitStatus> {
        while self.child.try_wait()?.is_none() {
            self.wait(Duration::from_millis(100))?;
        }
        self.witness = None;
        while let Ok(Some(_)) = self.signals.read_signal() {}
        let _ = WATCHED.into_iter().collect::<SigSet>().thread_unblock();
        Ok(self.child.wait()?)
    }

    /// A terminal, `timeout` or a job scheduler signals the whole group, the program included.
    fn reached_the_group(&mut self, signal: Signal) -> bool {
        // Some senders go through the processes one by one.
        std::thread::sleep(Duration::from_millis(20));
        let has_reached = self.witness.as_ref().is_some_and(|witness| witness.has_pending(signal));
        if has_reached {
            // `timeout` signals us and then the group, which is one event.
            let _ = SignalFd::with_flags(&signal.into(), SfdFlags::SFD_NONBLOCK)
                .map(|again| again.read_signal());
            self.witness = Witness::start();
        }
        has_reached
    }
}

/// A program such as `timeout` makes itself the leader of a group. Alone it would have led the
/// group that we lead, and so would have stayed within reach of Ctrl-C.
fn pass_to_own_group(program: Pid, signal: Signal) {
    if getpgrp() == Pid::this() && getpgid(Some(program)) == Ok(program) {
        let _ = killpg(program, signal);
    }
}

/// Ends this process by the signal that ended the program, or else returns the program's exit code.
pub fn exit_like(status: ExitStatus) -> ExitCode {
    if let Some(fatal) = status.signal().and_then(|number| Signal::try_from(number).ok()) {
        // A core dump of the recorder could replace the program's.
        let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0).and(nix::sys::prctl::set_dumpable(false));
        // SAFETY: the default is not a handler.
        let _ = unsafe { signal(fatal, SigHandler::SigDfl) };
        let _ = SigSet::from(fatal).thread_unblock().and(raise(fatal));
    }
    ExitCode::from(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)) as u8)
}
