//! The toy API's messages, which both halves compile.

use super::wire;

/// What the agent announces, and the recorder expects.
pub const NAME: &str = "Toy";

wire::messages! {
    Definition "toy_opened" ToyOpened {
        driver_uid: u64,
        /// It can be a path in the user's home folder.
        source_file: String,
    }

    Event "toy_ran" ToyRan {
        started: u64,
        ended: u64,
    }
}
