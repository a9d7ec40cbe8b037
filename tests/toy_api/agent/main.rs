//! gpuscope's own agent, and the one line that adds the toy API to it.
#![cfg(target_os = "linux")]

#[path = "../../../backends/agent/lib.rs"]
mod agent;
use agent::*;

mod toy;
