//! Recording what transports reply, and replaying it through the same code.

mod activity;
mod backend;
mod fixture;
mod steps;
mod tape;

pub use activity::TapedActivity;
pub use backend::{FIXTURE_VARIABLE, open};
pub use fixture::{FIXTURE_VERSION, Origin};
pub use steps::{FLUSHES_PER_WRITE, TapedSession, replay_session};
pub use tape::Tape;
