//! `gpuscope report`

pub mod sources;

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use gpuscope::Result;
use gpuscope::analysis::{Profile, Report, ReportOptions, ReportRow};
use gpuscope::text::{count, duration, printable, spreadsheet_text};

use crate::output::{print, print_json, table, tell};

/// Print the kernel table of a profile
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  gpuscope report app.gscope\n  gpuscope report app.gscope --verbose --format csv"
)]
pub struct Args {
    /// The profile
    file: PathBuf,
    #[command(flatten)]
    view: View,
}

/// How a report is shown. `replay` and `demo` share it.
#[derive(clap::Args, Default)]
pub struct View {
    /// The form of the output
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Split rows by launch shape or byte count
    #[arg(short, long)]
    verbose: bool,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Table,
    Csv,
    Json,
}

pub fn run(args: Args) -> Result<ExitCode> {
    args.view.print(&Profile::open(&args.file)?)?;
    Ok(ExitCode::SUCCESS)
}

impl View {
    pub fn print(&self, profile: &Profile) -> Result<()> {
        let report = Report::of(profile, &ReportOptions { by_shape: self.verbose })?;
        match self.format {
            Format::Table => print(tables(&report, Stream::Stdout)),
            Format::Json => print_json(&report),
            Format::Csv => {
                report.remarks().iter().for_each(|remark| tell(printable(remark)));
                Ok(write_csv(&report)?)
            }
        }
    }
}

/// The stream whose terminal a table has to fit.
#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// The whole report for people.
pub fn tables(report: &Report, stream: Stream) -> String {
    let labels = labels(&report.commands);
    let rows = || report.commands.iter().zip(labels.iter().cloned());
    let time = |ns: Option<u64>| ns.map_or("-".into(), duration);
    let share = |share: f64| format!("{:.1}%", share * 100.0);
    let total = |row: &ReportRow, ns: u64| match row {
        ReportRow { timed: 0, .. } => "-".into(),
        ReportRow { estimated: true, .. } => format!("~{}", duration(ns)),
        _ => duration(ns),
    };

    let any = |test: fn(&ReportRow) -> bool| report.commands.iter().any(test);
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
    let kernels = rows().map(|(row, label)| {
        let cells = [
            label,
            count(row.calls),
            count(row.timed),
            total(row, row.total_ns),
            row.total_low_ns.map_or(String::new(), |low| {
                format!("{} to {}", duration(low), row.total_high_ns.map_or("?".into(), duration))
            }),
            share(row.share),
            time(row.mean_ns),
            time(row.min_ns),
            time(row.max_ns),
            time(row.p50_ns),
            time(row.p99_ns),
            row.gb_per_s.map_or(String::new(), |rate| format!("{rate:.2}")),
        ];
        cells.into_iter().zip(columns).filter(|(_, (_, shown))| *shown).map(|(cell, _)| cell)
    });
    let submission = rows().map(|(row, label)| {
        let [queued, submit, execute] =
            [row.queued_ns, row.submit_ns, row.total_ns].map(|ns| total(row, ns));
        [
            label,
            count(row.calls),
            queued,
            share(row.queued_share),
            submit,
            share(row.submit_share),
            execute,
            share(row.share),
        ]
    });

    let mut sections = Vec::new();
    if report.commands.is_empty() {
        sections.push("The profile holds no command.".into());
    } else {
        let submission_header =
            ["Submission", "Calls", "Queued", "Share", "Submit", "Share", "Execute", "Share"];
        for mut table in [table(&header, 1, kernels), table(&submission_header, 1, submission)] {
            if stream == Stream::Stderr {
                table.use_stderr();
            }
            sections.push(table.trim_fmt());
        }
    }
    let remarks: Vec<_> =
        report.remarks().iter().map(|remark| format!("! {}", printable(remark))).collect();
    if !remarks.is_empty() {
        sections.push(remarks.join("\n"));
    }
    sections.join("\n\n")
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
        details.fold(row.name.clone(), |label, detail| format!("{label} [{detail}]"))
    };
    rows.iter().map(label).collect()
}

fn write_csv(report: &Report) -> io::Result<()> {
    const COLUMNS: [&str; 23] = [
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
    ];
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(COLUMNS)?;
    for row in &report.commands {
        let mut fields = serde_json::to_value(row)?;
        fields["complete"] = report.complete.into();
        writer.write_record(COLUMNS.map(|column| match &fields[column] {
            serde_json::Value::Null => String::new(),
            serde_json::Value::String(text) => spreadsheet_text(text).into_owned(),
            number => number.to_string(),
        }))?;
    }
    writer.flush()?;
    io::Write::write_all(&mut io::stdout(), writer.get_ref())
}
