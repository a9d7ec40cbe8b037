//! OpenCL's devices and sub-devices. It has no query about links.

use opencl_sys::CL_DEVICE_TYPE_CPU;

use super::api::{Api, CHANNEL, DeviceInfo};
use crate::topology::{Device, DeviceKind, PairFacts};
use crate::{Result, TopologyFacts};

pub(super) struct Facts {
    devices: Vec<Device>,
}

impl Facts {
    pub fn read(api: &Api) -> Result<Self> {
        let mut devices = Vec::new();
        for (index, root) in api.devices()?.into_iter().enumerate() {
            let root = device(root, index as u32);
            let parts = (0..).zip(api.sub_devices(index)?).map(|(partition, part)| Device {
                partition: Some(partition),
                driver_uid: None,
                pci_address: root.pci_address.clone(),
                ..device(part, index as u32)
            });
            let parts: Vec<_> = parts.collect();
            devices.push(root);
            devices.extend(parts);
        }
        Ok(Self { devices })
    }
}

fn device(info: DeviceInfo, index: u32) -> Device {
    let is_cpu = info.device_type & CL_DEVICE_TYPE_CPU != 0;
    Device {
        kind: if is_cpu { DeviceKind::Cpu } else { DeviceKind::Gpu },
        name: info.name,
        driver_uid: Some(index),
        pci_address: info.pci.map(|[domain, bus, slot, function]| {
            Device::format_pci_address(domain, bus, slot, function)
        }),
        card: Some(index),
        integrated: info.host_unified_memory.filter(|_| !is_cpu),
        compute_units: info.compute_units,
        memory_bytes: info.global_memory_bytes,
        sources: vec![CHANNEL.into()],
        ..Device::default()
    }
}

impl TopologyFacts for Facts {
    fn devices(&mut self) -> Result<Vec<Device>> {
        Ok(self.devices.clone())
    }

    fn pair(&mut self, _: usize, _: usize) -> Result<Vec<PairFacts>> {
        Ok(Vec::new())
    }

    fn notes(&mut self) -> Vec<String> {
        vec!["links are unknown: OpenCL has no query about them".into()]
    }
}
