//! Blocks that hold what was in flight, in case their writer is killed before it says more.
//!
//! A command is written when it finishes, and a range when it ends. In a hang neither happens, so
//! the recorder writes copies. They count only if nothing outdates them and the file has no end.

use super::block::{Header, Kind};

/// The latest copy that still holds, as ordinary blocks, each with the place at which it starts.
#[derive(Default)]
pub(super) struct Provisional {
    pub blocks: Vec<(u64, Header, Vec<u8>)>,
}

impl Provisional {
    /// Takes each block of a file in turn.
    pub fn follow(&mut self, at: u64, mut header: Header, stored: &[u8]) {
        if header.kind.outdates_provisional() {
            self.blocks.clear();
        }
        let Some(kind) = header.kind.held_provisionally() else { return };
        // A copy begins with its definitions.
        let is_past_definitions =
            self.blocks.last().is_some_and(|(_, last, _)| last.kind != Kind::DEFINITIONS);
        if kind == Kind::DEFINITIONS && is_past_definitions {
            self.blocks.clear();
        }
        header.kind = kind;
        self.blocks.push((at, header, stored.to_vec()));
    }
}
