//! Turns the events of another tool's trace into our records.
//!
//! A reader adds events to a [`Trace`] in the order of its file, which can be any. They wait in
//! sorters that spill to temporary files, so memory holds only what is distinct: names, shapes,
//! stacks, threads and streams. [`Trace::write`] then takes three steps:
//!
//! 1. `host` goes through the host's events by time, and learns the stack of each call.
//! 2. `commands` joins the devices' events to those calls, by correlation id.
//! 3. `memory` goes through the allocations by time.

mod commands;
mod events;
mod forward;
mod frames;
mod gathered;
mod host;
pub(super) mod limits;
mod memory;
mod output;
mod sorter;
mod texts;
mod writing;

pub(super) use events::{DeviceEvent, HostEvent, MemoryChange, host_kind};
pub(super) use gathered::{Device, GridUnit, StreamKey, Trace};
pub(super) use sorter::Sorter;
pub(super) use texts::TextId;
