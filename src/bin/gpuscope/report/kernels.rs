//! The tables of kernels and transfers.

use gpuscope::analysis::{Report, ReportRow, RowOccupancy};
use gpuscope::profile::CommandKind;
use gpuscope::text::{count, duration, printable};

use super::cells::{others, percent, sum, top_and_rest};
use super::{numbers, readings};
use crate::table::{Stream, Table};

/// In a narrower terminal, occupancy gets a table of its own.
const WIDTH_FOR_OCCUPANCY: usize = 140;

pub fn sections(report: &Report, top: usize, stream: Stream) -> Vec<String> {
    let mut sections = Vec::new();
    for rows in report.commands.chunk_by(|a, b| a.group == b.group) {
        sections.extend(rows[0].group.as_ref().map(|group| format!("== {}", printable(group))));
        let (shown, rest) = top_and_rest(rows, top);
        let rest = sum_of(rest);
        let rows: Vec<_> = shown.iter().chain(&rest).collect();
        let has_occupancy = rows.iter().any(|row| row.occupancy.is_some());
        let is_wide = stream.width().is_none_or(|width| width >= WIDTH_FOR_OCCUPANCY);
        sections.push(kernels(&rows, has_occupancy && is_wide).fitted_to(stream));
        if has_occupancy && !is_wide {
            sections.push(occupancies(&rows).fitted_to(stream));
        }
        let counted = shown.iter().filter_map(|row| Some((label(row), row.counters.as_deref()?)));
        sections.extend(readings::sections("Kernel", &Vec::from_iter(counted), stream));
        sections.extend(numbers::section(
            "Kernel",
            shown.iter().map(|row| (label(row), row)),
            stream,
        ));
        // Some APIs tell only when a command ran.
        if rows.iter().any(|row| row.queued_ns.is_some()) {
            sections.push(submission(&rows).fitted_to(stream));
        }
    }
    sections
}

/// One row for many. It has no durations of its own.
fn sum_of(rows: &[ReportRow]) -> Option<ReportRow> {
    let on_device = || rows.iter().filter(|row| row.is_device_time());
    let known = |part: fn(&ReportRow) -> Option<u64>| {
        on_device().filter_map(part).reduce(u64::saturating_add)
    };
    Some(ReportRow {
        short_name: others(rows.len()),
        kind: CommandKind::Other,
        occupancy: None,
        variant: None,
        shape: None,
        encloses: false,
        calls: sum(rows.iter().map(|row| row.calls)),
        timed: sum(rows.iter().map(|row| row.timed)),
        total_ns: sum(on_device().map(|row| row.total_ns)),
        estimated: rows.iter().any(|row| row.estimated),
        total_low_ns: None,
        share: on_device().map(|row| row.share).sum(),
        mean_ns: None,
        min_ns: None,
        max_ns: None,
        p50_ns: None,
        p99_ns: None,
        gb_per_s: None,
        queued_ns: known(|row| row.queued_ns),
        queued_share: on_device().map(|row| row.queued_share).sum(),
        submit_ns: known(|row| row.submit_ns),
        submit_share: on_device().map(|row| row.submit_share).sum(),
        ..rows.first()?.clone()
    })
}

fn share(row: &ReportRow, share: f64) -> String {
    if row.is_device_time() { percent(share) } else { "-".into() }
}

fn total(row: &ReportRow, ns: u64) -> String {
    match row {
        ReportRow { timed: 0, .. } => "-".into(),
        ReportRow { estimated: true, .. } => format!("~{}", duration(ns)),
        _ => duration(ns),
    }
}

fn interval(row: &ReportRow) -> String {
    match (row.total_low_ns, row.total_high_ns) {
        (Some(low), Some(high)) => format!("{} to {}", duration(low), duration(high)),
        (Some(low), None) => format!("≥{} (too few timed)", duration(low)),
        (None, _) => String::new(),
    }
}

/// As `registers 50%`, so that the numbers line up. A star says that other launches had another share.
fn occupancy(row: &RowOccupancy) -> String {
    let star = if row.min_share < row.max_share { "*" } else { "" };
    format!("{} {star}{:.0}%", row.usual.limits(), row.share * 100.0).trim_start().into()
}

fn occupancies(rows: &[&ReportRow]) -> Table {
    let cells =
        rows.iter().filter_map(|row| Some([label(row), occupancy(row.occupancy.as_ref()?)]));
    Table::new(&["Kernel", "Occupancy"], 1, cells)
}

fn kernels(rows: &[&ReportRow], with_occupancy: bool) -> Table {
    let time = |ns: Option<u64>| ns.map_or("-".into(), duration);
    let any = |test: fn(&ReportRow) -> bool| rows.iter().any(|row| test(row));
    let columns = [
        ("Kernel", true),
        ("Calls", true),
        ("Timed", any(|row| row.timed != row.calls)),
        ("Total", true),
        ("95% interval", any(|row| row.estimated)),
        ("Share", true),
        ("Mean", true),
        ("Min", true),
        ("Max", true),
        ("p50", true),
        ("p99", true),
        ("GB/s", any(|row| row.gb_per_s.is_some())),
        ("Occupancy", with_occupancy),
    ];
    let header: Vec<_> =
        columns.iter().filter(|(_, shown)| *shown).map(|(name, _)| *name).collect();
    let cells = rows.iter().map(|row| {
        let cells = [
            label(row),
            count(row.calls),
            count(row.timed),
            total(row, row.total_ns),
            interval(row),
            share(row, row.share),
            time(row.mean_ns),
            time(row.min_ns),
            time(row.max_ns),
            time(row.p50_ns),
            time(row.p99_ns),
            row.gb_per_s.map_or(String::new(), |rate| format!("{rate:.2}")),
            row.occupancy.as_ref().map_or(String::new(), occupancy),
        ];
        cells.into_iter().zip(columns).filter(|(_, (_, shown))| *shown).map(|(cell, _)| cell)
    });
    Table::new(&header, 1, cells)
}

fn submission(rows: &[&ReportRow]) -> Table {
    let cells = rows.iter().map(|row| {
        [
            label(row),
            count(row.calls),
            row.queued_ns.map_or("-".into(), |ns| total(row, ns)),
            row.queued_ns.map_or("-".into(), |_| share(row, row.queued_share)),
            row.submit_ns.map_or("-".into(), |ns| total(row, ns)),
            row.submit_ns.map_or("-".into(), |_| share(row, row.submit_share)),
            total(row, row.total_ns),
            share(row, row.share),
        ]
    });
    Table::new(
        &["Submission", "Calls", "Queued", "Share", "Submit", "Share", "Execute", "Share"],
        1,
        cells,
    )
}

/// A row's name, with its variant where the name alone is ambiguous, and its shape.
fn label(row: &ReportRow) -> String {
    let details = [&row.variant, &row.shape].into_iter().flatten();
    details.fold(row.short_name.clone(), |label, detail| format!("{label} [{detail}]"))
}
