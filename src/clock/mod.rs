//! Device clocks, and their place on the host's clock.

mod source;

#[cfg(feature = "mock")]
pub use source::MockClockSource;
pub use source::{ClockSample, ClockSource, SampledDevice, best_sample};
