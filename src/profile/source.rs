//! Where a profile's records come from.

use serde::{Deserialize, Serialize};

use super::arguments::float_or_null;
use super::{Batch, Families, Series};
use crate::Result;

/// What a backend, or a runtime, collects about the work on its devices.
///
/// It chooses the ids of its definitions. Those of [`Series`] stay below 2^31.
#[cfg_attr(feature = "mock", mockall::automock)]
pub trait ActivitySource: Send {
    /// The families that it can supply.
    fn families(&self) -> Families;

    /// Adds the definitions that are known before collection is switched on.
    fn describe(&mut self, batch: &mut Batch) -> Result<()>;

    /// Switches collection on. After an error it is still off.
    fn start(&mut self, families: Families) -> Result<()>;

    /// Adds all that is new since the last call. Whatever it adds before an error is kept.
    fn collect(&mut self, batch: &mut Batch) -> Result<()>;

    /// Switches collection off, and adds whatever is left, such as unfinished commands.
    fn stop(&mut self, batch: &mut Batch) -> Result<()>;
}

/// One value from a [`MetricSource`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct MetricValue {
    /// An index into what [`MetricSource::series`] returned.
    pub series: usize,
    /// When it was read, on the host clock.
    pub host_ns: u64,
    /// Its value, in the unit of the series.
    #[serde(deserialize_with = "float_or_null")]
    pub value: f64,
}

/// Reads device metrics. It needs no device clock.
#[cfg_attr(feature = "mock", mockall::automock)]
pub trait MetricSource: Send {
    /// What it measures. The session assigns the ids.
    fn series(&mut self) -> Result<Vec<Series>>;

    /// Reads the current values. A value that the device does not give now is left out.
    fn sample(&mut self) -> Result<Vec<MetricValue>>;
}
