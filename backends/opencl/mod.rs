//! OpenCL: devices, sub-devices and clocks, through whichever loader is installed.

mod api;
mod clock;
#[path = "../agent/opencl/pci.rs"]
mod pci;
mod topology;
mod write_queue;

use super::{Backend, OpenOptions};
use crate::{Result, TopologyFacts};
use api::Api;
#[cfg(feature = "record")]
pub(crate) use clock::timer_verdict;

struct OpenCl {
    api: Api,
}

/// Loads the OpenCL loader. No driver starts before the first query.
pub fn open(options: &OpenOptions) -> Result<Box<dyn Backend>> {
    Ok(Box::new(OpenCl { api: Api::load(&options.tape)? }))
}

impl Backend for OpenCl {
    fn is_cheap(&self) -> bool {
        false
    }

    fn verify(&self) -> Result<()> {
        self.api.devices().map(drop)
    }

    fn clock(&self) -> Result<Box<dyn crate::ClockSource>> {
        Ok(Box::new(clock::OpenClClock::new(self.api.clone())))
    }

    fn summary(&self) -> String {
        match self.api.devices() {
            Ok(devices) => {
                devices.iter().map(|device| device.name.as_str()).collect::<Vec<_>>().join(", ")
            }
            Err(error) => error.to_string(),
        }
    }

    fn topology(&self) -> Result<Box<dyn TopologyFacts>> {
        Ok(Box::new(topology::Facts::read(&self.api)?))
    }
}
