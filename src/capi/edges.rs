//! How devices reach each other's memory.

use super::boundary::{answer, answer_list, fixed_text, required};
use super::{gpuscope_backends, gpuscope_status, handles, sized};
use crate::backends::plugin::abi::{gpuscope_access, gpuscope_pair, gpuscope_topology_device};
use crate::topology::{
    Access, Capabilities, CopyMethod, Device, DeviceKind, Edge, InteropMode, LinkClass, PairFacts,
    Topology, select_edge,
};

/// A machine's usable devices, and the edge of each ordered pair. A device's id is its index.
pub struct gpuscope_topology {
    pub(super) topology: Topology,
    devices: Vec<gpuscope_topology_device>,
}

/// The kind of path between two devices.
#[repr(u32)]
pub enum gpuscope_link_class {
    /// No link is crossed.
    SameDie = 0,
    /// NVLink or Infinity Fabric.
    NvlinkIf = 1,
    /// PCIe under one root complex.
    PcieSameRoot = 2,
    /// PCIe, and a link between CPUs.
    PcieCrossRoot = 3,
    /// No pool is accessible, so data goes through host memory.
    HostStaged = 4,
    /// A network.
    Fabric = 5,
    /// A link that is not recognised.
    Other = 6,
    /// No path at all.
    Isolated = 7,
}

/// How a buffer of one device is used from another.
#[repr(u32)]
pub enum gpuscope_interop {
    /// In place.
    Native = 0,
    /// In place, after importing a handle.
    Import = 1,
    /// Through a copy.
    Copy = 2,
    /// Not at all.
    None = 3,
}

/// How one device reaches memory that another owns.
#[repr(C)]
pub struct gpuscope_edge {
    /// Access to ordinary memory.
    pub coarse_access: gpuscope_access,
    /// Access to memory that is coherent while commands run.
    pub fine_access: gpuscope_access,
    /// The class of its worst hop.
    pub link_class: gpuscope_link_class,
    /// How ordinary memory is read.
    pub noncoherent_read: gpuscope_interop,
    /// How ordinary memory is written.
    pub noncoherent_write: gpuscope_interop,
    /// How fine memory is read.
    pub coherent_read: gpuscope_interop,
    /// How fine memory is written.
    pub coherent_write: gpuscope_interop,
    /// The bandwidth of its slowest hop, or zero if that is unknown.
    pub bandwidth_mb_s: u32,
    /// The relative cost of a copy, from 0 to 15.
    pub copy_cost: u8,
    /// The relative latency, from 0 to 15.
    pub latency_class: u8,
    /// The NUMA distance of its longest hop, from 0 to 15.
    pub numa_distance: u8,
    /// Every hop is coherent.
    pub coherent: bool,
    /// Every hop carries 32-bit atomics.
    pub atomics_32: bool,
    /// Every hop carries 64-bit atomics.
    pub atomics_64: bool,
    /// A copy needs no host buffer.
    pub peer_copy: bool,
    /// The owner must grant access first.
    pub needs_grant: bool,
}

/// The way to make a copy.
#[repr(u32)]
pub enum gpuscope_copy_method {
    /// The plan's device reaches the other's memory as it is.
    Direct = 0,
    /// The plan's device reaches the other's memory once the owner has granted it.
    AfterGrant = 1,
    /// Two copies, by way of a buffer on the plan's device, which is a CPU.
    Staged = 2,
}

/// How to copy ordinary memory between two devices.
#[repr(C)]
pub struct gpuscope_copy_plan {
    /// How.
    pub method: gpuscope_copy_method,
    /// The device that does the work, or that stages the copy.
    pub device: usize,
}

impl From<&Edge> for gpuscope_edge {
    fn from(edge: &Edge) -> Self {
        let access = |access| match access {
            Access::Default => gpuscope_access::Default,
            Access::Grant => gpuscope_access::Grant,
            Access::Never => gpuscope_access::Never,
        };
        let interop = |mode| match mode {
            InteropMode::Native => gpuscope_interop::Native,
            InteropMode::Import => gpuscope_interop::Import,
            InteropMode::Copy => gpuscope_interop::Copy,
            InteropMode::None => gpuscope_interop::None,
        };
        Self {
            coarse_access: access(edge.coarse_access),
            fine_access: access(edge.fine_access),
            link_class: match edge.link_class {
                LinkClass::SameDie => gpuscope_link_class::SameDie,
                LinkClass::NvlinkIf => gpuscope_link_class::NvlinkIf,
                LinkClass::PcieSameRoot => gpuscope_link_class::PcieSameRoot,
                LinkClass::PcieCrossRoot => gpuscope_link_class::PcieCrossRoot,
                LinkClass::HostStaged => gpuscope_link_class::HostStaged,
                LinkClass::Fabric => gpuscope_link_class::Fabric,
                LinkClass::Other => gpuscope_link_class::Other,
                LinkClass::Isolated => gpuscope_link_class::Isolated,
            },
            noncoherent_read: interop(edge.modes.noncoherent_read),
            noncoherent_write: interop(edge.modes.noncoherent_write),
            coherent_read: interop(edge.modes.coherent_read),
            coherent_write: interop(edge.modes.coherent_write),
            bandwidth_mb_s: edge.bandwidth_mb_s.unwrap_or_default(),
            copy_cost: edge.copy_cost,
            latency_class: edge.latency_class,
            numa_distance: edge.numa_distance,
            coherent: edge.coherent,
            atomics_32: edge.atomics_32,
            atomics_64: edge.atomics_64,
            peer_copy: edge.guaranteed.contains(Capabilities::P2P_COPY),
            needs_grant: edge.required.contains(Capabilities::PEER_ACCESS_NEEDS_GRANT),
        }
    }
}

fn describe(device: &Device) -> gpuscope_topology_device {
    gpuscope_topology_device {
        is_cpu: (device.kind == DeviceKind::Cpu).into(),
        has_driver_uid: device.driver_uid.is_some().into(),
        driver_uid: device.driver_uid.unwrap_or_default(),
        compute_units: device.compute_units.unwrap_or_default(),
        memory_bytes: device.memory_bytes.unwrap_or_default(),
        name: fixed_text(&device.name),
        pci_address: fixed_text(device.pci_address.as_deref().unwrap_or_default()),
    }
}

/// Selects every edge, from the first backend that knows the machine.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_topology_discover(
    backends: *const gpuscope_backends,
    topology: *mut *mut gpuscope_topology,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    unsafe {
        answer(topology, || {
            let mut facts = handles::get(backends)?.topology()?;
            let topology = Topology::discover(facts.as_mut())?;
            let devices = topology.devices().iter().map(describe).collect();
            handles::create(gpuscope_topology { topology, devices })
        })
    }
}

/// Lists the devices that this process can use. The list lasts as long as the handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_topology_devices(
    topology: *const gpuscope_topology,
    devices: *mut *const gpuscope_topology_device,
    count: *mut usize,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    unsafe { answer_list(devices, count, || Ok(&handles::get(topology)?.devices[..])) }
}

/// How `from` reaches memory that `to` owns. If that is unknown, `GPUSCOPE_STATUS_UNAVAILABLE`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_topology_edge_sized(
    topology: *const gpuscope_topology,
    from: usize,
    to: usize,
    edge: *mut gpuscope_edge,
    edge_size: usize,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    unsafe {
        sized::answer(edge, edge_size, || {
            Ok(handles::get(topology)?.topology.known_edge(from, to)?.into())
        })
    }
}

/// The best way to copy from memory of `source` to memory of `destination`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_topology_copy_plan_sized(
    topology: *const gpuscope_topology,
    source: usize,
    destination: usize,
    plan: *mut gpuscope_copy_plan,
    plan_size: usize,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    unsafe {
        sized::answer(plan, plan_size, || {
            let (method, device) =
                match handles::get(topology)?.topology.copy_plan(source, destination)?.method {
                    CopyMethod::Direct { by } => (gpuscope_copy_method::Direct, by),
                    CopyMethod::AfterGrant { by } => (gpuscope_copy_method::AfterGrant, by),
                    CopyMethod::Staged { through } => (gpuscope_copy_method::Staged, through),
                };
            Ok(gpuscope_copy_plan { method, device })
        })
    }
}

/// Selects one edge from facts that the caller has gathered itself.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_select_edge_sized(
    pair: *const gpuscope_pair,
    edge: *mut gpuscope_edge,
    edge_size: usize,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    unsafe {
        sized::answer(edge, edge_size, || {
            Ok((&select_edge(&PairFacts::try_from(required(pair, "the pair")?)?)?).into())
        })
    }
}
