//! Profile GPUs of any vendor.

pub mod analysis;
#[path = "../backends/mod.rs"]
pub mod backends;
pub mod clock;
#[cfg(feature = "counters")]
pub mod counters;
mod error;
#[cfg(feature = "interchange")]
pub mod interchange;
pub mod profile;
pub mod store;
pub mod text;
pub mod topology;

pub use clock::ClockSource;
pub use error::{At, Error, ErrorKind, Result};
pub use profile::{ActivitySource, Families, MetricSource, ProfileSink, Session};
pub use topology::TopologyFacts;
