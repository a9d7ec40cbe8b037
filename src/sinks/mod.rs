//! Places for a profile to go.
//!
//! | Sink | What it does |
//! |---|---|
//! | [`FileSink`] | Writes a `.gscope` file |
//! | [`MemorySink`] | Keeps the records in memory |
//! | [`Tee`] | Gives the profile to several sinks |
//! | [`LiveStatistics`] | Keeps the kernel table up to date |
//! | [`on_command`] | Calls a function with each finished command, on the host clock |
//! | [`on_zone`] | The same, with each run of a zone |
//! | [`AsyncBridge`] | Queues the profile for an [`AsyncProfileSink`], on any executor |

mod asynchronous;
mod backlog;
mod callback;
mod placing;
mod statistics;
mod tee;

pub use async_trait::async_trait;
pub use asynchronous::{AsyncBridge, AsyncProfileSink};
pub use callback::{FinishedCommand, on_command, on_zone};
pub use statistics::LiveStatistics;
pub use tee::Tee;

pub use crate::profile::MemorySink;
pub use crate::store::FileSink;
