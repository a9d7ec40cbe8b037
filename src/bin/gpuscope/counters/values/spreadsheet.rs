//! The values of metrics as CSV.

use std::io;

use gpuscope::Result;
use gpuscope::counters::Cell;
use gpuscope::internals::Evaluation;
use gpuscope::text::{printable, spreadsheet_text};

use crate::output::tell;

/// One row for each kernel, metric and column. The remarks go to standard error.
pub fn print_csv(evaluation: &Evaluation<'_>) -> Result<()> {
    let mut writer = csv::Writer::from_writer(io::stdout().lock());
    let mut write = |record: [&str; 8]| {
        writer.write_record(record).map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        })
    };
    write(["kernel", "metric", "column", "value", "unit", "dispatches", "origin", "note"])?;
    for kernel in evaluation.kernels() {
        let label = kernel.label(kernel.name);
        for value in &kernel.metrics {
            let (name, notes, dispatches) =
                (value.name(), value.notes.join("; "), value.dispatches.to_string());
            let [kernel, name, unit, notes] =
                [label.as_str(), &name, &value.metric.info().unit, &notes].map(spreadsheet_text);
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
    writer.flush()?;
    evaluation.remarks().iter().for_each(|remark| tell(printable(remark)));
    Ok(())
}
