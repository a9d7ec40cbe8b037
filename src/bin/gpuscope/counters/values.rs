//! The values of metrics as text, CSV and JSON, written a kernel at a time.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::io::{self, Write};

use gpuscope::counters::{Cell, Evaluated, Evaluator, KernelMetrics, Metric, ValueOrigin};
use gpuscope::text::{count, printable, spreadsheet_text};
use gpuscope::{Error, Result};
use serde::ser::{Serialize, SerializeMap, Serializer};

use super::counted;
use crate::table::table;

/// How many reasons for a missing value are spelt out.
const SHOWN_REASONS: usize = 5;

pub struct Values<'a> {
    evaluator: &'a Evaluator<'a>,
    notes: Vec<String>,
    seen: RefCell<Seen<'a>>,
}

/// What the kernels that have been written so far had.
#[derive(Default)]
struct Seen<'a> {
    present: HashSet<&'a str>,
    /// The reason for each metric that some kernel lacks.
    missing: BTreeMap<&'a str, String>,
    has_several_runs: bool,
    has_unknown_runs: bool,
}

impl<'a> Values<'a> {
    pub fn new(evaluator: &'a Evaluator<'a>, notes: Vec<String>) -> Self {
        Self { evaluator, notes, seen: RefCell::default() }
    }

    fn kernels(&self) -> impl Iterator<Item = KernelMetrics<'a>> {
        self.evaluator.kernels().inspect(|kernel| {
            let mut seen = self.seen.borrow_mut();
            for value in &kernel.metrics {
                seen.present.insert(value.metric.name());
                seen.has_several_runs |= value.origin == ValueOrigin::SeveralRuns;
                seen.has_unknown_runs |= value.origin == ValueOrigin::Unknown;
            }
            for (metric, reason) in &kernel.missing {
                seen.missing.entry(metric.name()).or_insert_with(|| reason.clone());
            }
        })
    }

    /// Fails if none of these metrics had a value in what was written.
    pub fn require_any(&self, metrics: &[&Metric]) -> Result<()> {
        let seen = self.seen.borrow();
        let first = metrics
            .iter()
            .find_map(|metric| Some((metric.name(), seen.missing.get(metric.name())?)));
        // A constant has a value whatever was collected, and shows nothing.
        let has_value = |metric: &&Metric| {
            seen.present.contains(metric.name()) && (metrics.len() == 1 || !metric.is_constant())
        };
        match first.filter(|_| !metrics.iter().any(has_value)) {
            None => Ok(()),
            Some((name, reason)) if metrics.len() == 1 => {
                Err(Error::unavailable(format!("{name} has no value: {reason}")))
            }
            Some((name, reason)) => Err(Error::unavailable(format!(
                "none of {} metrics has a value; as for {name}, {reason}",
                metrics.len()
            ))
            .with_remedy(
                "plan and collect their counters, or see the recorded ones with --hardware --all",
            )),
        }
    }

    /// What to say after the values.
    pub fn remarks(&self) -> Vec<String> {
        let (seen, mut remarks) = (self.seen.borrow(), self.notes.clone());
        if seen.has_several_runs {
            remarks.push("a metric from different runs is wrong by however much they differed; `counters plan` keeps it in one if it fits".into());
        }
        if seen.has_unknown_runs {
            remarks.push("a file joins several runs and does not say which gave what; keep its perfmon folder beside it".into());
        }
        let shown = seen.missing.iter().take(SHOWN_REASONS);
        let scope = |name| if seen.present.contains(name) { " in places" } else { "" };
        remarks.extend(
            shown.map(|(name, reason)| format!("{name} has no value{}: {reason}", scope(name))),
        );
        if seen.missing.len() > SHOWN_REASONS {
            let more =
                counted(seen.missing.len() - SHOWN_REASONS, "more metric has", "more metrics have");
            remarks.push(format!("{more} no value; --format json lists them"));
        }
        remarks
    }

    pub fn write_text(&self, output: &mut impl Write) -> Result<()> {
        let (mut gap, mut footnotes) = ("", Vec::new());
        for kernel in self.kernels() {
            writeln!(
                output,
                "{gap}{} ({})",
                printable(kernel.name),
                counted(kernel.dispatches, "dispatch", "dispatches")
            )?;
            gap = "\n";
            let labels =
                |value: &Evaluated<'a>| Vec::from_iter(value.cells.iter().map(|&(label, _)| label));
            let title = |value: &Evaluated<'a>| {
                if value.metric.is_from_panel() {
                    value.metric.info().group.as_str()
                } else {
                    "Metric"
                }
            };
            for values in
                kernel.metrics.chunk_by(|a, b| title(a) == title(b) && labels(a) == labels(b))
            {
                let header: Vec<_> = [title(&values[0]), "Unit", "Note"]
                    .into_iter()
                    .chain(labels(&values[0]))
                    .map(printable)
                    .collect();
                let rows = values.iter().map(|value| {
                    let text = [
                        value.name().into(),
                        value.metric.info().unit.clone(),
                        note(value, kernel.dispatches, &mut footnotes),
                    ];
                    text.into_iter()
                        .chain(value.cells.iter().map(|(_, cell)| rounded(cell)))
                        .collect()
                });
                let header: Vec<&str> = header.iter().map(AsRef::as_ref).collect();
                writeln!(output, "\n{}", trimmed_table(&header, 3, rows.collect()))?;
            }
        }
        let footnotes =
            footnotes.iter().zip(1..).map(|(text, number)| format!("[{number}] {text}"));
        for remark in footnotes.chain(self.remarks().iter().map(|remark| format!("! {remark}"))) {
            writeln!(output, "{}{}", std::mem::take(&mut gap), printable(&remark))?;
        }
        Ok(())
    }

    /// One row for each kernel, metric and column.
    pub fn write_csv(&self, output: &mut impl Write) -> Result<()> {
        let mut writer = csv::Writer::from_writer(output);
        let mut write = |record: [&str; 8]| {
            writer.write_record(record).map_err(|error| match error.into_kind() {
                csv::ErrorKind::Io(error) => error,
                other => io::Error::other(format!("{other:?}")),
            })
        };
        write(["kernel", "metric", "column", "value", "unit", "dispatches", "origin", "note"])?;
        for kernel in self.kernels() {
            for value in &kernel.metrics {
                let (name, notes, dispatches) =
                    (value.name(), value.notes.join("; "), value.dispatches.to_string());
                let [kernel, name, unit, notes] =
                    [kernel.name, &name, &value.metric.info().unit, &notes].map(spreadsheet_text);
                for (label, cell) in &value.cells {
                    let cell = match cell {
                        Cell::Empty => String::new(),
                        Cell::Number(number) => number.to_string(),
                        Cell::Text(text) => spreadsheet_text(text).into(),
                    };
                    write([
                        &kernel,
                        &name,
                        &spreadsheet_text(label),
                        &cell,
                        &unit,
                        &dispatches,
                        value.origin.name(),
                        &notes,
                    ])?;
                }
            }
        }
        Ok(writer.flush()?)
    }
}

/// A sequence that is made while it is written.
struct Lazy<F>(F);

impl<F: Fn() -> I, I: Iterator<Item: Serialize>> Serialize for Lazy<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}

struct Json<T>(T);

impl Serialize for Values<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("kernels", &Lazy(|| self.kernels().map(Json)))?;
        let seen = self.seen.borrow();
        let missing = || {
            seen.missing
                .iter()
                .map(|(name, reason)| serde_json::json!({"name": name, "reason": reason}))
        };
        map.serialize_entry("missing_metrics", &Lazy(missing))?;
        map.serialize_entry("notes", &self.notes)?;
        map.end()
    }
}

impl Serialize for Json<KernelMetrics<'_>> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("name", self.0.name)?;
        map.serialize_entry("dispatches", &self.0.dispatches)?;
        map.serialize_entry("metrics", &Lazy(|| self.0.metrics.iter().map(Json)))?;
        map.end()
    }
}

impl Serialize for Json<&Evaluated<'_>> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (value, mut map) = (self.0, serializer.serialize_map(None)?);
        map.serialize_entry("name", &value.name())?;
        map.serialize_entry("value", &value.cells.first().map(|(_, cell)| cell))?;
        map.serialize_entry("columns", &Json(&value.cells[..]))?;
        map.serialize_entry("unit", &value.metric.info().unit)?;
        map.serialize_entry("dispatches", &value.dispatches)?;
        map.serialize_entry("origin", value.origin.name())?;
        map.serialize_entry("runs", &value.runs)?;
        map.serialize_entry("notes", &value.notes)?;
        map.end()
    }
}

impl Serialize for Json<&[(&str, Cell)]> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(label, cell)| (label, cell)))
    }
}

/// What a table says beside a value. Longer notes go into `footnotes`.
fn note(value: &Evaluated<'_>, dispatches: usize, footnotes: &mut Vec<String>) -> String {
    let origin = match value.origin {
        ValueOrigin::OneRun => None,
        ValueOrigin::SeveralRuns => Some(format!("from {} different runs", value.runs.len())),
        ValueOrigin::Unknown => Some("may be from different runs".into()),
    };
    let coverage =
        (value.dispatches < dispatches).then(|| format!("{} of the dispatches", value.dispatches));
    let marks = value.notes.iter().map(|text| {
        let index = footnotes.iter().position(|known| known == text).unwrap_or_else(|| {
            footnotes.push(text.clone());
            footnotes.len() - 1
        });
        format!("[{}]", index + 1)
    });
    Vec::from_iter(origin.into_iter().chain(coverage).chain(marks)).join(", ")
}

/// A value to four significant digits, or to its last whole digit.
fn rounded(cell: &Cell) -> String {
    let number = match cell {
        Cell::Empty => return "-".into(),
        Cell::Text(text) => return text.clone(),
        Cell::Number(number) => *number,
    };
    let sign = if number < 0.0 { "-" } else { "" };
    match number.abs() {
        size if size < 1e15 && (size >= 999.95 || size.fract() == 0.0) => {
            format!("{sign}{}", count(size.round() as u64))
        }
        size @ 1e-4..1e3 => format!("{number:.*}", (3.0 - size.log10().floor()) as usize),
        _ => format!("{number:.3e}"),
    }
}

/// A table without the text columns that are empty in every row.
pub fn trimmed_table(header: &[&str], text_columns: usize, rows: Vec<Vec<String>>) -> String {
    let shown: Vec<_> = (0..header.len())
        .filter(|&column| column >= text_columns || rows.iter().any(|row| !row[column].is_empty()))
        .collect();
    let header: Vec<_> = shown.iter().map(|&column| header[column]).collect();
    let rows = rows.iter().map(|row| shown.iter().map(move |&column| &row[column]));
    table(&header, shown.partition_point(|&column| column < text_columns), rows)
}
