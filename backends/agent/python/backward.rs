//! PyTorch runs a backward pass on threads of its own, while the thread that asked for it waits.
//! What they launch gets the stack of that thread.

use std::cell::Cell;
use std::ffi::{CStr, c_int};

use super::interpreter::Interpreter;
use super::stacks::Stacks;
use super::threads::Threads;
use crate::os::{self, Library};

/// Both names are there from PyTorch 2.4 on.
const THREAD_NAME: &[u8] = b"pt_autograd";
const WAITING_FUNCTION: &str = "_engine_run_backward";
/// `torch::autograd::get_current_graph_task_id()`.
const CURRENT_PASS: &CStr = c"_ZN5torch8autograd25get_current_graph_task_idEv";
const NO_PASS: c_int = -1;

/// One of those threads.
pub struct Worker {
    current_pass: unsafe extern "C" fn() -> c_int,
    pass: Cell<c_int>,
    stack: Cell<u64>,
}

impl Worker {
    /// `None` unless the calling thread is one.
    pub fn this() -> Option<Self> {
        let mut name = [0u8; 16];
        // SAFETY: a thread's name has at most 16 bytes.
        unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
        if !name.starts_with(THREAD_NAME) {
            return None;
        }
        let library = Library::pin(&os::loaded_library("libtorch_cpu")?)?;
        // SAFETY: that is the function's type.
        let current_pass = unsafe { library.function(CURRENT_PASS) }?;
        Some(Self { current_pass, pass: Cell::new(NO_PASS), stack: Cell::new(0) })
    }

    /// The stack that waits for the present pass. Zero if several threads wait for passes.
    pub fn waiting_stack(
        &self,
        threads: &Threads,
        stacks: &Stacks,
        interpreter: &Interpreter,
    ) -> u64 {
        // SAFETY: it reads a variable of the calling thread.
        let pass = unsafe { (self.current_pass)() };
        if pass == NO_PASS {
            return 0;
        }
        if self.pass.replace(pass) == pass {
            return self.stack.get();
        }
        let mut waiting = Vec::new();
        for thread in threads.running() {
            let stack = thread.stack(stacks, interpreter).unwrap_or(0);
            if stacks.innermost_place(stack).is_some_and(|it| it.function == WAITING_FUNCTION) {
                waiting.push(stack);
            }
        }
        self.stack.set(if waiting.len() == 1 { waiting[0] } else { 0 });
        self.stack.get()
    }
}
