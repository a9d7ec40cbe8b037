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
    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.bytes.push(value as u8);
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
