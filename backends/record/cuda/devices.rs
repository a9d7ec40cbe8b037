//! The devices and the streams of one process.

use foldhash::HashMap;

use super::records::Activity;
use crate::backends::record::ledger::Ledger;
use crate::backends::record::shared::message::CuDevice;
use crate::profile::{Batch, Clock, ClockId, DeviceId, DeviceInfo, ProcessId, QueueId, QueueInfo};

const METHOD: &str =
    "CUPTI's times, between each launch call and the wait or flush that saw it finished";

#[derive(Default)]
pub(super) struct Devices {
    facts: HashMap<u64, CuDevice>,
    ids: HashMap<u64, (DeviceId, ClockId)>,
    /// By context and stream, each with the id of its last command.
    queues: HashMap<(u64, u64), (QueueId, u64)>,
}

impl Devices {
    pub fn describe(&mut self, device: CuDevice) {
        self.facts.insert(device.ordinal, device);
    }

    /// The queue of a command, and the command's id on it.
    #[inline]
    pub fn enqueue(
        &mut self,
        activity: &Activity,
        process: ProcessId,
        ledger: &mut Ledger,
        batch: &mut Batch,
    ) -> (QueueId, u64) {
        let key = (activity.context, activity.stream);
        if let Some((queue, last_id)) = self.queues.get_mut(&key) {
            *last_id += 1;
            return (*queue, *last_id);
        }
        let (device, clock) = self.ids_of(activity.device, ledger, batch);
        let name = format!("stream {}", activity.stream);
        let queue =
            ledger.queue(QueueInfo { process, device, clock, name, ..QueueInfo::default() }, batch);
        *self.queues.entry(key).or_insert((queue, 1))
    }

    pub fn ids_of(
        &mut self,
        ordinal: u64,
        ledger: &mut Ledger,
        batch: &mut Batch,
    ) -> (DeviceId, ClockId) {
        *self.ids.entry(ordinal).or_insert_with(|| {
            let unknown =
                || CuDevice { name: format!("CUDA device {ordinal}"), ..CuDevice::default() };
            let CuDevice { name, pci_address, instance, .. } =
                self.facts.remove(&ordinal).unwrap_or_else(unknown);
            let identity = format!("cuda {name} {pci_address} {instance}");
            let device = DeviceInfo {
                name,
                api: "cuda".into(),
                pci_address: (!pci_address.is_empty()).then(|| pci_address.to_lowercase()),
                index: ordinal as u32,
                ..DeviceInfo::default()
            };
            let device = ledger.device(identity, device, batch);
            // CUPTI has put its times on the host clock, but with no bound. The correlator gives them one.
            let clock = Clock {
                device,
                frequency_hz: Some(1e9),
                method: METHOD.into(),
                ..Clock::default()
            };
            (device, ledger.clock(clock, batch))
        })
    }
}
