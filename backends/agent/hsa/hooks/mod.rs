//! The functions that take the place of the runtime's own.
//!
//! # Safety
//! Each has the contract of the function that it replaces, and passes the program's arguments on to
//! that. This is the reason for every `unsafe` block in these files that gives none of its own.
#![allow(clippy::undocumented_unsafe_blocks, reason = "the reason is given once, above")]

mod copies;
mod executables;
mod memory;
mod queues;
mod signals;

use super::table::LiveTables;

pub fn install(tables: &mut LiveTables<'_>) {
    copies::install(tables);
    executables::install(tables);
    memory::install(tables);
    queues::install(tables);
    signals::install(tables);
}
