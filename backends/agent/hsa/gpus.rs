//! The process's GPUs, and which of them owns a piece of memory.

use std::ptr::null_mut;

use super::abi::*;
use super::messages::HsaDevice;
use super::table::{attribute, collect, text};

const LONGEST_NAME: u32 = 64;

pub struct Gpu {
    agent: Handle,
    pools: Vec<Handle>,
    pub facts: HsaDevice,
    /// Host memory that it can write to.
    pub kernarg_region: Option<Handle>,
}

pub struct Gpus(pub Vec<Gpu>);

impl Gpus {
    /// # Safety
    /// The runtime has started. It must stay so for as long as the result is used.
    pub unsafe fn find() -> Self {
        // SAFETY: the caller vouches for the runtime.
        let agents = collect(|visit, list| unsafe { ITERATE_AGENTS.original()(visit, list) });
        let mut gpus = Vec::new();
        for agent in agents {
            // SAFETY: the runtime has just listed the agent.
            unsafe {
                if attribute(AGENT_INFO.original(), agent, AGENT_DEVICE) == Some(GPU_DEVICE) {
                    gpus.push(Gpu::describe(agent, gpus.len() as u64));
                }
            }
        }
        Self(gpus)
    }

    pub fn of_agent(&self, agent: Handle) -> Option<&Gpu> {
        self.0.iter().find(|gpu| gpu.agent == agent)
    }

    /// The ordinal of a pool's GPU. A region has the handle of its pool.
    pub fn owner_of_pool(&self, pool: Handle) -> Option<u64> {
        Some(self.0.iter().find(|gpu| gpu.pools.contains(&pool))?.facts.ordinal)
    }

    /// The ordinal of the GPU whose memory holds `address`.
    pub fn owner_of(&self, address: u64) -> Option<u64> {
        let mut info = PointerInfo { size: size_of::<PointerInfo>() as u32, ..Default::default() };
        // SAFETY: the runtime only looks the address up, and writes no more than `size`.
        let status = unsafe {
            POINTER_INFO.original()(address, &mut info, null_mut(), null_mut(), null_mut())
        };
        if status != SUCCESS || info.kind == UNKNOWN_POINTER || info.kind == LOCKED_POINTER {
            return None;
        }
        Some(self.of_agent(info.owner)?.facts.ordinal)
    }
}

impl Gpu {
    unsafe fn describe(agent: Handle, ordinal: u64) -> Self {
        // SAFETY: the caller vouches for the agent, and the types are those of the headers.
        unsafe {
            let get = AGENT_INFO.original();
            let number = |name| attribute::<u32>(get, agent, name).map(u64::from);
            let facts = HsaDevice {
                ordinal,
                name: text(get, agent, AGENT_NAME, LONGEST_NAME),
                driver_uid: number(AGENT_DRIVER_UID),
                frequency_hz: attribute(get, agent, AGENT_FREQUENCY),
                pci_domain: number(AGENT_PCI_DOMAIN).unwrap_or(0),
                pci_location: number(AGENT_PCI_LOCATION),
            };
            let pools = collect(|visit, list| ITERATE_POOLS.original()(agent, visit, list));
            let regions = collect(|visit, list| ITERATE_REGIONS.original()(agent, visit, list));
            let kernarg_region = regions.into_iter().find(|&region| {
                let flags = attribute::<u32>(REGION_INFO.original(), region, REGION_FLAGS);
                flags.is_some_and(|flags| flags & KERNARG_REGION != 0)
            });
            Self { agent, pools, facts, kernarg_region }
        }
    }
}
