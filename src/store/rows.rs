//! The columns of each type of record.

use super::columns::Table;
use super::unknown::{Addition, Unknown};
use crate::clock::ClockSample;
use crate::profile::*;
use crate::{Error, Result};

/// A record that is one row of `N` numbers.
pub(super) trait Row<const N: usize>: Sized {
    fn to_row(&self) -> [u64; N];

    fn from_row(row: [u64; N]) -> Result<Self, RowError>;
}

/// Why a row is no record.
pub(super) enum RowError {
    /// A number is outside its field's range, so the block is damaged.
    OutOfRange,
    /// It has a kind that a later release has added. The other rows are good.
    UnknownCode,
}

pub(super) fn encode<R: Row<N>, const N: usize>(
    records: &[R],
    table: &mut Table,
    output: &mut Vec<u8>,
) {
    table.encode(records.iter().map(R::to_row), output);
}

/// Adds the records of a table, and returns how many rows it has.
pub(super) fn decode<R: Row<N>, const N: usize>(
    input: &mut &[u8],
    table: &mut Table,
    records: &mut Vec<R>,
    unknown: &mut Unknown,
) -> Result<usize> {
    decode_each(input, table, unknown, |record| {
        if let Some(record) = record {
            records.push(record);
        }
    })
}

/// Gives `take` the record of each row. One with an unknown code is counted, and is `None`.
pub(super) fn decode_each<R: Row<N>, const N: usize>(
    input: &mut &[u8],
    table: &mut Table,
    unknown: &mut Unknown,
    mut take: impl FnMut(Option<R>),
) -> Result<usize> {
    let count = table.decode::<N>(input, unknown)?;
    for row in table.rows(0..count) {
        match R::from_row(row) {
            Ok(record) => take(Some(record)),
            Err(RowError::OutOfRange) => return Err(out_of_range()),
            Err(RowError::UnknownCode) => {
                unknown.count(Addition::Event, 1);
                take(None);
            }
        }
    }
    Ok(count)
}

pub(super) fn out_of_range() -> Error {
    Error::data_loss("one of its fields is out of range")
}

pub(super) fn narrow(value: u64) -> Result<u32, RowError> {
    value.try_into().map_err(|_| RowError::OutOfRange)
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

    fn from_row(
        [action, process, device, allocation, bytes, host_ns]: [u64; 6],
    ) -> Result<Self, RowError> {
        let (process, device) = (ProcessId(narrow(process)?), DeviceId(narrow(device)?));
        Ok(Self {
            action: MemoryAction::from_code(action).ok_or(RowError::UnknownCode)?,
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

    fn from_row(row: [u64; 7]) -> Result<Self, RowError> {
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
        Ok(Self { clock: ClockId(narrow(clock)?), sample })
    }
}

impl Row<3> for MetricSample {
    fn to_row(&self) -> [u64; 3] {
        [self.series.0.into(), self.host_ns, self.value.to_bits()]
    }

    fn from_row([series, host_ns, value]: [u64; 3]) -> Result<Self, RowError> {
        Ok(Self { series: SeriesId(narrow(series)?), host_ns, value: f64::from_bits(value) })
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

    fn from_row([series, queue, command, instance, value]: [u64; 5]) -> Result<Self, RowError> {
        let (series, queue) = (SeriesId(narrow(series)?), QueueId(narrow(queue)?));
        Ok(Self {
            series,
            queue,
            command,
            instance: narrow(instance)?,
            value: f64::from_bits(value),
        })
    }
}
