//! Tells from its first bytes whether a file is another tool's trace.

use std::io::{self, BufRead, Read};

use flate2::bufread::MultiGzDecoder;

use super::rocprof::Table;
use super::{ireeprof, unread};
use crate::{Result, store, text};

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const START_BYTES: u64 = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Content {
    /// Of torch.profiler or of rocprofv3, if its keys turn out to be theirs.
    Json,
    Table(Table),
}

impl Content {
    /// `None` if it is no trace, and an error if it has a known format that we do not read.
    pub fn of(mut file: impl BufRead) -> Result<Option<Self>> {
        let first = file.fill_buf()?;
        if first.starts_with(&store::MAGIC) || first.starts_with(ireeprof::MAGIC) {
            return Ok(None);
        }
        let mut start = Vec::new();
        // If it is damaged, its reader says so.
        let _ = text_of(file)?.take(START_BYTES).read_to_end(&mut start);
        if let Some(error) = unread::known_format(&start) {
            return Err(error);
        }
        match (Table::of(&start), start.trim_ascii_start().first()) {
            (Some(Table::Counters), _) => Err(unread::counters()),
            (Some(table), _) => Ok(Some(Self::Table(table))),
            (None, Some(b'{' | b'[')) => Ok(Some(Self::Json)),
            (None, _) => Ok(None),
        }
    }
}

/// A file as UTF-8, gzipped or not.
pub(super) fn text_of<'a>(mut file: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
    if file.fill_buf()?.starts_with(GZIP_MAGIC) {
        return Ok(Box::new(text::decoded(MultiGzDecoder::new(file))));
    }
    Ok(Box::new(text::decoded(file)))
}
