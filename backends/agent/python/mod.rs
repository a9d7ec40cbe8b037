//! The Python stack behind each call of a GPU API, and where Python's threads are between calls.
//!
//! The agent never runs Python code and never takes the GIL. It reads the interpreter's frames:
//!
//! - A thread that is in a GPU call reads its own, which cannot change meanwhile.
//! - The `sampler` reads those of threads that have not made a call for a while.
//! - A thread of PyTorch's `backward` pass reads those of the thread that waits for it.
//!
//! Events name a stack by a number, which [`define_in`] explains in the event's own stream.

mod backward;
mod code;
mod frames;
mod interpreter;
mod layout;
mod line_table;
mod memory;
mod reader;
mod sampler;
mod stacks;
mod threads;
mod track;

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::per_process::PerProcess;
use crate::process::{Process, with_process};
use crate::stream::Stream;
use interpreter::Interpreter;
use reader::Reader;

/// All that a program without Python pays is a look at this.
static HAS_PYTHON: AtomicBool = AtomicBool::new(false);
static INTERPRETER: OnceLock<Result<&'static Interpreter, String>> = OnceLock::new();
static READER: PerProcess<Reader> = PerProcess::new();

/// Looks for an interpreter. Each API calls this when its runtime loads the agent.
pub fn attach(process: &'static Process) {
    if process.link.control.skips_stacks.load(Relaxed) != 0 || INTERPRETER.get().is_some() {
        return;
    }
    let Some(found) = Interpreter::find() else { return };
    match INTERPRETER.get_or_init(|| found.map(Interpreter::install)) {
        Ok(_) => {
            HAS_PYTHON.store(true, Relaxed);
            // A framework may launch from threads of its own, for the one that has started it.
            current_stack();
        }
        Err(why) => process.note(format!("commands have no Python stacks: {why}")),
    }
}

/// Whether stacks are read in this process.
pub fn is_attached() -> bool {
    HAS_PYTHON.load(Relaxed)
}

/// The calling thread's stack, or zero if it has none.
#[inline(always)]
pub fn current_stack() -> u64 {
    if !is_attached() {
        return 0;
    }
    with_reader(|reader, interpreter| reader.own_stack(interpreter, None))
}

/// The stack of a GPU call that the thread is in at `host_ns`. Zero during a pause.
#[inline(always)]
pub fn stack_of_call(host_ns: u64) -> u64 {
    if !is_attached() {
        return 0;
    }
    with_reader(move |reader, interpreter| {
        if !reader.process.is_recording() {
            return 0;
        }
        reader.own_stack(interpreter, Some((host_ns, host_ns)))
    })
}

/// The stack of a recorded call that has just returned.
pub fn stack_of_past_call(begin_ns: u64, end_ns: u64) -> u64 {
    with_reader(move |reader, interpreter| reader.own_stack(interpreter, Some((begin_ns, end_ns))))
}

/// Makes `stack` the calling thread's, whatever its frames are, until it is called with zero.
#[inline]
pub fn stand_in(stack: u64) {
    reader::STAND_IN.set(stack);
}

/// Says that a call which may have blocked is over, so that what follows is not put on its line.
#[inline(always)]
pub fn note_return(host_ns: u64) {
    stack_of_call(host_ns);
}

/// Call it before sending an event that names `stack`.
#[inline(always)]
pub fn define_in(stream: &mut Stream, stack: u64) {
    if stack != 0 && !stream.defined_stacks.contains(&stack) {
        define_new(stream, stack);
    }
}

#[cold]
fn define_new(stream: &mut Stream, stack: u64) {
    if let Some(reader) = READER.existing() {
        reader.stacks.define_in(stream, stack);
    }
}

#[inline(never)]
fn with_reader(read: impl FnOnce(&'static Reader, &'static Interpreter) -> u64) -> u64 {
    let Some(Ok(interpreter)) = INTERPRETER.get() else { return 0 };
    with_process(|process| read(READER.get(process), interpreter)).unwrap_or(0)
}
