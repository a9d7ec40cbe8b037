//! Reads what `rocprofv3` writes, as rocprofiler-sdk's `generateRocpd.cpp`, `generateJSON.cpp`
//! and `generateCSV.cpp` lay it out. Its times are nanoseconds since the machine started.

mod allocations;
mod csv;
#[cfg(feature = "rocpd")]
mod database;
mod json;
mod records;
mod registers;
mod table;

pub(super) use csv::CsvReader;
#[cfg(feature = "rocpd")]
pub(super) use database::read as read_database;
pub(super) use json::JsonReader;
pub(crate) use table::Table;
