//! Tells what a file holds from its first bytes, and reads other tools' traces.

use std::io::{self, BufRead, Read};

use flate2::bufread::MultiGzDecoder;

use super::document;
use super::spool::{Spool, Spooled};
use crate::{Result, text};

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const PREVIEW_BYTES: u64 = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TraceFormat {
    Json,
}

/// `None` if the file is no trace.
pub(crate) fn recognise(file: impl BufRead) -> Result<Option<TraceFormat>> {
    let mut preview = Vec::new();
    // Damage further on is for the reader to tell.
    let _ = text_of(file)?.take(PREVIEW_BYTES).read_to_end(&mut preview);
    let is_json = matches!(preview.trim_ascii_start().first(), Some(b'{' | b'['));
    Ok(is_json.then_some(TraceFormat::Json))
}

pub(crate) fn read_json(file: impl BufRead, spool: &Spool) -> Result<Spooled> {
    let trace = document::read(&mut text_of(file)?)?;
    spool.add(|sink| trace.write(sink))
}

/// A file as UTF-8, gzipped or not.
fn text_of<'a>(mut file: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
    if file.fill_buf()?.starts_with(GZIP_MAGIC) {
        return Ok(Box::new(text::decoded(MultiGzDecoder::new(file))));
    }
    Ok(Box::new(text::decoded(file)))
}
