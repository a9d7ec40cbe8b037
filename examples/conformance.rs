//! Runs the conformance suite on a plugin, or with no argument on each backend that opens here.
//! If it supplies activity, keep its device busy meanwhile.
//!
//! ```text
//! cargo run --example conformance -- ./plugin.so
//! ```

use std::process::ExitCode;
use std::thread::sleep;
use std::time::Duration;

use gpuscope::backends::{OpenOptions, Registry};
use gpuscope::mock::conformance::{Conformance, HostTimes};

fn main() -> ExitCode {
    let mut registry = Registry::builtin();
    if let Some(path) = std::env::args_os().nth(1) {
        registry = Registry::empty();
        registry.register_plugin("plugin", path);
    }
    let probe = registry.probe_all(&OpenOptions::default());
    for refusal in &probe.refused {
        println!("{} does not open: {}\n", refusal.name, refusal.error);
    }
    let mut has_passed = !probe.opened.is_empty();
    for opened in &probe.opened {
        let mut suite = Conformance::of(opened.backend.as_ref(), HostTimes::Live);
        if let Ok(mut source) = opened.backend.activity() {
            suite.activity(source.as_mut(), || sleep(Duration::from_millis(100)));
        }
        println!("{}\n{suite}", opened.name);
        has_passed &= suite.failures().next().is_none();
    }
    if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
