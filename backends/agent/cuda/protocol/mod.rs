//! What the agent and the recorder must agree on about CUDA. The recorder compiles it too.

pub mod launches;
pub mod layout;
pub mod messages;
pub mod roles;

use super::wire;
