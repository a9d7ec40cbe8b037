//! The recorder's own signals: taking them all, and ending or stopping as the program did.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd, siginfo};

/// What people send to end a command.
pub(super) const TERMINATING: [Signal; 4] =
    [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM];

/// Rust ignores SIGPIPE before `main` and gives children the default, so only a constructor can
/// learn what the program would have inherited. Under systemd, for one, it is ignored.
static BEGAN_IGNORING_SIGPIPE: AtomicBool = AtomicBool::new(false);
/// It also opens `/dev/null` in place of each standard stream that was closed.
static BEGAN_CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

#[used]
#[unsafe(link_section = ".init_array")]
static LOOK_BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn look() {
        BEGAN_IGNORING_SIGPIPE.store(is_ignored(libc::SIGPIPE), Relaxed);
        for (descriptor, is_closed) in (0..).zip(&BEGAN_CLOSED) {
            // SAFETY: the call only asks.
            is_closed.store(unsafe { libc::fcntl(descriptor, libc::F_GETFD) } < 0, Relaxed);
        }
    }
    look
};

fn is_ignored(number: i32) -> bool {
    // SAFETY: the action is plain data, and with no new one the call only reads.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(number, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// The settings that the recorder was started with, and that the program must get.
#[derive(Clone, Copy)]
pub(super) struct Inherited {
    mask: SigSet,
    ignores_children: bool,
    /// Any other process may have put its own files on those streams since.
    is_standalone: bool,
}

impl Inherited {
    /// It is safe to call between fork and exec.
    pub fn restore(self) -> io::Result<()> {
        // SAFETY: ignoring is not a handler.
        unsafe {
            if BEGAN_IGNORING_SIGPIPE.load(Relaxed) {
                signal(Signal::SIGPIPE, SigHandler::SigIgn)?;
            }
            if self.ignores_children {
                signal(Signal::SIGCHLD, SigHandler::SigIgn)?;
            }
        }
        for (descriptor, is_closed) in (0..).zip(&BEGAN_CLOSED) {
            if self.is_standalone && is_closed.load(Relaxed) {
                // SAFETY: it is the program's copy, which nothing here owns.
                unsafe { libc::close(descriptor) };
            }
        }
        Ok(self.mask.thread_set_mask()?)
    }
}

/// In a standalone recorder, every signal that can be caught waits here to be read. Any other
/// process keeps its signals.
///
/// Blocking, unlike a handler, leaves alone the dispositions that the program inherits. It also
/// makes passing the limit on file sizes an ordinary write error.
pub(super) struct Signals {
    pub queue: SignalFd,
    pub inherited: Inherited,
}

impl Signals {
    /// Call it before any thread starts, so that they all inherit the mask.
    pub fn take_over(is_standalone: bool) -> io::Result<Self> {
        let flags = SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC;
        let taken = if is_standalone { SigSet::all() } else { SigSet::empty() };
        let queue = SignalFd::with_flags(&taken, flags)?;
        let mask = taken.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let ignores_children = is_ignored(libc::SIGCHLD);
        if ignores_children {
            // SAFETY: the default is not a handler. Ignoring would discard the program's status.
            unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
        }
        Ok(Self { queue, inherited: Inherited { mask, ignores_children, is_standalone } })
    }

    /// Waits at most `patience` for a signal.
    pub fn wait(&self, patience: Duration) {
        let timeout = PollTimeout::try_from(patience).unwrap_or(PollTimeout::MAX);
        // An interrupted wait is only a shorter one.
        let _ = poll(&mut [PollFd::new(self.queue.as_fd(), PollFlags::POLLIN)], timeout);
    }

    pub fn next(&self) -> Option<siginfo> {
        self.queue.read_signal().ok()?
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        while self.next().is_some() {}
        if !self.inherited.is_standalone {
            if self.inherited.ignores_children {
                // SAFETY: ignoring is not a handler.
                let _ = unsafe { signal(Signal::SIGCHLD, SigHandler::SigIgn) };
            }
            return;
        }
        // The profile is still to be read. Only someone at the keyboard may cut that short.
        let _ = [Signal::SIGINT, Signal::SIGQUIT].into_iter().collect::<SigSet>().thread_unblock();
    }
}

/// Does to this process what signal `number` does by default. After a stop, it returns.
pub(super) fn take_default_action(number: i32) {
    // SAFETY: the sets and actions are plain data, and are put back as they were.
    unsafe {
        let default: libc::sigaction = std::mem::zeroed();
        let mut action = std::mem::zeroed();
        libc::sigaction(number, &default, &mut action);
        let mut only = std::mem::zeroed();
        let mut mask = std::mem::zeroed();
        libc::sigemptyset(&mut only);
        libc::sigaddset(&mut only, number);
        // Sent while it is blocked, it merges with one that is pending, and so acts once.
        libc::kill(libc::getpid(), number);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &only, &mut mask);
        libc::pthread_sigmask(libc::SIG_SETMASK, &mask, std::ptr::null_mut());
        libc::sigaction(number, &action, std::ptr::null_mut());
    }
}

/// Ends this process by the signal that ended the program, or else returns the program's exit code.
pub fn exit_like(status: ExitStatus) -> ExitCode {
    let Some(number) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or(1) as u8);
    };
    // A core dump of the recorder could replace the program's.
    let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
    let _ = nix::sys::prctl::set_dumpable(false);
    take_default_action(number);
    // A container's first process cannot end itself by a signal.
    ExitCode::from(128 + number as u8)
}
