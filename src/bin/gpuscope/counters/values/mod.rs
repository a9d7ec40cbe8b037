//! The values of metrics as text, CSV and JSON, written a kernel at a time.

mod json;
mod spreadsheet;
mod tables;

pub use json::Json;
pub use spreadsheet::print_csv;
pub use tables::{print_text, trimmed_table};
