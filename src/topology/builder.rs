//! Machines made by hand, for tests.

use std::collections::BTreeMap;

use super::{Access, Device, DeviceKind, Hop, LinkKind, PairFacts, TopologyFacts};
use crate::Result;

const SOURCE: &str = "builder";

/// [`TopologyFacts`] made by hand. Devices that are not linked cannot reach each other.
#[derive(Clone, Debug, Default)]
pub struct TopologyBuilder {
    devices: Vec<Device>,
    pairs: BTreeMap<(usize, usize), Vec<PairFacts>>,
}

impl TopologyBuilder {
    /// A machine with no device.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a device with no link, and returns its index.
    pub fn device(&mut self, device: Device) -> usize {
        self.devices.push(Device { sources: vec![SOURCE.into()], ..device });
        self.devices.len() - 1
    }

    /// Adds a CPU in a socket of its own, at distance 32 from each other CPU.
    pub fn cpu(&mut self) -> usize {
        let cpu =
            self.device(Device { kind: DeviceKind::Cpu, name: "CPU".into(), ..Device::default() });
        for other in 0..cpu {
            if self.devices[other].kind == DeviceKind::Cpu {
                self.link_with(cpu, other, Access::Default, Hop::new(LinkKind::Socket, 32));
            }
        }
        cpu
    }

    /// Adds a GPU on PCIe under `cpu`. Its driver uid is 1000 plus its index.
    pub fn gpu(&mut self, cpu: usize) -> usize {
        let index = self.devices.len() as u32;
        let (driver_uid, card) = (Some(1000 + index), Some(index));
        let gpu = self.device(Device { name: "GPU".into(), driver_uid, card, ..Device::default() });
        self.link(cpu, gpu, Hop::new(LinkKind::Pcie, 20));
        gpu
    }

    /// Lets two devices reach each other's memory over `hop`, after a grant.
    pub fn link(&mut self, a: usize, b: usize, hop: Hop) -> &mut Self {
        self.link_with(a, b, Access::Grant, hop)
    }

    /// Like [`link`](Self::link), with another access.
    pub fn link_with(&mut self, a: usize, b: usize, access: Access, hop: Hop) -> &mut Self {
        let facts = PairFacts::new(SOURCE, access, [hop]);
        self.set(a, b, [facts.clone()]).set(b, a, [facts])
    }

    /// Sets the views of one direction. With none it is unknown.
    pub fn set(&mut self, from: usize, to: usize, views: impl Into<Vec<PairFacts>>) -> &mut Self {
        self.pairs.insert((from, to), views.into());
        self
    }

    /// A device that was added, to change.
    pub fn device_mut(&mut self, index: usize) -> Option<&mut Device> {
        self.devices.get_mut(index)
    }
}

impl TopologyFacts for TopologyBuilder {
    fn devices(&mut self) -> Result<Vec<Device>> {
        Ok(self.devices.clone())
    }

    fn pair(&mut self, from: usize, to: usize) -> Result<Vec<PairFacts>> {
        let unlinked = if from == to { Access::Default } else { Access::Never };
        let views = self.pairs.get(&(from, to)).cloned();
        Ok(views.unwrap_or_else(|| vec![PairFacts::new(SOURCE, unlinked, [])]))
    }
}
