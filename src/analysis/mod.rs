//! Reading profiles: times on the host clock, and statistics.

mod alignment;
mod busy;
mod catalog;
mod caveats;
mod clocks;
mod diff;
mod durations;
mod excerpt;
mod findings;
mod input;
mod merge;
mod names;
mod origin;
mod profile;
mod renumber;
mod report;
mod sampling;
mod scan;
mod selection;
mod significance;
mod sorting;
mod student;
mod summary;
mod survey;
mod sweep;
mod tallies;
mod timeline;

pub use busy::{DeviceUse, Gap};
pub use catalog::Catalog;
pub use caveats::{Caveats, Untimed};
pub use clocks::{ClockSummary, SegmentSummary};
pub use diff::{Change, Comparison, DiffOptions, Run, Statistic, Typical, Verdict};
pub use excerpt::Part;
pub use findings::{Finding, FindingKind};
pub use input::Progress;
pub use merge::Merged;
pub use names::Names;
#[cfg(feature = "interchange")]
pub(crate) use names::shortened;
pub use origin::Origin;
pub use profile::Profile;
pub use report::{Grouping, Report, ReportOptions, ReportRow};
pub use selection::{Moment, Selection};
pub use summary::summarise;
pub use tallies::Tallies;
pub use timeline::{LiveTimeline, TimedCommand, Timeline};
