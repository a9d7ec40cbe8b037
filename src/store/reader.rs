//! Reads a `.gscope` file, whatever state it is in.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek};
use std::path::Path;

use serde::de::DeserializeOwned;

use super::block::{FILE_HEADER_BYTES, FORMAT_VERSION, Header, Kind, MAGIC};
use super::columns::Table;
use super::commands::CommandCodec;
use super::frames::Frames;
use super::rows;
use crate::profile::{Batch, Chunk, Ending, Notice, Recording, SessionInfo};
use crate::{At, Error, ProfileSink, Result, text};

/// More damaged places than this are counted, and not listed one by one.
const MAX_LISTED_DAMAGE: u64 = 20;

/// So many commands stay in the processor's cache while a sink goes through them.
const CHUNK_COMMANDS: usize = 1 << 9;

/// A `.gscope` file, open for reading.
///
/// It gives every whole, undamaged block, and a [`Notice`] for whatever is cut off or damaged.
pub struct ProfileFile<R = BufReader<File>> {
    name: String,
    input: R,
    /// Fixed at opening, so that every pass over a growing file sees the same records.
    length: u64,
}

impl ProfileFile {
    /// Opens the file at `path`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let name = path.as_ref().display();
        Self::new(&name.to_string(), BufReader::new(File::open(&path).at(name)?))
    }
}

impl<B: AsRef<[u8]>> ProfileFile<Cursor<B>> {
    /// Reads a file that is in memory. Errors call it `name`.
    pub fn from_bytes(name: &str, bytes: B) -> Result<Self> {
        Self::new(name, Cursor::new(bytes))
    }
}

impl<R: Read + Seek> ProfileFile<R> {
    /// Reads from `input`. Errors call it `name`.
    pub fn new(name: &str, mut input: R) -> Result<Self> {
        let mut header = Vec::new();
        (&mut input).take(FILE_HEADER_BYTES as u64).read_to_end(&mut header).at(name)?;
        if !header.starts_with(&MAGIC) && !MAGIC.starts_with(&header) {
            return Err(Error::invalid_argument("this is not a gpuscope profile").at(name));
        }
        if let Some(&version) = header.get(MAGIC.len()..).and_then(<[u8]>::first_chunk) {
            match u32::from_le_bytes(version) {
                0 => {
                    return Err(Error::data_loss(
                        "its header is damaged: there is no format version 0",
                    )
                    .at(name));
                }
                1..=FORMAT_VERSION => {}
                newer => {
                    let message = format!(
                        "format version {newer} is newer than this build's, {FORMAT_VERSION}"
                    );
                    return Err(Error::unimplemented(message)
                        .with_remedy("update gpuscope")
                        .at(name));
                }
            }
        }
        let length = input
            .seek(io::SeekFrom::End(0))
            .at(format_args!("{name}: a profile is read more than once"))?;
        Ok(Self { name: name.into(), input, length })
    }

    pub(super) fn frames(&mut self) -> Result<Frames<'_, R>> {
        let position = self.length.min(FILE_HEADER_BYTES as u64);
        self.input.seek(io::SeekFrom::Start(position)).at(&self.name)?;
        Ok(Frames { input: &mut self.input, position, length: self.length, stored: Vec::new() })
    }
}

impl<R: Read + Seek> Recording for ProfileFile<R> {
    fn name(&self) -> &str {
        &self.name
    }

    fn play(&mut self, sink: &mut dyn ProfileSink) -> Result<()> {
        let (name, length) = (self.name.clone(), self.length);
        let mut frames = self.frames()?;
        let mut player =
            Player { sink, has_begun: false, damaged_places: 0, decoder: Decoder::default() };
        let (mut sequence, mut commands) = (0, 0);
        let ending = loop {
            let expected_at = frames.position;
            let Some((at, header)) = frames.next().at(&name)? else { break None };
            if at > expected_at {
                player.damage(None, format!("bytes {expected_at} to {at} are damaged"))?;
            } else if header.sequence != sequence {
                player.damage(None, format!("blocks are missing before byte {at}"))?;
            }
            sequence = header.next_sequence();
            match player.decoder.decode(&header, &frames.stored) {
                Ok(Decoded::Begin(info)) => player.begin(&info)?,
                Ok(Decoded::End(ending)) => break Some(ending),
                Ok(Decoded::Records) => commands += player.write()?,
                Err(error) => player.damage(
                    Some(header),
                    format!("the block at byte {at} cannot be read: {error}"),
                )?,
            }
        };
        if ending.is_none() {
            let commands = text::count(commands);
            player.lacks(format!(
                "the file ends at byte {length} before its session does, so all that followed its first {commands} commands is missing"
            ))?;
        } else {
            let mut read_up_to = frames.position;
            while let Some(header) =
                frames.next_intact(sequence).at(&name)?.filter(|it| it.kind.is_derived())
            {
                (sequence, read_up_to) = (header.next_sequence(), frames.position);
            }
            if read_up_to < length {
                player
                    .lacks(format!("{} bytes after its end were not read", length - read_up_to))?;
            }
        }
        if player.damaged_places > MAX_LISTED_DAMAGE {
            player
                .lacks(format!("the file is damaged in {} places in all", player.damaged_places))?;
        }
        player.begin(&SessionInfo::default())?;
        player.sink.end(&ending.unwrap_or_default())
    }
}

enum Decoded {
    Begin(SessionInfo),
    /// They are in [`Decoder::records`].
    Records,
    End(Ending),
}

#[derive(Default)]
struct Decoder {
    raw: Vec<u8>,
    table: Table,
    commands: CommandCodec,
    /// How many commands `commands` holds. They are unpacked a few at a time.
    command_count: usize,
    records: Batch,
}

impl Decoder {
    fn decode(&mut self, header: &Header, stored: &[u8]) -> Result<Decoded> {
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
}

fn json<T: DeserializeOwned>(input: &mut &[u8]) -> Result<Vec<T>> {
    let records = serde_json::Deserializer::from_slice(std::mem::take(input)).into_iter();
    records.collect::<Result<_, _>>().map_err(|error| Error::data_loss(error.to_string()))
}

/// Keeps to the sink's contract, whichever blocks the file has lost.
struct Player<'a> {
    sink: &'a mut dyn ProfileSink,
    has_begun: bool,
    damaged_places: u64,
    decoder: Decoder,
}

impl Player<'_> {
    fn begin(&mut self, info: &SessionInfo) -> Result<()> {
        match std::mem::replace(&mut self.has_begun, true) {
            true => Ok(()),
            false => self.sink.begin(info),
        }
    }

    /// Writes the decoded records, and returns how many are commands.
    fn write(&mut self) -> Result<u64> {
        self.begin(&SessionInfo::default())?;
        self.decoder.records.chunks().try_for_each(|chunk| self.sink.write(chunk))?;
        let Decoder { commands, command_count, records, .. } = &mut self.decoder;
        for start in (0..*command_count).step_by(CHUNK_COMMANDS) {
            commands
                .unpack(start..(start + CHUNK_COMMANDS).min(*command_count), &mut records.commands);
            self.sink.write(Chunk::Commands(&records.commands))?;
        }
        Ok(*command_count as u64)
    }

    fn notice(&mut self, notice: Notice) -> Result<()> {
        self.begin(&SessionInfo::default())?;
        self.sink.write(Chunk::Notices(&[notice]))
    }

    fn lacks(&mut self, cause: String) -> Result<()> {
        self.notice(Notice::Incomplete { cause })
    }

    fn damage(&mut self, block: Option<Header>, cause: String) -> Result<()> {
        self.damaged_places += 1;
        let is_listed = self.damaged_places <= MAX_LISTED_DAMAGE;
        match block {
            Some(header) => {
                let cause = if is_listed { cause } else { "further blocks cannot be read".into() };
                self.notice(Notice::Dropped { count: header.records.into(), cause })
            }
            None if is_listed => self.lacks(cause),
            None => Ok(()),
        }
    }
}
