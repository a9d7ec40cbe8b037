//! The table of the numbers that a program attaches to its commands.

use gpuscope::analysis::ReportRow;
use gpuscope::text::count;

use crate::table::{Stream, Table};

/// `None` if no row has a number. Each comes with its label.
pub fn section<'a>(
    title: &str,
    rows: impl Iterator<Item = (String, &'a ReportRow)>,
    stream: Stream,
) -> Option<String> {
    let mut cells = Vec::new();
    for (label, row) in rows {
        for number in &row.numbers {
            let with_unit = |it| format!("{} {}", decimal(it), number.unit).trim_end().to_owned();
            let mut calls = count(number.count);
            if number.not_finite > 0 {
                calls += &format!(" (and {} not finite)", count(number.not_finite));
            }
            let mean = number.mean.map_or("-".into(), with_unit);
            cells.push([label.clone(), number.name.clone(), calls, mean]);
        }
    }
    if cells.is_empty() {
        return None;
    }
    Some(Table::new(&[title, "Number", "Calls", "Mean"], 2, cells).fitted_to(stream))
}

fn decimal(value: f64) -> String {
    let size = value.abs();
    if size >= 1e15 || size > 0.0 && size < 0.01 {
        return format!("{value:.2e}");
    }
    if size < 1000.0 {
        return format!("{value:.3}").trim_end_matches('0').trim_end_matches('.').into();
    }
    format!("{}{}", if value < 0.0 { "-" } else { "" }, count(size.round() as u64))
}
