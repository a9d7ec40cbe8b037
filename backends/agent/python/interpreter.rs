//! Finds the process's interpreter, and hears when it frees a code object.

use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU32, AtomicUsize};

use super::layout::{self, Layout};
use crate::os::{self, Library};

type Dealloc = unsafe extern "C" fn(usize);

/// A new code object often gets the address of a freed one. So what is known of an address holds
/// only while its counter here stays the same. Counters need no lock, which a fork could strand.
static GENERATIONS: [AtomicU32; 4096] = [const { AtomicU32::new(0) }; 4096];
static PYTHON_DEALLOC: OnceLock<Dealloc> = OnceLock::new();

pub struct Interpreter {
    pub layout: Layout,
    /// The address of `PyCode_Type`.
    pub code_type: usize,
    this_thread_state: unsafe extern "C" fn() -> usize,
    is_finalizing: unsafe extern "C" fn() -> c_int,
}

impl Interpreter {
    /// `None` if the process has no Python. An error says why the one that it has is not known.
    pub fn find() -> Option<Result<Self, String>> {
        if os::loaded_library("libpypy").is_some() {
            return Some(Err("the program runs on PyPy, and only CPython is known".into()));
        }
        // A program that embeds Python can keep its symbols out of the global ones.
        let library =
            os::loaded_library("libpython3.").and_then(|path| Library::pin(&path)).into_iter();
        let (library, version) =
            [Library::GLOBAL].into_iter().chain(library).find_map(|it| Some((it, version(it)?)))?;
        let Some(layout) = Layout::of(&version) else {
            return Some(Err(format!("this is Python {version}, and 3.10 to 3.14 are known")));
        };
        let unknown = || format!("this build of Python {version} is free-threaded or unusual");
        Some(Self::with_layout(library, layout).ok_or_else(unknown))
    }

    fn with_layout(library: Library, layout: Layout) -> Option<Self> {
        // SAFETY: those are the symbols' types.
        let interpreter = unsafe {
            let is_finalizing = library.function(c"Py_IsFinalizing");
            Self {
                layout,
                code_type: library.function(c"PyCode_Type")?,
                this_thread_state: library.function(c"PyGILState_GetThisThreadState")?,
                is_finalizing: is_finalizing.or_else(|| library.function(c"_Py_IsFinalizing"))?,
            }
        };
        // SAFETY: a type is larger than that in any build.
        let size = unsafe { *((interpreter.code_type + layout::BASIC_SIZE) as *const usize) };
        // Builds with larger objects, such as free-threaded ones, have something else there.
        if size != layout.code.size {
            return None;
        }
        Some(interpreter)
    }

    /// Starts to count the code objects that are freed. Call it once.
    pub fn install(self) -> &'static Self {
        // SAFETY: the type is writable, and Python reads this function from it at each use.
        unsafe {
            let slot = AtomicUsize::from_ptr((self.code_type + layout::DEALLOC) as *mut usize);
            PYTHON_DEALLOC
                .get_or_init(|| std::mem::transmute::<usize, Dealloc>(slot.load(Acquire)));
            slot.store(count_and_free as Dealloc as usize, Release);
        }
        Box::leak(Box::new(self))
    }

    /// The address of the calling thread's `PyThreadState`, or zero.
    #[inline(always)]
    pub fn this_thread_state(&self) -> usize {
        // SAFETY: it needs no GIL, and works before Python has started and after it has ended.
        unsafe { (self.this_thread_state)() }
    }

    /// From then on, Python frees the states of daemon threads that are still running.
    #[inline(always)]
    pub fn is_finalizing(&self) -> bool {
        // SAFETY: it reads one variable.
        unsafe { (self.is_finalizing)() != 0 }
    }
}

/// Such as `3.12.4`.
fn version(library: Library) -> Option<String> {
    // SAFETY: that is the function's type. It needs no GIL, and returns a static string.
    let text = unsafe {
        let version: unsafe extern "C" fn() -> *const c_char =
            library.function(c"Py_GetVersion")?;
        CStr::from_ptr(version())
    };
    Some(text.to_string_lossy().split(' ').next()?.into())
}

#[inline(always)]
fn counter_of(code: usize) -> &'static AtomicU32 {
    &GENERATIONS[code / 64 % GENERATIONS.len()]
}

/// It changes when the code object at this address is freed.
#[inline(always)]
pub fn generation_of(code: usize) -> u32 {
    counter_of(code).load(Acquire)
}

unsafe extern "C" fn count_and_free(code: usize) {
    counter_of(code).fetch_add(1, Release);
    if let Some(dealloc) = PYTHON_DEALLOC.get() {
        // SAFETY: this is the call that Python meant to make.
        unsafe { dealloc(code) };
    }
}
