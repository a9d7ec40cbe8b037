//! The program's own signals, from which the agent reads ticks and to which it never writes.
//!
//! A command has finished when its signal has a new end tick. The ticks stay until the signal serves
//! another command or is destroyed, so the hooks have the agent look once more before either.
//!
//! A signal that several commands share holds the ticks of whichever ended last. They are all
//! counted, and none is timed.

use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use foldhash::HashMap;

use super::abi::{CopySignal, Handle, Signal};
use super::messages::{HsaDone, NO_QUEUE};
use crate::os::{self, lock};
use crate::process::Process;

#[derive(Clone, Copy)]
pub struct CommandKey {
    pub queue: u64,
    pub id: u64,
}

enum Loan {
    /// `stale` are the end ticks that the signal had before.
    Sole {
        command: CommandKey,
        stale: [u64; 2],
    },
    Shared(Vec<CommandKey>),
}

/// Every signal in it is alive, because the hook that destroys one first calls [`Self::forget`].
pub struct BorrowedSignals {
    process: &'static Process,
    pub loans: Mutex<Loans>,
    /// Spares the lock while there is no loan.
    count: AtomicUsize,
}

#[derive(Default)]
pub struct Loans {
    by_signal: HashMap<Handle, Loan>,
    has_noted_sharing: bool,
}

impl BorrowedSignals {
    pub fn new(process: &'static Process) -> Self {
        Self { process, loans: Mutex::default(), count: AtomicUsize::new(0) }
    }

    /// Notes that `signal` is about to serve a packet or a copy, which is traced if it has a key.
    ///
    /// # Safety
    /// The signal is alive. That of a copy is one that the runtime made.
    pub unsafe fn reuse(&self, signal: Handle, command: Option<CommandKey>) {
        if command.is_none() && self.count.load(Acquire) == 0 {
            return;
        }
        let mut loans = lock(&self.loans);
        let mut earlier = loans.by_signal.remove(&signal);
        earlier.take_if(|loan| self.report_if_finished(signal, loan));
        // A value above 1 is counted down by several.
        let is_shared = earlier.is_some() || value_of(signal) > 1;
        let mut sharers = earlier.map_or(Vec::new(), Loan::into_commands);
        if let Some(command) = command {
            if is_shared {
                sharers.push(command);
            } else {
                let stale = ticks_of(signal, command).map(|[_, end]| end);
                loans.by_signal.insert(signal, Loan::Sole { command, stale });
            }
        }
        if !sharers.is_empty() {
            loans.by_signal.insert(signal, Loan::Shared(sharers));
            if !std::mem::replace(&mut loans.has_noted_sharing, true) {
                self.process
                    .note("commands that share a completion signal are counted and not timed");
            }
        }
        self.count.store(loans.by_signal.len(), Release);
    }

    /// Reports the signal's commands if they have finished.
    #[inline]
    pub fn check(&self, signal: Handle) {
        self.end_loan(signal, |loan| self.report_if_finished(signal, loan));
    }

    /// The same, for all signals if they are so few that it costs the program little.
    pub fn check_with_few_others(&self, signal: Handle) {
        const FEW: usize = 64;
        if (1..=FEW).contains(&self.count.load(Acquire)) {
            return self.harvest(&mut lock(&self.loans));
        }
        self.check(signal);
    }

    /// Reports the signal's commands if they have finished, and it is never read again.
    pub fn forget(&self, signal: Handle) {
        self.end_loan(signal, |loan| {
            self.report_if_finished(signal, loan);
            true
        });
    }

    /// The runtime has refused the command that was to have this signal.
    pub fn refuse(&self, signal: Handle, refused: CommandKey) {
        self.end_loan(signal, |loan| match loan {
            Loan::Sole { .. } => true,
            Loan::Shared(commands) => {
                commands
                    .retain(|command| (command.queue, command.id) != (refused.queue, refused.id));
                commands.is_empty()
            }
        });
    }

    /// Reports all that have finished.
    pub fn harvest(&self, loans: &mut Loans) {
        loans.by_signal.retain(|&signal, loan| !self.report_if_finished(signal, loan));
        self.count.store(loans.by_signal.len(), Release);
    }

    /// The runtime is about to free every signal.
    pub fn clear(&self) {
        lock(&self.loans).by_signal.clear();
    }

    #[inline]
    fn end_loan(&self, signal: Handle, is_over: impl FnOnce(&mut Loan) -> bool) {
        if self.count.load(Acquire) == 0 {
            return;
        }
        let mut loans = lock(&self.loans);
        if loans.by_signal.get_mut(&signal).is_some_and(is_over) {
            loans.by_signal.remove(&signal);
            self.count.store(loans.by_signal.len(), Release);
        }
    }

    fn report_if_finished(&self, signal: Handle, loan: &Loan) -> bool {
        match loan {
            Loan::Sole { command, stale } => {
                let mut pairs = ticks_of(signal, *command).into_iter().zip(*stale);
                let is_new = |&([_, end], stale): &([u64; 2], u64)| end != 0 && end != stale;
                let Some((ticks, _)) = pairs.find(is_new) else { return false };
                self.report(*command, ticks);
            }
            Loan::Shared(_) if value_of(signal) > 0 => return false,
            Loan::Shared(commands) => commands.iter().for_each(|&it| self.report(it, [0; 2])),
        }
        true
    }

    fn report(&self, CommandKey { queue, id }: CommandKey, [start_ticks, end_ticks]: [u64; 2]) {
        let seen_ns = os::now_ns();
        self.process.send(&HsaDone { queue, id, start_ticks, end_ticks, seen_ns, failed: 0 });
    }
}

impl Loan {
    fn into_commands(self) -> Vec<CommandKey> {
        match self {
            Self::Sole { command, .. } => vec![command],
            Self::Shared(commands) => commands,
        }
    }
}

fn value_of(signal: Handle) -> i64 {
    // SAFETY: see `BorrowedSignals`.
    unsafe { &*(signal as *const Signal) }.value.load(Acquire)
}

/// The start and end that a copy engine wrote, and those of a kernel. A copy can be done by either.
/// Each end is read before its start, which was written earlier.
fn ticks_of(signal: Handle, command: CommandKey) -> [[u64; 2]; 2] {
    let mut of_engine = [0; 2];
    if command.queue == NO_QUEUE {
        // SAFETY: see `BorrowedSignals`. The runtime takes only its own signals for a copy.
        let signal = unsafe { &*(signal as *const CopySignal) };
        let end = signal.end_ticks.load(Acquire);
        of_engine = [signal.start_ticks.load(Relaxed), end];
    }
    // SAFETY: see `BorrowedSignals`.
    let signal = unsafe { &*(signal as *const Signal) };
    let end = signal.end_ticks.load(Acquire);
    [of_engine, [signal.start_ticks.load(Relaxed), end]]
}
