//! The HSA transport: the runtime's entry points, and its raw answers.

use std::ffi::c_void;

use serde::{Deserialize, Serialize};

use crate::backends::library::{self, c_text};
use crate::backends::tape::Tape;
use crate::{Error, Result};

pub(super) const CHANNEL: &str = "hsa";

/// The numbers of `hsa.h` and `hsa_ext_amd.h`.
pub mod constants {
    macro_rules! constants {
        ($($name:ident = $value:literal,)*) => {
            $(pub(in super::super) const $name: u32 = $value;)*

            /// Each constant that the backend uses, under its name in the headers.
            pub const ALL: &[(&str, u32)] = &[$((concat!("HSA_", stringify!($name)), $name)),*];
        };
    }

    constants! {
        STATUS_ERROR_OUT_OF_RESOURCES = 0x1008,
        DEVICE_TYPE_CPU = 0,
        DEVICE_TYPE_GPU = 1,
        AGENT_INFO_NAME = 0,
        AGENT_INFO_DEVICE = 17,
        AMD_AGENT_INFO_CHIP_ID = 0xA000,
        AMD_AGENT_INFO_COMPUTE_UNIT_COUNT = 0xA002,
        AMD_AGENT_INFO_BDFID = 0xA006,
        AMD_AGENT_INFO_DOMAIN = 0xA00F,
        AMD_AGENT_INFO_UUID = 0xA011,
        AMD_AGENT_INFO_DRIVER_UID = 0xA112,
        AMD_SEGMENT_GLOBAL = 0,
        AMD_MEMORY_POOL_INFO_SEGMENT = 0,
        AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS = 1,
        AMD_MEMORY_POOL_INFO_SIZE = 2,
        AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT = 1,
        AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED = 2,
        AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED = 4,
        AMD_MEMORY_POOL_GLOBAL_FLAG_EXTENDED_SCOPE_FINE_GRAINED = 8,
        AMD_AGENT_MEMORY_POOL_INFO_ACCESS = 0,
        AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS = 1,
        AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO = 2,
        AMD_LINK_INFO_TYPE_HYPERTRANSPORT = 0,
        AMD_LINK_INFO_TYPE_QPI = 1,
        AMD_LINK_INFO_TYPE_PCIE = 2,
        AMD_LINK_INFO_TYPE_INFINBAND = 3,
        AMD_LINK_INFO_TYPE_XGMI = 4,
    }
}
use constants::*;

/// The runtime's `hsa_amd_memory_pool_link_info_t`.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[repr(C)]
#[allow(missing_docs, reason = "the fields are the header's")]
pub struct LinkInfo {
    pub min_latency: u32,
    pub max_latency: u32,
    pub min_bandwidth: u32,
    pub max_bandwidth: u32,
    pub atomic_support_32bit: u8,
    pub atomic_support_64bit: u8,
    pub coherent_support: u8,
    pub link_type: u32,
    pub numa_distance: u32,
}

/// An agent's attributes. One that the runtime rejects is `None`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct AgentInfo {
    pub device: u32,
    pub name: String,
    pub uuid: String,
    pub driver_uid: Option<u32>,
    pub chip_id: Option<u32>,
    pub bdfid: Option<u32>,
    pub domain: Option<u32>,
    pub compute_units: Option<u32>,
    /// Its pools in the global segment.
    pub pools: Vec<PoolInfo>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct PoolInfo {
    pub flags: u32,
    pub size: u64,
}

/// How an agent reaches each of another's pools, and the hops to one of them.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Reach {
    pub access: Vec<u32>,
    pub hops: u32,
    pub links: Vec<LinkInfo>,
}

/// `hsa_agent_t` and `hsa_amd_memory_pool_t`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Handle(u64);

type Status = u32;
type Visit = unsafe extern "C" fn(Handle, *mut c_void) -> Status;
type GetInfo = unsafe extern "C" fn(Handle, u32, *mut c_void) -> Status;

#[derive(Clone, Copy)]
pub(super) struct Entries {
    init: unsafe extern "C" fn() -> Status,
    shut_down: unsafe extern "C" fn() -> Status,
    iterate_agents: unsafe extern "C" fn(Visit, *mut c_void) -> Status,
    agent_info: GetInfo,
    iterate_pools: unsafe extern "C" fn(Handle, Visit, *mut c_void) -> Status,
    pool_info: GetInfo,
    agent_pool_info: unsafe extern "C" fn(Handle, Handle, u32, *mut c_void) -> Status,
}

impl Entries {
    /// Loads the library without starting the runtime. On replay there is none.
    pub fn load(tape: &Tape) -> Result<Option<Self>> {
        let remedy = "install ROCm's runtime (hsa-rocr), and put its folder on LD_LIBRARY_PATH";
        library::load(tape, CHANNEL, "libhsa-runtime64.so.1", remedy, |library| {
            // SAFETY: each field's type is the entry point's signature in the HSA headers.
            unsafe {
                Ok(Self {
                    init: *library.get("hsa_init")?,
                    shut_down: *library.get("hsa_shut_down")?,
                    iterate_agents: *library.get("hsa_iterate_agents")?,
                    agent_info: *library.get("hsa_agent_get_info")?,
                    iterate_pools: *library.get("hsa_amd_agent_iterate_memory_pools")?,
                    pool_info: *library.get("hsa_amd_memory_pool_get_info")?,
                    agent_pool_info: *library.get("hsa_amd_agent_memory_pool_get_info")?,
                })
            }
        })
    }
}

/// One reference to the started runtime. A program that uses HSA itself keeps its own.
pub(super) struct Runtime {
    entries: Entries,
    agents: Vec<Agent>,
}

struct Agent {
    handle: Handle,
    global_pools: Vec<Handle>,
}

impl Runtime {
    pub fn start(entries: Entries) -> Result<Self> {
        // SAFETY: it takes no argument, and the runtime counts its references.
        let status = unsafe { (entries.init)() };
        if status != 0 {
            let cause = match status {
                STATUS_ERROR_OUT_OF_RESOURCES => "it finds no GPU driver that it can use",
                _ => "it does not start",
            };
            return Err(Error::unavailable(format!(
                "the HSA runtime: {cause} (status {status:#x})"
            ))
            .with_remedy("check that you can open /dev/kfd and /dev/dri/renderD*"));
        }
        let mut runtime = Self { entries, agents: Vec::new() };
        // SAFETY: the runtime has started, and `collect` passes a matching callback and datum.
        let agents = collect(|visit, list| unsafe { (entries.iterate_agents)(visit, list) });
        for handle in agents.map_err(|status| failed("hsa_iterate_agents", status))? {
            // SAFETY: as above, on an agent that the runtime gave.
            let pools =
                collect(|visit, list| unsafe { (entries.iterate_pools)(handle, visit, list) });
            let mut global_pools = Vec::new();
            for pool in pools.map_err(|status| failed("listing an agent's pools", status))? {
                if runtime.pool_number(pool, AMD_MEMORY_POOL_INFO_SEGMENT)?
                    == u64::from(AMD_SEGMENT_GLOBAL)
                {
                    global_pools.push(pool);
                }
            }
            runtime.agents.push(Agent { handle, global_pools });
        }
        Ok(runtime)
    }

    pub fn agent_count(&self) -> usize {
        self.agents.len()
    }

    fn agent(&self, index: usize) -> Result<&Agent> {
        let missing = || Error::out_of_range(format!("there is no HSA agent {index}"));
        self.agents.get(index).ok_or_else(missing)
    }

    fn pool_number(&self, pool: Handle, attribute: u32) -> Result<u64> {
        let value = attribute_of(self.entries.pool_info, pool, attribute)
            .map_err(|status| failed("hsa_amd_memory_pool_get_info", status))?;
        Ok(value.number())
    }

    pub fn describe(&self, index: usize) -> Result<AgentInfo> {
        let agent = self.agent(index)?;
        let get = |attribute| attribute_of(self.entries.agent_info, agent.handle, attribute);
        let number = |attribute| get(attribute).map(|value| value.number() as u32);
        let text = |attribute| get(attribute).map(|value| c_text(&value.0)).unwrap_or_default();
        let describe_pool = |&pool| {
            Ok(PoolInfo {
                flags: self.pool_number(pool, AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS)? as u32,
                size: self.pool_number(pool, AMD_MEMORY_POOL_INFO_SIZE)?,
            })
        };
        Ok(AgentInfo {
            device: number(AGENT_INFO_DEVICE)
                .map_err(|status| failed("hsa_agent_get_info", status))?,
            name: text(AGENT_INFO_NAME),
            uuid: text(AMD_AGENT_INFO_UUID),
            driver_uid: number(AMD_AGENT_INFO_DRIVER_UID).ok(),
            chip_id: number(AMD_AGENT_INFO_CHIP_ID).ok(),
            bdfid: number(AMD_AGENT_INFO_BDFID).ok(),
            domain: number(AMD_AGENT_INFO_DOMAIN).ok(),
            compute_units: number(AMD_AGENT_INFO_COMPUTE_UNIT_COUNT).ok(),
            pools: agent.global_pools.iter().map(describe_pool).collect::<Result<_>>()?,
        })
    }

    /// Asks how `from` reaches the pools of `to`, with the hops to the pool `hops_to`.
    ///
    /// The links of more than `max_hops` hops are not read.
    pub fn reach(
        &self,
        from: usize,
        to: usize,
        hops_to: Option<usize>,
        max_hops: usize,
    ) -> Result<Reach> {
        let (agent, pools) = (self.agent(from)?.handle, &self.agent(to)?.global_pools);
        let ask = |pool, attribute, value: *mut c_void| {
            // SAFETY: the handles are the runtime's, and each caller gives room for its attribute.
            match unsafe { (self.entries.agent_pool_info)(agent, pool, attribute, value) } {
                0 => Ok(()),
                status => Err(failed("hsa_amd_agent_memory_pool_get_info", status)),
            }
        };
        let mut reach = Reach { access: vec![0; pools.len()], ..Reach::default() };
        for (&pool, access) in pools.iter().zip(&mut reach.access) {
            ask(pool, AMD_AGENT_MEMORY_POOL_INFO_ACCESS, std::ptr::from_mut(access).cast())?;
        }
        if let Some(&pool) = hops_to.and_then(|index| pools.get(index)) {
            ask(pool, AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS, (&raw mut reach.hops).cast())?;
            if (1..=max_hops).contains(&(reach.hops as usize)) {
                reach.links = vec![LinkInfo::default(); reach.hops as usize];
                ask(pool, AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO, reach.links.as_mut_ptr().cast())?;
            }
        }
        Ok(reach)
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        // SAFETY: it releases the reference that `start` took, and no handle outlives `self`.
        unsafe { (self.entries.shut_down)() };
    }
}

fn failed(call: &str, status: Status) -> Error {
    Error::internal(format!("{call} failed with HSA status {status:#x}"))
}

/// Room for any attribute that is asked for: the largest is a name of 64 bytes.
#[repr(C, align(8))]
struct Attribute([u8; 64]);

impl Attribute {
    /// HSA runs on little-endian machines only, so a narrower number reads the same.
    fn number(&self) -> u64 {
        u64::from_le_bytes(std::array::from_fn(|index| self.0[index]))
    }
}

fn attribute_of(get_info: GetInfo, object: Handle, attribute: u32) -> Result<Attribute, Status> {
    let mut value = Attribute([0; 64]);
    // SAFETY: the handle is the runtime's, and `value` has room for the attribute.
    match unsafe { get_info(object, attribute, (&raw mut value).cast()) } {
        0 => Ok(value),
        status => Err(status),
    }
}

/// Gathers the handles that an HSA iteration visits.
fn collect(iterate: impl FnOnce(Visit, *mut c_void) -> Status) -> Result<Vec<Handle>, Status> {
    unsafe extern "C" fn push(handle: Handle, list: *mut c_void) -> Status {
        // SAFETY: `list` is the vector below, which nothing else uses during the iteration.
        unsafe { (*list.cast::<Vec<Handle>>()).push(handle) };
        0
    }

    let mut list = Vec::<Handle>::new();
    match iterate(push, (&raw mut list).cast()) {
        0 => Ok(list),
        status => Err(status),
    }
}
