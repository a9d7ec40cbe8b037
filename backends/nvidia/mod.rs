//! NVIDIA GPUs through NVML: devices, links and metrics. The agent collects their activity.

mod answers;
mod api;
#[cfg(all(feature = "counters", target_os = "linux"))]
pub mod counters;
mod metrics;
mod numa;
mod queries;
mod topology;

use super::{Backend, OpenOptions};
use crate::{MetricSource, Result, TopologyFacts};
use api::Api;

struct Nvidia {
    api: Api,
}

/// Loads and starts NVML.
pub fn open(options: &OpenOptions) -> Result<Box<dyn Backend>> {
    Ok(Box::new(Nvidia { api: Api::load(&options.tape)? }))
}

impl Backend for Nvidia {
    fn summary(&self) -> String {
        self.api
            .gpus
            .iter()
            .map(|gpu| gpu.as_ref().map_or("a hidden GPU", |gpu| &gpu.name))
            .collect::<Vec<_>>()
            .join(", ")
    }

    fn is_driver(&self) -> bool {
        true
    }

    fn topology(&self) -> Result<Box<dyn TopologyFacts>> {
        Ok(Box::new(topology::Facts::read(self.api.clone())?))
    }

    fn metrics(&self) -> Result<Box<dyn MetricSource>> {
        Ok(Box::new(metrics::Metrics::new(self.api.clone())?))
    }
}
