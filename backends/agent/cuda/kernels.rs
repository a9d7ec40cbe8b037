//! Numbers the kernels that the program launches, and tells the recorder their names.

use std::sync::Mutex;

use foldhash::HashMap;

use super::channel::Channel;
use super::driver::Driver;
use super::protocol::messages::CuKernel;
use crate::os::lock;
use crate::process::Process;

/// The start of a `CUlaunchConfig`, and the part of a kernel node that follows its function.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
}

pub struct Kernels {
    process: &'static Process,
    driver: &'static Driver,
    channel: &'static Channel,
    /// By handle and dynamic shared memory: the id, and whether it has been launched.
    known: Mutex<HashMap<(u64, u32), (u64, bool)>>,
}

impl Kernels {
    pub fn new(process: &'static Process, driver: &'static Driver) -> Self {
        Self { process, driver, channel: Channel::of(process), known: Mutex::default() }
    }

    /// The kernel's id, and whether this is its first launch.
    ///
    /// # Safety
    /// The program has passed `handle` to the driver as a function.
    #[inline]
    pub unsafe fn launch(&self, handle: u64, shape: &Shape) -> (u64, bool) {
        let key = (handle, shape.shared_bytes);
        if let Some(&(id, true)) = lock(&self.known).get(&key) {
            return (id, false);
        }
        // SAFETY: the caller vouches for the handle.
        let id = unsafe { self.id_of(handle, shape) };
        lock(&self.known).insert(key, (id, true));
        (id, true)
    }

    /// # Safety
    /// `handle` is a `CUfunction` or a `CUkernel`.
    pub unsafe fn id_of(&self, handle: u64, shape: &Shape) -> u64 {
        let key = (handle, shape.shared_bytes);
        if let Some(&(id, _)) = lock(&self.known).get(&key) {
            return id;
        }
        let id = self.process.new_id();
        // SAFETY: the caller vouches for the handle.
        let name = unsafe { self.driver.kernel_name(handle) };
        self.channel.send(&CuKernel { kernel: id, name });
        lock(&self.known).entry(key).or_insert((id, false)).0
    }

    pub fn forget_handles(&self) {
        lock(&self.known).clear();
    }
}
