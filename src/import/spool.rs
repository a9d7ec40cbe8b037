//! Keeps the records of traces that have been read, so that no text is parsed twice.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use tempfile::SpooledTempFile;

use crate::profile::Recording;
use crate::store::{FileSink, ProfileFile};
use crate::{At, ProfileSink, Result, lock};

/// What errors call it.
const TEMPORARY_FILE: &str = "a temporary file";
const IN_MEMORY_BYTES: usize = 8 << 20;

/// Profiles, one after another. Traces that are read together share one, so a thousand of them
/// take no more memory or open files than one does.
#[derive(Clone)]
pub(crate) struct Spool(Arc<Mutex<SpooledTempFile>>);

impl Default for Spool {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(tempfile::spooled_tempfile(IN_MEMORY_BYTES))))
    }
}

impl Spool {
    /// Adds the profile that `write` gives.
    pub(super) fn add(
        &self,
        write: impl FnOnce(&mut dyn ProfileSink) -> Result<()>,
    ) -> Result<Spooled> {
        let mut file = lock(&self.0);
        let start = file.seek(SeekFrom::End(0)).at(TEMPORARY_FILE)?;
        write(&mut FileSink::new(TEMPORARY_FILE, &mut *file))?;
        let end = file.stream_position().at(TEMPORARY_FILE)?;
        Ok(Spooled { spool: self.clone(), bytes: start..end, position: 0 })
    }
}

/// One profile of a [`Spool`].
#[derive(Clone)]
pub(crate) struct Spooled {
    spool: Spool,
    bytes: Range<u64>,
    /// Within `bytes`.
    position: u64,
}

impl Spooled {
    pub fn open(&self) -> Result<impl Recording> {
        ProfileFile::new(TEMPORARY_FILE, self.clone())
    }

    fn length(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }
}

impl Read for Spooled {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let mut file = lock(&self.spool.0);
        file.seek(SeekFrom::Start(self.bytes.start.saturating_add(self.position)))?;
        let count = (&mut *file).take(self.length().saturating_sub(self.position)).read(bytes)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Spooled {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(distance) => self.length().checked_add_signed(distance),
            SeekFrom::Current(distance) => self.position.checked_add_signed(distance),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
