//! Reads IREE's `.ireeprof`. The layouts are those of IREE's `hal/profile_schema.h`.

mod events;
mod frames;
pub(crate) mod layout;
mod outbox;
mod plan;
mod reader;
mod series;
mod submissions;

pub(crate) use layout::MAGIC;
pub(crate) use plan::Plan;
pub use reader::IreeFile;
