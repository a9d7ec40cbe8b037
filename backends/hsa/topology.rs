//! The runtime's raw answers, as topology facts.

use super::api::constants::*;
use super::api::{AgentInfo, CHANNEL, Entries, LinkInfo, Reach, Runtime};
use crate::backends::kfd::{Identity, Serials, describe_gpus, hop_with_figures};
use crate::backends::library::not_loaded;
use crate::backends::tape::Tape;
use crate::topology::{
    Access, Device, DeviceKind, Hop, LinkKind, MAX_DEVICES, MAX_HOPS, PairFacts,
};
use crate::{Error, Result, TopologyFacts};

/// It keeps the runtime started until it is dropped.
pub(super) struct Facts {
    tape: Tape,
    runtime: Option<Runtime>,
    /// The CPUs and GPUs, after their index among all agents.
    agents: Vec<(usize, AgentInfo)>,
    notes: Vec<String>,
}

impl Facts {
    pub fn start(tape: &Tape) -> Result<Self> {
        let (entries, mut runtime) = (Entries::load(tape)?, None);
        let count = tape.ask_fact(CHANNEL, "agents", || {
            Ok(runtime.insert(Runtime::start(entries.ok_or_else(not_loaded)?)?).agent_count())
        })?;
        if count > MAX_DEVICES {
            return Err(Error::out_of_range(format!(
                "{count} agents exceed the limit, {MAX_DEVICES}"
            )));
        }
        let mut facts = Self { tape: tape.clone(), runtime, agents: Vec::new(), notes: Vec::new() };
        let mut serials = Serials::default();
        for index in 0..count {
            let agent = tape.ask_fact(CHANNEL, &format!("agent {index}"), || {
                let mut agent = facts.runtime()?.describe(index)?;
                if let (true, serial @ 1..) = (tape.is_capturing(), serial(&agent)) {
                    agent.uuid = format!("GPU-{:016x}", serials.stand_in(serial));
                }
                Ok(agent)
            })?;
            match agent.device {
                DEVICE_TYPE_CPU | DEVICE_TYPE_GPU => facts.agents.push((index, agent)),
                _ => facts.notes.push(format!("agent {index} ({}) is no CPU or GPU", agent.name)),
            }
        }
        Ok(facts)
    }

    fn runtime(&self) -> Result<&Runtime> {
        self.runtime.as_ref().ok_or_else(not_loaded)
    }

    fn agent(&self, id: usize) -> Result<&(usize, AgentInfo)> {
        self.agents.get(id).ok_or_else(|| Error::out_of_range(format!("there is no device {id}")))
    }
}

/// The number in a UUID such as `GPU-51276ac12ce05db3`. It is zero for `GPU-XX`.
fn serial(agent: &AgentInfo) -> u64 {
    agent.uuid.get(4..).and_then(|digits| u64::from_str_radix(digits, 16).ok()).unwrap_or(0)
}

/// The indices of an agent's coarse, fine and extended-scope pools.
fn pools(agent: &AgentInfo) -> [Option<usize>; 3] {
    const FINE: u32 = AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED;
    const EXTENDED: u32 = AMD_MEMORY_POOL_GLOBAL_FLAG_EXTENDED_SCOPE_FINE_GRAINED;
    let find = |with: u32, without: u32| {
        agent.pools.iter().position(|pool| pool.flags & (with | without) == with)
    };
    let fine = find(FINE, EXTENDED | AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT);
    [
        find(AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED, 0),
        fine.or(find(FINE, EXTENDED)),
        find(EXTENDED, 0),
    ]
}

fn hop(link: &LinkInfo) -> Hop {
    let kind = match link.link_type {
        AMD_LINK_INFO_TYPE_HYPERTRANSPORT => LinkKind::HyperTransport,
        AMD_LINK_INFO_TYPE_QPI => LinkKind::Qpi,
        AMD_LINK_INFO_TYPE_PCIE => LinkKind::Pcie,
        AMD_LINK_INFO_TYPE_INFINBAND => LinkKind::InfiniBand,
        AMD_LINK_INFO_TYPE_XGMI => LinkKind::Xgmi,
        _ => LinkKind::Other,
    };
    let (bandwidth, latency) =
        ([link.min_bandwidth, link.max_bandwidth], [link.min_latency, link.max_latency]);
    Hop {
        coherent: link.coherent_support != 0,
        atomics_32: link.atomic_support_32bit != 0,
        atomics_64: link.atomic_support_64bit != 0,
        ..hop_with_figures(kind, link.numa_distance, bandwidth, latency)
    }
}

impl TopologyFacts for Facts {
    fn devices(&mut self) -> Result<Vec<Device>> {
        let agents = || self.agents.iter().map(|(_, agent)| agent);
        let identity = |agent: &AgentInfo| Identity {
            name: agent.name.clone(),
            device_id: agent.chip_id.unwrap_or(0),
            domain: agent.domain.unwrap_or(0),
            location: agent.bdfid,
            serial: serial(agent),
        };
        let gpus: Vec<_> =
            agents().filter(|agent| agent.device == DEVICE_TYPE_GPU).map(identity).collect();
        let mut gpus = describe_gpus(&gpus).into_iter();
        let describe = |agent: &AgentInfo| {
            let gpu = if agent.device == DEVICE_TYPE_GPU { gpus.next() } else { None };
            let cpu =
                || Device { kind: DeviceKind::Cpu, name: agent.name.clone(), ..Device::default() };
            Device {
                driver_uid: agent.driver_uid,
                compute_units: agent.compute_units,
                // The pools are views of one memory.
                memory_bytes: agent.pools.iter().map(|pool| pool.size).max(),
                sources: vec![CHANNEL.into()],
                ..gpu.unwrap_or_else(cpu)
            }
        };
        Ok(agents().map(describe).collect())
    }

    fn pair(&mut self, from: usize, to: usize) -> Result<Vec<PairFacts>> {
        let (&(from, _), &(to, ref owner)) = (self.agent(from)?, self.agent(to)?);
        if owner.pools.is_empty() && owner.device == DEVICE_TYPE_CPU {
            // A NUMA node without memory: there is nothing to reach, and so no link to ask about.
            return Ok(Vec::new());
        }
        let [coarse, fine, extended] = pools(owner);
        let query = format!("agent {from} to the pools of agent {to}");
        let reach: Reach = self.tape.ask_fact(CHANNEL, &query, || {
            self.runtime()?.reach(from, to, coarse.or(fine), MAX_HOPS)
        })?;
        let access = |pool: usize| {
            let missing = || Error::invalid_argument(format!("there is no access for pool {pool}"));
            Access::from_code(*reach.access.get(pool).ok_or_else(missing)?)
        };
        let facts = PairFacts {
            source: CHANNEL.into(),
            coarse: coarse.map(access).transpose()?,
            fine: fine.map(access).transpose()?,
            extended: extended.map(access).transpose()?,
            hops: reach.links.iter().map(hop).collect(),
        };
        facts.check_hop_count(reach.hops as usize)?;
        Ok(vec![facts])
    }

    fn notes(&mut self) -> Vec<String> {
        self.notes.clone()
    }
}
