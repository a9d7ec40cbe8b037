//! CUDA, through CUPTI's activity records.
//!
//! The driver calls `InitializeInjection` in [`start`], which finds CUPTI and lends it [`buffers`].
//! CUPTI fills them on the program's threads. One thread of ours, the [`flusher`], gets them back
//! ten times a second, and their records go to the recorder as they are.

mod buffers;
mod cupti;
mod driver;
mod entry_points;
mod flusher;
mod locate;
#[allow(dead_code, reason = "the recorder uses the other half")]
mod protocol;
mod start;
mod switches;

use crate::protocol::wire;
