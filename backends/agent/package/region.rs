//! `gpuscope.recording()`: under `--paused`, a process records while any of its threads is in one.

use std::sync::Mutex;

use crate::os::lock;
use crate::per_process::{ApiState, PerProcess};
use crate::process::Process;
use crate::protocol::control::Switch;
use crate::retry::try_lock;

#[derive(Clone, Copy, Default)]
struct Regions {
    open: u64,
    /// The recorder's order when a region resumed the recording. `None` if that was on already.
    resumed_under: Option<Switch>,
}

static REGIONS: PerProcess<Mutex<Regions>> = PerProcess::new();

impl ApiState for Mutex<Regions> {
    /// A child that is forked inside a region is inside it too.
    fn new(_: &'static Process, parent: Option<&Self>) -> Self {
        let inherited = parent.and_then(try_lock).map(|regions| *regions);
        Mutex::new(inherited.unwrap_or_default())
    }
}

pub fn enter(process: &'static Process) {
    let mut regions = lock(REGIONS.get(process));
    regions.open += 1;
    if !process.is_recording() && process.choose_recording(true) {
        regions.resumed_under = Some(process.link.switch());
    }
}

pub fn leave(process: &'static Process) {
    let mut regions = lock(REGIONS.get(process));
    regions.open = regions.open.saturating_sub(1);
    // An order that has come meanwhile stands.
    if regions.open == 0 && regions.resumed_under.take() == Some(process.link.switch()) {
        process.choose_recording(false);
    }
}
