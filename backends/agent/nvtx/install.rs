//! Puts our hooks into the tables that NVTX offers. Each slot's number is from NVTX's headers.

use std::ffi::{c_int, c_uint};
use std::ptr;

use super::hooks::*;
use super::names::{Described, Narrow, Payloads, Wide, intern, register};
use crate::process::Process;

const CALLBACKS_TABLE: u32 = 1;
const CORE_MODULE: c_uint = 1;
const DOMAIN_MODULE: c_uint = 5;
const PAYLOAD_EXTENSION: u16 = 2;
const REFUSED: c_int = 0;
const INSTALLED: c_int = 1;

/// Pairs of a slot's number and the address of its hook.
macro_rules! slots {
    ($($slot:literal => $hook:expr,)*) => { [$(($slot, $hook as *const () as usize)),*] };
}

/// The start of `NvtxExportTableCallbacks`.
#[repr(C)]
struct Callbacks {
    size: usize,
    functions_of: Option<FunctionsOf>,
}

/// Gives a module's table, each of whose entries is the address of a slot, and its length.
type FunctionsOf = unsafe extern "C" fn(c_uint, *mut *mut *mut usize, *mut c_uint) -> c_int;

/// The start of `nvtxExtModuleInfo_t`.
#[repr(C)]
struct Extension {
    version: u16,
    size: u16,
    module: u16,
    compatibility: u16,
    segment_count: usize,
    segments: *const Segment,
}

/// `nvtxExtModuleSegment_t`.
#[repr(C)]
struct Segment {
    id: usize,
    length: usize,
    slots: *mut usize,
}

/// NVTX calls this in each library that uses it, because `NVTX_INJECTION64_PATH` names the agent.
#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtx2(
    export_table: Option<unsafe extern "C" fn(u32) -> *const Callbacks>,
) -> c_int {
    let core = slots![
        1 => mark::<Described>, 2 => mark::<Narrow>, 3 => mark::<Wide>,
        4 => start::<Described>, 5 => start::<Narrow>, 6 => start::<Wide>, 7 => end,
        8 => push::<Described>, 9 => push::<Narrow>, 10 => push::<Wide>, 11 => pop,
    ];
    let domains = slots![
        1 => mark_in::<Described>,
        2 => start_in::<Described>, 3 => end_in,
        4 => push_in::<Described>, 5 => pop_in,
        10 => register::<Narrow>, 11 => register::<Wide>,
        12 => intern::<Narrow>, 13 => intern::<Wide>,
    ];
    if Process::current().is_none() {
        return REFUSED;
    }
    let Some(export_table) = export_table else { return REFUSED };
    // SAFETY: the tables are as NVTX's headers declare them.
    unsafe {
        let Some(callbacks) = export_table(CALLBACKS_TABLE).as_ref() else { return REFUSED };
        let Some(functions_of) = callbacks.functions_of else { return REFUSED };
        fill_module(functions_of, CORE_MODULE, &core);
        fill_module(functions_of, DOMAIN_MODULE, &domains);
    }
    INSTALLED
}

/// # Safety
/// `functions_of` is NVTX's, and each hook has the type of its slot.
unsafe fn fill_module(functions_of: FunctionsOf, module: c_uint, hooks: &[(usize, usize)]) {
    let mut table = ptr::null_mut();
    let mut length = 0;
    // SAFETY: a slot is written only if the table has it.
    unsafe {
        if functions_of(module, &mut table, &mut length) == 0 {
            return;
        }
        for &(number, hook) in hooks {
            if number < length as usize
                && let Some(slot) = table.add(number).read().as_mut()
            {
                *slot = hook;
            }
        }
    }
}

/// The payload extension has its own ways to begin and end a range, and they pair with the others.
#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtxExtension(extension: *const Extension) -> c_int {
    // In C's convention a hook can leave out the last arguments, which here are the payloads.
    let hooks = slots![
        2 => mark_in::<Payloads>,
        3 => push_in::<Payloads>, 4 => pop_in,
        5 => start_in::<Payloads>, 6 => end_in,
    ];
    if Process::current().is_none() {
        return REFUSED;
    }
    // SAFETY: the tables are as NVTX's headers declare them, and a slot is written only if the table has it.
    unsafe {
        let Some(extension) = extension.as_ref() else { return REFUSED };
        if extension.module != PAYLOAD_EXTENSION || extension.segment_count == 0 {
            return REFUSED;
        }
        let Some(segment) = extension.segments.as_ref() else { return REFUSED };
        for (number, hook) in hooks {
            if number < segment.length {
                segment.slots.add(number).write(hook);
            }
        }
    }
    INSTALLED
}
