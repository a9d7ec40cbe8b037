//! How much a file of GPU code may hold. Past any of these, reading stops with an error.

use crate::{Error, Result, text};

/// The size of the file.
pub const MAX_FILE_BYTES: u64 = 4 << 30;
/// The size of one compressed bundle, once it is unpacked.
pub const MAX_UNPACKED_BYTES: u64 = 4 << 30;
/// How many times its own size a file may grow to, by unpacking and demangling. 16 MiB are free.
pub const MAX_GROWTH: u64 = 1024;
/// The parts of all its bundles, and the modules of PTX.
pub const MAX_PARTS: u64 = 1 << 20;
/// The kernels of all its programs.
pub const MAX_KERNELS: u64 = 1 << 22;
/// The AMDGPU metadata of one kernel.
pub const MAX_KERNEL_METADATA_BYTES: usize = 4 << 20;
/// The nesting of AMDGPU metadata.
pub const MAX_METADATA_DEPTH: usize = 32;
/// The calls that are followed to add up the memory of PTX kernels.
pub const MAX_FOLLOWED_CALLS: u64 = 1 << 27;

pub(super) fn check_file(bytes: u64) -> Result<()> {
    match bytes > MAX_FILE_BYTES {
        true => Err(Error::out_of_range("a file of GPU code holds at most 4 GiB")),
        false => Ok(()),
    }
}

/// What is left of the limits that apply to a whole file.
pub(super) struct Budget {
    growth: u64,
    parts: u64,
    kernels: u64,
    calls: u64,
}

impl Budget {
    pub fn for_file(bytes: usize) -> Self {
        let growth = bytes as u64 * MAX_GROWTH + (16 << 20);
        Self { growth, parts: MAX_PARTS, kernels: MAX_KERNELS, calls: MAX_FOLLOWED_CALLS }
    }

    pub fn grow(&mut self, bytes: u64) -> Result<()> {
        spend(&mut self.growth, bytes, MAX_GROWTH, "times its size, unpacked and demangled")
    }

    pub fn count_part(&mut self) -> Result<()> {
        spend(&mut self.parts, 1, MAX_PARTS, "parts")
    }

    pub fn count_kernel(&mut self, name_bytes: usize) -> Result<()> {
        self.grow(name_bytes as u64)?;
        spend(&mut self.kernels, 1, MAX_KERNELS, "kernels")
    }

    pub fn follow_calls(&mut self, count: usize) -> Result<()> {
        spend(&mut self.calls, count as u64, MAX_FOLLOWED_CALLS, "calls to follow")
    }
}

fn spend(left: &mut u64, amount: u64, limit: u64, what: &str) -> Result<()> {
    let exceeded =
        || Error::out_of_range(format!("a file holds at most {} {what}", text::count(limit)));
    *left = left.checked_sub(amount).ok_or_else(exceeded)?;
    Ok(())
}
