//! A batch of records as bare blocks, for two processes that may be of different releases.

#[cfg(feature = "record")]
use super::{
    FORMAT_VERSION,
    block::{HEADER_BYTES, Header},
    decoder::{Decoded, Decoder},
    unknown::Unknown,
};
use crate::profile::Batch;
use crate::{ProfileSink, Result};

/// The most records that a packet may hold. A few bytes can stand for very many.
pub(crate) const MAX_RECORDS: usize = 1 << 19;

/// The format's version, and then the blocks.
pub(crate) fn pack(records: &Batch) -> Result<Vec<u8>> {
    let mut bytes = super::FORMAT_VERSION.to_le_bytes().to_vec();
    let mut sink = super::FileSink::new("a packet", &mut bytes);
    for chunk in records.chunks() {
        sink.write(chunk)?;
    }
    sink.flush()?;
    Ok(bytes)
}

/// `None` if it is damaged. What this build cannot read becomes a notice.
#[cfg(feature = "record")]
pub(crate) fn unpack(bytes: &[u8]) -> Option<Batch> {
    /// A packet of the most records is smaller, unless its texts are absurdly long.
    const MAX_CONTENT_BYTES: usize = 256 << 20;

    let (version, mut rest) = bytes.split_first_chunk()?;
    let mut records = Batch::default();
    if u32::from_le_bytes(*version) > FORMAT_VERSION {
        let cause = "the program's own records are of a later format (update gpuscope)".into();
        records.notices.push(crate::profile::Notice::Incomplete { cause });
        return Some(records);
    }
    let mut decoder = Decoder::default();
    let mut unknown = Unknown::default();
    let mut content_bytes = 0;
    while !rest.is_empty() {
        let header = Header::parse(rest.split_off(..HEADER_BYTES)?.try_into().ok()?)?;
        let stored = rest.split_off(..header.stored_bytes as usize)?;
        content_bytes += header.raw_bytes as usize;
        // Packing can add a notice to each block.
        if content_bytes > MAX_CONTENT_BYTES || records.len() > 2 * MAX_RECORDS {
            return None;
        }
        if let Decoded::Records = decoder.decode(&header, stored, &mut unknown).ok()? {
            let keep = |chunk: crate::profile::Chunk<'_>| {
                records.push(chunk);
                Ok(())
            };
            decoder.for_each_chunk(keep).ok()?;
        }
    }
    records.notices.extend(unknown.notices());
    Some(records)
}
