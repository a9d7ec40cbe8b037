//! The devices and the streams of one process.

use foldhash::HashMap;

use super::protocol::messages::CuDevice;
use super::records::Activity;
use crate::backends::record::output::Output;
use crate::profile::{Clock, ClockId, DeviceId, DeviceInfo, QueueId, QueueInfo};

const METHOD: &str =
    "CUPTI's times, between each launch call and the wait or flush that saw it finished";

#[derive(Clone, Copy)]
pub(super) struct DefinedDevice {
    pub id: DeviceId,
    clock: ClockId,
}

struct Stream {
    queue: QueueId,
    last_command: u64,
}

#[derive(Default)]
pub(super) struct Devices {
    /// By ordinal. A device is defined in the profile only once it is used.
    described: HashMap<u64, CuDevice>,
    defined: HashMap<u64, DefinedDevice>,
    /// By context and stream.
    streams: HashMap<(u64, u64), Stream>,
}

impl Devices {
    pub fn describe(&mut self, device: CuDevice) {
        self.described.insert(device.ordinal, device);
    }

    /// The queue of a command, and the command's id on it.
    #[inline]
    pub fn next_command(&mut self, activity: &Activity, output: &mut Output<'_>) -> (QueueId, u64) {
        let key = (activity.context, activity.stream);
        if let Some(stream) = self.streams.get_mut(&key) {
            stream.last_command += 1;
            return (stream.queue, stream.last_command);
        }
        let device = self.define(activity.device, output);
        let queue = output.define_queue(QueueInfo {
            device: device.id,
            clock: device.clock,
            name: format!("stream {}", activity.stream),
            ..QueueInfo::default()
        });
        self.streams.insert(key, Stream { queue, last_command: 1 });
        (queue, 1)
    }

    pub fn define(&mut self, ordinal: u64, output: &mut Output<'_>) -> DefinedDevice {
        if let Some(&defined) = self.defined.get(&ordinal) {
            return defined;
        }
        let unknown = || CuDevice { name: format!("CUDA device {ordinal}"), ..CuDevice::default() };
        let facts = self.described.remove(&ordinal).unwrap_or_else(unknown);
        let identity = format!("cuda {} {} {}", facts.name, facts.pci_address, facts.instance);
        let mut device = DeviceInfo {
            name: facts.name,
            api: "cuda".into(),
            pci_address: Some(facts.pci_address.to_lowercase()).filter(|it| !it.is_empty()),
            index: ordinal as u32,
            ..DeviceInfo::default()
        };
        // A whole card is known by its address, under any API and in any profile.
        if device.is_mig_instance() {
            device.instance = Some(format!("{:x}", facts.instance));
        }
        let id = output.define_device(identity, device);
        // CUPTI has put its times on the host clock, but with no bound. The correlator gives them one.
        let clock = output.define_clock(Clock {
            device: id,
            frequency_hz: Some(1e9),
            method: METHOD.into(),
            ..Clock::default()
        });
        let defined = DefinedDevice { id, clock };
        self.defined.insert(ordinal, defined);
        defined
    }
}
