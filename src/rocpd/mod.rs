//! rocpd, the SQLite database that rocprofv3 writes unless told otherwise. It holds both a trace
//! and counters, and each has its own reader.

#[cfg(feature = "rocpd")]
mod database;

#[cfg(feature = "rocpd")]
pub(crate) use database::{Cell, Database, Process};

pub(crate) const MAGIC: &[u8; 16] = b"SQLite format 3\0";

#[cfg(not(feature = "rocpd"))]
pub(crate) fn needs_feature() -> crate::Error {
    crate::Error::unimplemented("this is an SQLite database, which needs the feature `rocpd`")
        .with_remedy("convert it with `rocpd convert -i FILE --output-format csv`")
}
