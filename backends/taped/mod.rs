//! Capture and replay above the level of raw queries: of a source's answers, and of a session's calls.

mod activity;
mod backend;
mod host;
pub(super) mod session;

pub use activity::TapedActivity;
pub(super) use backend::TapedBackend;
pub use session::TapedSession;
