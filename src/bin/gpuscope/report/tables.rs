//! A report as tables for people.

use gpuscope::analysis::{Report, ReportRow};
use gpuscope::internals::abbreviated;
use gpuscope::profile::Notice;
use gpuscope::text::{count, duration, printable};

use crate::output::marked;
use crate::table::{Stream, Table};

/// Longer names are abbreviated, except where rows are split by shape. With its mark, one fills
/// a line of the usual terminal.
const NAME_CHARACTERS: usize = 79;

/// The whole report for people.
pub fn tables(report: &Report, stream: Stream) -> String {
    let show = |table: Table| table.fitted_to(stream);
    let mut sections = vec![marked("!", &report.opening())];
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
    sections.push(marked("*", report.findings.iter().map(|finding| &finding.text)));
    sections.push(marked("!", &report.caveats().shortfalls()));
    sections.retain(|section| !section.is_empty());
    sections.join("\n\n")
}

fn percent(fraction: f64) -> String {
    format!("{:.1}%", fraction * 100.0)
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
            interval(row),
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
    let has_unknown = report.devices.iter().any(|device| device.unknown_ns > 0);
    let mut header = vec!["Device", "From", "To", "Busy", "Idle"];
    if has_unknown {
        header.push("Unknown");
    }
    header.push("In use");
    let cells = report.devices.iter().map(|device| {
        let mut cells = vec![
            device.device.clone(),
            since_start(device.from_ns),
            since_start(device.to_ns),
            duration(device.busy_ns),
            duration(device.idle_ns),
        ];
        if has_unknown {
            cells.push(duration(device.unknown_ns));
        }
        let at_least = if device.unknown_ns > 0 { "≥" } else { "" };
        cells.push(format!("{at_least}{}", percent(device.utilisation())));
        cells
    });
    Table::new(&header, 1, cells)
}

fn gaps(report: &Report) -> Table {
    let cells = report.gaps.iter().map(|gap| {
        let at = duration(gap.start_ns.saturating_sub(report.start_ns));
        let between = format!("{} → {}", abbreviated(&gap.after, 60), abbreviated(&gap.before, 60));
        let device = (report.devices.len() > 1).then(|| gap.device.clone());
        let mark = if gap.is_upper_limit { "≤" } else { "" };
        let idle = format!("{mark}{}", duration(gap.duration_ns));
        [between].into_iter().chain(device).chain([at, idle])
    });
    match report.devices.len() {
        1 => Table::new(&["Longest gaps", "At", "Idle"], 1, cells),
        _ => Table::new(&["Longest gaps", "Device", "At", "Idle"], 2, cells),
    }
}

/// Each row's name, with its variant where the name alone is ambiguous, and its shape.
fn labels(rows: &[ReportRow]) -> Vec<String> {
    let label = |row: &ReportRow| {
        let details = [&row.variant, &row.shape].into_iter().flatten();
        details.fold(
            abbreviated(&row.name, if row.shape.is_some() { usize::MAX } else { NAME_CHARACTERS }),
            |label, detail| format!("{label} [{detail}]"),
        )
    };
    rows.iter().map(label).collect()
}
