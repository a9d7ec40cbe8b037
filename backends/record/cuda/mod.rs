//! Turns one process's CUPTI records into ours.
//!
//! The records of a command, of the call that launched it and of the wait that saw it finished come
//! in no order. So each command is held for a round, which lasts from one flush of CUPTI to the next.

mod calls;
mod devices;
mod names;
#[allow(dead_code, reason = "the agent uses the other half")]
#[path = "../../agent/cuda/protocol/mod.rs"]
mod protocol;
mod records;
mod waits;

use super::api::{Injection, TracedApi};
use super::footprints::Footprint;
use super::output::Output;
use crate::backends::privacy::Scrubber;
use super::protocol::wire;
use crate::clock::DriftLimit;
use crate::profile::*;
use calls::{Call, Calls};
use devices::Devices;
use names::Names;
use protocol::layout::{self, KIND};
use protocol::messages::Message;
use protocol::roles::Role;
use records::{Activity, Record};
use waits::Waits;

/// A command waits this many rounds at most for the record of the call that launched it.
const MOST_ROUNDS_OF_WAITING: u64 = 600;
const MOST_WAITING_FOR_CALLS: usize = 1 << 16;
/// The correlation id of a command that the device launched, such as one in a graph's loop.
const NO_CALL: u64 = 0;

#[derive(Default)]
pub(super) struct Cuda {
    /// CUPTI's version, once it has started.
    version: Option<u64>,
    has_had_last_flush: bool,
    round: u64,
    /// When the latest buffer came back.
    buffer_ns: u64,
    calls: Calls,
    names: Names,
    devices: Devices,
    held: Vec<Held>,
    waits: Waits,
}

struct Held {
    /// The round in which it came.
    round: u64,
    record: Record,
}

impl TracedApi for Cuda {
    const NAME: &str = "CUDA";
    const INJECTION: &[Injection] = &[Injection::Single { name: "CUDA_INJECTION64_PATH" }];
    /// Only a context maps this device.
    const FOOTPRINTS: &[Footprint] =
        &[Footprint { with: &["libcuda.so*", "nvidia-uvm"], without: &["libnvidia-opencl.so*"] }];

    type Message = Message;

    #[inline]
    fn translate(&mut self, message: Message, output: &mut Output<'_>) {
        match message {
            Message::CuRecord(record) => {
                if !self.add_record(&record.bytes.0, output) {
                    output.report_dropped(1, "they are CUPTI records that this build cannot read");
                }
            }
            Message::CuStarted(started) => self.version = Some(started.version),
            Message::CuText(text) => self.names.add_text(text.address, text.text),
            Message::CuCallName(call) => self.calls.add_name(call, &mut self.waits),
            Message::CuDevice(device) => self.devices.describe(device),
            Message::CuBuffer(buffer) => {
                self.buffer_ns = buffer.host_ns;
                output.saw_process_at(buffer.host_ns);
                if buffer.dropped > 0 {
                    output.report_dropped(buffer.dropped, "CUPTI had no room for them");
                }
            }
            Message::CuFlushed(flushed) if flushed.is_last != 0 => {
                self.has_had_last_flush = true;
                self.release_all(output);
            }
            Message::CuFlushed(_) => self.end_round(output),
        }
    }

    fn finish(mut self, output: &mut Output<'_>) {
        self.release_all(output);
        if self.version.is_some() && !self.has_had_last_flush {
            let pid = output.process.pid;
            output.report_loss(format!(
                "CUPTI had no last flush in process {pid}, so its last CUDA commands may be missing"
            ));
        }
    }

    #[inline]
    fn scrub(message: &mut Message, scrubber: &Scrubber) {
        match message {
            // Some compilers put the path of the source into a kernel's name.
            Message::CuText(name) => scrubber.scrub_paths(&mut name.text),
            Message::CuRecord(_)
            | Message::CuStarted(_)
            | Message::CuCallName(_)
            | Message::CuDevice(_)
            | Message::CuBuffer(_)
            | Message::CuFlushed(_) => {}
        }
    }
}

impl Cuda {
    /// Returns false if the record is not understood.
    #[inline]
    fn add_record(&mut self, bytes: &[u8], output: &mut Output<'_>) -> bool {
        let kind = KIND.of(bytes);
        let is_whole = layout::length_of(kind).is_some_and(|length| bytes.len() >= length);
        if !is_whole || !self.version.is_some_and(layout::is_accepted) {
            return false;
        }
        if kind == layout::FUNCTION {
            self.names.add_function(bytes);
            return true;
        }
        if kind == layout::CONTEXT {
            self.waits.add_context(layout::context::ID.of(bytes));
            return true;
        }
        if kind == layout::DRIVER || kind == layout::RUNTIME {
            self.calls.add(bytes, self.round, &mut self.waits, output);
            return true;
        }
        let Some(record) = records::read(bytes, self.buffer_ns, &self.names) else {
            return false;
        };
        if let Record::Command(activity) = &record {
            self.waits.add_work(activity.context, activity.stream);
        }
        self.held.push(Held { round: self.round, record });
        true
    }

    /// Writes out what has been held long enough. A command that lacks its call holds up no other,
    /// whose own call and wait would be forgotten meanwhile.
    fn end_round(&mut self, output: &mut Output<'_>) {
        self.waits.settle();
        let mut waiting_for_calls = 0;
        let mut held = std::mem::take(&mut self.held);
        held.retain(|Held { round, record }| {
            let age = self.round - round;
            if age == 0 {
                return true;
            }
            if age < MOST_ROUNDS_OF_WAITING
                && waiting_for_calls < MOST_WAITING_FOR_CALLS
                && self.lacks_call(record)
            {
                waiting_for_calls += 1;
                return true;
            }
            self.write(record, output);
            false
        });
        self.held = held;
        self.calls.forget_old();
        self.waits.forget_old(self.round);
        self.round += 1;
    }

    fn release_all(&mut self, output: &mut Output<'_>) {
        self.waits.settle();
        for held in std::mem::take(&mut self.held) {
            self.write(&held.record, output);
        }
    }

    #[inline]
    fn lacks_call(&self, record: &Record) -> bool {
        let Record::Command(activity) = record else { return false };
        activity.correlation != NO_CALL && self.calls.get(activity.correlation).is_none()
    }

    #[inline]
    fn write(&mut self, record: &Record, output: &mut Output<'_>) {
        match *record {
            Record::Command(ref activity) => self.write_command(activity, output),
            Record::Memory { ordinal, mut event } => {
                event.process = output.process.id;
                if let Some(ordinal) = ordinal {
                    event.device = self.devices.define(ordinal, output).id;
                }
                output.batch.memory.push(event);
            }
        }
    }

    #[inline]
    fn write_command(&mut self, activity: &Activity, output: &mut Output<'_>) {
        let call = self.calls.get(activity.correlation).unwrap_or_default();
        let (queue, id) = self.devices.next_command(activity, output);
        let mut work = activity.work;
        if let Some(variant) = activity.variant {
            work.kernel = self.names.kernel(variant, output);
        }
        let shares_call = activity.graph != 0 || call.role == Some(Role::Batch);
        let has_finished = activity.end != 0;
        output.batch.commands.push(Command {
            id,
            queue,
            thread: call.thread,
            launch: if shares_call { activity.correlation } else { 0 },
            work,
            outcome: if has_finished { Outcome::Finished } else { Outcome::Unfinished },
            ticks: Ticks { started: activity.start, ended: activity.end, ..Ticks::default() },
            host: HostTimestamps {
                enqueue_begin_ns: call.begin_ns,
                enqueue_end_ns: call.end_ns,
                seen_done_ns: if has_finished { self.seen_done_ns(activity, &call) } else { 0 },
            },
            ..Command::default()
        });
    }

    /// The earliest time at which the host is known to have seen a command finished.
    #[inline]
    fn seen_done_ns(&self, activity: &Activity, call: &Call) -> u64 {
        if call.end_ns == 0 {
            return activity.delivered_ns;
        }
        let waited_ns = self.waits.seen_done_ns(call.end_ns, activity.end);
        let mut seen_ns = activity.delivered_ns.min(waited_ns.unwrap_or(u64::MAX));
        let returns_with_data = call.role == Some(Role::BlockingCopy)
            && activity.work.kind == CommandKind::CopyDeviceToHost;
        if returns_with_data && call.end_ns.saturating_add(DriftLimit::SMALLEST_JUMP_NS) >= activity.end {
            seen_ns = seen_ns.min(call.end_ns);
        }
        seen_ns
    }
}
