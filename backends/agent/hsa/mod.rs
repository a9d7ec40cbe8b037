//! AMD's HSA runtime, and so HIP and all else that runs on it.
//!
//! A program launches a kernel in three steps: it reserves a slot of a queue by moving the write
//! index, writes a packet there, and rings the doorbell. The GPU stamps the packet's completion
//! signal with its start and end. The runtime loads the agent as a tool and hands it the table of
//! its functions, in which the agent replaces those steps:
//!
//! - It keeps the write index to itself (`queue`), so the GPU sees no packet too early.
//! - At the doorbell it reports each new packet (`packets`), and gives a signal (`signal_pool`) to
//!   one that has none. A packet that has one keeps it, and the agent only reads it (`borrowed`).
//! - It then publishes the index and rings.
//!
//! No packet is added, and the program's own timing is unchanged. The runtime's intercept queues
//! cost twice as much and lose the launching thread, so they are used only under another tool.
//!
//! Locks are taken in this order: a queue, the shared channel, the borrowed signals or the kernels.
//! The functions that are called under them are the runtime's own, which do not call back.

#[allow(dead_code, reason = "the tests compare all of it with AMD's headers")]
mod abi;
mod blits;
mod borrowed;
mod caller;
mod channel;
mod code;
mod gpus;
mod hooks;
mod load;
#[allow(dead_code, reason = "the recorder uses the other half")]
mod messages;
mod packets;
mod queue;
mod signal_pool;
mod table;
mod tracer;

use crate::protocol::wire;
