//! Turns one block into records.

use serde::de::DeserializeOwned;

use super::block::{Header, Kind};
use super::columns::Table;
use super::commands::CommandCodec;
use super::rows;
use crate::profile::{Batch, Chunk, Ending, SessionInfo};
use crate::{Error, ProfileSink, Result};

/// So many commands stay in the processor's cache while a sink goes through them.
const CHUNK_COMMANDS: usize = 1 << 9;

pub(super) enum Decoded {
    Begin(SessionInfo),
    /// The decoder holds them.
    Records,
    End(Ending),
}

#[derive(Default)]
pub(super) struct Decoder {
    raw: Vec<u8>,
    table: Table,
    commands: CommandCodec,
    /// How many commands `commands` holds. They are unpacked a few at a time.
    command_count: usize,
    records: Batch,
}

impl Decoder {
    pub fn decode(&mut self, header: &Header, stored: &[u8]) -> Result<Decoded> {
        self.records.drain(|_| Ok(()))?;
        self.command_count = 0;
        header.check(stored)?;
        if header.kind.is_derived() {
            return Ok(Decoded::Records);
        }
        header.decompress(stored, &mut self.raw)?;
        let (input, table, records) = (&mut &self.raw[..], &mut self.table, &mut self.records);
        match header.kind {
            Kind::BEGIN => {
                return json(input)?.pop().map(Decoded::Begin).ok_or_else(rows::out_of_range);
            }
            Kind::END => {
                return json(input)?.pop().map(Decoded::End).ok_or_else(rows::out_of_range);
            }
            Kind::DEFINITIONS => records.definitions = json(input)?,
            Kind::NOTICES => records.notices = json(input)?,
            Kind::SPANS => rows::decode(input, table, &mut records.spans)?,
            Kind::MEMORY => rows::decode(input, table, &mut records.memory)?,
            Kind::COUNTERS => rows::decode(input, table, &mut records.counters)?,
            Kind::CLOCKS => rows::decode(input, table, &mut records.clocks)?,
            Kind::METRICS => rows::decode(input, table, &mut records.metrics)?,
            Kind::COMMANDS => self.command_count = self.commands.decode(input)?,
            Kind(unknown) => {
                return Err(Error::unimplemented(format!(
                    "its kind, {unknown}, is unknown to this build"
                )));
            }
        }
        match input.is_empty() && records.len() + self.command_count == header.records as usize {
            true => Ok(Decoded::Records),
            false => Err(Error::data_loss("it does not hold the records that it claims")),
        }
    }

    pub fn command_count(&self) -> usize {
        self.command_count
    }

    /// Gives the decoded records to `sink`.
    pub fn write_to(&mut self, sink: &mut dyn ProfileSink) -> Result<()> {
        self.records.chunks().try_for_each(|chunk| sink.write(chunk))?;
        for start in (0..self.command_count).step_by(CHUNK_COMMANDS) {
            let end = (start + CHUNK_COMMANDS).min(self.command_count);
            self.commands.unpack(start..end, &mut self.records.commands);
            sink.write(Chunk::Commands(&self.records.commands))?;
        }
        Ok(())
    }
}

fn json<T: DeserializeOwned>(input: &mut &[u8]) -> Result<Vec<T>> {
    let records = serde_json::Deserializer::from_slice(std::mem::take(input)).into_iter();
    records.collect::<Result<_, _>>().map_err(|error| Error::data_loss(error.to_string()))
}
