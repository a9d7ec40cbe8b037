//! Writes a `.gscope` file as a stream.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;

use super::block::{self, FORMAT_VERSION, Header, Kind, MAGIC, MAX_PAYLOAD_BYTES};
use super::columns::Table;
use super::commands::CommandCodec;
use super::{rows, spans};
use crate::profile::{Batch, Chunk, Ending, Notice, SessionInfo, Span};
use crate::{At, Error, ProfileSink, Result};

/// Large enough to compress well, and small enough to decode within the processor's cache.
const BLOCK_RECORDS: usize = 1 << 13;
const JSON_BLOCK_BYTES: usize = 1 << 20;

/// A [`ProfileSink`] that writes a `.gscope` file. It never seeks, so a pipe will do.
pub struct FileSink<W: Write + Send = File> {
    name: String,
    output: W,
    /// Records that have been accepted and are not in a block yet.
    waiting: Batch,
    blocks: Blocks,
    flushes_per_write: u32,
    flushes: u32,
}

/// Whole blocks that the output has not taken yet.
#[derive(Default)]
struct Blocks {
    bytes: Vec<u8>,
    sequence: u32,
    raw: Vec<u8>,
    table: Table,
    commands: CommandCodec,
    /// The blocks that are being made are provisional.
    are_provisional: bool,
    /// Provisional blocks have been made, and none that outdates them.
    #[cfg_attr(not(feature = "record"), allow(dead_code, reason = "only the recorder asks"))]
    has_provisional: bool,
}

impl FileSink {
    /// Creates the file at `path`, replacing any that is there unless a recorder is writing it.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Ok(Self::new(&path.display().to_string(), create_file(path)?))
    }
}

/// An empty file at `path`, unless a recorder is writing the one that is there.
pub(crate) fn create_file(path: &Path) -> Result<File> {
    super::live::refuse_live_profile(path)?;
    File::create(path).at(path.display())
}

impl<W: Write + Send> FileSink<W> {
    /// Writes to `output`. Errors call it `name`.
    pub fn new(name: &str, output: W) -> Self {
        let (waiting, blocks) = Default::default();
        Self { name: name.into(), output, waiting, blocks, flushes_per_write: 1, flushes: 0 }
    }

    /// Lets only every `count`th flush write blocks that are not full. Fewer, fuller blocks make a
    /// smaller file, and leave more unwritten if the process is killed.
    #[must_use]
    pub fn writing_every(mut self, count: u32) -> Self {
        self.flushes_per_write = count;
        self
    }

    /// Turns all the waiting records into blocks.
    fn seal(&mut self) -> Result<()> {
        Notice::merge(&mut self.waiting.notices);
        self.waiting.drain(|chunk| self.blocks.add_chunk(chunk))
    }

    /// What the output does not take stays, so a later call can finish the block.
    fn send(&mut self) -> Result<()> {
        let mut rest = &self.blocks.bytes[..];
        let mut outcome = Ok(());
        while !rest.is_empty() && outcome.is_ok() {
            match self.output.write(rest) {
                Ok(0) => outcome = Err(io::ErrorKind::WriteZero.into()),
                Ok(taken) => rest = &rest[taken..],
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => outcome = Err::<(), io::Error>(error),
            }
        }
        let taken = self.blocks.bytes.len() - rest.len();
        self.blocks.bytes.drain(..taken);
        outcome.at(&self.name)
    }
}

#[cfg(feature = "record")]
impl<W: Write + Send> FileSink<W> {
    pub(crate) fn output(&mut self) -> &mut W {
        &mut self.output
    }

    /// Writes all that it has accepted, and returns the number of the next block.
    pub(crate) fn catch_up(&mut self) -> Result<u32> {
        self.seal()?;
        self.send()?;
        Ok(self.blocks.sequence)
    }

    /// Writes all that it has accepted, and then `records` for the time being. They must begin
    /// with definitions.
    pub(crate) fn write_provisional(&mut self, records: &Batch) -> Result<()> {
        self.seal()?;
        self.blocks.are_provisional = true;
        let added = records.chunks().try_for_each(|chunk| self.blocks.add_chunk(chunk));
        self.blocks.are_provisional = false;
        added.and(self.send())
    }

    /// Whether a reader of the blocks so far would take provisional records from them.
    pub(crate) fn has_provisional(&self) -> bool {
        self.blocks.has_provisional
    }

    /// The blocks that would end the file after `records`, if it had caught up.
    pub(crate) fn ending_after(&self, records: &Batch) -> Result<Vec<u8>> {
        let mut blocks = Blocks { sequence: self.blocks.sequence, ..Blocks::default() };
        for chunk in records.chunks() {
            blocks.add_chunk(chunk)?;
        }
        blocks.add_json(Kind::END, &[Ending::default()])?;
        Ok(blocks.bytes)
    }
}

impl<W: Write + Send> ProfileSink for FileSink<W> {
    fn begin(&mut self, info: &SessionInfo) -> Result<()> {
        self.blocks.bytes.extend(MAGIC.into_iter().chain(FORMAT_VERSION.to_le_bytes()));
        self.blocks.add_json(Kind::BEGIN, std::slice::from_ref(info))?;
        self.send()
    }

    fn write(&mut self, chunk: Chunk<'_>) -> Result<()> {
        // Only what was accepted earlier can fail here, so this chunk is taken whole or not at all.
        if self.waiting.len() >= BLOCK_RECORDS {
            self.seal()?;
        }
        self.send()?;
        self.waiting.push(chunk);
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.flushes += 1;
        if self.flushes >= self.flushes_per_write {
            self.flushes = 0;
            self.seal()?;
        }
        self.send()
    }

    fn end(&mut self, ending: &Ending) -> Result<()> {
        self.seal()?;
        self.blocks.add_json(Kind::END, std::slice::from_ref(ending))?;
        self.send()?;
        self.output.flush().at(&self.name)
    }
}

impl Blocks {
    fn add_chunk(&mut self, chunk: Chunk<'_>) -> Result<()> {
        match chunk {
            Chunk::Definitions(records) => return self.add_json(Kind::DEFINITIONS, records),
            Chunk::Notices(records) => return self.add_json(Kind::NOTICES, records),
            Chunk::Spans(records) => return self.add_spans(records),
            Chunk::Memory(records) => self.add_rows(Kind::MEMORY, records),
            Chunk::Counters(records) => self.add_rows(Kind::COUNTERS, records),
            Chunk::Clocks(records) => self.add_rows(Kind::CLOCKS, records),
            Chunk::Metrics(records) => self.add_rows(Kind::METRICS, records),
            Chunk::Commands(records) => {
                for commands in evenly(records) {
                    self.commands.encode(commands, &mut self.raw);
                    self.finish(Kind::COMMANDS, commands.len());
                }
            }
        }
        Ok(())
    }

    fn add_rows<R: rows::Row<N>, const N: usize>(&mut self, kind: Kind, records: &[R]) {
        for records in evenly(records) {
            rows::encode(records, &mut self.table, &mut self.raw);
            self.finish(kind, records.len());
        }
    }

    fn add_spans(&mut self, records: &[Span]) -> Result<()> {
        let mut count = 0;
        for mut rest in evenly(records) {
            while !rest.is_empty() {
                let encoded = spans::encode(rest, &mut self.table, &mut self.raw);
                self.finish(Kind::SPANS, encoded.spans);
                count += encoded.dropped_arguments as u64;
                rest = &rest[encoded.spans..];
            }
        }
        self.add_dropped(count, spans::OVER_THE_LIMIT)
    }

    fn add_dropped(&mut self, count: u64, cause: &str) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        self.add_json(Kind::NOTICES, &[Notice::Dropped { count, cause: cause.into() }])
    }

    fn add_json<T: Serialize>(&mut self, kind: Kind, records: &[T]) -> Result<()> {
        let (mut count, mut oversized) = (0, 0);
        for record in records {
            let start = self.raw.len();
            serde_json::to_writer(&mut self.raw, record)
                .map_err(|error| Error::internal(error.to_string()))?;
            self.raw.push(b'\n');
            count += 1;
            // Half the limit leaves room for what the compressor can add.
            if self.raw.len() > MAX_PAYLOAD_BYTES / 2 {
                self.raw.truncate(start);
                (count, oversized) = (count - 1, oversized + 1);
            } else if self.raw.len() >= JSON_BLOCK_BYTES {
                self.finish(kind, std::mem::take(&mut count));
            }
        }
        if count > 0 {
            self.finish(kind, count);
        }
        self.add_dropped(oversized, "a record is over 31 MiB")
    }

    fn finish(&mut self, mut kind: Kind, records: usize) {
        if self.are_provisional {
            kind = kind.provisional();
            self.has_provisional = true;
        } else if kind.outdates_provisional() {
            self.has_provisional = false;
        }
        block::append(&mut self.bytes, kind, self.sequence, records, &self.raw);
        self.raw.clear();
        self.sequence = (self.sequence + 1) & Header::SEQUENCE_MASK;
    }
}

/// Splits records into blocks of one to two times [`BLOCK_RECORDS`], with no small remainder.
fn evenly<T>(records: &[T]) -> std::slice::Chunks<'_, T> {
    records.chunks(records.len().div_ceil((records.len() / BLOCK_RECORDS).max(1)).max(1))
}
