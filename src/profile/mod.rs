//! The records of a profile, where they come from, where they go, and the driver between.

mod batch;
mod definitions;
mod events;
mod families;
mod filter;
mod notice;
mod recording;
mod session;
mod sink;
mod source;
pub(crate) mod watch;

pub use batch::{Batch, Chunk};
pub use definitions::*;
pub use events::*;
pub use families::Families;
pub use filter::Filter;
pub use notice::Notice;
pub use recording::{MemorySink, Recording};
pub use session::Session;
#[cfg(feature = "mock")]
pub use sink::MockProfileSink;
pub use sink::{Ending, HostInfo, ProfileSink, SessionInfo};
pub use source::{ActivitySource, MetricSource, MetricValue};
#[cfg(feature = "mock")]
pub use source::{MockActivitySource, MockMetricSource};

pub use crate::clock::{HostTimestamps, Ticks};
