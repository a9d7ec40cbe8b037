//! Clang offload bundles, plain or compressed.

use std::io::Read;

use ruzstd::decoding::StreamingDecoder;

use super::Reader;
use super::limits::MAX_UNPACKED_BYTES;
use crate::{At, Error, Result};

pub(super) const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED_MAGIC: &[u8] = b"CCOB";

pub(super) fn begins(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC) || bytes.starts_with(COMPRESSED_MAGIC)
}

/// The bytes of a container that its parts have not used. Parts that overlapped could make a
/// small file take any time to read.
pub(super) struct Room(usize);

impl Room {
    pub fn of(container: &[u8]) -> Self {
        Self(container.len())
    }

    pub fn take<'a>(&mut self, part: &'a [u8]) -> Result<&'a [u8]> {
        let overlap = || Error::invalid_argument("its parts overlap");
        self.0 = self.0.checked_sub(part.len()).ok_or_else(overlap)?;
        Ok(part)
    }
}

/// Reads bundles that follow one another, as a linker leaves them: with zeros between.
pub(super) fn read_all(bytes: &[u8], reader: &mut Reader) -> Result<()> {
    let mut offset = 0;
    while let Some(padding) = bytes[offset..].iter().position(|&byte| byte != 0) {
        offset += padding;
        let length = match &bytes[offset..] {
            rest if rest.starts_with(COMPRESSED_MAGIC) => read_compressed(rest, reader),
            rest => read_plain(rest, reader),
        };
        offset += length.at(format_args!("the bundle at byte {offset}"))?;
    }
    Ok(())
}

/// Returns the length of the bundle.
fn read_plain(bundle: &[u8], reader: &mut Reader) -> Result<usize> {
    let unknown = || Error::invalid_argument("it does not begin as a bundle does");
    let mut header = Fields(bundle.strip_prefix(MAGIC).ok_or_else(unknown)?);
    let (mut room, mut end) = (Room::of(bundle), 0);
    let mut used = 0;
    for _ in 0..header.number::<8>()? {
        let (offset, size) = (header.number::<8>()?, header.number::<8>()?);
        let id_length = header.number::<8>()?;
        let id = header.bytes(id_length)?;
        let mut rest = Fields(bundle);
        let part = rest.bytes(offset).and_then(|_| rest.bytes(size));
        reader.read_part(id, room.take(part.at(String::from_utf8_lossy(id))?)?)?;
        end = end.max(bundle.len() - rest.0.len());
        used += size as usize;
    }
    // The next bundle begins at `end`, so the parts must fit before it.
    Room(end).take(&bundle[..used])?;
    Ok(end.max(bundle.len() - header.0.len()))
}

/// Returns the length of the bundle as it is stored.
fn read_compressed(bundle: &[u8], reader: &mut Reader) -> Result<usize> {
    let mut header = Fields(&bundle[COMPRESSED_MAGIC.len()..]);
    let (version, method) = (header.number::<2>()?, header.number::<2>()?);
    let (stored, unpacked) = match version {
        1 => (bundle.len() as u64, header.number::<4>()?),
        2 => (header.number::<4>()?, header.number::<4>()?),
        3 => (header.number::<8>()?, header.number::<8>()?),
        _ => {
            return Err(Error::unimplemented(format!("its compression has version {version}"))
                .with_remedy("update gpuscope"));
        }
    };
    let _hash = header.number::<8>()?;
    let header_bytes = (bundle.len() - header.0.len()) as u64;
    let mut packed = header.bytes(stored.checked_sub(header_bytes).ok_or_else(cut_short)?)?;
    if unpacked > MAX_UNPACKED_BYTES {
        return Err(Error::out_of_range("a bundle unpacks to at most 4 GiB"));
    }
    reader.budget.grow(unpacked)?;
    let plain = unpack(method, &mut packed, unpacked)?;
    read_plain(&plain, reader)?;
    // Version 1 states no length: it ends where its stream does.
    Ok(stored as usize - if version == 1 { packed.len() } else { 0 })
}

/// Moves `packed` past a zstd stream. `size` only limits the output, which grows as it comes.
fn unpack(method: u64, packed: &mut &[u8], size: u64) -> Result<Vec<u8>> {
    let damaged =
        |cause: String| Error::invalid_argument(format!("it cannot be unpacked: {cause}"));
    let mut plain = Vec::new();
    match method {
        0 => {
            let stream = std::mem::take(packed);
            plain = miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(stream, size as usize)
                .map_err(|error| damaged(error.to_string()))?;
        }
        1 => {
            let window = size.next_power_of_two().max(1 << 23);
            let decoder = StreamingDecoder::new_with_max_window_size(packed, window)
                .map_err(|error| damaged(error.to_string()))?;
            let read = decoder.take(size + 1).read_to_end(&mut plain);
            read.map_err(|error| damaged(error.to_string()))?;
        }
        _ => return Err(Error::unimplemented(format!("its compression method is {method}"))),
    }
    match plain.len() as u64 == size {
        true => Ok(plain),
        false => Err(damaged(format!("it is not the {size} bytes that its header says"))),
    }
}

fn cut_short() -> Error {
    Error::invalid_argument("it is cut short")
}

/// What is left of a header.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn bytes(&mut self, count: u64) -> Result<&'a [u8]> {
        usize::try_from(count)
            .ok()
            .and_then(|count| self.0.split_off(..count))
            .ok_or_else(cut_short)
    }

    fn number<const BYTES: usize>(&mut self) -> Result<u64> {
        let mut wide = [0; 8];
        wide[..BYTES].copy_from_slice(self.bytes(BYTES as u64)?);
        Ok(u64::from_le_bytes(wide))
    }
}
