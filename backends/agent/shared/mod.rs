//! What the agent and the recorder both compile. They always come from one build, so none of it
//! has a version; but the names in [`message`] are stored in fixtures.

pub mod control;
pub mod cupti;
pub mod message;
pub mod ring;

use std::sync::atomic::AtomicU64 as Word;
