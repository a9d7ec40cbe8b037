//! The value of a range's argument, and the form in which it passes through a ring.

/// A longer text is cut, so that one argument cannot fill a ring.
const MAX_TEXT_BYTES: usize = 4096;
/// What fits in a slot of the ring, beside the rest of the event.
const PIECE_BYTES: usize = 96;

/// A number or a text, for [`Range::argument`](super::Range::argument).
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// A whole number with a sign.
    Signed(i64),
    /// A whole number with no sign.
    Unsigned(u64),
    /// A floating-point number.
    Float(f64),
    /// A text. The first 4,096 bytes are kept, and the profile notes a cut.
    Text(&'a str),
}

macro_rules! conversions {
    ($($from:ty => $variant:ident,)*) => {$(
        impl<'a> From<$from> for Value<'a> {
            #[inline]
            fn from(value: $from) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

conversions! {
    i32 => Signed,
    i64 => Signed,
    u32 => Unsigned,
    u64 => Unsigned,
    f32 => Float,
    f64 => Float,
    &'a str => Text,
}

impl From<usize> for Value<'_> {
    #[inline]
    fn from(value: usize) -> Self {
        Self::Unsigned(value as u64)
    }
}

/// What one slot holds of a value. A text is copied in pieces, so that recording allocates nothing.
#[derive(Clone, Copy)]
pub(super) enum Piece {
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    Text(TextPiece),
}

#[derive(Clone, Copy)]
pub(super) struct TextPiece {
    /// Where in the text it starts.
    offset: u16,
    /// The length of the whole text.
    total: u16,
    pub was_cut: bool,
    bytes: [u8; PIECE_BYTES],
}

impl Value<'_> {
    #[inline]
    pub(super) fn for_each_piece(self, mut push: impl FnMut(Piece)) {
        let whole = match self {
            Self::Signed(number) => return push(Piece::Signed(number)),
            Self::Unsigned(number) => return push(Piece::Unsigned(number)),
            Self::Float(number) => return push(Piece::Float(number)),
            Self::Text(text) => text,
        };
        let kept = &whole.as_bytes()[..whole.floor_char_boundary(MAX_TEXT_BYTES)];
        let was_cut = kept.len() < whole.len();
        // An empty text takes one piece too.
        for offset in (0..kept.len().max(1)).step_by(PIECE_BYTES) {
            let part = &kept[offset..kept.len().min(offset + PIECE_BYTES)];
            let mut bytes = [0; PIECE_BYTES];
            bytes[..part.len()].copy_from_slice(part);
            let (offset, total) = (offset as u16, kept.len() as u16);
            push(Piece::Text(TextPiece { offset, total, was_cut, bytes }));
        }
    }
}

impl TextPiece {
    /// Adds it to the pieces so far, and says whether `text` is now whole.
    pub fn append_to(&self, text: &mut Vec<u8>) -> bool {
        if self.offset == 0 {
            text.clear();
        }
        // A full ring has dropped an earlier piece, and has counted it.
        if usize::from(self.offset) != text.len() {
            return false;
        }
        let rest = usize::from(self.total - self.offset);
        text.extend_from_slice(&self.bytes[..rest.min(PIECE_BYTES)]);
        rest <= PIECE_BYTES
    }
}
