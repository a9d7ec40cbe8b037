//! What `gpuscope counters` and `gpuscope report` decide: their defaults, their fallbacks, and what
//! counts as a failure. The command parses its options into these types, and prints the answers.

mod evaluation;
mod options;
mod planning;
mod report;
mod search;

pub use evaluation::{Evaluation, read_results};
pub use options::{CatalogOptions, GpuName, NO_GPU};
pub use planning::{PassLimit, PlanOptions, Planned};
pub use report::{InReport, ReportCounterOptions, ReportCounters};
pub use search::Search;
