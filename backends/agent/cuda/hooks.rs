//! Puts a hook on each of the driver's [`FUNCTIONS`], and hands each call to the tracer.
//!
//! Every argument of theirs is a number or a pointer, and on x86-64 each takes one word, in a
//! register or on the stack. So one signature serves for all: spare words are read from the
//! caller's frame, passed on, and ignored.

use std::ffi::{CString, c_void};
use std::sync::OnceLock;

use super::driver::Driver;
use super::entry_points::Status;
use super::functions::{Call, FUNCTIONS, VARIANTS};
use super::reentry::Inside;
use super::slots::{Slot, with_write_access};
use super::tracer::{Arguments, Function, Tracer};
use crate::process::with_process;

type Entry = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> Status;

struct Hooked {
    function: Function,
    original: Entry,
}

/// By the number of the hook. It is set before the first slot is.
static HOOKED: OnceLock<Vec<Hooked>> = OnceLock::new();

macro_rules! hooks {
    ($($row:literal)*) => { [$(hooks!(@row $row: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)),*] };
    (@row $row:literal: $($column:literal)*) => { [$(hook::<$row, $column>),*] };
}

const COLUMNS: usize = 16;
const HOOKS: [[Entry; COLUMNS]; 14] = hooks!(0 1 2 3 4 5 6 7 8 9 10 11 12 13);

/// Hooks every function that the driver has, or none. Returns whether they are hooked.
pub fn install(driver: &Driver) -> bool {
    if HOOKED.get().is_some() {
        return true;
    }
    let Some((slots, hooked)) = find_all(driver) else { return false };
    with_write_access(slots.iter().map(Slot::address), || {
        HOOKED.get_or_init(|| hooked);
        for (slot, &hook) in slots.iter().zip(HOOKS.as_flattened()) {
            slot.set(hook as usize);
        }
    })
}

fn find_all(driver: &Driver) -> Option<(Vec<Slot>, Vec<Hooked>)> {
    let mut slots = Vec::new();
    let mut hooked = Vec::new();
    for (number, &(name, call)) in FUNCTIONS.iter().enumerate() {
        for variant in VARIANTS {
            let symbol = CString::new(format!("{name}{variant}")).ok()?;
            // SAFETY: it is only an address.
            let Some(address) = (unsafe { driver.library.function::<*const c_void>(&symbol) })
            else {
                continue;
            };
            let slot = Slot::of(address)?;
            // SAFETY: see the module.
            let original = unsafe { std::mem::transmute::<usize, Entry>(slot.target()) };
            let function = Function { number, call, is_per_thread: !variant.is_empty() };
            hooked.push(Hooked { function, original });
            slots.push(slot);
        }
    }
    let can_launch = hooked.iter().any(|it| matches!(it.function.call, Call::Launch { .. }));
    if !can_launch || !driver.can_name_streams() || hooked.len() > HOOKS.as_flattened().len() {
        return None;
    }
    Some((slots, hooked))
}

#[allow(clippy::too_many_arguments, reason = "cuLaunchKernel has as many")]
unsafe extern "C" fn hook<const ROW: usize, const COLUMN: usize>(
    a: u64,
    b: u64,
    c: u64,
    d: u64,
    e: u64,
    f: u64,
    g: u64,
    h: u64,
    i: u64,
    j: u64,
    k: u64,
) -> Status {
    // SAFETY: the arguments are the program's own.
    unsafe { pass_on(ROW * COLUMNS + COLUMN, &[a, b, c, d, e, f, g, h, i, j, k]) }
}

/// # Safety
/// The arguments are fit for the function.
#[inline(never)]
unsafe fn pass_on(number: usize, arguments: &Arguments) -> Status {
    const NOT_INITIALIZED: Status = 3;
    let Some(Hooked { function, original }) = HOOKED.get().and_then(|all| all.get(number)) else {
        return NOT_INITIALIZED;
    };
    let [a, b, c, d, e, f, g, h, i, j, k] = *arguments;
    // SAFETY: the caller vouches for the arguments.
    let call = || unsafe { original(a, b, c, d, e, f, g, h, i, j, k) };
    let Some(_inside) = Inside::enter() else { return call() };
    // A child of a process that had started the driver cannot use it.
    let Some(tracer) = Tracer::existing() else { return call() };

    // SAFETY: the caller vouches for the arguments.
    let begun = with_process(|_| unsafe { tracer.before(function, arguments) });
    let status = call();
    if let Some(begun) = begun {
        // SAFETY: as above.
        with_process(|_| unsafe { tracer.after(function, arguments, begun, status) });
    }
    status
}
