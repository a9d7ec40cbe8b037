//! Other tools' files, read as [recordings](crate::profile::Recording) of our own records.
//!
//! [`Profile::open`](crate::analysis::Profile::open) chooses the reader from a file's first bytes.

mod document;
pub(crate) mod files;
pub(crate) mod ireeprof;
mod json;
pub(crate) mod spool;
mod torch;
mod trace;
mod unread;

pub use ireeprof::IreeFile;
