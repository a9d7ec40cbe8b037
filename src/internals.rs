//! What the `gpuscope` command and our own tests need beyond the API. Any release may change it.

pub use crate::analysis::input::is_profile;
pub use crate::analysis::names::{shortened, shortened_path};
pub use crate::analysis::summary::summarise;
#[cfg(feature = "backends")]
pub use crate::backends::hsa::api::{LinkInfo as HsaLinkInfo, constants as hsa_constants};
#[cfg(feature = "backends")]
pub use crate::backends::kfd::{ioctl::ClockCounters, metrics::CardMetrics};
#[cfg(feature = "record")]
pub use crate::backends::record::{control::RemoteRecorder, live_file::LiveFile, spool::Spool};
pub use crate::clock::source::best_sample;
pub use crate::clock::timebase::FrequencyEstimator;
#[cfg(feature = "counters")]
pub use crate::counters::tasks::*;
pub use crate::profile::watch::watch_clocks;
pub use crate::short_name::{distinct_short_names, short_name};
pub use crate::store::block::MAGIC;
pub use crate::store::live::{is_same, refuse_live_profile};
#[cfg(feature = "record")]
pub use crate::store::{draft::Draft, snapshot::Snapshot};
pub use crate::topology::combine::Combined;
pub use crate::topology::select::{aggregate, base_edge, restore_socket_crossing};
