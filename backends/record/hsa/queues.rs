//! The profile's queues of one process.
//!
//! Each of the runtime's queues is one, and so are the copy engines of each GPU. Copies between two
//! GPUs get a queue of their own, whose name tells the peer and the edge that they cross.

use foldhash::HashMap;

use super::devices::Devices;
use super::messages::{HsaQueue, NO_QUEUE};
use crate::backends::record::output::Output;
use crate::profile::{QueueId, QueueInfo};

/// Where a command runs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Lane {
    /// The agent's id.
    pub queue: u64,
    pub device: u64,
    /// The source and the destination of a copy between two GPUs.
    pub peers: Option<(u64, u64)>,
}

#[derive(Default)]
pub(super) struct Queues {
    /// The GPU of each of the agent's queues, and its number in the process.
    known: HashMap<u64, (u64, usize)>,
    count: usize,
    /// With the id of the last command on each.
    defined: HashMap<Lane, (QueueId, u64)>,
}

impl Queues {
    /// Its GPU is defined now, so that the clock is being sampled by the time of the first command.
    pub fn add(&mut self, queue: &HsaQueue, devices: &mut Devices, output: &mut Output<'_>) {
        devices.define(queue.device, output);
        self.count += 1;
        self.known.insert(queue.id, (queue.device, self.count));
    }

    pub fn end(&mut self, queue: u64, output: &mut Output<'_>) {
        if self.known.remove(&queue).is_none() {
            return;
        }
        for (_, (id, _)) in self.defined.extract_if(|lane, _| lane.queue == queue) {
            output.end_queue(id);
        }
    }

    #[inline]
    pub fn device_of(&self, queue: u64) -> u64 {
        self.known.get(&queue).map_or(0, |&(device, _)| device)
    }

    /// The queue of a command, and the command's id on it.
    #[inline]
    pub fn next_command(
        &mut self,
        lane: Lane,
        devices: &mut Devices,
        output: &mut Output<'_>,
    ) -> (QueueId, u64) {
        if let Some((queue, last_command)) = self.defined.get_mut(&lane) {
            *last_command += 1;
            return (*queue, *last_command);
        }
        let device = devices.define(lane.device, output);
        let name = self.name(lane, devices, output);
        let queue = output.define_queue(QueueInfo {
            device: device.id,
            clock: device.clock,
            name,
            // Streams share queues, and a packet waits for earlier ones only if it asks to.
            out_of_order: true,
            ..QueueInfo::default()
        });
        self.defined.insert(lane, (queue, 1));
        (queue, 1)
    }

    fn name(&self, lane: Lane, devices: &Devices, output: &Output<'_>) -> String {
        let mut name = format!("copy engines of GPU {}", lane.device);
        if lane.queue != NO_QUEUE {
            name = format!("queue {}", self.known.get(&lane.queue).map_or(0, |&(_, it)| it));
        }
        let Some((source, destination)) = lane.peers else { return name };
        name += &format!(", GPU {source} to GPU {destination}");
        let peer = if lane.device == source { destination } else { source };
        match output.topology.and_then(|topology| devices.edge(lane.device, peer, topology)) {
            Some(edge) => format!("{name} ({edge})"),
            None => name,
        }
    }
}
