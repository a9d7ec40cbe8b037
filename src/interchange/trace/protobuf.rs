//! Writes the protobuf wire format in one pass, with no message built in memory first.

#[derive(Default)]
pub struct Wire {
    pub bytes: Vec<u8>,
}

const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const DELIMITED: u64 = 2;

impl Wire {
    #[inline(always)]
    fn varint(&mut self, value: u64) {
        match value {
            ..0x80 => self.bytes.push(value as u8),
            _ => self.long_varint(value),
        }
    }

    /// Spreads up to eight groups of seven bits over a word, and writes it at once.
    #[inline]
    fn long_varint(&mut self, value: u64) {
        let length = (u64::BITS - value.leading_zeros()).div_ceil(7) as usize;
        let word = value & 0x0fff_ffff | (value & 0x00ff_ffff_f000_0000) << 4;
        let word = word & 0x0000_3fff_0000_3fff | (word & 0x0fff_c000_0fff_c000) << 2;
        let word = word & 0x007f_007f_007f_007f | (word & 0x3f80_3f80_3f80_3f80) << 1;
        let continued = 0x8080_8080_8080_8080 >> (8 * 9usize.saturating_sub(length));
        let end = self.bytes.len() + length;
        self.bytes.extend_from_slice(&(word | continued).to_le_bytes());
        match length {
            ..=8 => self.bytes.truncate(end),
            _ => self.varint(value >> 56),
        }
    }

    #[inline(always)]
    pub fn number(&mut self, field: u64, value: impl Into<u64>) {
        self.varint(field << 3 | VARINT);
        self.varint(value.into());
    }

    #[inline(always)]
    pub fn fixed(&mut self, field: u64, bits: u64) {
        self.varint(field << 3 | FIXED_64);
        self.bytes.extend_from_slice(&bits.to_le_bytes());
    }

    pub fn text(&mut self, field: u64, text: &str) {
        self.message(field, |wire| wire.bytes.extend_from_slice(text.as_bytes()));
    }

    /// Nearly every message is short, so one byte is left for its length.
    #[inline(always)]
    pub fn message(&mut self, field: u64, fill: impl FnOnce(&mut Self)) {
        self.varint(field << 3 | DELIMITED);
        let at = self.bytes.len();
        self.bytes.push(0);
        fill(self);
        match self.bytes.len() - at - 1 {
            length @ ..0x80 => self.bytes[at] = length as u8,
            length => self.widen_length(at, length),
        }
    }

    #[cold]
    fn widen_length(&mut self, at: usize, length: usize) {
        let mut prefix = Self::default();
        prefix.varint(length as u64);
        self.bytes.splice(at..=at, prefix.bytes);
    }
}
