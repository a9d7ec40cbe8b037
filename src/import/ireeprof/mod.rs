//! Reads IREE's `.ireeprof`. The layouts are those of IREE's `hal/profile_schema.h`.

mod events;
mod frames;
pub(crate) mod layout;
mod plan;
mod reader;
mod series;
mod submissions;

pub(crate) use layout::MAGIC;
pub use reader::IreeFile;
