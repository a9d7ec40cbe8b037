//! The agent's half of the toy API.

#[allow(dead_code, reason = "the recorder uses the other half")]
#[path = "../messages.rs"]
mod messages;

use std::ffi::{CStr, c_char};
use std::sync::Mutex;

use crate::os::{self, lock};
use crate::per_process::{ApiState, PerProcess};
use crate::process::{Process, with_process};
use crate::protocol::wire;
use crate::stream::Stream;
use messages::{ToyOpened, ToyRan};

struct Toy(Mutex<Stream>);

static TOY: PerProcess<Toy> = PerProcess::new();

impl ApiState for Toy {
    fn new(process: &'static Process, _: Option<&Self>) -> Self {
        process.link.announce(messages::NAME);
        os::at_exit(flush);
        Self(Mutex::new(process.new_stream()))
    }
}

/// Sends what a shortage of memory has held back.
extern "C" fn flush() {
    if let Some(toy) = TOY.existing() {
        lock(&toy.0).flush();
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn toy_opened(driver_uid: u64, source_file: *const c_char) {
    // SAFETY: the toy runtime passes a C string.
    let source_file = unsafe { CStr::from_ptr(source_file) }.to_string_lossy().into_owned();
    with_process(|process| lock(&TOY.get(process).0).send(&ToyOpened { driver_uid, source_file }));
}

#[unsafe(no_mangle)]
extern "C" fn toy_ran(started: u64, ended: u64) {
    with_process(|process| {
        if process.is_recording() {
            lock(&TOY.get(process).0).send(&ToyRan { started, ended });
        }
    });
}
