//! A profile that is still being written, as the whole file that it would be if it ended now.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};

/// Reads as the start of a growing file, followed by the blocks that end it.
pub struct Snapshot {
    pub(crate) file: File,
    /// How much of the file belongs to it.
    pub(crate) length: u64,
    pub(crate) ending: Vec<u8>,
    position: u64,
}

impl Snapshot {
    pub(crate) fn new(file: File, length: u64, ending: Vec<u8>) -> Self {
        Self { file, length, ending, position: 0 }
    }
}

impl Read for Snapshot {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = if let Some(offset) = self.position.checked_sub(self.length) {
            self.ending.get(offset as usize..).unwrap_or_default().read(buffer)?
        } else {
            let wanted = (self.length - self.position).min(buffer.len() as u64) as usize;
            read_exact_at(&self.file, &mut buffer[..wanted], self.position)?;
            wanted
        };
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Snapshot {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(by) => self.position.checked_add_signed(by),
            SeekFrom::End(by) => (self.length + self.ending.len() as u64).checked_add_signed(by),
        };
        self.position = position.ok_or(ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

/// The file's own position is the writer's, and must not move.
#[cfg(unix)]
pub(crate) fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset)
}

#[cfg(not(unix))]
pub(crate) fn read_exact_at(_: &File, _: &mut [u8], _: u64) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}
