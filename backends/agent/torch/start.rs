//! Finds libtorch in a process that uses a GPU.

use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::callbacks::{on_begin, on_end};
use super::libtorch::Libtorch;
use super::module_hook;
use super::tracer::Tracer;
use crate::os::{self, Library};
use crate::per_process::{ApiState, PerProcess};
use crate::process::{Process, with_process};

/// `import torch` goes on for much longer than this after it has loaded the library.
const SEARCH_EVERY: Duration = Duration::from_millis(50);

struct HasStarted(AtomicBool);

static HAS_STARTED: PerProcess<HasStarted> = PerProcess::new();

impl ApiState for HasStarted {
    fn new(_: &'static Process, _: Option<&Self>) -> Self {
        Self(AtomicBool::new(false))
    }
}

/// Each GPU runtime's entry point calls this.
pub fn trace_if_wanted(process: &'static Process) {
    let is_wanted = process.link.control.ops.load(Relaxed) != 0;
    if !is_wanted || HAS_STARTED.get(process).0.swap(true, Relaxed) || attach(process) {
        return;
    }
    let search = || {
        while with_process(|process| process.link.is_closed() || attach(process)) == Some(false) {
            std::thread::sleep(SEARCH_EVERY);
        }
    };
    if os::spawn(search).is_err() {
        process.note("no thread could be started to wait for PyTorch, so there are no operators");
    }
}

/// Returns false if libtorch is not loaded.
fn attach(process: &'static Process) -> bool {
    // A forked child inherits the callbacks.
    static LIBTORCH: OnceLock<Result<Libtorch, String>> = OnceLock::new();
    let Some(library) = Library::pin(Path::new("libtorch_cpu.so")) else { return false };
    let observe = || Libtorch::of(library).inspect(|libtorch| libtorch.observe(on_begin, on_end));
    match LIBTORCH.get_or_init(observe) {
        Ok(libtorch) => {
            Tracer::start(process, libtorch);
            module_hook::install_soon();
        }
        Err(why) => process.note(format!("--ops recorded no operators: {why}")),
    }
    true
}
