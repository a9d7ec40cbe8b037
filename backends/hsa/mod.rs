//! AMD's HSA runtime: its own answers about agents, memory pools and links.

mod api;

pub use api::{LinkInfo, constants};

use super::{Backend, OpenOptions};
use crate::Result;
use api::Entries;

struct Hsa {
    entries: Option<Entries>,
}

/// Loads the runtime's library. The runtime starts only when it is asked for the topology.
pub fn open(options: &OpenOptions) -> Result<Box<dyn Backend>> {
    Ok(Box::new(Hsa { entries: Entries::load(&options.tape)? }))
}

impl Backend for Hsa {
    fn summary(&self) -> String {
        "the runtime's library loads; `gpuscope topo --backend hsa` starts it".into()
    }
}
