//! The CUDA driver's entry points.

use std::ffi::{CStr, c_char, c_int};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use super::entry_points::{SUCCESS, Status, entry_points};
use super::protocol::messages::CuDevice;
use crate::os::Library;

entry_points!(Driver {
    get_version c"cuDriverGetVersion" (*mut c_int);
    device_count c"cuDeviceGetCount" (*mut c_int);
    device c"cuDeviceGet" (*mut c_int, c_int);
    device_name c"cuDeviceGetName" (*mut c_char, c_int, c_int);
    device_address c"cuDeviceGetPCIBusId" (*mut c_char, c_int, c_int);
} optional {
    device_uuid c"cuDeviceGetUuid_v2" (*mut [u8; 16], c_int);
});

impl Driver {
    /// The driver that has just loaded the agent.
    pub fn loaded() -> Option<Self> {
        Self::of(Library::pin(Path::new("libcuda.so.1"))?)
    }

    /// As 13000 for CUDA 13.0.
    pub fn version(&self) -> u32 {
        let mut version = 0;
        // SAFETY: the call writes one number, and needs no initialisation.
        unsafe { (self.get_version)(&mut version) };
        version as u32
    }

    /// `None` until the driver has started.
    pub fn devices(&self) -> Option<Vec<CuDevice>> {
        let mut count = 0;
        // SAFETY: the call writes one number.
        if unsafe { (self.device_count)(&mut count) } != SUCCESS {
            return None;
        }
        Some((0..count).map(|ordinal| self.describe(ordinal)).collect())
    }

    fn describe(&self, ordinal: c_int) -> CuDevice {
        let mut device = ordinal;
        // SAFETY: the call writes one number.
        unsafe { (self.device)(&mut device, ordinal) };
        let mut uuid = [0; 16];
        if let Some(device_uuid) = self.device_uuid {
            // SAFETY: the call writes one UUID.
            unsafe { device_uuid(&mut uuid, device) };
        }
        CuDevice {
            ordinal: ordinal as u64,
            name: text_of(self.device_name, device),
            pci_address: text_of(self.device_address, device),
            instance: disguised(uuid),
        }
    }
}

fn text_of(
    ask: unsafe extern "C" fn(*mut c_char, c_int, c_int) -> Status,
    device: c_int,
) -> String {
    let mut text = [0u8; 256];
    // SAFETY: the call writes at most the length that it is given.
    unsafe { ask(text.as_mut_ptr().cast(), 255, device) };
    CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy().into_owned()
}

/// A UUID names one card in the world, and profiles are published. The boot id is random, and
/// is the same for every recorder on the machine, in containers too.
fn disguised(uuid: [u8; 16]) -> u64 {
    let mut hasher = DefaultHasher::new();
    let boot = std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    (boot, uuid).hash(&mut hasher);
    hasher.finish() >> 32
}
