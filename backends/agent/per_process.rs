//! Where a traced API keeps its state, so that a forked child starts afresh.

use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use crate::process::Process;

/// What one traced API knows in one process.
pub trait ApiState: Sync + 'static {
    /// `parent` is the state from before a fork. Its locks may be held for ever, so only try them.
    fn new(process: &'static Process, parent: Option<&Self>) -> Self;
}

/// A `static` that holds one value for each process, made at its first use.
pub struct PerProcess<T> {
    /// Null, or a leaked box.
    latest: AtomicPtr<Owned<T>>,
    shared_between_threads: PhantomData<T>,
}

struct Owned<T> {
    process: &'static Process,
    state: T,
}

impl<T: ApiState> PerProcess<T> {
    pub const fn new() -> Self {
        Self { latest: AtomicPtr::new(ptr::null_mut()), shared_between_threads: PhantomData }
    }

    #[inline(always)]
    pub fn get(&self, process: &'static Process) -> &'static T {
        match self.latest() {
            Some(owned) if ptr::eq(owned.process, process) => &owned.state,
            inherited => self.replace(inherited, process),
        }
    }

    /// `None` if this process has not used it. Exit handlers ask, since a child inherits them.
    pub fn existing(&self) -> Option<&'static T> {
        let owned = self.latest()?;
        if !ptr::eq(owned.process, Process::existing()?) {
            return None;
        }
        Some(&owned.state)
    }

    #[inline(always)]
    fn latest(&self) -> Option<&'static Owned<T>> {
        // SAFETY: it holds null or a leaked box.
        unsafe { self.latest.load(Acquire).as_ref() }
    }

    #[cold]
    fn replace(&self, inherited: Option<&Owned<T>>, process: &'static Process) -> &'static T {
        let state = T::new(process, inherited.map(|parent| &parent.state));
        let new = Box::leak(Box::new(Owned { process, state }));
        let expected = inherited.map_or(ptr::null(), ptr::from_ref).cast_mut();
        // The loser of a race leaks its own, and uses the winner's.
        let _ = self.latest.compare_exchange(expected, new, AcqRel, Acquire);
        self.get(process)
    }
}
