//! The columns of each type of record.

use super::columns::Table;
use crate::clock::ClockSample;
use crate::profile::*;
use crate::{Error, Result};

/// A record that is one row of `N` numbers.
pub(super) trait Row<const N: usize>: Sized {
    fn to_row(&self) -> [u64; N];

    /// `None` if a number is outside its field's range.
    fn from_row(row: [u64; N]) -> Option<Self>;
}

pub(super) fn encode<R: Row<N>, const N: usize>(
    records: &[R],
    table: &mut Table,
    output: &mut Vec<u8>,
) {
    table.encode(records.iter().map(R::to_row), output);
}

pub(super) fn decode<R: Row<N>, const N: usize>(
    input: &mut &[u8],
    table: &mut Table,
    records: &mut Vec<R>,
) -> Result<()> {
    records.clear();
    let count = table.decode::<N>(input)?;
    for row in table.rows(0..count) {
        records.push(R::from_row(row).ok_or_else(out_of_range)?);
    }
    Ok(())
}

pub(super) fn out_of_range() -> Error {
    Error::data_loss("one of its fields is out of range")
}

pub(super) fn narrow(value: u64) -> Option<u32> {
    value.try_into().ok()
}

impl Row<6> for Span {
    fn to_row(&self) -> [u64; 6] {
        [
            self.kind as u64,
            self.label.0.into(),
            self.process.0.into(),
            self.thread.into(),
            self.begin_ns,
            self.end_ns,
        ]
    }

    fn from_row([kind, label, process, thread, begin_ns, end_ns]: [u64; 6]) -> Option<Self> {
        let (label, process) = (LabelId(narrow(label)?), ProcessId(narrow(process)?));
        Some(Self {
            kind: SpanKind::from_code(kind)?,
            label,
            process,
            thread: narrow(thread)?,
            begin_ns,
            end_ns,
            ..Self::default()
        })
    }
}

impl Row<6> for MemoryEvent {
    fn to_row(&self) -> [u64; 6] {
        [
            self.action as u64,
            self.process.0.into(),
            self.device.0.into(),
            self.allocation,
            self.bytes,
            self.host_ns,
        ]
    }

    fn from_row([action, process, device, allocation, bytes, host_ns]: [u64; 6]) -> Option<Self> {
        let (process, device) = (ProcessId(narrow(process)?), DeviceId(narrow(device)?));
        Some(Self {
            action: MemoryAction::from_code(action)?,
            process,
            device,
            allocation,
            bytes,
            host_ns,
        })
    }
}

impl Row<7> for ClockReading {
    fn to_row(&self) -> [u64; 7] {
        let ClockSample {
            host_before_ns,
            host_after_ns,
            cpu_ns,
            device_ticks,
            system_ticks,
            system_frequency,
        } = self.sample;
        [
            self.clock.0.into(),
            host_before_ns,
            host_after_ns,
            cpu_ns,
            device_ticks,
            system_ticks,
            system_frequency,
        ]
    }

    fn from_row(row: [u64; 7]) -> Option<Self> {
        let [
            clock,
            host_before_ns,
            host_after_ns,
            cpu_ns,
            device_ticks,
            system_ticks,
            system_frequency,
        ] = row;
        let sample = ClockSample {
            host_before_ns,
            host_after_ns,
            cpu_ns,
            device_ticks,
            system_ticks,
            system_frequency,
        };
        Some(Self { clock: ClockId(narrow(clock)?), sample })
    }
}

impl Row<3> for MetricSample {
    fn to_row(&self) -> [u64; 3] {
        [self.series.0.into(), self.host_ns, self.value.to_bits()]
    }

    fn from_row([series, host_ns, value]: [u64; 3]) -> Option<Self> {
        Some(Self { series: SeriesId(narrow(series)?), host_ns, value: f64::from_bits(value) })
    }
}

impl Row<5> for CounterSample {
    fn to_row(&self) -> [u64; 5] {
        [
            self.series.0.into(),
            self.queue.0.into(),
            self.command,
            self.instance.into(),
            self.value.to_bits(),
        ]
    }

    fn from_row([series, queue, command, instance, value]: [u64; 5]) -> Option<Self> {
        let (series, queue) = (SeriesId(narrow(series)?), QueueId(narrow(queue)?));
        Some(Self {
            series,
            queue,
            command,
            instance: narrow(instance)?,
            value: f64::from_bits(value),
        })
    }
}
