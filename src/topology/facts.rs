//! What a backend knows about devices and links, before anything is decided.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The most devices of one machine, hidden ones included.
pub const MAX_DEVICES: usize = 1024;
/// The most hops that a backend may report between two devices.
pub const MAX_HOPS: usize = 16;

/// Answers questions about a machine's devices and links. It reports; the core decides.
#[cfg_attr(feature = "mock", mockall::automock)]
pub trait TopologyFacts: Send {
    /// Every device, hidden ones too. It is called first.
    fn devices(&mut self) -> Result<Vec<Device>>;

    /// How `from` reaches memory that `to` owns. Both are indices of devices that are not hidden,
    /// and they can be equal.
    ///
    /// The answer has one view for each source that knows, and so is empty if none does.
    fn pair(&mut self, from: usize, to: usize) -> Result<Vec<PairFacts>>;

    /// What is missing or odd in the facts, for people to read. It is called last.
    fn notes(&mut self) -> Vec<String> {
        Vec::new()
    }
}

/// A host processor or an accelerator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeviceKind {
    /// One NUMA node of the host.
    Cpu,
    /// A GPU, or one partition of it.
    #[default]
    Gpu,
}

/// One device. It holds nothing that identifies a machine, such as a serial number.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Device {
    /// CPU or GPU.
    pub kind: DeviceKind,
    /// Its model or compiler target.
    pub name: String,
    /// The driver's key for it, which [`ClockSource`](crate::ClockSource) takes too.
    pub driver_uid: Option<u32>,
    /// The driver's or the system's number for its node.
    pub node: Option<u32>,
    /// The PCI address of its card, as `0000:03:00.0`.
    pub pci_address: Option<String>,
    /// Devices with the same number are parts of one card.
    pub card: Option<u32>,
    /// Its place on a card that is split.
    pub partition: Option<u32>,
    /// Whether it shares the host's memory chips, if that is known.
    pub integrated: Option<bool>,
    /// Its compute units, or a CPU's threads.
    pub compute_units: Option<u32>,
    /// The memory that it owns.
    pub memory_bytes: Option<u64>,
    /// Why this process cannot use it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hidden: Option<String>,
    /// The backends that listed it.
    pub sources: Vec<String>,
}

impl Device {
    /// A PCI address in the form of [`pci_address`](Self::pci_address).
    pub fn format_pci_address(domain: u32, bus: u32, slot: u32, function: u32) -> String {
        format!("{domain:04x}:{bus:02x}:{slot:02x}.{function:x}")
    }
}

/// Whether a device may touch a pool of memory. Later is worse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    /// It may.
    Default,
    /// It may, once the owner has granted it.
    Grant,
    /// It cannot.
    Never,
}

impl Access {
    /// Checks an access that arrived as a number: 0 never, 1 by default, 2 after a grant.
    pub fn from_code(code: u32) -> Result<Self> {
        match code {
            0 => Ok(Self::Never),
            1 => Ok(Self::Default),
            2 => Ok(Self::Grant),
            _ => Err(Error::out_of_range(format!("{code} is no memory access value"))),
        }
    }

    /// The name that outputs show.
    pub fn name(self) -> &'static str {
        match self {
            Self::Default => "default",
            Self::Grant => "grant",
            Self::Never => "never",
        }
    }
}

/// The technology of one hop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LinkKind {
    /// PCI Express.
    Pcie,
    /// The xGMI fabric between GPUs.
    Xgmi,
    /// HyperTransport, between CPUs.
    HyperTransport,
    /// QPI or UPI, between CPUs.
    Qpi,
    /// InfiniBand.
    InfiniBand,
    /// One that is not recognised.
    Other,
    /// The NVLink fabric between GPUs.
    NvLink,
    /// A link between CPUs or root complexes, of unknown make.
    Socket,
}

/// One hop of a route. A figure that the driver does not report is `None`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hop {
    /// Its technology.
    pub kind: LinkKind,
    /// Its weight on the scale of NUMA distances, where 10 is local. Zero if unknown.
    pub distance: u32,
    /// It passes through another GPU.
    pub relayed: bool,
    /// Caches stay coherent across it.
    pub coherent: bool,
    /// It carries 32-bit atomics.
    pub atomics_32: bool,
    /// It carries 64-bit atomics.
    pub atomics_64: bool,
    /// Its bandwidth at best, in MB/s.
    pub max_bandwidth_mb_s: Option<u32>,
    /// Its bandwidth at worst, in MB/s.
    pub min_bandwidth_mb_s: Option<u32>,
    /// Its latency at best.
    pub min_latency_ns: Option<u32>,
    /// Its latency at worst.
    pub max_latency_ns: Option<u32>,
}

impl Hop {
    /// A direct, coherent hop with both atomics, of unknown speed.
    pub const fn new(kind: LinkKind, distance: u32) -> Self {
        Self {
            kind,
            distance,
            relayed: false,
            coherent: true,
            atomics_32: true,
            atomics_64: true,
            max_bandwidth_mb_s: None,
            min_bandwidth_mb_s: None,
            min_latency_ns: None,
            max_latency_ns: None,
        }
    }
}

/// One source's view of how a device reaches another's memory.
///
/// A pool that the owner lacks is `None`. A driver with a single kind of memory gives `coarse`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PairFacts {
    /// The backend that says so.
    pub source: Cow<'static, str>,
    /// Access to ordinary memory, which is coherent only between commands.
    pub coarse: Option<Access>,
    /// Access to memory that is coherent while commands run.
    pub fine: Option<Access>,
    /// Access to extended-scope fine memory. It is recorded, and decides nothing.
    pub extended: Option<Access>,
    /// The route. It is empty within one die.
    pub hops: Vec<Hop>,
}

impl PairFacts {
    /// The same access to a coarse and a fine pool, over `hops`.
    pub fn new(source: &'static str, access: Access, hops: impl Into<Vec<Hop>>) -> Self {
        let access = Some(access);
        Self {
            source: source.into(),
            coarse: access,
            fine: access,
            extended: None,
            hops: hops.into(),
        }
    }

    /// Checks the hops against the count that a driver or a C caller gave beside them.
    pub fn check_hop_count(&self, count: usize) -> Result<()> {
        if count > MAX_HOPS {
            return Err(Error::out_of_range(format!("{count} hops exceed the limit, {MAX_HOPS}")));
        }
        match self.hops.len() {
            given if given == count => Ok(()),
            given => Err(Error::invalid_argument(format!(
                "the hop count is {count}, but {given} hops are given"
            ))),
        }
    }
}
