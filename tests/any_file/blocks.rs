//! A `.gscope` file without its compression and checksums, so that a change reaches the decoders.
//!
//! Each block is its kind, its count of records and its length as `u16`s, then its content.

const FILE_HEADER_BYTES: usize = 12;
const BLOCK_HEADER_BYTES: usize = 28;
const FIRST_DERIVED_KIND: u8 = 128;
const DIGEST_BYTES: usize = 4;

/// A whole block, with right checksums whatever its lengths claim.
pub fn block(kind: u8, sequence: u32, records: u32, raw_bytes: u32, stored: &[u8]) -> Vec<u8> {
    let numbered = u32::from(kind) | sequence << 8;
    let words = [numbered, records, raw_bytes, stored.len() as u32, crc32fast::hash(stored)];
    let header = [&b"\xf5BLK"[..], words.map(u32::to_le_bytes).as_flattened()].concat();
    [&header[..], &crc32fast::hash(&header).to_le_bytes(), stored].concat()
}

pub fn file_header() -> Vec<u8> {
    [&gpuscope::internals::MAGIC[..], &1_u32.to_le_bytes()].concat()
}

pub fn unframe(file: &[u8]) -> Vec<u8> {
    let (mut rest, mut plain) = (&file[FILE_HEADER_BYTES..], Vec::new());
    while let Some(header) = rest.split_off(..BLOCK_HEADER_BYTES) {
        let word = |index: usize| u32::from_le_bytes(header.as_chunks().0[index]) as usize;
        let stored = rest.split_off(..word(4)).unwrap();
        let raw = lz4_flex::block::decompress(stored, word(3)).unwrap();
        let raw = &raw[if header[4] >= FIRST_DERIVED_KIND { DIGEST_BYTES } else { 0 }..];
        plain.extend(plain_block(header[4], word(2), raw));
    }
    plain
}

pub fn plain_block(kind: u8, records: usize, content: &[u8]) -> Vec<u8> {
    let lengths = [records, content.len()].map(|it| u16::try_from(it).unwrap().to_le_bytes());
    [&[kind][..], lengths.as_flattened(), content].concat()
}

/// The kind, the count of records and the content of each block.
pub fn split(mut plain: &[u8]) -> Vec<(u8, usize, &[u8])> {
    let mut blocks = Vec::new();
    while let Some(&[kind, a, b, c, d]) = plain.split_off(..5) {
        let length = plain.len().min(u16::from_le_bytes([c, d]).into());
        blocks.push((kind, u16::from_le_bytes([a, b]).into(), plain.split_off(..length).unwrap()));
    }
    blocks
}

pub fn frame(plain: &[u8]) -> Vec<u8> {
    let (mut file, mut digest) = (file_header(), crc32fast::Hasher::new());
    for ((kind, records, content), sequence) in split(plain).into_iter().zip(0..) {
        let is_derived = kind >= FIRST_DERIVED_KIND;
        let so_far = digest.clone().finalize().to_le_bytes();
        let raw = [if is_derived { &so_far[..] } else { &[] }, content].concat();
        let stored = lz4_flex::block::compress(&raw);
        let block = block(kind, sequence, records as u32, raw.len() as u32, &stored);
        if !is_derived {
            digest.update(&block[BLOCK_HEADER_BYTES - 4..BLOCK_HEADER_BYTES]);
        }
        file.extend(block);
    }
    file
}
