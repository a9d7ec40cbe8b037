//! A block of spans: a table of spans, a table of their arguments, and the arguments' texts.
//!
//! A block holds its own texts, so neither the writer nor a reader keeps any beyond it.

use std::sync::Arc;

use foldhash::HashMap;

use super::columns::{MAX_ROWS, Table};
use super::rows::{self, Row, RowError, narrow};
use super::unknown::{Addition, Unknown};
use crate::Result;
use crate::profile::{
    Argument, ArgumentValue, LabelId, ProcessId, Span, SpanId, SpanKind, StackId,
};

/// One span keeps no more arguments, and no more text in them, than this.
const MAX_SPAN_ARGUMENTS: usize = 1 << 10;
const MAX_SPAN_TEXT_BYTES: usize = 1 << 20;
/// A block takes no further span once it has this much text.
const BLOCK_TEXT_BYTES: usize = 4 << 20;

/// Why [`Encoded::dropped_arguments`] were dropped.
pub(super) const OVER_THE_LIMIT: &str = "a range has over 1,024 arguments, or over 1 MiB of them";

const SPAN_COLUMNS: usize = 9;
const ARGUMENT_COLUMNS: usize = 4;

/// The codes for the type of an argument's value.
const UNSIGNED: u64 = 0;
const SIGNED: u64 = 1;
const FLOAT: u64 = 2;
const TEXT: u64 = 3;

impl Row<SPAN_COLUMNS> for Span {
    fn to_row(&self) -> [u64; SPAN_COLUMNS] {
        [
            self.kind as u64,
            self.label.0.into(),
            self.process.0.into(),
            self.thread.into(),
            self.begin_ns,
            self.end_ns,
            self.id.0,
            self.parent.0,
            self.stack.0.into(),
        ]
    }

    fn from_row(row: [u64; SPAN_COLUMNS]) -> Result<Self, RowError> {
        let [kind, label, process, thread, begin_ns, end_ns, id, parent, stack] = row;
        Ok(Self {
            kind: SpanKind::from_code(kind).ok_or(RowError::UnknownCode)?,
            label: LabelId(narrow(label)?),
            process: ProcessId(narrow(process)?),
            thread: narrow(thread)?,
            begin_ns,
            end_ns,
            id: SpanId(id),
            parent: SpanId(parent),
            stack: StackId(narrow(stack)?),
            arguments: Vec::new(),
        })
    }
}

/// What went into one block.
pub(super) struct Encoded {
    /// At least one, and fewer than were offered if their arguments filled the block.
    pub spans: usize,
    pub dropped_arguments: usize,
}

/// Appends the content of one block, made of the first of `spans`.
pub(super) fn encode(spans: &[Span], table: &mut Table, output: &mut Vec<u8>) -> Encoded {
    let mut encoded = Encoded { spans: 0, dropped_arguments: 0 };
    let mut texts = Texts::default();
    // Each row comes after its argument's position in the span.
    let mut arguments: Vec<(usize, [u64; ARGUMENT_COLUMNS])> = Vec::new();
    for span in spans {
        let kept = within_limits(&span.arguments);
        if arguments.len() + kept.len() > MAX_ROWS || texts.bytes.len() >= BLOCK_TEXT_BYTES {
            break;
        }
        for (position, Argument { name, value }) in kept.iter().enumerate() {
            let (value_type, bits) = match value {
                ArgumentValue::Unsigned(number) => (UNSIGNED, *number),
                ArgumentValue::Signed(number) => (SIGNED, number.cast_unsigned()),
                ArgumentValue::Float(number) => (FLOAT, number.to_bits()),
                ArgumentValue::Text(text) => (TEXT, texts.row_of(text)),
            };
            arguments.push((position, [encoded.spans as u64, name.0.into(), value_type, bits]));
        }
        encoded.spans += 1;
        encoded.dropped_arguments += span.arguments.len() - kept.len();
    }
    rows::encode(&spans[..encoded.spans], table, output);
    if !arguments.is_empty() {
        // Like arguments go together, so that each row predicts the next.
        arguments.sort_by_key(|&(position, [_, name, ..])| (position, name));
        table.encode(arguments.into_iter().map(|(_, row)| row), output);
        table.encode(texts.lengths.into_iter().map(|length| [length]), output);
        output.extend(texts.bytes);
    }
    encoded
}

fn within_limits(arguments: &[Argument]) -> &[Argument] {
    let mut text_bytes = 0;
    for (position, argument) in arguments.iter().enumerate() {
        if let ArgumentValue::Text(text) = &argument.value {
            text_bytes += text.len();
        }
        if position == MAX_SPAN_ARGUMENTS || text_bytes > MAX_SPAN_TEXT_BYTES {
            return &arguments[..position];
        }
    }
    arguments
}

/// The distinct texts of one block.
#[derive(Default)]
struct Texts<'a> {
    rows: HashMap<&'a str, u64>,
    lengths: Vec<u64>,
    bytes: Vec<u8>,
}

impl<'a> Texts<'a> {
    fn row_of(&mut self, text: &'a str) -> u64 {
        *self.rows.entry(text).or_insert_with(|| {
            self.bytes.extend_from_slice(text.as_bytes());
            self.lengths.push(text.len() as u64);
            self.lengths.len() as u64 - 1
        })
    }
}

/// Adds the spans of a block, and returns how many rows it has.
pub(super) fn decode(
    input: &mut &[u8],
    table: &mut Table,
    records: &mut Vec<Span>,
    unknown: &mut Unknown,
) -> Result<usize> {
    // Arguments name spans by row, and a span of an unknown kind has a row but no record.
    let mut places = Vec::new();
    let count = rows::decode_each(input, table, unknown, |span: Option<Span>| {
        places.push(span.is_some().then_some(records.len()));
        if let Some(span) = span {
            records.push(span);
        }
    })?;
    if !input.is_empty() {
        decode_arguments(input, table, records, &places, unknown)?;
    }
    Ok(count)
}

fn decode_arguments(
    input: &mut &[u8],
    table: &mut Table,
    spans: &mut [Span],
    places: &[Option<usize>],
    unknown: &mut Unknown,
) -> Result<()> {
    let count = table.decode::<ARGUMENT_COLUMNS>(input, unknown)?;
    let texts = decode_texts(input, unknown)?;
    let index = |number: u64| usize::try_from(number).unwrap_or(usize::MAX);
    for [span, name, value_type, bits] in table.rows(0..count) {
        let value = match value_type {
            UNSIGNED => ArgumentValue::Unsigned(bits),
            SIGNED => ArgumentValue::Signed(bits.cast_signed()),
            FLOAT => ArgumentValue::Float(f64::from_bits(bits)),
            TEXT => texts.get(index(bits)).ok_or_else(rows::out_of_range)?.clone().into(),
            _ => {
                unknown.count(Addition::Argument, 1);
                continue;
            }
        };
        let name = LabelId(narrow(name).map_err(|_| rows::out_of_range())?);
        if let &Some(place) = places.get(index(span)).ok_or_else(rows::out_of_range)? {
            spans[place].arguments.push(Argument { name, value });
        }
    }
    Ok(())
}

fn decode_texts(input: &mut &[u8], unknown: &mut Unknown) -> Result<Vec<Arc<str>>> {
    let mut lengths = Table::default();
    let count = lengths.decode::<1>(input, unknown)?;
    let mut texts = Vec::with_capacity(count);
    for [length] in lengths.rows(0..count) {
        let length = usize::try_from(length).map_err(|_| rows::out_of_range())?;
        let bytes = input.split_off(..length).ok_or_else(rows::out_of_range)?;
        texts.push(str::from_utf8(bytes).map_err(|_| rows::out_of_range())?.into());
    }
    Ok(texts)
}
