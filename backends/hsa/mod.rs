//! AMD's HSA runtime: its own answers about agents, memory pools and links.

mod api;
mod topology;

pub use api::{LinkInfo, constants};

use super::{Backend, OpenOptions, kfd};
use crate::topology::Joined;
use crate::{ErrorKind, Result, TopologyFacts};
use api::Entries;

struct Hsa {
    options: OpenOptions,
    entries: Option<Entries>,
}

/// Loads the runtime's library. The runtime starts only when it is asked for the topology.
pub fn open(options: &OpenOptions) -> Result<Box<dyn Backend>> {
    Ok(Box::new(Hsa { options: options.clone(), entries: Entries::load(&options.tape)? }))
}

impl Backend for Hsa {
    fn summary(&self) -> String {
        "the runtime's library loads; `gpuscope topo --backend hsa` starts it".into()
    }

    /// The runtime's answers, beside KFD's where the machine has that driver (WSL does not).
    fn topology(&self) -> Result<Box<dyn TopologyFacts>> {
        let runtime = Box::new(topology::Facts::start(&self.options.tape, self.entries)?);
        match kfd::open(&self.options).and_then(|driver| driver.topology()) {
            Ok(driver) => Ok(Box::new(Joined::new(runtime, driver))),
            Err(error) if error.kind() == ErrorKind::Unavailable => Ok(runtime),
            Err(error) => Err(error),
        }
    }
}
