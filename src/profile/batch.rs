//! Records in bulk: owned while they wait, borrowed while a sink writes them.

use serde::{Deserialize, Serialize};

use super::{
    ClockReading, Command, CounterSample, Definition, MemoryEvent, MetricSample, Notice, Span,
};
use crate::Result;

macro_rules! records {
    ($($field:ident $variant:ident $record:ty,)*) => {
        /// A run of records of one type.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Chunk<'a> {
            $(#[doc = concat!("[`", stringify!($record), "`] records.")] $variant(&'a [$record]),)*
        }

        /// Records of every type, waiting to be written.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default)]
        pub struct Batch {
            $(
                #[doc = concat!("[`", stringify!($record), "`] records.")]
                #[serde(skip_serializing_if = "Vec::is_empty")]
                pub $field: Vec<$record>,
            )*
        }

        impl Chunk<'_> {
            /// The name of its type of record: the matching field of [`Batch`].
            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$variant(_) => stringify!($field),)*
                }
            }
        }

        impl Batch {
            /// The number of records of all types.
            pub fn len(&self) -> usize {
                0 $(+ self.$field.len())*
            }

            /// Whether it holds no record.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// Copies a chunk in.
            pub fn push(&mut self, chunk: Chunk<'_>) {
                match chunk {
                    $(Chunk::$variant(records) => self.$field.extend_from_slice(records),)*
                }
            }

            /// Moves every record of `other` in.
            pub fn append(&mut self, other: &mut Self) {
                $(match self.$field.is_empty() {
                    true => std::mem::swap(&mut self.$field, &mut other.$field),
                    false => self.$field.append(&mut other.$field),
                })*
            }

            /// Removes and returns its first `count` records, definitions first.
            pub(crate) fn split_off_front(&mut self, count: usize) -> Self {
                let mut front = Self::default();
                $(front.$field = self.$field.drain(..self.$field.len().min(count - front.len())).collect();)*
                front
            }

            /// Its chunks that are not empty, definitions first.
            pub fn chunks(&self) -> impl Iterator<Item = Chunk<'_>> {
                [$((!self.$field.is_empty()).then(|| Chunk::$variant(&self.$field)),)*]
                    .into_iter()
                    .flatten()
            }

            /// Hands each of [`chunks`](Self::chunks) to `write` and removes it once written.
            /// After an error, whatever was not written is still here.
            pub fn drain(&mut self, mut write: impl FnMut(Chunk<'_>) -> Result<()>) -> Result<()> {
                $(if !self.$field.is_empty() {
                    write(Chunk::$variant(&self.$field))?;
                    self.$field.clear();
                })*
                Ok(())
            }
        }
    };
}

records! {
    definitions Definitions Definition,
    spans Spans Span,
    memory Memory MemoryEvent,
    commands Commands Command,
    counters Counters CounterSample,
    clocks Clocks ClockReading,
    metrics Metrics MetricSample,
    notices Notices Notice,
}
