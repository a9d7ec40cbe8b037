//! NVML's answers as facts for the selector. CPUs come first, then GPUs in NVML's order.

use super::api::{Api, CHANNEL, Links};
use super::numa::{self, Node};
use crate::topology::{Access, Device, DeviceKind, Hop, LinkKind, PairFacts};
use crate::{Error, Result, TopologyFacts};

pub(super) struct Facts {
    api: Api,
    nodes: Vec<Node>,
    /// Empty for a hidden GPU.
    links: Vec<Links>,
}

#[derive(Clone, Copy)]
enum End {
    Cpu(usize),
    Gpu(usize),
}

impl Facts {
    pub fn read(api: Api) -> Result<Self> {
        let links =
            api.gpus.iter().enumerate().map(|(index, gpu)| {
                if gpu.is_ok() { api.links(index) } else { Ok(Links::default()) }
            });
        Ok(Self { links: links.collect::<Result<_>>()?, nodes: numa::nodes(&api.tape)?, api })
    }

    fn end(&self, index: usize) -> Result<End> {
        match index.checked_sub(self.nodes.len()) {
            None => Ok(End::Cpu(index)),
            Some(gpu) if gpu < self.links.len() => Ok(End::Gpu(gpu)),
            Some(_) => Err(Error::out_of_range(format!("there is no device {index}"))),
        }
    }

    fn home_of(&self, gpu: usize) -> Option<usize> {
        let near = self.links[gpu]
            .first_near_cpu
            .and_then(|cpu| self.nodes.iter().position(|node| node.has_cpu(cpu)));
        near.or((self.nodes.len() == 1).then_some(0))
    }

    fn between(&self, from: usize, to: usize) -> Option<Hop> {
        (from != to)
            .then(|| Hop::new(LinkKind::Socket, self.nodes[from].distance_to(&self.nodes[to])))
    }

    /// NVML does not say whether atomics cross PCIe to the host, so none are promised.
    fn pcie(&self, gpu: usize) -> Hop {
        const MB_S_A_LANE: [u32; 6] = [250, 500, 985, 1969, 3938, 7563];
        let Links { pcie_generation, pcie_lanes, .. } = self.links[gpu];
        let lane = pcie_generation
            .and_then(|generation| MB_S_A_LANE.get(generation.checked_sub(1)? as usize));
        let max_bandwidth_mb_s =
            lane.zip(pcie_lanes).and_then(|(lane, lanes)| lane.checked_mul(lanes));
        Hop {
            coherent: false,
            atomics_32: false,
            atomics_64: false,
            max_bandwidth_mb_s,
            ..Hop::new(LinkKind::Pcie, 0)
        }
    }

    fn to_host(&self, gpu: usize, node: usize) -> Option<Vec<Hop>> {
        Some([self.pcie(gpu)].into_iter().chain(self.between(self.home_of(gpu)?, node)).collect())
    }

    /// Links that end at `to` go straight there. With none, those that end at no GPU go to a switch.
    fn nvlink(&self, from: usize, to: usize) -> Hop {
        let address =
            |gpu: usize| self.api.gpus[gpu].as_ref().ok().and_then(|gpu| gpu.pci_address.as_ref());
        let count = |gpu: usize, counts: &dyn Fn(Option<&String>) -> bool| {
            self.links[gpu].nvlinks.iter().filter(|end| counts(end.as_ref())).count()
        };
        let to_switches = |gpu| {
            count(gpu, &|end| {
                end.is_none() || (0..self.links.len()).all(|other| address(other) != end)
            })
        };
        let links = match count(from, &|end| end.is_some() && end == address(to)) {
            0 => to_switches(from).min(to_switches(to)),
            direct => direct,
        };
        let max_bandwidth_mb_s = self.links[from]
            .nvlink_mb_s
            .and_then(|speed| speed.checked_mul(links as u32))
            .filter(|&total| total > 0);
        Hop {
            relayed: links == 0,
            coherent: false,
            max_bandwidth_mb_s,
            ..Hop::new(LinkKind::NvLink, 0)
        }
    }

    fn to_peer(&self, from: usize, to: usize) -> Result<Option<(Access, Vec<Hop>)>> {
        let peer = self.api.peer(from, to)?;
        let mut hops = match peer.over_nvlink == Some(true) {
            true => vec![self.nvlink(from, to)],
            false => vec![self.pcie(from), self.pcie(to)],
        };
        // Where both homes are known, the core adds the crossing itself.
        if hops.len() > 1
            && peer.crosses_nodes == Some(true)
            && self.home_of(from).zip(self.home_of(to)).is_none_or(|(a, b)| a == b)
        {
            hops.push(Hop::new(LinkKind::Socket, 0));
        }
        let has_atomics = peer.has_atomics == Some(true);
        hops.iter_mut()
            .for_each(|hop| (hop.atomics_32, hop.atomics_64) = (has_atomics, has_atomics));
        Ok(peer
            .can_read
            .map(|can_read| (if can_read { Access::Grant } else { Access::Never }, hops)))
    }
}

impl TopologyFacts for Facts {
    fn devices(&mut self) -> Result<Vec<Device>> {
        let listed = Device { sources: vec![CHANNEL.into()], ..Device::default() };
        let cpus = self.nodes.iter().map(|node| Device {
            kind: DeviceKind::Cpu,
            name: "CPU".into(),
            node: Some(node.number),
            compute_units: node.cpu_count(),
            ..listed.clone()
        });
        let gpus = (0..).zip(&self.api.gpus).map(|(index, gpu)| {
            let facts = gpu.clone().unwrap_or_default();
            let (name, pci_address, memory_bytes) =
                (facts.name, facts.pci_address, facts.memory_bytes);
            let hidden = gpu.as_ref().err().map(Error::to_string);
            Device {
                name,
                pci_address,
                memory_bytes,
                hidden,
                driver_uid: Some(index),
                card: Some(index),
                ..listed.clone()
            }
        });
        Ok(cpus.chain(gpus).collect())
    }

    fn pair(&mut self, from: usize, to: usize) -> Result<Vec<PairFacts>> {
        let (from, to) = (self.end(from)?, self.end(to)?);
        let route = match (from, to) {
            (End::Cpu(from), End::Cpu(to)) => {
                Some((Access::Default, self.between(from, to).into_iter().collect()))
            }
            (End::Gpu(from), End::Gpu(to)) if from == to => Some((Access::Default, Vec::new())),
            (End::Gpu(from), End::Gpu(to)) => self.to_peer(from, to)?,
            // Host memory has to be pinned first, and CUDA gives the host no pointer into a GPU's.
            (End::Gpu(gpu), End::Cpu(node)) => {
                self.to_host(gpu, node).map(|hops| (Access::Grant, hops))
            }
            (End::Cpu(node), End::Gpu(gpu)) => {
                self.to_host(gpu, node).map(|hops| (Access::Never, hops))
            }
        };
        let facts = |(access, hops)| {
            let facts = PairFacts::new(CHANNEL, access, hops);
            // A GPU has one kind of memory.
            PairFacts { fine: facts.fine.filter(|_| matches!(to, End::Cpu(_))), ..facts }
        };
        Ok(route.map(facts).into_iter().collect())
    }

    fn notes(&mut self) -> Vec<String> {
        let homeless = (0..self.links.len())
            .filter(|&gpu| self.api.gpus[gpu].is_ok() && self.home_of(gpu).is_none());
        homeless
            .map(|gpu| {
                format!(
                    "NVML gives no CPU affinity for its GPU {gpu}, so its links to CPUs are unknown"
                )
            })
            .collect()
    }
}
