//! The OpenCL collector.
//!
//! A loader brings the agent in as a `layer`, or as a driver (`icd`). Either way the program's calls
//! reach our `hooks`, which pass them on through a `dispatch` table. Every queue gets profiling
//! turned on, and every `enqueue` asks for an event and is sent to the recorder at once. The times
//! follow when the event is harvested (`harvest`): after the program's own waits, or by the
//! `watcher` thread. `properties` and `references` hide all this from the program.
//!
//! # Locks
//!
//! A runtime calls the program's callbacks under locks of its own, and those callbacks call back
//! into us. So no lock of ours is held across a call into the runtime, except a queue's harvest lock
//! and the watcher's round lock, and the program's threads wait for those only for a bounded time.
//! The order is: round, harvest, queue state, and last a stream or any one table.
//!
//! # Forks
//!
//! Each module keeps its state in a `PerProcess`, so a child starts afresh. It inherits only what it
//! cannot ask the runtime again: which queues hide their profiling, and how programs were built.

mod command_buffers;
mod devices;
mod dispatch;
mod driver_table;
mod enqueue;
mod events;
mod harvest;
mod hooks;
mod icd;
mod includes;
mod kernels;
mod layer;
mod memory;
#[allow(dead_code, reason = "the recorder uses the other half")]
mod messages;
mod pci;
mod programs;
mod properties;
mod query;
mod queue;
mod queues;
mod references;
mod streams;
mod unrecorded;
mod watcher;

use crate::protocol::wire;

pub use dispatch::hide_calls;
