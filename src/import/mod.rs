//! Other tools' files, read as [recordings](crate::profile::Recording) of our own records.
//!
//! [`Profile::open`](crate::analysis::Profile::open) chooses the reader from a file's first bytes.

pub(crate) mod ireeprof;

pub use ireeprof::IreeFile;
