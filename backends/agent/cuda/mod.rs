//! CUDA: launches from hooks in the driver, and their times from CUPTI's activity records.
//!
//! The driver calls `InitializeInjection` in [`start`], which puts [`hooks`] on its entry points.
//! Through them the [`tracer`] sends each launch as it is made, and decides whether CUPTI is to
//! time it. The [`collector`] attaches CUPTI, switches it and detaches it. CUPTI fills [`buffers`]
//! on the program's threads, and one thread of ours, the [`flusher`], gets them back ten times a
//! second. All messages share one [`channel`], so a launch always comes before its record.
//!
//! On request, [`counting`] reads hardware counters on a few launches of each kernel.
//!
//! A driver that cannot be hooked is traced by CUPTI alone, with records of its calls.
//!
//! Locks are taken in this order: the counting's, the collector's state, its gate, the forwarder, and then the
//! list of buffers, the tracer's books or the channel. Only the first three are held across calls
//! that can block.

mod budget;
mod buffers;
mod channel;
mod collector;
mod counting;
mod cupti;
mod draining;
mod driver;
mod entry_points;
mod exit;
mod flusher;
mod forwarder;
mod functions;
mod graphs;
mod hooks;
mod kernels;
mod loans;
mod locate;
mod origins;
#[allow(dead_code, reason = "the backend uses the other half")]
mod perf;
#[allow(dead_code, reason = "the recorder uses the other half")]
mod protocol;
mod reentry;
mod slots;
mod start;
mod streams;
mod stretches;
mod switches;
mod takeover;
mod tracer;

use crate::protocol::wire;
