//! Makes a program that signals its recorder wait until the pause or the resumption holds.
//!
//! `kill` returns before the recorder has seen the signal, and the next launches would race with it.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::imports::Imports;
use crate::link::Link;
use crate::os;

/// The recorder may be stopped.
const PATIENCE_NS: u64 = 2_000_000_000;
const LOOK_EVERY: Duration = Duration::from_micros(50);

static LINK: OnceLock<&'static Link> = OnceLock::new();

/// Hooks `kill` in the libraries that are loaded, if the recorder takes such signals.
pub fn await_orders(link: &'static Link) {
    if !link.obeys_program() || LINK.set(link).is_err() {
        return;
    }
    for slot in Imports::of(&[c"kill"]).find() {
        // SAFETY: the hook has the type of `kill`.
        unsafe { slot.fill(kill as *const () as usize) };
    }
}

/// It can be called in a signal handler, so it only reads the clock and sleeps.
extern "C" fn kill(pid: libc::pid_t, signal: c_int) -> c_int {
    // SAFETY: the call takes two numbers. The agent's own `kill` may be hooked too.
    let status = unsafe { libc::syscall(libc::SYS_kill, pid, signal) } as c_int;
    let Some(link) = LINK.get() else { return status };
    let is_order = [libc::SIGUSR1, libc::SIGUSR2].contains(&signal);
    if status != 0 || !is_order || pid as u64 != link.control.recorder_pid.load(Relaxed) {
        return status;
    }
    let began_ns = os::now_ns();
    while link.is_recording() != (signal == libc::SIGUSR2)
        && !link.is_closed()
        && os::now_ns() - began_ns < PATIENCE_NS
    {
        std::thread::sleep(LOOK_EVERY);
    }
    status
}
