//! Reading profiles: times on the host clock, and statistics.

mod catalog;
mod clocks;
mod durations;
mod profile;
mod report;
mod timeline;

pub use catalog::Catalog;
pub use clocks::{ClockSummary, SegmentSummary};
pub use profile::Profile;
pub use report::{Report, ReportOptions, ReportRow, Untimed};
pub use timeline::{LiveTimeline, TimedCommand, Timeline};
