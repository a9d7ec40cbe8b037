//! Device clocks, and their place on the host's clock.
//!
//! A [`ClockSource`] reads a device's counter. A [`Correlator`] gathers such samples, and the
//! host times around commands, as constraints. Its [`ClockMap`] turns ticks into host times,
//! each with a bound that holds the truth as long as the clock keeps to the [`DriftLimit`].
//!
//! ```
//! use gpuscope::clock::{Correlator, Timebase};
//!
//! let mut correlator = Correlator::new(Timebase::new(100e6, 64, 0)?);
//! correlator.add_bracket(1_000_000, 5_000_000, 5_000_800);
//! correlator.add_bracket(2_000_000, 15_000_100, 15_000_900);
//! let time = correlator.map().convert(1_500_000).unwrap();
//! assert!(time.contains(10_000_500) && time.error_ns < 600);
//! # Ok::<(), gpuscope::Error>(())
//! ```

mod correlator;
mod corridor;
mod curve;
mod interval;
mod map;
mod segment;
pub(crate) mod source;
pub(crate) mod timebase;
mod timestamps;
mod wraps;

pub use correlator::{Correlator, Suspend};
pub use corridor::DriftLimit;
pub use curve::{Drift, FitPoint};
pub use interval::{Faults, Phases};
pub use map::{ClockMap, HostTime, Placement, SegmentFit};
#[cfg(feature = "mock")]
pub use source::MockClockSource;
pub(crate) use source::best_sample;
pub use source::{ClockSample, ClockSource, SampledDevice};
pub(crate) use timebase::FrequencyEstimator;
pub use timebase::Timebase;
pub use timestamps::{HostTimestamps, Ticks};
pub(crate) use wraps::QueueOrder;
