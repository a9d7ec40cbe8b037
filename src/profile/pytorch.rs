//! What holds for PyTorch's operators, recorded or imported. The agent compiles this file too.

use foldhash::HashMap;

/// At least this many of the latest forward operators are remembered: many steps' worth.
const REMEMBERED: usize = 1 << 17;

/// Whether an operator's whole numbers and flags decide how much arithmetic it does. Those of other
/// operators can come from a tensor's values, and are never stored.
#[inline]
pub fn has_settings(operator: &[u8]) -> bool {
    operator.starts_with(b"aten::convolution")
        || operator.starts_with(b"aten::_scaled_dot_product_")
}

/// Where forward operators were called. A backward one has the same thread and sequence number.
#[derive(Default)]
pub struct ForwardSites<S> {
    newer: HashMap<(u64, u64), S>,
    older: HashMap<(u64, u64), S>,
}

impl<S> ForwardSites<S> {
    /// Operators that need no gradient leave the number to the next, so the last one holds.
    #[inline]
    pub fn add(&mut self, thread: u64, sequence: u64, site: S) {
        if self.newer.len() >= REMEMBERED {
            std::mem::swap(&mut self.older, &mut self.newer);
            self.newer.clear();
        }
        self.newer.insert((thread, sequence), site);
    }

    pub fn get(&self, thread: u64, sequence: u64) -> Option<&S> {
        self.newer.get(&(thread, sequence)).or_else(|| self.older.get(&(thread, sequence)))
    }
}
