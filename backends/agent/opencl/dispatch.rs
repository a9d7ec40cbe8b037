//! The dispatch tables that our hooks pass calls on to: one for each loader that took the agent as a
//! layer, and one for each driver whose own table we hooked.
//!
//! A hook is a plain function with no context, so it cannot be told which table it serves. Instead
//! each hook is compiled [`MAX_TABLES`] times, and each copy knows its table's index.
//!
//! A loader can offer both ways in. One call then passes our layer, and enters the agent again at
//! the driver. The layer marks its thread, so that the re-entry is passed straight on.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::{mem, ptr};

use opencl_sys::cl_icd::cl_icd_dispatch;

pub const TABLE_ENTRIES: usize = size_of::<cl_icd_dispatch>() / size_of::<usize>();
pub const MAX_TABLES: usize = 12;

/// The copies of a function that is generic over a table's index.
macro_rules! copies_of {
    ($function:ident) => { $crate::opencl::dispatch::copies_of!($function: 0 1 2 3 4 5 6 7 8 9 10 11) };
    ($function:ident: $($index:literal)*) => {{
        let copies: [_; $crate::opencl::dispatch::MAX_TABLES] = [$($function::<$index>),*];
        copies
    }};
}
pub(super) use copies_of;

static TABLES: [OnceLock<Dispatch>; MAX_TABLES] = [const { OnceLock::new() }; MAX_TABLES];
/// A driver is hooked, or calls have been hidden.
static ANY_CALL_PASSES: AtomicBool = AtomicBool::new(false);

thread_local! {
    static THREAD: Cell<ThreadState> = const { Cell::new(ThreadState::Outside) };
}

#[derive(Clone, Copy)]
enum ThreadState {
    Outside,
    InsideLayer,
    /// The library inside the program is making calls of its own.
    Hidden,
}

/// Where in the path of a call our hooks sit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Position {
    Layer,
    Driver,
}

/// Gives the hooks for the table with this index and these functions.
pub type MakeHooks = fn(index: usize, next: &cl_icd_dispatch) -> cl_icd_dispatch;

pub struct Dispatch {
    /// The functions that the program would have reached without us.
    pub next: cl_icd_dispatch,
    /// Our hooks for them. Null where we have none.
    pub hooks: cl_icd_dispatch,
    position: Position,
}

// SAFETY: the tables hold only the addresses of functions, and never change.
unsafe impl Send for Dispatch {}
// SAFETY: as above.
unsafe impl Sync for Dispatch {}

/// While it is on, this thread's calls are passed straight on.
pub fn hide_calls(is_hidden: bool) {
    ANY_CALL_PASSES.store(true, Relaxed);
    THREAD.set(if is_hidden { ThreadState::Hidden } else { ThreadState::Outside });
}

pub fn empty_table() -> cl_icd_dispatch {
    // SAFETY: every entry can be null.
    unsafe { mem::zeroed() }
}

impl Dispatch {
    /// `None` if there are too many tables.
    ///
    /// # Safety
    /// `table` has `entries` entries, whose functions stay loaded.
    pub unsafe fn register(
        table: *const cl_icd_dispatch,
        entries: usize,
        position: Position,
        make_hooks: MakeHooks,
    ) -> Option<&'static Self> {
        static REGISTERED: AtomicUsize = AtomicUsize::new(0);
        let index = REGISTERED.fetch_add(1, Relaxed);
        let place = TABLES.get(index)?;
        let mut next = empty_table();
        let entries = entries.min(TABLE_ENTRIES);
        // SAFETY: a table is an array of addresses, and both have this many.
        unsafe { ptr::copy_nonoverlapping(table.cast::<usize>(), (&raw mut next).cast(), entries) };
        if position == Position::Driver {
            ANY_CALL_PASSES.store(true, Relaxed);
        }
        Some(place.get_or_init(|| Self { hooks: make_hooks(index, &next), next, position }))
    }

    #[inline(always)]
    pub fn at(index: usize) -> Option<&'static Self> {
        TABLES[index].get()
    }

    pub fn is_any_a_layer() -> bool {
        (0..MAX_TABLES).filter_map(Self::at).any(|table| table.position == Position::Layer)
    }

    /// While the guard lives, this thread's calls count as re-entries at a driver's hooks.
    ///
    /// `None` for a call that must be passed straight on: such a re-entry, or a hidden one.
    #[inline(always)]
    pub fn enter(&self) -> Option<ReentryGuard> {
        // Most processes hook no driver and hide no call, and are spared the thread-local.
        if !ANY_CALL_PASSES.load(Relaxed) {
            return Some(ReentryGuard { has_marked_thread: false });
        }
        let has_marked_thread = match THREAD.get() {
            ThreadState::Hidden => return None,
            ThreadState::InsideLayer if self.position == Position::Driver => return None,
            ThreadState::InsideLayer => false,
            ThreadState::Outside => self.position == Position::Layer,
        };
        if has_marked_thread {
            THREAD.set(ThreadState::InsideLayer);
        }
        Some(ReentryGuard { has_marked_thread })
    }
}

pub struct ReentryGuard {
    has_marked_thread: bool,
}

impl Drop for ReentryGuard {
    #[inline(always)]
    fn drop(&mut self) {
        if self.has_marked_thread {
            THREAD.set(ThreadState::Outside);
        }
    }
}
