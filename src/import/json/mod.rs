//! JSON of any size, read one element at a time.
//!
//! A [`Stream`] walks the outer objects and arrays, and lends a [`Cursor`] for each element that
//! fits in memory. Values stay text until they are asked for, so a time keeps all its digits.
//!
//! A JSON library would refuse real traces: Kineto builds its text by hand, and has written `inf`,
//! values that are missing, and names with bare quotes. Here those cost one event at most.

mod cursor;
mod stream;
mod value;

pub(super) use cursor::{Cursor, Flaw};
pub(super) use stream::{Stop, Stream};
pub(super) use value::Value;
