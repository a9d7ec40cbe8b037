//! How devices reach each other's memory.

use crate::Result;

/// Answers questions about a machine's devices and links.
#[cfg_attr(feature = "mock", mockall::automock)]
pub trait TopologyFacts: Send {
    /// The name of each device.
    fn devices(&mut self) -> Result<Vec<String>>;
}
