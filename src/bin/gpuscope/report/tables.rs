//! A report as tables for people.

use std::collections::HashMap;

use gpuscope::analysis::{Report, ReportRow};
use gpuscope::internals::abbreviated;
use gpuscope::profile::Notice;
use gpuscope::text::{count, duration, printable};

use crate::table::{Stream, Table};

/// Longer names are abbreviated, except where rows are split by shape. With its mark, one fills
/// a line of the usual terminal.
const NAME_CHARACTERS: usize = 79;

/// The whole report for people.
pub fn tables(report: &Report, stream: Stream) -> String {
    let show = |table: Table| table.fitted_to(stream);
    let mut sections = Vec::new();
    for rows in report.commands.chunk_by(|a, b| a.group == b.group) {
        sections.extend(rows[0].group.as_ref().map(|group| format!("== {}", printable(group))));
        let labels = labels(rows);
        sections.push(show(kernels(rows, &labels)));
        // Some APIs tell only when a command ran.
        let has_submission = rows.iter().any(|row| row.queued_ns.is_some());
        sections.extend(has_submission.then(|| show(submission(rows, &labels))));
    }
    if report.commands.is_empty() {
        let is_selection = report.notices.iter().any(|it| matches!(it, Notice::Excluded { .. }));
        sections.push(
            if is_selection { "No command is selected." } else { "The profile holds no command." }
                .into(),
        );
    }
    sections.extend((!report.devices.is_empty()).then(|| show(devices(report))));
    sections.extend((!report.gaps.is_empty()).then(|| show(gaps(report))));
    let lines = |mark: &str, lines: Vec<String>| {
        let lines: Vec<_> =
            lines.iter().map(|line| format!("{mark} {}", printable(line))).collect();
        (!lines.is_empty()).then(|| lines.join("\n"))
    };
    sections.extend(lines("*", report.findings.iter().map(|it| it.text.clone()).collect()));
    sections.extend(lines("!", report.remarks()));
    sections.join("\n\n")
}

fn percent(fraction: f64) -> String {
    format!("{:.1}%", fraction * 100.0)
}

fn share(row: &ReportRow, share: f64) -> String {
    if row.encloses { "-".into() } else { percent(share) }
}

fn total(row: &ReportRow, ns: u64) -> String {
    match row {
        ReportRow { timed: 0, .. } => "-".into(),
        ReportRow { estimated: true, .. } => format!("~{}", duration(ns)),
        _ => duration(ns),
    }
}

fn kernels(rows: &[ReportRow], labels: &[String]) -> Table {
    let time = |ns: Option<u64>| ns.map_or("-".into(), duration);
    let any = |test: fn(&ReportRow) -> bool| rows.iter().any(test);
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
    ];
    let header: Vec<_> =
        columns.iter().filter(|(_, shown)| *shown).map(|(name, _)| *name).collect();
    let cells = rows.iter().zip(labels).map(|(row, label)| {
        let cells = [
            label.clone(),
            count(row.calls),
            count(row.timed),
            total(row, row.total_ns),
            row.total_low_ns.map_or(String::new(), |low| {
                format!("{} to {}", duration(low), row.total_high_ns.map_or("?".into(), duration))
            }),
            share(row, row.share),
            time(row.mean_ns),
            time(row.min_ns),
            time(row.max_ns),
            time(row.p50_ns),
            time(row.p99_ns),
            row.gb_per_s.map_or(String::new(), |rate| format!("{rate:.2}")),
        ];
        cells.into_iter().zip(columns).filter(|(_, (_, shown))| *shown).map(|(cell, _)| cell)
    });
    Table::new(&header, 1, cells)
}

fn submission(rows: &[ReportRow], labels: &[String]) -> Table {
    let cells = rows.iter().zip(labels).map(|(row, label)| {
        [
            label.clone(),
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

fn devices(report: &Report) -> Table {
    let since_start = |ns: u64| duration(ns.saturating_sub(report.start_ns));
    let cells = report.devices.iter().map(|device| {
        // Commands with no place in time may have filled some of the gaps.
        let (at_least, at_most) = if device.unplaced > 0 { ("≥", "≤") } else { ("", "") };
        [
            device.device.clone(),
            since_start(device.from_ns),
            since_start(device.to_ns),
            format!("{at_least}{}", duration(device.busy_ns)),
            format!("{at_most}{}", duration(device.idle_ns)),
            format!("{at_least}{}", percent(device.utilisation())),
        ]
    });
    Table::new(&["Device", "From", "To", "Busy", "Idle", "In use"], 1, cells)
}

fn gaps(report: &Report) -> Table {
    let cells = report.gaps.iter().map(|gap| {
        let at = duration(gap.start_ns.saturating_sub(report.start_ns));
        let between = format!("{} → {}", abbreviated(&gap.after, 60), abbreviated(&gap.before, 60));
        let device = (report.devices.len() > 1).then(|| gap.device.clone());
        [between].into_iter().chain(device).chain([at, duration(gap.duration_ns)])
    });
    match report.devices.len() {
        1 => Table::new(&["Longest gaps", "At", "Idle"], 1, cells),
        _ => Table::new(&["Longest gaps", "Device", "At", "Idle"], 2, cells),
    }
}

/// Each row's name, with its program where the name alone is ambiguous, and its shape.
fn labels(rows: &[ReportRow]) -> Vec<String> {
    let mut sole_program = HashMap::new();
    for row in rows {
        let sole = sole_program.entry(&row.name).or_insert(Some(&row.program));
        *sole = sole.filter(|program| **program == row.program);
    }
    let label = |row: &ReportRow| {
        let program = row.program.as_ref().filter(|_| sole_program[&row.name].is_none());
        let details = program
            .map(|program| format!("program {program}"))
            .into_iter()
            .chain(row.shape.clone());
        details.fold(
            abbreviated(&row.name, if row.shape.is_some() { usize::MAX } else { NAME_CHARACTERS }),
            |label, detail| format!("{label} [{detail}]"),
        )
    };
    rows.iter().map(label).collect()
}
