//! How any agent and its recorder talk, whichever API is traced. Both compile these files.
//!
//! They always come from one build, so nothing here has a version. Only the names of messages and
//! of their fields must last, because fixtures store them.

pub mod control;
pub mod counters;
pub mod launch;
pub mod messages;
pub mod ring;
pub mod wire;

/// The ring's tests compile it over a model of this type.
use std::sync::atomic::AtomicU64 as Word;
