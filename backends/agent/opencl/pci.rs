//! A device's PCI address, by which processes know that they share it. The OpenCL backend compiles
//! this file too.
//!
//! AMD's runtime and NVIDIA's older ones lack `cl_khr_pci_bus_info`, and have queries of their own.
//! Those may not give the domain, which is then looked up in sysfs.

use std::fs;

use opencl_sys::{
    CL_DEVICE_PCI_BUS_ID_NV, CL_DEVICE_PCI_BUS_INFO_KHR, CL_DEVICE_PCI_SLOT_ID_NV,
    CL_DEVICE_TOPOLOGY_AMD, cl_uint,
};

const CL_DEVICE_PCI_DOMAIN_ID_NV: cl_uint = 0x400A;
const CL_DEVICE_TOPOLOGY_TYPE_PCIE_AMD: u32 = 1;

const VENDOR_AMD: &str = "0x1002";
const VENDOR_NVIDIA: &str = "0x10de";

/// The domain, bus, device and function. `ask` fills its words with the answer to a
/// `clGetDeviceInfo`, and returns whether there was one.
pub fn address(ask: impl Fn(cl_uint, &mut [u32]) -> bool) -> Option<[u32; 4]> {
    let mut standard = [0; 4];
    if ask(CL_DEVICE_PCI_BUS_INFO_KHR, &mut standard) {
        return Some(standard);
    }

    // A `cl_device_topology_amd` begins with its type, and ends in three bytes of address.
    let mut topology = [0; 6];
    if ask(CL_DEVICE_TOPOLOGY_AMD, &mut topology) && topology[0] == CL_DEVICE_TOPOLOGY_TYPE_PCIE_AMD
    {
        let [_, bus, device, function] = topology[5].to_ne_bytes().map(u32::from);
        return Some([find_domain(VENDOR_AMD, bus, device)?, bus, device, function]);
    }

    let ask_word = |name| {
        let mut word = [0];
        ask(name, &mut word).then_some(word[0])
    };
    let bus = ask_word(CL_DEVICE_PCI_BUS_ID_NV)? & 0xff;
    // NVIDIA does not document the slot. hwloc reads it as PCI's device and function.
    let slot = ask_word(CL_DEVICE_PCI_SLOT_ID_NV)?;
    let device = slot >> 3;
    let domain =
        ask_word(CL_DEVICE_PCI_DOMAIN_ID_NV).or_else(|| find_domain(VENDOR_NVIDIA, bus, device))?;
    Some([domain, bus, device, slot & 7])
}

/// The domain in which the vendor has a card at this place, or zero if none shows. `None` if several
/// do, since a guess would make two cards one.
fn find_domain(vendor: &str, bus: u32, device: u32) -> Option<u32> {
    let Ok(entries) = fs::read_dir("/sys/bus/pci/devices") else { return Some(0) };
    let place = format!(":{bus:02x}:{device:02x}.0");
    let mut domains = Vec::new();
    for entry in entries.flatten() {
        if let Some(domain) = entry.file_name().to_string_lossy().strip_suffix(&place)
            && fs::read_to_string(entry.path().join("vendor")).is_ok_and(|id| id.trim() == vendor)
        {
            domains.push(u32::from_str_radix(domain, 16).ok()?);
        }
    }
    match domains[..] {
        [] => Some(0),
        [only] => Some(only),
        _ => None,
    }
}
