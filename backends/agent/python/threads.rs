//! The threads that have called a GPU API from Python, and when they last did.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, Weak};

use super::interpreter::Interpreter;
use super::layout::OLDER_THREAD;
use super::memory::{Checked, Memory};
use super::stacks::Stacks;
use super::track::Track;
use crate::os::{self, lock};

/// The list of thread states can change while it is read, so a walk needs an end.
const MOST_THREADS: usize = 4096;

/// What a thread shows to the others. It is dropped when the thread ends.
pub struct Thread {
    pub id: u64,
    pub pthread: usize,
    /// The address of its `PyThreadState`. A native thread can get a new one for each callback.
    pub state: AtomicUsize,
    pub last_call_ns: AtomicU64,
    /// The sampler has looked at it since its last call.
    pub is_watched: AtomicBool,
    pub track: Mutex<Track>,
}

impl Thread {
    fn new(id: u64, pthread: usize, state: usize) -> Self {
        Self {
            id,
            pthread,
            state: AtomicUsize::new(state),
            last_call_ns: AtomicU64::new(os::now_ns()),
            is_watched: AtomicBool::new(false),
            track: Mutex::default(),
        }
    }

    pub fn this() -> Self {
        // SAFETY: the call takes no argument and cannot fail.
        Self::new(os::thread_id(), unsafe { libc::pthread_self() } as usize, 0)
    }

    /// The main thread, found from another's state. Its own state is the oldest.
    fn main(mut state: usize, interpreter: &Interpreter) -> Option<Self> {
        let memory = &mut Checked::default();
        for _ in 0..MOST_THREADS {
            let older = memory.word(state.wrapping_add(OLDER_THREAD))?;
            if older == 0 {
                let pthread = memory.word(state.wrapping_add(interpreter.layout.thread.pthread))?;
                return Some(Self::new(std::process::id().into(), pthread, state));
            }
            state = older;
        }
        None
    }

    /// Its stack, as another thread can read it.
    pub fn stack(&self, stacks: &Stacks, interpreter: &Interpreter) -> Option<u64> {
        stacks.of_other(self.state.load(Relaxed), self.pthread, interpreter)
    }

    #[inline(always)]
    pub fn note_call(&self, begin_ns: u64, end_ns: u64, stacks: &Stacks) {
        self.last_call_ns.store(end_ns, Relaxed);
        if self.is_watched.load(Relaxed) {
            self.end_stretch(begin_ns, stacks);
        }
    }

    /// The thread does this itself, since it or its process may be gone before the sampler wakes.
    #[cold]
    fn end_stretch(&self, end_ns: u64, stacks: &Stacks) {
        let mut track = lock(&self.track);
        self.is_watched.store(false, SeqCst);
        track.close(Some(end_ns), stacks);
    }
}

#[derive(Default)]
pub struct Threads(Mutex<Lists>);

#[derive(Default)]
struct Lists {
    callers: Vec<Weak<Thread>>,
    /// The main thread while it has made no call. It still hands the others their work.
    silent_main: Option<Arc<Thread>>,
}

impl Threads {
    pub fn add(&self, thread: &Arc<Thread>, interpreter: &Interpreter) {
        let mut lists = lock(&self.0);
        if thread.id == u64::from(std::process::id()) {
            lists.silent_main = None;
        } else if lists.callers.is_empty() {
            let main = Thread::main(thread.state.load(Relaxed), interpreter);
            lists.silent_main = main.filter(|main| main.pthread != thread.pthread).map(Arc::new);
        }
        lists.callers.retain(|thread| thread.strong_count() > 0);
        lists.callers.push(Arc::downgrade(thread));
    }

    pub fn running(&self) -> Vec<Arc<Thread>> {
        let lists = lock(&self.0);
        lists.callers.iter().filter_map(Weak::upgrade).chain(lists.silent_main.clone()).collect()
    }
}
