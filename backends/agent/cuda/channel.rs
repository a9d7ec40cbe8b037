//! The one stream of all messages about CUDA.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::driver::Driver;
use crate::os::lock;
use crate::per_process::{ApiState, PerProcess};
use crate::process::Process;
use crate::protocol::wire::Sendable;
use crate::python;
use crate::stream::Stream;

static CHANNEL: PerProcess<Channel> = PerProcess::new();

pub struct Channel {
    stream: Mutex<Stream>,
    has_sent_devices: AtomicBool,
}

impl ApiState for Channel {
    fn new(process: &'static Process, _: Option<&Self>) -> Self {
        Self { stream: Mutex::new(process.new_stream()), has_sent_devices: AtomicBool::new(false) }
    }
}

impl Channel {
    pub fn of(process: &'static Process) -> &'static Self {
        CHANNEL.get(process)
    }

    #[inline(always)]
    pub fn send(&self, message: &impl Sendable) {
        self.send_from(0, message);
    }

    /// Sends a message that names a Python stack.
    #[inline(always)]
    pub fn send_from(&self, stack: u64, message: &impl Sendable) {
        let mut stream = lock(&self.stream);
        python::define_in(&mut stream, stack);
        stream.send(message);
        // Unlocking waits for the stores, so their cache lines must not have to come from afar.
        stream.prefetch();
    }

    /// Describes the devices, unless that has been done. Returns false until the driver has started.
    pub fn send_devices(&self, driver: &Driver) -> bool {
        if self.has_sent_devices.load(Acquire) {
            return true;
        }
        let Some(devices) = driver.devices() else { return false };
        for device in &devices {
            self.send(device);
        }
        self.has_sent_devices.store(true, Release);
        true
    }

    /// See [`Stream::flush`].
    pub fn flush(&self) {
        lock(&self.stream).flush();
    }
}
