//! Runs the profiled program so that it gets the signals that it would get alone, once each.

use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitCode, ExitStatus};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, kill, raise, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, fork};

use super::RecordOptions;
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

pub(super) enum Event {
    Nothing,
    Pause,
    Resume,
    Exited(ExitStatus),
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
        // SAFETY: both calls are safe between fork and exec, and put back what we were started with.
        unsafe {
            command.pre_exec(move || {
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
                Ok(Signal::SIGCHLD) => {
                    if let Some(status) = self.child.try_wait()? {
                        return Ok(Event::Exited(status));
                    }
                }
                Ok(signal) if WATCHED.contains(&signal) && !self.reached_the_group(signal) => {
                    match signal {
                        Signal::SIGUSR1 => return Ok(Event::Pause),
                        Signal::SIGUSR2 => return Ok(Event::Resume),
                        _ => kill(Pid::from_raw(self.child.id() as i32), signal).unwrap_or(()),
                    }
                }
                _ => {}
            }
        }
        Ok(Event::Nothing)
    }

    /// Lets signals end the recorder again.
    pub fn finish(mut self) {
        self.witness = None;
        while let Ok(Some(_)) = self.signals.read_signal() {}
        let _ = WATCHED.into_iter().collect::<SigSet>().thread_unblock();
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

/// An idle process in our group, with our signals blocked. The kernel does not say whether a signal
/// was sent to a process or to its group, but only the latter is pending here too.
struct Witness(Pid);

impl Witness {
    fn start() -> Option<Self> {
        let recorder = nix::unistd::getpid();
        // SAFETY: the child makes only system calls, and never returns.
        match unsafe { fork() }.ok()? {
            ForkResult::Parent { child } => Some(Self(child)),
            ForkResult::Child => {
                let _ = nix::sys::prctl::set_name(c"signal-witness");
                if nix::sys::prctl::set_pdeathsig(Signal::SIGKILL).is_ok()
                    && nix::unistd::getppid() == recorder
                {
                    loop {
                        nix::unistd::pause();
                    }
                }
                // SAFETY: it ends only this copy, and runs none of the recorder's handlers.
                unsafe { libc::_exit(0) }
            }
        }
    }

    fn has_pending(&self, signal: Signal) -> bool {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.0)).unwrap_or_default();
        let pending = status
            .lines()
            .find_map(|line| u64::from_str_radix(line.strip_prefix("ShdPnd:")?.trim(), 16).ok());
        pending.is_some_and(|pending| pending >> (signal as u32 - 1) & 1 != 0)
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        let _ = kill(self.0, Signal::SIGKILL).and_then(|()| waitpid(self.0, None));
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
