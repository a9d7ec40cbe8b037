//! Hardware counters: a catalog for each GPU, the fewest passes that collect a set of metrics,
//! and the values of those metrics for each kernel.
//!
//! A [`Registry`] turns a [`Request`] into a [`Catalog`]. Its [`Scheduler`] makes a [`Plan`]; the
//! program runs once for each pass; an [`Evaluator`] computes the metrics from the [`Results`].
//!
//! ```
//! use gpuscope::counters::{Hardware, Registry, Request};
//!
//! let mut request = Request::new(Hardware::Architecture("gfx942".into()));
//! request.definitions.push("fixtures/counters/counter_defs.yaml".into());
//! let catalog = Registry::builtin().open(&request)?;
//! let metrics = catalog.select(&["L2HitRate", "InstructionsPerWave"])?;
//! let plan = catalog.scheduler().plan(&metrics)?;
//! assert_eq!(plan.passes.len(), 1);
//! # Ok::<(), gpuscope::Error>(())
//! ```

mod blocks;
mod builder;
mod catalog;
mod constants;
mod definitions;
mod evaluate;
mod expr;
mod generators;
mod hardware;
mod input;
mod jobs;
mod registry;
mod results;
mod schedule;
mod symbols;
pub(crate) mod tasks;

pub use blocks::{Block, Blocks, Role, Sampling};
pub use builder::{CatalogBuilder, Formula};
pub use catalog::{Catalog, Counter, CounterId, Metric, MetricInfo, Visibility};
pub use constants::Constants;
pub use evaluate::{Cell, Evaluated, Evaluator, KernelMetrics, ValueOrigin};
pub use hardware::{Gpu, Hardware};
pub use jobs::{JobFormat, Jobs};
pub use registry::{Api, Generator, Normalization, Registry, Request};
pub use results::Results;
pub use schedule::{Bound, MetricPasses, Pass, PassOracle, Plan, Scheduler, SlotUse};
