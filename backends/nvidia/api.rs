//! The NVML transport: its raw answers, each through the tape. GPUs go by NVML's index.

use std::collections::BTreeMap;
use std::sync::Arc;

use nvml_wrapper::enum_wrappers::device::{
    Clock, P2pCapabilitiesIndex, P2pStatus, TemperatureSensor, TopologyLevel,
};
use nvml_wrapper::enums::device::SampleValue;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::struct_wrappers::device::PciInfo;
use nvml_wrapper::structs::device::FieldId;
use nvml_wrapper::sys_exports::field_id::NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON;
use nvml_wrapper::{Device, Nvml};
use serde::{Deserialize, Serialize};

use crate::backends::replay::Tape;
use crate::backends::{host, library};
use crate::topology::{self, MAX_DEVICES};
use crate::{Error, Result};

pub(super) const CHANNEL: &str = "nvml";
/// More than any GPU has. NVML refuses a number that a GPU lacks.
const MAX_LINKS: u32 = 72;
const MAX_CPUS: usize = 8192;

/// What identifies a GPU within its machine, and nothing that identifies the machine.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Gpu {
    pub name: String,
    pub pci_address: Option<String>,
    pub memory_bytes: Option<u64>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Links {
    /// The lowest-numbered CPU that it is close to.
    pub first_near_cpu: Option<u32>,
    pub pcie_generation: Option<u32>,
    pub pcie_lanes: Option<u32>,
    /// For each active NVLink, the PCI address at its far end.
    pub nvlinks: Vec<Option<String>>,
    pub nvlink_mb_s: Option<u32>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Peer {
    pub can_read: Option<bool>,
    pub over_nvlink: Option<bool>,
    pub has_atomics: Option<bool>,
    /// Whether PCIe between them crosses NUMA nodes.
    pub crosses_nodes: Option<bool>,
}

/// Values in NVML's own units, by name. One that the GPU does not give is absent.
#[derive(Serialize, Deserialize)]
pub(super) struct Readings {
    pub host_ns: u64,
    pub values: BTreeMap<String, u64>,
}

#[derive(Clone)]
pub(super) struct Api {
    pub tape: Tape,
    /// An error for a GPU that this process may not use.
    pub gpus: Vec<Result<Gpu>>,
    nvml: Option<Arc<Nvml>>,
}

fn refused(error: NvmlError) -> Error {
    Error::unavailable(format!("NVML: {error}"))
}

fn address_of(pci: PciInfo) -> String {
    topology::Device::format_pci_address(pci.domain, pci.bus, pci.device, 0)
}

impl Api {
    pub fn load(tape: &Tape) -> Result<Self> {
        const REMEDY: &str = "install NVIDIA's driver, and check it with `nvidia-smi`";
        library::load(tape, CHANNEL, "libnvidia-ml.so.1", REMEDY, |_| Ok(()))?;
        let mut nvml = None;
        let gpus: Vec<Result<Gpu>> = tape.ask_fact(CHANNEL, "gpus", || {
            let nvml = nvml.insert(Arc::new(
                Nvml::init().map_err(|error| refused(error).with_remedy(REMEDY))?,
            ));
            let describe = |index| {
                let gpu = nvml.device_by_index(index).map_err(refused)?;
                let (pci_address, memory_bytes) = (
                    gpu.pci_info().ok().map(address_of),
                    gpu.memory_info().ok().map(|memory| memory.total),
                );
                Ok(Gpu { name: gpu.name().map_err(refused)?, pci_address, memory_bytes })
            };
            Ok((0..nvml.device_count().map_err(refused)?).map(describe).collect())
        })?;
        match gpus.len() {
            0 => Err(Error::unavailable("NVML finds no GPU").with_remedy(REMEDY)),
            1..=MAX_DEVICES => Ok(Self { tape: tape.clone(), gpus, nvml }),
            count => {
                Err(Error::out_of_range(format!("{count} GPUs exceed the limit, {MAX_DEVICES}")))
            }
        }
    }

    fn gpu(&self, index: usize) -> Result<Device<'_>> {
        self.nvml
            .as_ref()
            .ok_or_else(library::not_loaded)?
            .device_by_index(index as u32)
            .map_err(refused)
    }

    pub fn links(&self, index: usize) -> Result<Links> {
        self.tape.ask_fact(CHANNEL, &format!("links of {index}"), || {
            let gpu = self.gpu(index)?;
            let bits = std::ffi::c_ulong::BITS;
            let near_cpus = gpu.cpu_affinity(MAX_CPUS / bits as usize).unwrap_or_default();
            let active = (0..MAX_LINKS)
                .map(|link| gpu.link_wrapper_for(link))
                .filter(|link| link.is_active().unwrap_or(false));
            let speeds = gpu
                .field_values_for(&[FieldId(NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON)])
                .unwrap_or_default();
            Ok(Links {
                first_near_cpu: (0..)
                    .zip(near_cpus)
                    .find(|(_, word)| *word != 0)
                    .map(|(index, word)| index * bits + word.trailing_zeros()),
                pcie_generation: gpu.max_pcie_link_gen().ok(),
                pcie_lanes: gpu.max_pcie_link_width().ok(),
                nvlinks: active.map(|link| link.remote_pci_info().ok().map(address_of)).collect(),
                nvlink_mb_s: speeds.into_iter().flatten().find_map(|field| match field.value {
                    Ok(SampleValue::U32(speed @ 1..)) => Some(speed),
                    _ => None,
                }),
            })
        })
    }

    pub fn peer(&self, from: usize, to: usize) -> Result<Peer> {
        self.tape.ask_fact(CHANNEL, &format!("peer {from} to {to}"), || {
            let (from, to) = (self.gpu(from)?, self.gpu(to)?);
            let can = |what| from.p2p_status(&to, what).ok().map(|status| status == P2pStatus::Ok);
            Ok(Peer {
                can_read: can(P2pCapabilitiesIndex::Read),
                over_nvlink: can(P2pCapabilitiesIndex::NvLink),
                has_atomics: can(P2pCapabilitiesIndex::Atomics),
                crosses_nodes: from
                    .topology_common_ancestor(to)
                    .ok()
                    .map(|level| level == TopologyLevel::System),
            })
        })
    }

    pub fn readings(&self, index: usize) -> Result<Readings> {
        self.tape.ask(CHANNEL, &format!("readings of {index}"), || {
            let (gpu, host_ns) = (self.gpu(index)?, host::now_ns());
            let (memory, activity) = (gpu.memory_info().ok(), gpu.utilization_rates().ok());
            let values = [
                ("sm_mhz", gpu.clock_info(Clock::SM).ok().map(u64::from)),
                ("memory_mhz", gpu.clock_info(Clock::Memory).ok().map(u64::from)),
                ("celsius", gpu.temperature(TemperatureSensor::Gpu).ok().map(u64::from)),
                ("milliwatts", gpu.power_usage().ok().map(u64::from)),
                ("millijoules", gpu.total_energy_consumption().ok()),
                ("gpu_percent", activity.as_ref().map(|activity| activity.gpu.into())),
                ("memory_percent", activity.as_ref().map(|activity| activity.memory.into())),
                ("used_bytes", memory.as_ref().map(|memory| memory.used)),
                ("total_bytes", memory.as_ref().map(|memory| memory.total)),
                (
                    "throttle_reasons",
                    gpu.current_throttle_reasons().ok().map(|reasons| reasons.bits()),
                ),
            ];
            Ok(Readings {
                host_ns,
                values: values
                    .into_iter()
                    .filter_map(|(name, value)| Some((name.into(), value?)))
                    .collect(),
            })
        })
    }
}

#[cfg(not(target_os = "linux"))]
/// NVML has these calls on Linux alone, which is also the only place where it is loaded.
trait LinuxOnly {
    fn cpu_affinity(&self, _: usize) -> Result<Vec<std::ffi::c_ulong>, NvmlError> {
        Err(NvmlError::NotSupported)
    }

    fn topology_common_ancestor(&self, _: Device<'_>) -> Result<TopologyLevel, NvmlError> {
        Err(NvmlError::NotSupported)
    }
}

#[cfg(not(target_os = "linux"))]
impl LinuxOnly for Device<'_> {}
