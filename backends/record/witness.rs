//! Tells a signal to the recorder alone from one that the program has had too.
//!
//! A terminal signals a process group, systemd and Slurm signal each process of a job, and
//! `pkill -f` each with a certain command line. The kernel does not tell the recorder which it was.
//! So an idle process stands beside the program, in its group and with its arguments, and whatever
//! reaches that witness is taken to have reached the program.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SignalFd, siginfo};
use nix::unistd::Pid;

use super::procfs;

/// A witness that is frozen, or held by a debugger, does not answer.
const PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Witness {
    child: Child,
    socket: UnixStream,
    /// Requests for signals whose answers have not been read to their ends.
    unanswered: u32,
}

impl Witness {
    /// A `signalfd` gives each process that reads it its own signals, so the recorder's serves.
    pub fn start(
        executable: &Path,
        arguments: &[&OsString],
        signals: &SignalFd,
    ) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(PATIENCE))?;
        let mut command = Command::new(executable);
        command.arg0("signal-witness").args(arguments).env_clear().current_dir("/");
        command.stdin(OwnedFd::from(theirs));
        command.stdout(signals.as_fd().try_clone_to_owned()?).stderr(Stdio::null());
        // SAFETY: the call is safe between fork and exec.
        unsafe { command.pre_exec(|| Ok(SigSet::all().thread_set_mask()?)) };
        Ok(Self { child: command.spawn()?, socket, unanswered: 0 })
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    /// The signals that it has had since the last call.
    pub fn take_signals(&mut self) -> Vec<siginfo> {
        let mut signals = Vec::new();
        // The whole group may have been stopped, and only the recorder continued.
        if procfs::is_stopped(self.pid()) {
            let _ = kill(self.pid(), Signal::SIGCONT);
        }
        if self.socket.write_all(&0u32.to_ne_bytes()).is_ok() {
            self.unanswered += 1;
        }
        let mut record = [0; size_of::<siginfo>()];
        while self.unanswered > 0 && self.socket.read_exact(&mut record).is_ok() {
            // SAFETY: the type is numbers alone, and of this size.
            let signal: siginfo = unsafe { std::mem::transmute(record) };
            if signal.ssi_signo == 0 {
                self.unanswered -= 1;
            } else if signal.ssi_pid != std::process::id() {
                signals.push(signal);
            }
        }
        signals
    }

    /// Until the next request, it continues a stopped recorder once `program` runs again.
    pub fn wake_us_with(&mut self, program: Pid) -> io::Result<()> {
        self.socket.write_all(&program.as_raw().to_ne_bytes())
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        // If it has been reaped already, its pid may be another's.
        if let Ok(None) = self.child.try_wait() {
            let _ = self.child.kill().and_then(|()| self.child.wait());
        }
    }
}
