//! The functions that the runtime looks for in each library of `HSA_TOOLS_LIB`.

use std::ffi::c_char;

use super::abi::Tables;
use super::caller::this_thread;
use super::hooks;
use super::table::LiveTables;
use super::tracer::{Tracer, with_tracer};
use crate::process::{Process, with_process};
use crate::{os, roctx};

/// It always succeeds, since the runtime would tell the program's other tools of a failure.
#[unsafe(export_name = "OnLoad")]
unsafe extern "C" fn on_load(
    tables: *const Tables,
    _: u64,
    _: u64,
    _: *const *const c_char,
) -> bool {
    // SAFETY: the runtime passes its tables.
    let Some(tables) = (unsafe { tables.as_ref() }) else { return true };
    if Tracer::current().is_none() {
        // SAFETY: as above.
        with_process(|process| unsafe { attach(process, tables) });
    }
    true
}

unsafe fn attach(process: &'static Process, tables: &Tables) {
    process.announce_gpu_api("HSA");
    crate::python::attach(process);
    crate::torch::start::trace_if_wanted(process);
    // SAFETY: the caller vouches for the tables.
    let mut tables = match unsafe { LiveTables::open(tables) } {
        Ok(tables) => tables,
        Err(table) => {
            return process.report_loss(format!(
                "an HSA runtime is not traced, because gpuscope does not know it: {table}"
            ));
        }
    };
    let unknown = tables.unknown_functions();
    if unknown > 0 {
        process.note(format!(
            "the HSA runtime has {unknown} functions that are newer than gpuscope, and any copies made through them are missing"
        ));
    }
    this_thread().forget_id();
    // SAFETY: the runtime calls `OnUnload` before it shuts down.
    unsafe { Tracer::start(process) };
    hooks::install(&mut tables);
    os::at_exit(at_exit);
}

#[unsafe(export_name = "OnUnload")]
extern "C" fn on_unload() {
    with_tracer(|tracer| {
        take_last_look(tracer);
        tracer.stop();
    });
}

/// Most programs never shut the runtime down. Tracing goes on, for later exit handlers.
extern "C" fn at_exit() {
    with_tracer(take_last_look);
}

fn take_last_look(tracer: &Tracer) {
    tracer.check_queues();
    tracer.harvest();
    roctx::keep_attached(tracer.context.process);
    roctx::note_unreachable_library(tracer.context.process);
}
