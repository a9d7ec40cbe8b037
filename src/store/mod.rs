//! The `.gscope` file: a [`ProfileSink`](crate::ProfileSink) that writes it, and its reader.
//!
//! `docs/file-format.md` gives the layout.

pub(crate) mod block;
mod columns;
mod commands;
mod decoder;
pub(crate) mod derived;
#[cfg(feature = "record")]
pub(crate) mod draft;
mod frames;
mod json;
pub(crate) mod live;
pub(crate) mod packet;
mod player;
mod provisional;
mod reader;
mod rows;
pub(crate) mod scratch;
pub(crate) mod snapshot;
mod spans;
mod unknown;
mod writer;

pub use block::FORMAT_VERSION;
pub(crate) use block::MAGIC;
pub(crate) use derived::Derived;
pub use reader::ProfileFile;
pub use writer::FileSink;
#[cfg(feature = "capi")]
pub(crate) use writer::create_file;
