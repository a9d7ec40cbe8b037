//! Theoretical occupancy, against the vendors' own figures and in the command's outputs.
#![cfg(feature = "cli")]

#[path = "../common/mod.rs"]
mod common;

mod amd;
mod nvidia;
mod reports;

use gpuscope::profile::KernelInfo;

fn kernel(vgprs: u32, local_bytes: u64) -> KernelInfo {
    let (vgprs, local_bytes) = (Some(vgprs), Some(local_bytes));
    KernelInfo { vgprs, local_bytes, sgprs: Some(16), simd_width: Some(32), ..Default::default() }
}
