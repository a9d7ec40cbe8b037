//! How a traced process ended, though it is not the recorder's own child.
//!
//! A script can exit with zero after its GPU process has crashed. From Linux 6.15, a pidfd keeps the
//! status for anyone who holds it.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::unistd::Pid;

use super::procfs;
use crate::backends::privacy::Scrubber;
use crate::profile::{Exit, Notice};

pub(super) struct Fate {
    pid: Pid,
    name: String,
    handle: OwnedFd,
}

impl Fate {
    /// `None` if the process has gone already, or the kernel has no such handles.
    pub fn watch(pid: Pid) -> Option<Self> {
        let mut name = procfs::stat(pid)?.name;
        Scrubber::of_this_user().scrub(&mut name);
        // SAFETY: the call takes two numbers.
        let descriptor = unsafe { libc::syscall(libc::SYS_pidfd_open, pid.as_raw(), 0) };
        if descriptor < 0 {
            return None;
        }
        // SAFETY: the new descriptor has no other owner.
        Some(Self { pid, name, handle: unsafe { OwnedFd::from_raw_fd(descriptor as i32) } })
    }

    /// What to tell of a process that has ended, if it ended badly.
    pub fn notice(&self) -> Option<Notice> {
        let exit = exit_of(ExitStatus::from_raw(self.status()?));
        let text = format!("process {} ({}) {exit}", self.pid, self.name);
        match exit {
            Exit::Code(0) => None,
            // Pools and pipelines end their healthy workers with these.
            Exit::Code(_) | Exit::Signal(libc::SIGTERM | libc::SIGPIPE) => {
                Some(Notice::Note { text })
            }
            Exit::Signal(_) => Some(Notice::Incomplete { cause: text }),
        }
    }

    fn status(&self) -> Option<i32> {
        // The handle has the status only once the process has been reaped.
        if let Some(status) = procfs::status_of_zombie(self.pid) {
            return Some(status);
        }
        // SAFETY: the struct is plain data, and the request's number holds its size.
        let info = unsafe {
            let mut info: libc::pidfd_info = std::mem::zeroed();
            info.mask = libc::PIDFD_INFO_EXIT.into();
            if libc::ioctl(self.handle.as_raw_fd(), libc::PIDFD_GET_INFO, &mut info) != 0 {
                return None;
            }
            info
        };
        if info.mask & u64::from(libc::PIDFD_INFO_EXIT) == 0 {
            return None;
        }
        Some(info.exit_code)
    }
}

pub(super) fn exit_of(status: ExitStatus) -> Exit {
    match status.signal() {
        Some(number) => Exit::Signal(number),
        None => Exit::Code(status.code().unwrap_or_default()),
    }
}
