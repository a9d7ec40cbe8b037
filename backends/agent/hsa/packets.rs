//! Reports the packets of one queue, and sees to it that each kernel has a signal.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::{HashMap, HashSet};

use super::abi::*;
use super::blits::Blit;
use super::borrowed::{BorrowedSignals, CommandKey};
use super::caller::Caller;
use super::channel::Channel;
use super::code::Code;
use super::gpus::{Gpu, Gpus};
use super::messages::{HsaDispatch, HsaQueue, HsaQueueEnd, HsaTransfer, timing};
use super::signal_pool::SignalPool;
use crate::os::lock;
use crate::process::Process;
use crate::sampler::Sampler;

/// What all the queues of one runtime use.
pub struct Context {
    pub process: &'static Process,
    pub gpus: Gpus,
    pub code: Code,
    pub borrowed: BorrowedSignals,
    pub reported_losses: Mutex<HashSet<String>>,
}

impl Context {
    /// Makes the profile incomplete. A cause that comes again is not sent again.
    #[cold]
    pub fn report_loss(&self, cause: &str) {
        let mut reported = lock(&self.reported_losses);
        if !reported.contains(cause) {
            reported.insert(cause.into());
            self.process.report_loss(cause);
        }
    }
}

#[derive(Clone, Copy)]
struct KnownKernel {
    /// Zero if the agent has not seen it loaded.
    id: u64,
    blit: Option<Blit>,
}

/// It serves one queue after another, so that a program which makes many does not take a stream and
/// signals for each.
pub struct PacketTracer {
    queue: HsaQueue,
    last_command: u64,
    channel: Channel,
    signals: SignalPool,
    sampler: Sampler,
    /// Those that the channel has been told of, as they were in this generation of the code.
    kernels: HashMap<u64, KnownKernel>,
    generation: u64,
}

impl PacketTracer {
    pub fn new(context: &Context) -> Self {
        Self {
            queue: HsaQueue::default(),
            last_command: 0,
            channel: Channel::new(context.process, &context.gpus),
            signals: SignalPool::default(),
            sampler: Sampler::default(),
            kernels: HashMap::default(),
            generation: 0,
        }
    }

    pub fn begin_queue(&mut self, process: &Process, gpu: &Gpu) {
        self.queue = HsaQueue { id: process.new_id(), device: gpu.facts.ordinal };
        self.signals.region = gpu.kernarg_region;
        self.last_command = 0;
        self.sampler = Sampler::new(process.key.wrapping_mul(2 * self.queue.id + 1));
        self.channel.stream.send(&self.queue);
    }

    pub fn end_queue(&mut self) {
        self.harvest(usize::MAX);
        self.signals.abandon();
        self.channel.stream.send(&HsaQueueEnd { id: self.queue.id });
        self.flush();
    }

    /// Reports up to `most` finished commands. Returns whether there may be more.
    pub fn harvest(&mut self, most: usize) -> bool {
        self.signals.harvest(self.queue.id, most, &mut self.channel.stream)
    }

    pub fn flush(&mut self) {
        self.channel.stream.flush();
    }

    /// # Safety
    /// The program has finished writing `packet`, and the GPU has not seen it yet.
    #[inline(always)]
    pub unsafe fn trace(&mut self, context: &Context, packet: &Packet, caller: Caller) {
        if packet.header.load(Relaxed) as u8 != DISPATCH_PACKET || !context.process.is_recording() {
            // SAFETY: the caller vouches for the packet.
            return unsafe { pass_on(context, packet) };
        }
        let kernel = self.kernel_at(context, packet.kernel_object);
        self.last_command += 1;
        let (queue, id) = (self.queue.id, self.last_command);
        let mut timing = self.choose_timing(context, kernel);
        let own_signal = packet.completion_signal.load(Relaxed);
        if own_signal != 0 {
            let command = Some(CommandKey { queue, id }).filter(|_| timing != timing::NOT_SAMPLED);
            // SAFETY: the GPU is about to write to it.
            unsafe { context.borrowed.reuse(own_signal, command) };
        } else if timing != timing::NOT_SAMPLED {
            if let Some(signal) = self.signals.lend(id) {
                packet.completion_signal.store(signal, Relaxed);
            } else {
                context
                    .report_loss("some HSA kernels have no times: no memory was left for signals");
                timing = timing::UNTIMED;
            }
        }

        if let Some(blit) = kernel.blit {
            // SAFETY: the caller vouches for the packet.
            let transfer = unsafe { blit.transfer(packet, self.queue.device, &context.gpus) };
            return self
                .channel
                .send_transfer(HsaTransfer { queue, id, timing, ..transfer }, caller);
        }
        self.channel.define_caller(caller);
        self.channel.stream.send(&HsaDispatch {
            queue,
            id,
            kernel: kernel.id,
            grid: packet.grid.map(u64::from),
            workgroup: packet.workgroup.map(u64::from),
            lds_bytes: packet.lds_bytes.into(),
            scratch_bytes: packet.scratch_bytes.into(),
            timing,
            thread: caller.thread.into(),
            function: caller.function.into(),
            call: caller.call,
            host_ns: caller.host_ns,
            stack: caller.stack,
        });
    }

    #[inline(always)]
    fn choose_timing(&mut self, context: &Context, kernel: KnownKernel) -> u64 {
        let one_in = context.process.link.control.sample.load(Relaxed);
        if one_in <= 1 {
            return timing::TIMED;
        }
        // A kernel's first launch on a queue is always timed, so that a rare kernel has a time too.
        if kernel.blit.is_some() || self.sampler.is_first_launch(kernel.id) {
            return timing::TIMED;
        }
        if self.sampler.is_sampled(one_in) { timing::SAMPLED } else { timing::NOT_SAMPLED }
    }

    #[inline(always)]
    fn kernel_at(&mut self, context: &Context, address: u64) -> KnownKernel {
        if self.generation == context.code.generation()
            && let Some(&known) = self.kernels.get(&address)
        {
            return known;
        }
        self.define_kernel(context, address)
    }

    #[cold]
    fn define_kernel(&mut self, context: &Context, address: u64) -> KnownKernel {
        let generation = context.code.generation();
        if std::mem::replace(&mut self.generation, generation) != generation {
            self.kernels.clear();
        }
        let Some(kernel) = context.code.kernel_at(address) else {
            return KnownKernel { id: 0, blit: None };
        };
        let known = KnownKernel { id: kernel.id, blit: Blit::of(&kernel) };
        if known.blit.is_none() {
            self.channel.stream.send(&kernel);
        }
        self.kernels.insert(address, known);
        known
    }
}

/// A packet that is not recorded can still overwrite the ticks of one that is.
#[inline(never)]
unsafe fn pass_on(context: &Context, packet: &Packet) {
    let kind = packet.header.load(Relaxed) as u8;
    let is_value_barrier = kind == VENDOR_PACKET && packet.setup as u8 == BARRIER_VALUE_FORMAT;
    if !matches!(kind, DISPATCH_PACKET | BARRIER_AND_PACKET | BARRIER_OR_PACKET)
        && !is_value_barrier
    {
        return report_unknown(context, kind, packet);
    }
    let signal = packet.completion_signal.load(Relaxed);
    if signal != 0 {
        // SAFETY: the GPU is about to write to it.
        unsafe { context.borrowed.reuse(signal, None) };
    }
}

#[cold]
fn report_unknown(context: &Context, kind: u8, packet: &Packet) {
    let mut what = format!("packets of type {kind}");
    if kind == VENDOR_PACKET {
        what = format!("vendor packets of format {}", packet.setup as u8);
    }
    if context.process.is_recording() {
        context.report_loss(&format!("an HSA queue had {what}, whose work is not traced"));
    }
}
