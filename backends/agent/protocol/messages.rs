//! The messages that belong to no traced API.

use super::wire;

wire::messages! {
    /// Opens every stream.
    Definition "hello" Hello {
        pid: u64,
        name: String,
        /// These three are from its `Launch`.
        rank: Option<u64>,
        ranks: Option<u64>,
        job: Option<u64>,
    }

    /// Something that the profile will lack, or that its reader should know.
    Definition "remark" Remark {
        is_loss: u64,
        text: String,
    }
}
