//! Hands CUPTI over as soon as the program begins to use its records.
//!
//! Otherwise the program's first records would go into a buffer of the agent's, which its profiler
//! does not know. So the functions with which a client begins are hooked: in the libraries that
//! have bound them, and in CUPTI's table of symbols, for whoever looks them up later.

use std::ffi::{CStr, c_void};
use std::sync::OnceLock;

use super::entry_points::Status;
use super::reentry::Inside;
use super::slots::{symbol_of, with_write_access};
use crate::imports::Imports;
use crate::os::Library;
use crate::per_process::{ApiState, PerProcess};
use crate::process::{Process, with_process};

/// None of them takes more than two words.
type Entry = unsafe extern "C" fn(usize, usize) -> Status;

const NAMES: [&CStr; 4] = [
    c"cuptiActivityRegisterCallbacks",
    c"cuptiActivityRegisterTimestampCallback",
    c"cuptiActivityEnable",
    c"cuptiFinalize",
];
const HOOKS: [Entry; 4] = [hook::<0>, hook::<1>, hook::<2>, hook::<3>];

static ORIGINALS: OnceLock<Vec<Entry>> = OnceLock::new();
static HANDLER: PerProcess<Handler> = PerProcess::new();

struct Handler(OnceLock<Box<dyn Fn() + Send + Sync>>);

impl ApiState for Handler {
    fn new(_: &'static Process, _: Option<&Self>) -> Self {
        Self(OnceLock::new())
    }
}

/// Has `hand_over` run before each such call. The agent must have looked up its own functions.
pub fn watch(
    process: &'static Process,
    cupti: Library,
    hand_over: impl Fn() + Send + Sync + 'static,
) {
    HANDLER.get(process).0.get_or_init(|| Box::new(hand_over));
    // SAFETY: see `Entry`.
    let originals = NAMES.iter().map(|name| unsafe { cupti.function::<Entry>(name) });
    let Some(originals) = originals.collect::<Option<Vec<_>>>() else { return };
    if ORIGINALS.set(originals.clone()).is_err() {
        return;
    }
    for (original, hook) in originals.into_iter().zip(HOOKS) {
        let Some(symbol) = symbol_of(original as *const c_void) else { continue };
        let distance = (hook as usize).wrapping_sub(original as usize) as u64;
        // SAFETY: the entry is in a library that stays loaded, and its value is one aligned word.
        unsafe {
            let value = &raw mut (*symbol).st_value;
            let write = || value.write_volatile(value.read().wrapping_add(distance));
            with_write_access([value.addr()].into_iter(), write);
        }
    }
    for slot in Imports::of(&NAMES).find() {
        // SAFETY: see `Entry`.
        unsafe { slot.fill(HOOKS[slot.function] as usize) };
    }
}

unsafe extern "C" fn hook<const NUMBER: usize>(first: usize, second: usize) -> Status {
    const NOT_INITIALIZED: Status = 15;
    if let Some(_inside) = Inside::enter()
        && let Some(hand_over) = HANDLER.existing().and_then(|handler| handler.0.get())
    {
        with_process(|_| hand_over());
    }
    let Some(originals) = ORIGINALS.get() else { return NOT_INITIALIZED };
    // SAFETY: the arguments are the program's own.
    unsafe { originals[NUMBER](first, second) }
}
