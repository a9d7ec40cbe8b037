//! The records on their way to the sink, and the definitions that they need.
//!
//! Things are defined as the sorted events first use them, so the order of the file leaves no mark.

use foldhash::HashMap;

use super::gathered::{Device, Facts, StreamKey};
use super::limits;
use super::texts::{TextId, Texts};
use crate::profile::*;
use crate::{Result, text};

const BATCH_RECORDS: usize = 1 << 13;

/// Brings a trace's times into the range of host times, where zero means unknown and Unix times
/// are too large.
#[derive(Clone, Copy)]
pub struct TimeShift {
    /// This time becomes 1.
    origin_ns: u64,
}

impl TimeShift {
    pub fn for_times(first_ns: u64, last_ns: u64) -> Self {
        let fits = first_ns > 0 && last_ns < 1 << 58;
        Self { origin_ns: if fits { 1 } else { first_ns } }
    }

    #[inline]
    pub fn apply(self, ns: u64) -> u64 {
        (ns - self.origin_ns).saturating_add(1)
    }
}

pub struct Output<'a> {
    sink: &'a mut dyn ProfileSink,
    pub batch: Batch,
    pub facts: Facts,
    pub texts: Texts,
    pub shift: TimeShift,
    labels: HashMap<TextId, LabelId>,
    processes: HashMap<u32, ProcessId>,
    devices: HashMap<u64, DeviceId>,
    kernels: HashMap<u32, KernelId>,
    /// For each of the trace's streams.
    queues: Vec<QueueId>,
    spans: u64,
}

impl<'a> Output<'a> {
    pub fn new(
        sink: &'a mut dyn ProfileSink,
        facts: Facts,
        texts: Texts,
        shift: TimeShift,
    ) -> Self {
        Self {
            sink,
            facts,
            texts,
            shift,
            batch: Batch::default(),
            labels: HashMap::default(),
            processes: HashMap::default(),
            devices: HashMap::default(),
            kernels: HashMap::default(),
            queues: Vec::new(),
            spans: 0,
        }
    }

    #[inline]
    pub fn send_if_full(&mut self) -> Result<()> {
        if self.batch.len() >= BATCH_RECORDS { self.send() } else { Ok(()) }
    }

    pub fn send(&mut self) -> Result<()> {
        // Readers work through one queue's commands at a time.
        self.batch.commands.sort_by_key(|command| command.queue);
        self.batch.drain(|chunk| self.sink.write(chunk))
    }

    /// Ids rise as spans begin, so of two spans with the same times the outer has the lower id.
    pub fn next_span_id(&mut self) -> SpanId {
        self.spans += 1;
        SpanId(self.spans)
    }

    #[inline]
    pub fn label(&mut self, text: TextId) -> LabelId {
        if text.is_empty() {
            return LabelId(0);
        }
        let id = LabelId(self.labels.len() as u32 + 1);
        *self.labels.entry(text).or_insert_with(|| {
            let text = self.texts.get(text).to_string();
            self.batch.definitions.push(Definition::Label(LabelInfo { id, text }));
            id
        })
    }

    pub fn label_of(&mut self, text: &str) -> Result<LabelId> {
        let text = self.texts.intern(text)?;
        Ok(self.label(text))
    }

    /// A `pid` of zero is the run's own process.
    pub fn process(&mut self, run: u32, pid: u32) -> ProcessId {
        let pid = if pid == 0 { self.facts.run_pids.get(&run).copied().unwrap_or(0) } else { pid };
        let id = ProcessId(self.processes.len() as u32 + 1);
        *self.processes.entry(pid).or_insert_with(|| {
            let name = self.facts.process_names.remove(&pid).unwrap_or_default();
            let process = Process { id, pid, name, ..Process::default() };
            self.batch.definitions.push(Definition::Process(process));
            id
        })
    }

    /// Its clock has the same id.
    pub fn device(&mut self, number: u64) -> Result<DeviceId> {
        if let Some(&id) = self.devices.get(&number) {
            return Ok(id);
        }
        let id = DeviceId(self.devices.len() as u32 + 1);
        self.devices.insert(number, id);
        limits::check(self.devices.len(), limits::MAX_DEVICES, "devices")?;
        let unknown =
            || Device { name: format!("GPU {number}"), index: number as u32, ..Device::default() };
        let Device { name, architecture, index, pci_address, .. } =
            self.facts.devices.get(&number).cloned().unwrap_or_else(unknown);
        let api = self.facts.api.into();
        let device =
            DeviceInfo { id, name, api, architecture, index, pci_address, ..DeviceInfo::default() };
        let clock = Clock {
            id: ClockId(id.0),
            device: id,
            frequency_hz: Some(1e9),
            is_host_clock: true,
            has_unknown_error: true,
            method: format!("{}'s times, which come with no bound", self.facts.tool),
            ..Clock::default()
        };
        self.batch.definitions.extend([Definition::Device(device), Definition::Clock(clock)]);
        Ok(id)
    }

    pub fn define_streams(&mut self) -> Result<()> {
        let mut streams: Vec<(StreamKey, usize)> =
            self.facts.streams.keys.iter().copied().zip(0..).collect();
        streams.sort_unstable();
        self.queues = vec![QueueId(0); streams.len()];
        for ((key, stream), id) in streams.into_iter().zip(1..) {
            let device = self.device(key.device)?;
            let queue = QueueInfo {
                id: QueueId(id),
                process: self.process(key.run, 0),
                device,
                clock: ClockId(device.0),
                name: key.number.map_or(key.noun.into(), |number| format!("{} {number}", key.noun)),
                out_of_order: false,
                stretch_ns: 0,
            };
            self.queues[stream] = queue.id;
            self.batch.definitions.push(Definition::Queue(queue));
        }
        Ok(())
    }

    pub fn queue(&self, stream: u32) -> QueueId {
        self.queues[stream as usize]
    }

    /// The kernel with this number, as it runs on `stream`.
    pub fn kernel(&mut self, number: u32, stream: u32) -> Result<KernelId> {
        if number == 0 {
            return Ok(KernelId(0));
        }
        if let Some(&id) = self.kernels.get(&number) {
            return Ok(id);
        }
        let id = KernelId(self.kernels.len() as u32 + 1);
        self.kernels.insert(number, id);
        let kernel = std::mem::take(&mut self.facts.kernels[number as usize - 1]);
        let device = self.facts.devices.get(&self.facts.streams.keys[stream as usize].device);
        // AMD's tools name a kernel by the symbol of its descriptor.
        let name = match kernel.name.trim_end_matches(" [clone .kd]").trim_end_matches(".kd") {
            "" => "unnamed kernel".into(),
            symbol => text::demangle(symbol).into_owned(),
        };
        self.texts.budget.spend(name.len())?;
        let simd_width = device.and_then(|device| device.simd_width);
        self.batch.definitions.push(Definition::Kernel(KernelInfo {
            id,
            name,
            simd_width,
            ..kernel
        }));
        Ok(id)
    }
}
