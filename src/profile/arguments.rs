//! The named values that a range carries beside its name.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};

use super::LabelId;

/// One named value of a [`Span`](super::Span), such as a sequence number or a tensor's shape.
///
/// Its name is interned and its value is not, so readers keep nothing for each distinct value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Argument {
    /// Its name.
    pub name: LabelId,
    /// Its value.
    pub value: ArgumentValue,
}

impl Argument {
    /// An argument from a number or a text.
    pub fn new(name: LabelId, value: impl Into<ArgumentValue>) -> Self {
        Self { name, value: value.into() }
    }
}

/// The value of an [`Argument`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ArgumentValue {
    /// A whole number with a sign.
    Signed(i64),
    /// A whole number with no sign.
    Unsigned(u64),
    /// A floating-point number.
    Float(#[serde(deserialize_with = "float_or_null")] f64),
    /// A text. Clones share it.
    Text(Arc<str>),
}

/// The last of the arguments that PyTorch's `emit_nvtx` writes into a range's name, as in
/// `aten::addmm, seq = 7, op_id = 31`: the rest of the name, the key and the value.
#[cfg(any(feature = "record", feature = "interchange"))]
pub(crate) fn split_last_argument(name: &str) -> Option<(&str, &str, &str)> {
    /// Any other key is part of a name that someone chose, such as `conv, layer = 3`.
    const KEYS: [&str; 5] = ["seq", "stashed seq", "op_id", "sizes", "input_op_ids"];
    let (before, value) = name.rsplit_once(" = ")?;
    let (rest, key) = before.rsplit_once(", ")?;
    KEYS.contains(&key).then_some((rest, key, value))
}

/// JSON writes `null` for a number that is not finite.
pub(super) fn float_or_null<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or(f64::NAN))
}

macro_rules! conversions {
    ($($from:ty => $variant:ident,)*) => {$(
        impl From<$from> for ArgumentValue {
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
    &str => Text,
    String => Text,
    Arc<str> => Text,
}
