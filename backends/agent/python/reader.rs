//! Reads the stack of the calling thread.

use std::cell::{Cell, RefCell};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::backward::Worker;
use super::code;
use super::frames::{self, Fingerprint};
use super::interpreter::Interpreter;
use super::memory::{Checked, Direct};
use super::sampler::Sampler;
use super::stacks::Stacks;
use super::threads::{Thread, Threads};
use crate::os;
use crate::per_process::ApiState;
use crate::process::Process;

const UNEXPECTED_LAYOUT: &str =
    "commands have no Python stacks: this interpreter keeps its frames otherwise than CPython does";

pub struct Reader {
    pub process: &'static Process,
    pub stacks: Stacks,
    threads: Threads,
    sampler: Sampler,
    is_verified: AtomicBool,
    is_refuted: AtomicBool,
}

struct ThisThread {
    /// A forked child has another.
    reader: &'static Reader,
    shown: Arc<Thread>,
    worker: Option<Worker>,
}

thread_local! {
    static THIS_THREAD: RefCell<Option<ThisThread>> = const { RefCell::new(None) };
    pub static STAND_IN: Cell<u64> = const { Cell::new(0) };
}

impl ApiState for Reader {
    fn new(process: &'static Process, _: Option<&Self>) -> Self {
        Self {
            process,
            stacks: Stacks::new(process),
            threads: Threads::default(),
            sampler: Sampler::default(),
            is_verified: AtomicBool::new(false),
            is_refuted: AtomicBool::new(false),
        }
    }
}

impl Reader {
    /// `call_ns` is the beginning and the end of the GPU call for which the stack is wanted.
    #[inline(always)]
    pub fn own_stack(
        &'static self,
        interpreter: &'static Interpreter,
        call_ns: Option<(u64, u64)>,
    ) -> u64 {
        let read = |this: &RefCell<Option<ThisThread>>| {
            let mut this = this.try_borrow_mut().ok()?;
            this.take_if(|this| !ptr::eq(this.reader, self));
            let this = this.get_or_insert_with(|| self.new_thread());
            if let Some((begin_ns, end_ns)) = call_ns {
                this.shown.note_call(begin_ns, end_ns, &self.stacks);
                self.sampler.note_call(end_ns);
            }
            match STAND_IN.get() {
                0 => self.read(this, interpreter),
                stack => Some(stack),
            }
        };
        // It is gone once the thread has begun to end.
        THIS_THREAD.try_with(read).ok().flatten().unwrap_or(0)
    }

    #[cold]
    fn new_thread(&'static self) -> ThisThread {
        ThisThread { reader: self, shown: Arc::new(Thread::this()), worker: Worker::this() }
    }

    #[inline(always)]
    fn read(&'static self, this: &ThisThread, interpreter: &'static Interpreter) -> Option<u64> {
        let mut base = 0;
        if let Some(worker) = &this.worker {
            base = worker.waiting_stack(&self.threads, &self.stacks, interpreter);
        }
        let state = interpreter.this_thread_state();
        if state == 0 {
            return Some(base);
        }
        if state != this.shown.state.load(Relaxed) {
            self.admit(this, state, interpreter)?;
        }

        // SAFETY: the state is this thread's, and it has the layout that `admit` has checked.
        let memory = &mut unsafe { Direct::new() };
        let layout = interpreter.layout.frame;
        let innermost = frames::innermost(interpreter, memory, state)?;
        let mut fingerprint = Fingerprint::new(base);
        frames::walk(layout, memory, innermost, |frame| fingerprint.add(frame))?;
        if let Some(stack) = self.stacks.find(fingerprint.finish()) {
            return Some(stack);
        }
        let mut all = Vec::new();
        frames::walk(layout, memory, innermost, |frame| all.push(frame))?;
        Some(self.stacks.add(base, &all, interpreter, memory))
    }

    /// Lets a thread read its frames directly, and has the sampler watch it.
    #[cold]
    fn admit(
        &'static self,
        this: &ThisThread,
        state: usize,
        interpreter: &'static Interpreter,
    ) -> Option<()> {
        if !self.is_verified.load(Relaxed) && os::can_read_own_memory() {
            self.verify(&this.shown, state, interpreter)?;
        }
        let is_new = this.shown.state.swap(state, Relaxed) == 0;
        // Time in a backward pass is the waiting thread's.
        if is_new && this.worker.is_none() {
            self.threads.add(&this.shown, interpreter);
            self.sampler.start(self.process, &self.threads, &self.stacks, interpreter);
        }
        Some(())
    }

    /// Reads a first stack in the way that cannot crash, since a patched interpreter can have a
    /// known version.
    fn verify(&self, thread: &Thread, state: usize, interpreter: &Interpreter) -> Option<()> {
        if self.is_refuted.load(Relaxed) || interpreter.is_finalizing() {
            return None;
        }
        let frames = frames::of_other(interpreter, state, thread.pthread);
        if frames.as_ref().is_some_and(Vec::is_empty) {
            return None;
        }
        let has_place =
            |frame| code::place_of(frame, interpreter, &mut Checked::default()).is_some();
        if frames.is_some_and(|frames| frames.into_iter().any(has_place)) {
            self.is_verified.store(true, Relaxed);
            return Some(());
        }
        if !self.is_refuted.swap(true, Relaxed) {
            self.process.note(UNEXPECTED_LAYOUT);
        }
        None
    }
}
