//! Reading profiles: times on the host clock, and statistics.

mod alignment;
mod catalog;
mod caveats;
mod clocks;
mod durations;
mod excerpt;
mod input;
mod merge;
mod names;
mod origin;
mod profile;
mod renumber;
mod report;
mod selection;
mod survey;
mod timeline;

pub use catalog::Catalog;
pub use caveats::{Caveats, Untimed};
pub use clocks::{ClockSummary, SegmentSummary};
pub use excerpt::Part;
pub use input::Progress;
pub use merge::Merged;
pub use names::Names;
pub use origin::Origin;
pub use profile::Profile;
pub use report::{Report, ReportOptions, ReportRow};
pub use selection::{Moment, Selection};
pub use timeline::{LiveTimeline, TimedCommand, Timeline};
