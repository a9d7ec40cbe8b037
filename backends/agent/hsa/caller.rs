//! Which thread, in which HIP call, is behind a command.
//!
//! HIP tells a callback of each call that it enters. The agent notes the function and declines the
//! call, because accepting it needs a struct that changes with each release. So it never learns when
//! a call returns, and a command belongs to the last call that its thread entered.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::callback_slot::CallbackSlot;
use crate::os::{self, Library};
use crate::process::Process;
use crate::python;

/// `ACTIVITY_DOMAIN_HIP_API`.
const HIP_CALLS: u32 = 3;
/// HIP's first two functions only pass on the `<<<...>>>` of the launch that follows.
const LAST_CONFIGURATION_FUNCTION: u32 = 2;
const DECLINE: c_int = -1;

#[derive(Clone, Copy)]
pub struct Caller {
    pub thread: u32,
    /// HIP's number for the function, or zero.
    pub function: u32,
    /// Tells this call from the thread's others.
    pub call: u64,
    pub host_ns: u64,
    /// Its Python stack, or zero.
    pub stack: u64,
}

pub struct ThisThread {
    id: Cell<u32>,
    function: Cell<u32>,
    calls: Cell<u64>,
}

thread_local! {
    // One value, since each costs a call into the dynamic linker.
    static THIS_THREAD: ThisThread = const {
        ThisThread {
            id: Cell::new(0),
            function: Cell::new(0),
            calls: Cell::new(0),
        }
    };
}

struct Hip {
    slot: Option<CallbackSlot>,
    name_of: Option<unsafe extern "C" fn(u32) -> *const c_char>,
}

static HIP: OnceLock<Hip> = OnceLock::new();
/// While another tracer has the callback, what a thread noted last is stale.
static HAS_CALLBACK: AtomicBool = AtomicBool::new(false);

impl ThisThread {
    #[inline(always)]
    pub fn caller(&self) -> Caller {
        if self.id.get() == 0 {
            self.id.set(os::thread_id() as u32);
        }
        let function = if HAS_CALLBACK.load(Relaxed) { self.function.get() } else { 0 };
        let host_ns = os::now_ns();
        let stack = python::stack_of_call(host_ns);
        Caller { thread: self.id.get(), function, call: self.calls.get(), host_ns, stack }
    }

    /// Whether it has called HIP or submitted traced work. Other threads' waits are not for a GPU.
    pub fn uses_gpu(&self) -> bool {
        self.id.get() != 0 || self.calls.get() != 0
    }

    /// The thread that starts a runtime may be the copy that a fork made.
    pub fn forget_id(&self) {
        self.id.set(0);
    }
}

#[inline(always)]
pub fn this_thread() -> &'static ThisThread {
    // SAFETY: it has no destructor, and the reference cannot leave the thread.
    unsafe { &*THIS_THREAD.with(std::ptr::from_ref) }
}

pub fn now() -> Caller {
    this_thread().caller()
}

/// Finds HIP's callback, if HIP is loaded by now.
pub fn attach() {
    if HIP.get().is_some() {
        return;
    }
    let Some(library) = os::loaded_library("libamdhip64").and_then(|path| Library::pin(&path))
    else {
        return;
    };
    // SAFETY: those are the functions' types.
    let _ = HIP.set(unsafe {
        Hip {
            slot: CallbackSlot::find(library, c"hipRegisterTracerCallback", on_call),
            name_of: library.function(c"hipApiName"),
        }
    });
}

/// Says so if the callback is not the agent's, and takes it back once it is free.
pub fn keep_attached(process: &Process) {
    static HAS_NOTED: AtomicBool = AtomicBool::new(false);
    let Some(hip) = HIP.get() else { return };
    let has_callback = hip.slot.as_ref().is_some_and(CallbackSlot::claim);
    HAS_CALLBACK.store(has_callback, Relaxed);
    if has_callback || HAS_NOTED.swap(true, Relaxed) {
        return;
    }
    let cause = match hip.slot {
        Some(_) => "the program's own tracer has HIP's callback",
        None => "this HIP is older than 5.3",
    };
    process.note(format!("commands lack their HIP call, and graph nodes their launch: {cause}"));
}

pub fn name_of(function: u32) -> Option<String> {
    // SAFETY: it takes any number, and returns a static string.
    let name = unsafe { HIP.get()?.name_of?(function) };
    if name.is_null() {
        return None;
    }
    // SAFETY: as above.
    Some(os::escaped(unsafe { CStr::from_ptr(name) }.to_bytes()))
}

unsafe extern "C" fn on_call(domain: u32, function: u32, _: *mut c_void) -> c_int {
    if function > LAST_CONFIGURATION_FUNCTION && domain == HIP_CALLS {
        let thread = this_thread();
        thread.function.set(function);
        thread.calls.set(thread.calls.get().wrapping_add(1));
    }
    DECLINE
}
