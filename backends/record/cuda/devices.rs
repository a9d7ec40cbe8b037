//! The devices and the streams of one process.

use foldhash::HashMap;

use super::protocol::messages::CuDevice;
use crate::backends::record::output::Output;
use crate::profile::{Clock, ClockId, DeviceId, DeviceInfo, QueueId, QueueInfo};

const METHOD: &str =
    "CUPTI's times, between each launch call and the wait or flush that saw it finished";

#[derive(Clone, Copy)]
pub(super) struct DefinedDevice {
    pub id: DeviceId,
    clock: ClockId,
}

/// A context, and a stream in it.
pub(super) type StreamKey = (u64, u64);

#[derive(Default)]
struct Stream {
    queue: QueueId,
    last_command: u64,
}

#[derive(Default)]
pub(super) struct Devices {
    /// By ordinal. A device is defined in the profile only once it is used.
    described: HashMap<u64, CuDevice>,
    defined: HashMap<u64, DefinedDevice>,
    streams: HashMap<StreamKey, Stream>,
    /// What other tools call the streams that are not defined yet, where that is not their key.
    numbers: HashMap<StreamKey, u64>,
    /// See [`QueueInfo::stretch_ns`].
    pub stretch_ns: u64,
}

impl Devices {
    pub fn describe(&mut self, device: CuDevice) {
        self.described.insert(device.ordinal, device);
    }

    pub fn number_stream(&mut self, key: StreamKey, number: u64) {
        if !self.streams.contains_key(&key) {
            self.numbers.insert(key, number);
        }
    }

    pub fn end_stream(&mut self, key: StreamKey, output: &mut Output<'_>) {
        self.numbers.remove(&key);
        if let Some(stream) = self.streams.remove(&key) {
            output.end_queue(stream.queue);
        }
    }

    /// The queue of a command, and the command's id on it.
    #[inline]
    pub fn next_command(
        &mut self,
        key: StreamKey,
        ordinal: u64,
        output: &mut Output<'_>,
    ) -> (QueueId, u64) {
        self.define_stream(key, ordinal, output);
        let stream = self.streams.entry(key).or_default();
        stream.last_command += 1;
        (stream.queue, stream.last_command)
    }

    /// The queue of a stream that is defined, and the id of its latest command.
    pub fn last_command(&self, key: StreamKey) -> Option<(QueueId, u64)> {
        self.streams.get(&key).map(|stream| (stream.queue, stream.last_command))
    }

    #[inline]
    pub fn define_stream(&mut self, key: StreamKey, ordinal: u64, output: &mut Output<'_>) {
        if self.streams.contains_key(&key) {
            return;
        }
        let device = self.define(ordinal, output);
        // CUPTI's ids have 32 bits.
        let number = self.numbers.remove(&key).unwrap_or(key.1) as u32;
        let queue = output.define_queue(QueueInfo {
            device: device.id,
            clock: device.clock,
            name: format!("stream {number}"),
            stretch_ns: self.stretch_ns,
            ..QueueInfo::default()
        });
        self.streams.insert(key, Stream { queue, last_command: 0 });
    }

    /// The name and the PCI address of a device.
    pub fn name_of(&self, ordinal: u64) -> Option<(String, String)> {
        self.described.get(&ordinal).map(|it| (it.name.clone(), it.pci_address.to_lowercase()))
    }

    pub fn define(&mut self, ordinal: u64, output: &mut Output<'_>) -> DefinedDevice {
        if let Some(&defined) = self.defined.get(&ordinal) {
            return defined;
        }
        let unknown = || CuDevice { name: format!("CUDA device {ordinal}"), ..CuDevice::default() };
        let facts = self.described.get(&ordinal).cloned().unwrap_or_else(unknown);
        let identity = format!("cuda {} {} {}", facts.name, facts.pci_address, facts.instance);
        let mut device = DeviceInfo {
            name: facts.name,
            api: "cuda".into(),
            architecture: (facts.major > 0).then(|| format!("sm_{}{}", facts.major, facts.minor)),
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
