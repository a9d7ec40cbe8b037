//! Parquet tables: one of commands, and one of spans. They are files of their own, so that a query
//! over either needs no filter.

mod table;

use foldhash::HashMap;
use parquet::data_type::ByteArray;

use self::table::{Output, Table};
use super::rows::{self, NUMBER_COLUMNS, Rows, TEXT_COLUMNS};
use super::span_paths::{Paths, SpanPaths};
use super::stack_text;
use crate::Result;
use crate::analysis::join::{Join, Layer};
use crate::analysis::{Caveats, Moments, Names, Part, Profile, Selection};
use crate::profile::Chunk;

const SPAN_TEXTS: [&str; 7] = ["name", "kind", "path", "range_path", "host", "line", "stack"];
const SPAN_NUMBERS: [&str; 8] =
    ["rank", "pid", "thread", "start_ns", "end_ns", "duration_ns", "id", "parent"];

pub fn write_commands(
    profile: &Profile,
    selection: &Selection,
    output: Output<'_>,
) -> Result<Caveats> {
    let names = Names::of(profile);
    let join = rows::join(profile)?;
    let mut rows = Rows::new(profile, &names, &join, |text| ByteArray::from(text));
    let text_columns = [&TEXT_COLUMNS[..], &["stack"]].concat();
    let mut table = Table::new("command", &text_columns, &NUMBER_COLUMNS, output)?;
    let caveats = profile.for_each_part(selection, |part| {
        let Part::Commands(commands) = part else { return Ok(()) };
        for timed in commands {
            let row = rows.row(timed)?;
            let texts = row.texts.into_iter().chain([rows.stack(timed.command.stack)]);
            table.push(texts, &row.numbers, rows.texts())?;
        }
        Ok(())
    })?;
    table.finish(rows.texts(), &caveats)?;
    Ok(caveats)
}

pub fn write_spans(
    profile: &Profile,
    selection: &Selection,
    output: Output<'_>,
) -> Result<Caveats> {
    let (catalog, names) = (&profile.catalog, Names::of(profile));
    let join = Join::of(profile, &[Layer::Range, Layer::Line])?;
    let mut paths = SpanPaths::new(catalog, &join);
    let mut texts = Interner::default();
    let mut stacks = HashMap::default();
    let mut table = Table::new("span", &SPAN_TEXTS, &SPAN_NUMBERS, output)?;
    let known = |value: u64| (value != 0).then_some(value);
    let caveats = profile.for_each_part_placing(selection, Moments::StartAndEnd, |part| {
        let Part::Other(Chunk::Spans(spans)) = part else { return Ok(()) };
        for span in spans {
            let Paths { around, own } = paths.of(span)?;
            let words = [
                catalog.text_of(span.label),
                Some(span.kind.name()),
                own.as_deref(),
                around.as_deref(),
                names.origin(span.process).and_then(|origin| origin.host.as_deref()),
                stack_text::line(span.stack, &join),
            ];
            let numbers = [
                names.rank(span.process).map(u64::from),
                catalog.processes.get(&span.process).and_then(|process| known(process.pid.into())),
                known(span.thread.into()),
                Some(span.begin_ns),
                Some(span.end_ns),
                span.end_ns.checked_sub(span.begin_ns),
                known(span.id.0),
                known(span.parent.0),
            ];
            let words = words.map(|text| text.map(|text| texts.index_of(text)));
            let stack = *stacks.entry(span.stack).or_insert_with(|| {
                stack_text::stack(span.stack, catalog, &join).map(|text| texts.index_of(&text))
            });
            table.push(words.into_iter().chain([stack]), &numbers, &texts.encoded)?;
        }
        Ok(())
    })?;
    table.finish(&texts.encoded, &caveats)?;
    Ok(caveats)
}

#[derive(Default)]
struct Interner {
    indices: HashMap<String, u32>,
    encoded: Vec<ByteArray>,
}

impl Interner {
    fn index_of(&mut self, text: &str) -> u32 {
        if let Some(&index) = self.indices.get(text) {
            return index;
        }
        let index = self.encoded.len() as u32;
        self.encoded.push(text.into());
        self.indices.insert(text.into(), index);
        index
    }
}
