//! What is decided about one ordered pair of devices.

use serde::{Deserialize, Serialize};

use super::Access;

/// The kind of path between two devices. Later is worse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LinkClass {
    /// No link is crossed.
    SameDie,
    /// A fabric between GPUs: NVLink or Infinity Fabric.
    NvlinkIf,
    /// PCIe under one root complex.
    PcieSameRoot,
    /// PCIe, and a link between CPUs.
    PcieCrossRoot,
    /// No pool is accessible, so data goes through host memory.
    HostStaged,
    /// A network.
    Fabric,
    /// A link that is not recognised.
    Other,
    /// No path at all. The selector never chooses it.
    Isolated,
}

impl LinkClass {
    /// The name that outputs show.
    pub fn name(self) -> &'static str {
        self.row().0
    }

    /// The relative cost of a copy, from 0 to 15. It does not rise in the order of the classes.
    pub fn copy_cost(self) -> u8 {
        self.row().1
    }

    /// The relative latency, from 0 to 15.
    pub fn latency_class(self) -> u8 {
        self.row().2
    }

    fn row(self) -> (&'static str, u8, u8) {
        match self {
            Self::SameDie => ("same_die", 0, 0),
            Self::NvlinkIf => ("nvlink_if", 3, 3),
            Self::PcieSameRoot => ("pcie_same_root", 7, 7),
            Self::PcieCrossRoot => ("pcie_cross_root", 9, 9),
            Self::HostStaged => ("host_staged", 13, 11),
            Self::Fabric => ("fabric", 15, 14),
            Self::Other => ("other", 11, 10),
            Self::Isolated => ("isolated", 15, 15),
        }
    }
}

/// The path that data takes, in finer steps than a [`LinkClass`]. Later is worse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Route {
    /// The memory is on the same die.
    Local,
    /// Between partitions of one card.
    SameCard,
    /// Over one fabric link between two cards.
    DirectFabric,
    /// Over the fabric, through another card.
    IndirectFabric,
    /// Over PCIe, or between NUMA nodes, within one socket.
    WithinSocket,
    /// Over the link between two sockets, and any PCIe on either side.
    AcrossSockets,
    /// Over a network, or a link that is not recognised.
    Other,
    /// None: data goes through host memory.
    HostStaged,
}

impl Route {
    /// A few words for people.
    pub fn description(self) -> &'static str {
        match self {
            Self::Local => "own memory",
            Self::SameCard => "partitions of one card",
            Self::DirectFabric => "direct GPU fabric",
            Self::IndirectFabric => "GPU fabric through another card",
            Self::WithinSocket => "within a socket",
            Self::AcrossSockets => "across sockets",
            Self::Other => "network or unrecognised link",
            Self::HostStaged => "no access",
        }
    }
}

/// How a buffer of one device is used from another. Later is worse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InteropMode {
    /// In place.
    Native,
    /// In place, after importing a handle.
    Import,
    /// Through a copy.
    Copy,
    /// Not at all.
    None,
}

/// The four interop modes of an edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Modes {
    /// Reading coarse memory.
    pub noncoherent_read: InteropMode,
    /// Writing coarse memory.
    pub noncoherent_write: InteropMode,
    /// Reading fine memory.
    pub coherent_read: InteropMode,
    /// Writing fine memory.
    pub coherent_write: InteropMode,
}

bitflags::bitflags! {
    /// The technologies that a route crosses.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
    pub struct LinkFlags: u16 {
        /// See [`LinkKind::Pcie`](super::LinkKind::Pcie).
        const PCIE = 1 << 0;
        /// See [`LinkKind::Xgmi`](super::LinkKind::Xgmi).
        const XGMI = 1 << 1;
        /// See [`LinkKind::HyperTransport`](super::LinkKind::HyperTransport).
        const HYPERTRANSPORT = 1 << 2;
        /// See [`LinkKind::Qpi`](super::LinkKind::Qpi).
        const QPI = 1 << 3;
        /// See [`LinkKind::InfiniBand`](super::LinkKind::InfiniBand).
        const INFINIBAND = 1 << 4;
        /// See [`LinkKind::Other`](super::LinkKind::Other).
        const OTHER = 1 << 5;
        /// See [`LinkKind::NvLink`](super::LinkKind::NvLink).
        const NVLINK = 1 << 6;
        /// See [`LinkKind::Socket`](super::LinkKind::Socket).
        const SOCKET = 1 << 7;
    }

    /// What an edge guarantees or requires.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
    pub struct Capabilities: u16 {
        /// One runtime drives both devices.
        const SAME_RUNTIME_DOMAIN = 1 << 0;
        /// They share one memory.
        const UNIFIED_MEMORY = 1 << 1;
        /// Their caches are coherent with each other.
        const PEER_COHERENT = 1 << 2;
        /// Their caches are coherent with the host's.
        const HOST_COHERENT = 1 << 3;
        /// A copy needs no host buffer.
        const P2P_COPY = 1 << 4;
        /// Both may use a buffer at once.
        const CONCURRENT_SAFE = 1 << 5;
        /// 32-bit atomics work.
        const DEVICE_ATOMICS = 1 << 6;
        /// 64-bit atomics work.
        const SYSTEM_ATOMICS = 1 << 7;
        /// They share timeline semaphores.
        const TIMELINE_SEMAPHORE = 1 << 8;
        /// They share only binary semaphores.
        const BINARY_SEMAPHORE_ONLY = 1 << 9;
        /// Remote DMA works.
        const REMOTE_DMA = 1 << 10;
        /// A pointer means the same on both.
        const SHARED_VIRTUAL_ADDRESS = 1 << 11;
        /// The owner must grant access first.
        const PEER_ACCESS_NEEDS_GRANT = 1 << 12;
    }
}

impl LinkFlags {
    /// The technologies for people: `PCIe + QPI`.
    pub fn description(self) -> String {
        const NAMES: [&str; 8] =
            ["PCIe", "xGMI", "HyperTransport", "QPI", "InfiniBand", "other", "NVLink", "CPU link"];
        let present = (0..).zip(NAMES).filter(|(bit, _)| self.bits() >> bit & 1 == 1);
        present.map(|(_, name)| name).collect::<Vec<_>>().join(" + ")
    }
}

/// How one device reaches memory that another owns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Edge {
    /// Access to ordinary memory.
    pub coarse_access: Access,
    /// Access to memory that is coherent while commands run.
    pub fine_access: Access,
    /// Access to extended-scope fine memory, where the owner has any.
    pub extended_access: Option<Access>,
    /// The class of its worst hop.
    pub link_class: LinkClass,
    /// The path that data takes.
    pub route: Route,
    /// The technologies that it crosses.
    pub links: LinkFlags,
    /// The relative cost of a copy, from 0 to 15.
    pub copy_cost: u8,
    /// The relative latency, from 0 to 15.
    pub latency_class: u8,
    /// The NUMA distance of its longest hop, scaled to lie between 0 and 15.
    pub numa_distance: u8,
    /// The sum of the driver's weights, if it gave any.
    pub weight: Option<u32>,
    /// The bandwidth of its slowest hop in MB/s, if that of every hop is known.
    pub bandwidth_mb_s: Option<u32>,
    /// Every hop is coherent.
    pub coherent: bool,
    /// Every hop carries 32-bit atomics.
    pub atomics_32: bool,
    /// Every hop carries 64-bit atomics.
    pub atomics_64: bool,
    /// What a user of the edge can rely on.
    pub guaranteed: Capabilities,
    /// What a user of the edge must do.
    pub required: Capabilities,
    /// How buffers are used across it.
    pub modes: Modes,
}

impl Edge {
    /// Whether any pool can be reached, with or without a grant.
    pub fn is_accessible(&self) -> bool {
        self.coarse_access.min(self.fine_access) != Access::Never
    }

    /// The bandwidth for people: `50 GB/s`, or `unknown`.
    pub fn bandwidth_text(&self) -> String {
        let known = |mb_s| format!("{} GB/s", f64::from(mb_s) / 1000.0);
        self.bandwidth_mb_s.map_or("unknown".into(), known)
    }
}
