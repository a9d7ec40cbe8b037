//! Turns one block into records.

use std::mem::take;

use super::block::{Header, Kind};
use super::columns::Table;
use super::commands::CommandCodec;
use super::unknown::{Addition, Unknown};
use super::{json, rows, spans};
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
    /// Adds to `unknown` what it had to skip, unless the whole block turns out to be damaged.
    pub fn decode(
        &mut self,
        header: &Header,
        stored: &[u8],
        unknown: &mut Unknown,
    ) -> Result<Decoded> {
        self.records.drain(|_| Ok(()))?;
        self.command_count = 0;
        header.check(stored)?;
        if header.kind.is_derived() {
            return Ok(Decoded::Records);
        }
        header.decompress(stored, &mut self.raw)?;
        let mut in_block = Unknown::default();
        let decoded = match header.kind {
            Kind::BEGIN => Decoded::Begin(json::session_info(&self.raw, &mut in_block)?),
            Kind::END => Decoded::End(json::ending(&self.raw, &mut in_block)?),
            _ => {
                self.decode_records(header, &mut in_block)?;
                Decoded::Records
            }
        };
        unknown.add(in_block);
        Ok(decoded)
    }

    fn decode_records(&mut self, header: &Header, unknown: &mut Unknown) -> Result<()> {
        let Self { raw, table, commands, command_count, records } = self;
        let input = &mut &raw[..];
        let claimed = header.records as usize;
        let count = match header.kind {
            Kind::DEFINITIONS => json::definitions(take(input), &mut records.definitions, unknown)?,
            Kind::NOTICES => json::notices(take(input), &mut records.notices, unknown)?,
            Kind::SPANS => spans::decode(input, table, &mut records.spans, unknown)?,
            Kind::MEMORY => rows::decode(input, table, &mut records.memory, unknown)?,
            Kind::COUNTERS => rows::decode(input, table, &mut records.counters, unknown)?,
            Kind::CLOCKS => rows::decode(input, table, &mut records.clocks, unknown)?,
            Kind::METRICS => rows::decode(input, table, &mut records.metrics, unknown)?,
            Kind::COMMANDS => {
                let rows = commands.decode(input, unknown)?;
                *command_count = commands.count();
                rows
            }
            Kind(kind) => {
                // Even a block that claims no record holds something.
                unknown.count(Addition::Block(kind), claimed.max(1));
                return Ok(());
            }
        };
        if count != claimed {
            return Err(Error::data_loss("it does not hold the records that it claims"));
        }
        // The checksum has matched, so what follows the known tables was written on purpose.
        if !input.is_empty() {
            unknown.count(Addition::Field, count);
        }
        Ok(())
    }

    pub fn command_count(&self) -> usize {
        self.command_count
    }

    /// Gives the decoded records to `sink`.
    pub fn write_to(&mut self, sink: &mut dyn ProfileSink) -> Result<()> {
        self.for_each_chunk(|chunk| sink.write(chunk))
    }

    pub fn for_each_chunk(&mut self, mut take: impl FnMut(Chunk<'_>) -> Result<()>) -> Result<()> {
        self.records.chunks().try_for_each(&mut take)?;
        for start in (0..self.command_count).step_by(CHUNK_COMMANDS) {
            let end = (start + CHUNK_COMMANDS).min(self.command_count);
            self.commands.unpack(start..end, &mut self.records.commands);
            take(Chunk::Commands(&self.records.commands))?;
        }
        Ok(())
    }
}
