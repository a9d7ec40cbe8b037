//! One JSON object a line.

use std::io::{self, Write};
use std::num::NonZero;

use serde::Serialize;
use serde_json::json;

use super::details::{ArgumentsJson, PendingNumbers, StackJson};
use super::rows::{self, NUMBER_COLUMNS, RARE_COLUMNS, Row, Rows, TEXT_COLUMNS};
use super::span_paths::{Paths, SpanPaths};
use super::stack_text;
use crate::Result;
use crate::analysis::join::Join;
use crate::analysis::{Caveats, Names, Part, Profile, ProfileCatalog, Selection};
use crate::profile::{Chunk, CommandKind, ProcessId, SeriesId};

pub fn write(
    profile: &Profile,
    selection: &Selection,
    output: &mut (dyn Write + Send),
) -> Result<Caveats> {
    let (catalog, names) = (&profile.catalog, Names::of(profile));
    let join = rows::join(profile)?;
    let mut paths = SpanPaths::new(catalog, &join);
    let mut rows = Rows::new(profile, &names, &join, |text| json!(text).to_string());
    let key = |column: &str| format!(",\"{column}\":");
    let keys = Keys {
        texts: TEXT_COLUMNS.map(key),
        rare_texts: RARE_COLUMNS.map(key),
        numbers: NUMBER_COLUMNS.map(key),
    };
    let mut line = Vec::new();
    let mut numbers = PendingNumbers::default();
    write_notices(&profile.abnormal_ends(), output)?;
    let caveats = profile.for_each_part(selection, |part| match part {
        Part::Commands(commands) => commands.iter().try_for_each(|timed| {
            line.clear();
            // Zones have a type of their own, so that a sum over commands counts nothing twice.
            line.extend_from_slice(match timed.command.work.kind {
                CommandKind::Zone => br#"{"type":"zone""#,
                _ => br#"{"type":"command""#,
            });
            keys.write(&rows.row(timed)?, rows.texts(), &mut line)?;
            write_if_known(r#","stack":"#, StackJson::of(timed.command.stack, catalog), &mut line)?;
            write_if_known(r#","numbers":"#, numbers.of(timed.command, catalog), &mut line)?;
            line.extend_from_slice(b"}\n");
            Ok(output.write_all(&line)?)
        }),
        Part::Other(chunk) => {
            if let Chunk::Counters(samples) = chunk {
                numbers.replace(samples, catalog);
            }
            write_others(chunk, catalog, &names, &join, &mut paths, &mut line, output)
        }
        Part::EarlierMemory(_) => Ok(()),
    })?;
    write_notices(&caveats.shortfalls(), output)?;
    let Caveats { complete, dropped, exit, .. } = caveats;
    let exit = json!(exit);
    writeln!(
        output,
        r#"{{"type":"end","complete":{complete},"dropped":{dropped},"exit":{exit}}}"#
    )?;
    Ok(caveats)
}

fn write_notices(texts: &[String], output: &mut dyn Write) -> io::Result<()> {
    texts
        .iter()
        .try_for_each(|text| writeln!(output, r#"{{"type":"notice","text":{}}}"#, json!(text)))
}

struct Keys {
    texts: [String; TEXT_COLUMNS.len()],
    rare_texts: [String; RARE_COLUMNS.len()],
    numbers: [String; NUMBER_COLUMNS.len()],
}

impl Keys {
    fn write(&self, row: &Row, texts: &[String], line: &mut Vec<u8>) -> io::Result<()> {
        for (key, text) in self.texts.iter().zip(row.texts) {
            line.extend_from_slice(key.as_bytes());
            line.extend_from_slice(text.map_or("null", |text| &texts[text as usize]).as_bytes());
        }
        for (key, number) in self.numbers.iter().zip(row.numbers) {
            line.extend_from_slice(key.as_bytes());
            serde_json::to_writer(&mut *line, &number)?;
        }
        for (key, text) in self.rare_texts.iter().zip(row.rare_texts) {
            if let Some(text) = text {
                line.extend_from_slice(key.as_bytes());
                line.extend_from_slice(texts[text as usize].as_bytes());
            }
        }
        Ok(())
    }
}

fn write_if_known(key: &str, value: Option<impl Serialize>, line: &mut Vec<u8>) -> io::Result<()> {
    let Some(value) = value else { return Ok(()) };
    line.extend_from_slice(key.as_bytes());
    Ok(serde_json::to_writer(line, &value)?)
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Other<'a> {
    Span {
        name: Option<&'a str>,
        kind: &'a str,
        #[serde(flatten)]
        owner: Owner<'a>,
        thread: u32,
        #[serde(skip_serializing_if = "Option::is_none")]
        thread_name: Option<&'a str>,
        start_ns: u64,
        end_ns: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        path: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        range_path: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<NonZero<u64>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        parent: Option<NonZero<u64>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        arguments: Option<ArgumentsJson<'a>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        line: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        stack: Option<StackJson<'a>>,
    },
    Memory {
        action: &'a str,
        #[serde(flatten)]
        owner: Owner<'a>,
        device: Option<&'a str>,
        allocation: u64,
        bytes: u64,
        time_ns: u64,
    },
    Metric {
        #[serde(flatten)]
        quantity: Quantity<'a>,
        time_ns: u64,
        value: f64,
    },
    Counter {
        #[serde(flatten)]
        quantity: Quantity<'a>,
        queue: u32,
        id: u64,
        instance: u32,
        value: f64,
    },
}

#[derive(Serialize)]
struct Owner<'a> {
    host: Option<&'a str>,
    rank: Option<u32>,
    pid: Option<u32>,
}

#[derive(Serialize)]
struct Quantity<'a> {
    name: Option<&'a str>,
    device: Option<&'a str>,
    unit: Option<&'a str>,
}

fn write_others(
    chunk: Chunk<'_>,
    catalog: &ProfileCatalog,
    names: &Names<'_>,
    join: &Join,
    paths: &mut SpanPaths<'_>,
    line: &mut Vec<u8>,
    output: &mut dyn Write,
) -> Result<()> {
    let owner = |id: ProcessId| Owner {
        host: names.origin(id).and_then(|origin| origin.host.as_deref()),
        rank: names.rank(id),
        pid: catalog.processes.get(&id).map(|process| process.pid).filter(|&pid| pid != 0),
    };
    let quantity = |id: SeriesId| {
        let series = catalog.series.get(&id);
        Quantity {
            name: series.map(|series| &*series.name),
            device: series.map(|series| &*series.device),
            unit: series.map(|series| &*series.unit),
        }
    };
    let mut write = |row: Other<'_>| {
        line.clear();
        serde_json::to_writer(&mut *line, &row).map_err(io::Error::from)?;
        line.push(b'\n');
        Ok(output.write_all(line)?)
    };
    match chunk {
        Chunk::Spans(spans) => spans.iter().try_for_each(|span| {
            let Paths { around, own } = paths.of(span)?;
            write(Other::Span {
                name: catalog.text_of(span.label),
                kind: span.kind.name(),
                owner: owner(span.process),
                thread: span.thread,
                thread_name: catalog.thread_name(span.process, span.thread),
                start_ns: span.begin_ns,
                end_ns: span.end_ns,
                path: own.as_deref(),
                range_path: around.as_deref(),
                id: NonZero::new(span.id.0),
                parent: NonZero::new(span.parent.0),
                arguments: ArgumentsJson::of(&span.arguments, catalog),
                line: stack_text::line(span.stack, join),
                stack: StackJson::of(span.stack, catalog),
            })
        }),
        Chunk::Memory(events) => events.iter().try_for_each(|event| {
            write(Other::Memory {
                action: event.action.name(),
                owner: owner(event.process),
                device: (event.device.0 != 0).then(|| names.device(event.device)),
                allocation: event.allocation,
                bytes: event.bytes,
                time_ns: event.host_ns,
            })
        }),
        Chunk::Metrics(samples) => samples.iter().try_for_each(|sample| {
            let quantity = quantity(sample.series);
            write(Other::Metric { quantity, time_ns: sample.host_ns, value: sample.value })
        }),
        Chunk::Counters(samples) => samples.iter().try_for_each(|sample| {
            if catalog.number_of(sample).is_some() {
                return Ok(());
            }
            write(Other::Counter {
                quantity: quantity(sample.series),
                queue: sample.queue.0,
                id: sample.command,
                instance: sample.instance,
                value: sample.value,
            })
        }),
        _ => Ok(()),
    }
}
