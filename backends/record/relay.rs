//! Passes the recorder's signals on, so that the program gets each of them once.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use nix::sys::signalfd::siginfo;
use nix::unistd::{Pid, getpgid, getpgrp};

use super::witness::Witness;

/// Some senders go through the processes one by one, so the witness is asked only after this long.
const SENDER_PATIENCE: Duration = Duration::from_millis(20);

struct Noted {
    signal: siginfo,
    at: Instant,
}

#[derive(Default)]
pub(super) struct Relay {
    /// Without one, only the terminal's signals are known to have reached the program.
    pub witness: Option<Witness>,
    /// What the recorder has had and not yet settled, oldest first.
    held: VecDeque<Noted>,
    /// What the witness has had, with the time of asking.
    witnessed: Vec<Noted>,
}

impl Relay {
    /// Whether someone sent the signal, or the terminal did. The others are about the recorder.
    pub fn is_for_program(&self, signal: &siginfo) -> bool {
        // `kill` gives zero, its relatives less, and the kernel more.
        let was_sent = signal.ssi_code <= libc::SI_USER;
        if !was_sent {
            return ![libc::SIGCHLD, libc::SIGXCPU].contains(&(signal.ssi_signo as i32));
        }
        // A failed write raises SIGPIPE or SIGXFSZ in the writer's own name.
        let sender = Pid::from_raw(signal.ssi_pid as i32);
        sender != Pid::this() && self.witness.as_ref().is_none_or(|witness| sender != witness.pid())
    }

    pub fn hold(&mut self, signal: siginfo) {
        self.held.push_back(Noted { signal, at: Instant::now() });
    }

    /// Whether a signal has been held for long enough.
    pub fn is_due(&self) -> bool {
        self.held.front().is_some_and(|oldest| oldest.at.elapsed() >= SENDER_PATIENCE)
    }

    /// The caller then holds what has arrived meanwhile, and calls [`settle`](Self::settle).
    pub fn ask_witness(&mut self) {
        let Some(witness) = &mut self.witness else { return };
        let signals = witness.take_signals();
        self.witnessed
            .extend(signals.into_iter().map(|signal| Noted { signal, at: Instant::now() }));
    }

    /// Passes on each signal that was due when the witness was asked, unless the program has had it.
    pub fn settle(&mut self, program: Pid, asked_at: Instant) {
        let is_due = |noted: &mut Noted| noted.at + SENDER_PATIENCE <= asked_at;
        while let Some(Noted { signal, .. }) = self.held.pop_front_if(is_due) {
            if !self.has_reached_group(&signal) {
                send(program, &signal);
            } else if has_taken_our_place(program) {
                // SAFETY: the call takes two numbers.
                unsafe { libc::killpg(program.as_raw(), signal.ssi_signo as i32) };
            }
        }
        // A witnessed signal must not be taken for one that is sent later. It is kept only for
        // those that the recorder already held, or was just about to get, when the witness was asked.
        let Some(oldest) = self.held.front() else { return self.witnessed.clear() };
        self.witnessed.retain(|witnessed| oldest.at <= witnessed.at + SENDER_PATIENCE);
    }

    /// Whether every signal so far has been passed on, or has been found not to need it.
    pub fn is_settled(&self) -> bool {
        self.held.is_empty()
    }

    fn has_reached_group(&mut self, signal: &siginfo) -> bool {
        if self.witness.is_none() {
            return signal.ssi_code == libc::SI_KERNEL && signal.ssi_signo != libc::SIGHUP as u32;
        }
        let is_same = |noted: &Noted| noted.signal.ssi_signo == signal.ssi_signo;
        let Some(index) = self.witnessed.iter().position(is_same) else { return false };
        // Real-time signals queue, so each stands for one. Others merge while the witness holds them.
        if signal.ssi_signo as i32 >= libc::SIGRTMIN() {
            self.witnessed.remove(index);
        }
        true
    }
}

/// A program such as `timeout` makes itself the leader of a group. Alone it would have led the
/// group that we lead, and so would have kept that group's signals and its terminal.
pub(super) fn has_taken_our_place(program: Pid) -> bool {
    getpgrp() == Pid::this() && getpgid(Some(program)) == Ok(program)
}

pub(super) fn send(program: Pid, signal: &siginfo) {
    let number = signal.ssi_signo as i32;
    // SAFETY: the calls take numbers, and the value is only passed on.
    unsafe {
        if signal.ssi_code == libc::SI_QUEUE {
            libc::sigqueue(
                program.as_raw(),
                number,
                libc::sigval { sival_ptr: signal.ssi_ptr as _ },
            );
        } else {
            libc::kill(program.as_raw(), number);
        }
    }
}
