//! Reads what `rocprofv3` writes, as rocprofiler-sdk's `generateJSON.cpp` and `generateCSV.cpp`
//! lay it out. Its times are nanoseconds since the machine started.

mod allocations;
mod csv;
mod json;
mod records;
mod table;

pub(super) use csv::CsvReader;
pub(super) use json::JsonReader;
pub(crate) use table::Table;
