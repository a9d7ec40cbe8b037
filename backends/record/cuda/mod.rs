//! Turns one process's CUPTI records into ours.

mod calls;
mod devices;
mod names;
mod records;

use foldhash::HashSet;

use super::ledger::Page;
use super::shared::cupti::{self, KIND, Role, Scope};
use super::shared::message::Message;
use crate::clock::DriftLimit;
use crate::profile::*;
use calls::{Call, Calls};
use devices::Devices;
use names::Names;
use records::{Activity, Record};

/// A command waits this many flushes at most for the record of the call that launched it.
const MOST_ROUNDS_OF_WAITING: u64 = 600;
const MOST_WAITING_FOR_CALLS: usize = 1 << 16;
/// The correlation id of a command that the device launched, such as one in a graph's loop.
const NO_CALL: u64 = 0;

#[derive(Default)]
pub(super) struct Cuda {
    /// `None` until CUPTI has started.
    is_readable: Option<bool>,
    has_ended: bool,
    round: u64,
    buffer_ns: u64,
    calls: Calls,
    names: Names,
    devices: Devices,
    /// Records come in no order, so each waits a round for its call, its wait and its device.
    /// Each has the round in which it came.
    waiting: Vec<(u64, Record)>,
    /// By context and stream, those that any record has named, even one that still waits.
    streams: HashSet<(u64, u64)>,
    contexts: HashSet<u64>,
}

impl Cuda {
    #[inline]
    pub fn translate(&mut self, message: Message, page: &mut Page<'_>) {
        match message {
            Message::CuRecord(record) => {
                let is_understood = self.parse(&record.bytes.0, page).is_some();
                let cause = "they are CUPTI records that this build cannot read";
                page.batch.notices.extend(
                    (!is_understood).then(|| Notice::Dropped { count: 1, cause: cause.into() }),
                );
            }
            Message::CuStarted(started) => {
                self.is_readable = Some(cupti::is_accepted(started.version))
            }
            Message::CuText(text) => self.names.explain(text.address, text.text),
            Message::CuCallName(call) => self.calls.name(call),
            Message::CuDevice(device) => self.devices.describe(device),
            Message::CuBuffer(buffer) => {
                self.buffer_ns = buffer.host_ns;
                if buffer.dropped > 0 {
                    page.batch.notices.push(Notice::Dropped {
                        count: buffer.dropped,
                        cause: "CUPTI had no room for them".into(),
                    });
                }
            }
            Message::CuFlushed(flushed) => {
                self.has_ended = flushed.is_last != 0;
                self.release(self.has_ended, page);
            }
            _ => {}
        }
    }

    /// When the process was last known to be running.
    pub fn latest_ns(&self) -> u64 {
        self.buffer_ns
    }

    pub fn finish(mut self, pid: u32, page: &mut Page<'_>) {
        self.release(true, page);
        if self.is_readable.is_some() && !self.has_ended {
            let cause = format!(
                "CUPTI had no last flush in process {pid}, so its last CUDA commands may be missing"
            );
            page.batch.notices.push(Notice::Incomplete { cause });
        }
    }

    /// `None` if the record is not understood.
    #[inline]
    fn parse(&mut self, record: &[u8], page: &mut Page<'_>) -> Option<()> {
        let kind = KIND.of(record);
        (self.is_readable? && record.len() >= cupti::length_of(kind)?).then_some(())?;
        match kind {
            cupti::FUNCTION => self.names.add_function(record),
            cupti::DRIVER | cupti::RUNTIME => self.calls.add(record, self.round, page),
            _ => {
                let record = records::read(record, self.buffer_ns, page.process, &mut self.names)?;
                if let Record::Command(activity) = &record
                    && self.streams.insert((activity.context, activity.stream))
                {
                    self.contexts.insert(activity.context);
                }
                self.waiting.push((self.round, record));
            }
        }
        Some(())
    }

    /// Ends a round, and writes out what has waited long enough, or else all. A command that lacks
    /// its call holds up no other, whose own call and wait would be forgotten meanwhile.
    fn release(&mut self, all: bool, page: &mut Page<'_>) {
        self.calls.sort_waits();
        let (mut waiting, mut lacking_calls) = (std::mem::take(&mut self.waiting), 0);
        waiting.retain(|(round, record)| {
            let age = self.round - round;
            if age == 0 && !all {
                return true;
            }
            match *record {
                Record::Command(ref activity) => {
                    let call = self.calls.get(activity.correlation);
                    let may_come =
                        !all && activity.correlation != NO_CALL && age < MOST_ROUNDS_OF_WAITING;
                    if call.is_none() && may_come && lacking_calls < MOST_WAITING_FOR_CALLS {
                        lacking_calls += 1;
                        return true;
                    }
                    self.write_command(activity, &call.unwrap_or_default(), page);
                }
                Record::Memory { device, event } => {
                    let device = device.map_or(DeviceId(0), |device| {
                        self.devices.ids_of(device, page.ledger, page.batch).0
                    });
                    page.batch.memory.push(MemoryEvent { device, ..event });
                }
            }
            false
        });
        self.waiting = waiting;
        self.calls.forget_old(self.round);
        self.round += 1;
    }

    #[inline]
    fn write_command(&mut self, activity: &Activity, call: &Call, page: &mut Page<'_>) {
        let &Activity { mut work, start, end, .. } = activity;
        let (queue, id) = self.devices.enqueue(activity, page.process, page.ledger, page.batch);
        work.kernel = activity
            .variant
            .map_or(KernelId(0), |variant| self.names.kernel(variant, page.ledger, page.batch));
        let shares_call = activity.graph != 0 || call.role == Some(Role::Batch);
        page.batch.commands.push(Command {
            id,
            queue,
            thread: call.thread,
            launch: if shares_call { activity.correlation } else { 0 },
            work,
            outcome: if end == 0 { Outcome::Unfinished } else { Outcome::Finished },
            ticks: Ticks { started: start, ended: end, ..Ticks::default() },
            host: HostTimestamps {
                enqueue_begin_ns: call.begin_ns,
                enqueue_end_ns: call.end_ns,
                seen_done_ns: if end == 0 { 0 } else { self.seen_done_ns(activity, call) },
            },
            ..Command::default()
        });
    }

    /// The earliest time at which the host is known to have seen a command finished.
    #[inline]
    fn seen_done_ns(&self, activity: &Activity, call: &Call) -> u64 {
        // A wait can be put down to a stream, or to a context, only while there is just one at work.
        let scopes =
            [(Scope::Stream, self.streams.len() == 1), (Scope::Context, self.contexts.len() == 1)];
        let waits = scopes.into_iter().filter(|&(_, is_sole)| is_sole && call.end_ns != 0);
        let waited = waits.filter_map(|(scope, _)| self.calls.first_wait_after(call.end_ns, scope));
        let is_to_host = activity.work.kind == CommandKind::CopyDeviceToHost;
        let copied = (call.role == Some(Role::BlockingCopy) && is_to_host && call.end_ns != 0)
            .then_some(call.end_ns);
        // A wait that returned well before the end was for something idle.
        let credible = waited
            .chain(copied)
            .filter(|&ns| ns.saturating_add(DriftLimit::SMALLEST_JUMP_NS) >= activity.end);
        credible.fold(activity.delivered_ns, u64::min)
    }
}
