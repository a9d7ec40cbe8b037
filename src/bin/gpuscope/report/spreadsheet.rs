//! A report as CSV: its rows alone.

use std::io;

use gpuscope::analysis::Report;
use gpuscope::text::spreadsheet_text;

pub fn write_csv(report: &Report) -> io::Result<()> {
    const COLUMNS: [&str; 27] = [
        "name",
        "kind",
        "program",
        "shape",
        "calls",
        "timed",
        "total_ns",
        "estimated",
        "total_low_ns",
        "total_high_ns",
        "share",
        "mean_ns",
        "min_ns",
        "max_ns",
        "p50_ns",
        "p99_ns",
        "bytes",
        "gb_per_s",
        "queued_ns",
        "queued_share",
        "submit_ns",
        "submit_share",
        "complete",
        "dropped",
        "group",
        "variant",
        "abnormal_end",
    ];
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(COLUMNS)?;
    for row in &report.commands {
        let mut fields = serde_json::to_value(row)?;
        fields["complete"] = report.complete.into();
        fields["dropped"] = report.dropped.into();
        fields["abnormal_end"] = report.abnormal_ends.first().cloned().into();
        writer.write_record(COLUMNS.map(|column| match &fields[column] {
            serde_json::Value::Null => String::new(),
            serde_json::Value::String(text) => spreadsheet_text(text).into_owned(),
            number => number.to_string(),
        }))?;
    }
    writer.flush()?;
    io::Write::write_all(&mut io::stdout(), writer.get_ref())
}
