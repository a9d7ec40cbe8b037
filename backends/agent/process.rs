//! The agent's state in one process. A forked child starts afresh, because it shares its
//! parent's rings and can inherit locks that no one will release.

use std::hash::{BuildHasher, RandomState};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};
use std::sync::{Mutex, OnceLock};

use crate::link::Link;
use crate::shared::message::{Remark, Sendable};
use crate::stream::Stream;
use crate::{cuda, opencl, os};

static CURRENT: AtomicPtr<Process> = AtomicPtr::new(ptr::null_mut());
static PARENT: AtomicPtr<Process> = AtomicPtr::new(ptr::null_mut());

pub struct Process {
    pub link: &'static Link,
    /// Tells this process from any other, even one with the same pid.
    pub key: u64,
    pub opencl: opencl::State,
    pub cuda: cuda::State,
    last_id: AtomicU64,
    is_orphaned: AtomicBool,
    /// For messages that belong to no queue.
    stream: Mutex<Option<Stream>>,
}

impl Process {
    /// `None` if there is no recorder.
    #[inline(always)]
    pub fn current() -> Option<&'static Self> {
        Self::existing().or_else(Self::create)
    }

    #[inline(always)]
    pub fn existing() -> Option<&'static Self> {
        // SAFETY: it holds null or a leaked box.
        unsafe { CURRENT.load(Acquire).as_ref() }
    }

    #[cold]
    fn create() -> Option<&'static Self> {
        static LINK: OnceLock<Option<Link>> = OnceLock::new();
        let link = LINK.get_or_init(|| {
            // SAFETY: the handler only stores to atomics and to its own thread's storage.
            unsafe { libc::pthread_atfork(None, None, Some(after_fork)) };
            Link::find()
        });
        // SAFETY: it holds null or a leaked box.
        let parent = unsafe { PARENT.load(Acquire).as_ref() };
        let process = Box::leak(Box::new(Self {
            link: link.as_ref()?,
            key: RandomState::new().hash_one((std::process::id(), os::now_ns())),
            opencl: opencl::State::new(parent.map(|parent| &parent.opencl)),
            cuda: cuda::State::default(),
            last_id: AtomicU64::new(0),
            is_orphaned: AtomicBool::new(false),
            stream: Mutex::new(None),
        }));
        // The loser of a race leaks an empty state, and uses the winner's.
        let _ = CURRENT.compare_exchange(ptr::null_mut(), process, AcqRel, Acquire);
        Self::existing()
    }

    pub fn new_id(&self) -> u64 {
        self.last_id.fetch_add(1, Relaxed) + 1
    }

    #[inline(always)]
    pub fn is_recording(&self) -> bool {
        self.link.control.paused.load(Relaxed) == 0 && !self.is_orphaned()
    }

    /// Whether the recorder has gone.
    #[inline(always)]
    pub fn is_orphaned(&self) -> bool {
        self.is_orphaned.load(Relaxed)
    }

    pub fn orphan(&self) {
        self.is_orphaned.store(true, Relaxed);
    }

    pub fn with_stream<T>(&'static self, write: impl FnOnce(&mut Stream) -> T) -> T {
        write(os::lock(&self.stream).get_or_insert_with(|| Stream::new(self)))
    }

    pub fn send(&'static self, message: &impl Sendable) {
        self.with_stream(|stream| stream.send(message));
    }

    pub fn remark(&'static self, is_loss: bool, text: String) {
        self.send(&Remark { is_loss: is_loss.into(), text });
    }
}

extern "C" fn after_fork() {
    let parent = CURRENT.swap(ptr::null_mut(), AcqRel);
    if !parent.is_null() {
        PARENT.store(parent, Release);
    }
    os::forget_thread_id();
}

/// Runs the agent's own bookkeeping. A fault in it ends the recording, and not the program.
#[inline(always)]
pub fn shielded<T>(bookkeeping: impl FnOnce(&'static Process) -> Option<T>) -> Option<T> {
    let process = Process::current()?;
    catch_unwind(AssertUnwindSafe(|| bookkeeping(process))).unwrap_or_else(|_| give_up(process))
}

/// [`shielded`], for bookkeeping that has no result.
pub fn note(bookkeeping: impl FnOnce(&'static Process)) {
    shielded(|process| {
        bookkeeping(process);
        Some(())
    });
}

#[cold]
fn give_up<T>(process: &'static Process) -> Option<T> {
    let _ = catch_unwind(AssertUnwindSafe(|| {
        process.remark(true, "the agent failed, and recorded nothing further".into())
    }));
    process.orphan();
    None
}
