//! The tables of the hardware counters that `record --counters` has read.

use gpuscope::analysis::Readings;
use gpuscope::text::{bytes, count};

use crate::table::{Stream, Table};

/// A kernel, a range or an operator, and its counters.
pub type Row<'a> = (String, &'a Readings);

pub fn sections(title: &str, rows: &[Row<'_>], stream: Stream) -> Vec<String> {
    let mut sections = Vec::new();
    if rows.iter().any(|(_, readings)| readings.verdict.is_some()) {
        sections.push(verdicts(title, rows).fitted_to(stream));
    }
    let mut reasons = Vec::new();
    let mut values = Vec::new();
    for (name, readings) in rows {
        if let Some(why) = &readings.why {
            reasons.push([name.clone(), why.clone()]);
        }
        let mut shown_name = name.clone();
        // The other metrics are behind the verdicts, and JSON has them all.
        for metric in readings.metrics.iter().filter(|metric| metric.named) {
            let name = std::mem::take(&mut shown_name);
            values.push([name, metric.name.clone(), metric.remark(), metric.shown_value()]);
        }
    }
    if !reasons.is_empty() {
        sections.push(Table::new(&["No verdict", "Why"], 2, reasons).fitted_to(stream));
    }
    if !values.is_empty() {
        sections.push(Table::new(&[title, "Metric", "Note", "Value"], 3, values).fitted_to(stream));
    }
    sections
}

fn verdicts(title: &str, rows: &[Row<'_>]) -> Table {
    let shown = |value: Option<f64>, form: fn(f64) -> String| value.map_or("-".into(), form);
    let percent = |percent: f64| format!("{percent:.0}%");
    let mut header = vec![title, "Verdict", "Bytes", "GB/s", "DRAM", "Tensor", "Issue", "Warps"];
    if rows.iter().any(|(_, readings)| readings.verdict.is_some() && readings.share < 0.95) {
        header.push("Covers");
    }
    let cells = rows.iter().filter_map(|(name, readings)| {
        let cells = [
            name.clone(),
            readings.verdict.as_ref()?.to_string(),
            shown(readings.dram_bytes, |size| bytes(size as u64)),
            shown(readings.dram_gb_per_s, |rate| count(rate.round() as u64)),
            shown(readings.dram_percent, percent),
            shown(readings.tensor_percent, percent),
            shown(readings.issue_percent, percent),
            shown(readings.achieved_occupancy_percent, percent),
            percent(readings.share * 100.0),
        ];
        Some(cells.into_iter().take(header.len()))
    });
    Table::new(&header, 2, cells)
}
