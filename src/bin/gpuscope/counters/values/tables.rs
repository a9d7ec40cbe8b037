//! The values of metrics as tables for people.

use std::io::{self, BufWriter, Write};

use gpuscope::Result;
use gpuscope::counters::{Cell, Evaluated, ValueOrigin};
use gpuscope::internals::Evaluation;
use gpuscope::text::{count, counted, printable};

use crate::table::table;

pub fn print_text(evaluation: &Evaluation<'_>) -> Result<()> {
    let mut output = BufWriter::new(io::stdout().lock());
    let mut gap = "";
    let mut footnotes = Vec::new();
    let short_names = evaluation.short_names();
    for kernel in evaluation.kernels() {
        writeln!(
            output,
            "{gap}{} ({})",
            printable(&kernel.label(&short_names[kernel.name])),
            counted(kernel.dispatches, "dispatch", "dispatches")
        )?;
        gap = "\n";
        if let (true, Some((metric, reason))) = (kernel.metrics.is_empty(), kernel.missing.first())
        {
            writeln!(
                output,
                "{}",
                printable(&format!("{} has no value: {reason}", metric.name()))
            )?;
        }
        for values in kernel.metrics.chunk_by(|a, b| title(a) == title(b) && labels(a) == labels(b))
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
                text.into_iter().chain(value.cells.iter().map(|(_, cell)| rounded(cell))).collect()
            });
            let header: Vec<&str> = header.iter().map(AsRef::as_ref).collect();
            writeln!(output, "\n{}", trimmed_table(&header, 3, rows.collect()))?;
        }
    }
    let footnotes = footnotes.iter().zip(1..).map(|(text, number)| format!("[{number}] {text}"));
    for remark in footnotes.chain(evaluation.remarks().iter().map(|remark| format!("! {remark}"))) {
        writeln!(output, "{}{}", std::mem::take(&mut gap), printable(&remark))?;
    }
    Ok(output.flush()?)
}

/// The heading of the first column.
fn title<'a>(value: &Evaluated<'a>) -> &'a str {
    if value.metric.is_from_panel() { &value.metric.info().group } else { "Metric" }
}

/// The headings of the columns of values.
fn labels<'a>(value: &Evaluated<'a>) -> Vec<&'a str> {
    value.cells.iter().map(|&(label, _)| label).collect()
}

/// What a table says beside a value. Longer notes go into `footnotes`.
fn note(value: &Evaluated<'_>, dispatches: usize, footnotes: &mut Vec<String>) -> String {
    let mut parts = Vec::new();
    match value.origin {
        ValueOrigin::OneRun => {}
        ValueOrigin::SeveralRuns => parts.push(format!("from {} different runs", value.runs.len())),
        ValueOrigin::Unknown => parts.push("may be from different runs".into()),
    }
    if value.dispatches < dispatches {
        parts.push(format!("{} of the dispatches", value.dispatches));
    }
    for text in &value.notes {
        let index = footnotes.iter().position(|known| known == text).unwrap_or_else(|| {
            footnotes.push(text.clone());
            footnotes.len() - 1
        });
        parts.push(format!("[{}]", index + 1));
    }
    parts.join(", ")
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
