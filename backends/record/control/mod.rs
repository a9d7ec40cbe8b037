//! How `gpuscope control` talks to a recorder.
//!
//! Each connection carries one request and its answer. The recorder listens in its private folder,
//! and under the folder's name in the abstract namespace, which outlasts the folder. The client finds
//! the folder among the files that the recorder has mapped. Each side checks the other's credentials.

mod client;
mod messages;
mod server;

pub use client::RemoteRecorder;
pub(super) use messages::{Request, State};
pub(super) use server::{Caller, Server};
