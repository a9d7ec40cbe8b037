//! Profile GPUs of any vendor.

#[path = "../backends/mod.rs"]
pub mod backends;
pub mod clock;
#[cfg(feature = "counters")]
pub mod counters;
mod error;
pub mod profile;
pub mod text;
pub mod topology;

pub use clock::ClockSource;
pub use error::{At, Error, ErrorKind, Result};
pub use profile::{ActivitySource, Families, MetricSource, ProfileSink, Session};
pub use topology::TopologyFacts;
