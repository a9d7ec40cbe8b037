//! Walks the frames of an `.ireeprof` file and the records in them, in bounded memory.

use std::io::{BufReader, Read, Seek, SeekFrom};

use super::layout::{LENGTH, MAGIC, MAX_NAME_BYTES, TYPE_PREFIX, VERSION, file, frame};
use crate::{Error, Result};

const MAX_TYPE_BYTES: u64 = 1 << 10;
const MAX_RECORD_BYTES: u64 = 1 << 22;
const SLAB_BYTES: u64 = 1 << 17;

pub struct Frames<'a, R> {
    input: &'a mut BufReader<R>,
    position: u64,
    length: u64,
    /// Where the current frame ends. It is past `length` if the frame is cut off.
    frame_end: u64,
    pub header: [u8; frame::BYTES],
    content_type: Vec<u8>,
    name: Vec<u8>,
    slab: Vec<u8>,
    /// Why the walk stopped early.
    pub flaw: Option<String>,
}

impl<'a, R: Read + Seek> Frames<'a, R> {
    /// Checks the file's header. A file that is cut off within it has no frames.
    pub fn new(input: &'a mut BufReader<R>, mut length: u64) -> Result<Self> {
        let mut header = Vec::new();
        input.rewind()?;
        input.take(length.min(file::BYTES as u64)).read_to_end(&mut header)?;
        if !header.starts_with(MAGIC) {
            return Err(Error::invalid_argument("this is not an IREE profile"));
        }
        let mut start = length;
        if header.len() == file::BYTES {
            let (major, stated) = (file::MAJOR.of(&header), file::FILE_LENGTH.of(&header));
            if major != u64::from(VERSION[0]) {
                let message = format!("its IREE format version is {major}, and this build reads 1");
                return Err(Error::unimplemented(message).with_remedy("update gpuscope"));
            }
            start = file::HEADER_LENGTH.of(&header);
            if start < file::BYTES as u64 || (1..start).contains(&stated) {
                return Err(Error::data_loss(
                    "its header is damaged: the lengths in it are impossible",
                ));
            }
            // A writer that reserves room states the length once it has finished.
            length = if stated == 0 { length } else { length.min(stated) };
        }
        let position = input.seek(SeekFrom::Start(start.min(length)))?;
        let (content_type, name, slab, flaw) = Default::default();
        let header = [0; frame::BYTES];
        Ok(Self {
            input,
            position,
            length,
            frame_end: position,
            header,
            content_type,
            name,
            slab,
            flaw,
        })
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    /// The current frame's content type, without the prefix that IREE's own have.
    pub fn content_type(&self) -> &[u8] {
        self.content_type.strip_prefix(TYPE_PREFIX.as_bytes()).unwrap_or(&self.content_type)
    }

    pub fn name(&self) -> String {
        String::from_utf8_lossy(&self.name).into_owned()
    }

    pub fn has_payload(&self) -> bool {
        self.position < self.frame_end
    }

    /// Moves to the next frame, if there is one.
    pub fn advance(&mut self) -> Result<bool> {
        let at = self.frame_end;
        if at.saturating_add(frame::BYTES as u64) > self.length {
            return Ok(
                self.stop_if(at != self.length, format!("it is cut off at byte {}", self.length))
            );
        }
        self.skip_to(at)?;
        self.input.read_exact(&mut self.header)?;
        self.position += frame::BYTES as u64;
        let [total, own, content_type, name, payload] = [
            frame::TOTAL_LENGTH,
            frame::HEADER_LENGTH,
            frame::TYPE_LENGTH,
            frame::NAME_LENGTH,
            frame::PAYLOAD_LENGTH,
        ]
        .map(|field| field.of(&self.header));
        if own < frame::BYTES as u64
            || payload.checked_add(own + content_type + name) != Some(total)
        {
            return Ok(self.stop_if(
                true,
                format!("the frame at byte {at} is damaged, so the rest is not read"),
            ));
        }
        if content_type > MAX_TYPE_BYTES || name > MAX_NAME_BYTES {
            return Err(Error::out_of_range(format!(
                "the frame at byte {at} has a content type over {MAX_TYPE_BYTES} bytes or a name over {MAX_NAME_BYTES}"
            )));
        }
        self.frame_end = at.saturating_add(total);
        if at + own + content_type + name > self.length {
            return self.advance();
        }
        self.skip_to(at + own)?;
        for (text, length) in [(&mut self.content_type, content_type), (&mut self.name, name)] {
            text.resize(length as usize, 0);
            self.input.read_exact(text)?;
            self.position += length;
        }
        Ok(true)
    }

    /// Gives each whole record of the current frame to `visit`. If one is shorter than
    /// `least_bytes` or overruns the frame, it stops and returns where.
    pub fn records(
        &mut self,
        least_bytes: usize,
        mut visit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<Option<u64>> {
        // The slab never shrinks, so that it is filled with zeros only once.
        let mut kept = 0;
        loop {
            let wanted = self.frame_end.min(self.length) - self.position;
            if wanted == 0 {
                let is_ragged = kept > 0 && self.frame_end <= self.length;
                return Ok(is_ragged.then_some(self.position - kept as u64));
            }
            let filled = kept + wanted.min(SLAB_BYTES) as usize;
            self.slab.resize(filled.max(self.slab.len()), 0);
            self.input.read_exact(&mut self.slab[kept..filled])?;
            self.position += wanted.min(SLAB_BYTES);
            let mut rest = &self.slab[..filled];
            while rest.len() >= 4 {
                let (length, at) = (LENGTH.of(rest), self.position - rest.len() as u64);
                if length < least_bytes as u64 || length > self.frame_end - at {
                    return Ok(Some(at));
                }
                if length > MAX_RECORD_BYTES {
                    let message =
                        format!("the record at byte {at} is over {MAX_RECORD_BYTES} bytes");
                    return Err(Error::out_of_range(message));
                }
                let Some(record) = rest.split_off(..length as usize) else { break };
                visit(record)?;
            }
            kept = rest.len();
            self.slab.copy_within(filled - kept..filled, 0);
        }
    }

    fn skip_to(&mut self, position: u64) -> Result<()> {
        self.input.seek_relative((position - self.position) as i64)?;
        self.position = position;
        Ok(())
    }

    fn stop_if(&mut self, is_flawed: bool, flaw: String) -> bool {
        self.flaw = is_flawed.then_some(flaw);
        false
    }
}
