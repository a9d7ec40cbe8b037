//! `gpuscope diff`

use std::path::PathBuf;
use std::process::ExitCode;

use gpuscope::analysis::{
    Change, ComparedRun, Comparison, DiffOptions, Statistic, Typical, Verdict,
};
use gpuscope::text::{count, duration, printable};
use gpuscope::{ErrorKind, Result};

use crate::output::{marked, print, print_json};
use crate::report::sources::{Choice, with_progress};
use crate::table::table;

/// Compare kernels between two sets of runs, and exit with 1 if one is slower or a run is not whole
#[derive(clap::Args)]
#[command(after_help = "Each file is one run. Five runs a side is a good start.

Examples:
  gpuscope diff main-*.gscope --against change-*.gscope
  gpuscope diff main-*.gscope --against change-*.gscope --from 2s --threshold 2 --format markdown")]
pub struct Args {
    /// The runs before the change
    #[arg(required = true)]
    base: Vec<PathBuf>,
    /// The runs after the change
    #[arg(long, required = true, num_args = 1.., value_name = "NEW")]
    against: Vec<PathBuf>,
    /// The form of the output
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// What to compare for each kernel
    #[arg(long, value_enum, default_value_t)]
    statistic: Statistic,
    /// The smallest slowdown that counts, in percent
    #[arg(long, value_name = "PERCENT", value_parser = percent, default_value_t = DiffOptions::default().threshold * 100.0)]
    threshold: f64,
    /// The chance that noise alone fails the whole comparison
    #[arg(long, value_name = "CHANCE", value_parser = chance, default_value_t = DiffOptions::default().alpha)]
    alpha: f64,
    /// With too few runs for --alpha: the most that noise slows every call of a run, in percent
    #[arg(long, value_name = "PERCENT", value_parser = percent, default_value_t = DiffOptions::default().max_noise * 100.0)]
    max_noise: f64,
    #[command(flatten)]
    choice: Choice,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Table,
    Markdown,
    Json,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number.filter(|it| (0.0..=1e6).contains(it)).ok_or("write a percentage, such as 5")
}

fn chance(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok();
    number.filter(|it| (1e-12..=0.5).contains(it)).ok_or("write a chance up to 0.5, such as 0.01")
}

pub fn run(args: Args) -> Result<ExitCode> {
    let selection = args.choice.selection();
    let open = |paths: &[PathBuf]| {
        with_progress(|progress| ComparedRun::open_all(paths, &selection, progress))
    };
    let options = DiffOptions {
        statistic: args.statistic,
        threshold: args.threshold / 100.0,
        alpha: args.alpha,
        max_noise: args.max_noise / 100.0,
    };
    let comparison = Comparison::of(&open(&args.base)?, &open(&args.against)?, &options)?;
    let printed = match args.format {
        Format::Table => print(as_table(&comparison)),
        Format::Markdown => print(as_markdown(&comparison)),
        Format::Json => print_json(&comparison),
    };
    match printed {
        // A reader that has gone away must not turn a regression into a success.
        Err(error) if error.kind() != ErrorKind::ClosedPipe => Err(error),
        _ => Ok(if comparison.passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }),
    }
}

const HEADER: [&str; 7] = ["Kernel", "Calls", "Base", "New", "Change", "p", "Verdict"];

fn verdict_name(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Regression => "REGRESSION",
        Verdict::Improvement => "improvement",
        Verdict::Inconclusive => "inconclusive",
        Verdict::Added => "added",
        Verdict::Removed => "removed",
        Verdict::Unchanged => "unchanged",
    }
}

fn cells(kernel: &Change, name: String) -> [String; 7] {
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
    let time = |side: Typical| match (duration(side.ns.round() as u64), side.noise) {
        (time, Some(noise)) => format!("{time} ±{:.1}%", noise * 100.0),
        (time, None) => time,
    };
    let sides = [kernel.base, kernel.new].into_iter().flatten();
    let mut calls: Vec<_> = sides.map(|side| count(side.calls.round() as u64)).collect();
    calls.dedup();
    [
        name,
        calls.join(" → "),
        or_dash(kernel.base.map(time)),
        or_dash(kernel.new.map(time)),
        or_dash(kernel.change.map(|change| format!("{:+.1}%", change * 100.0))),
        or_dash(
            kernel.p_value.map(|p| if p < 0.001 { "<0.001".into() } else { format!("{p:.3}") }),
        ),
        verdict_name(kernel.verdict).into(),
    ]
}

fn conclusion(comparison: &Comparison) -> String {
    let tally = |same: &[Change]| {
        let plural = same.len() > 1 && same[0].verdict <= Verdict::Improvement;
        let name = verdict_name(same[0].verdict).to_lowercase();
        format!("{} {name}{}", same.len(), if plural { "s" } else { "" })
    };
    let verdicts = comparison.commands.chunk_by(|a, b| a.verdict == b.verdict).map(tally);
    let is_inconclusive = comparison.commands.iter().any(|it| it.verdict == Verdict::Inconclusive);
    let lead = if !comparison.broken_runs.is_empty() {
        "Failed, as a run died or is incomplete: "
    } else if comparison.regressions > 0 {
        ""
    } else if is_inconclusive && !comparison.enough_runs {
        "Too few runs to decide: "
    } else {
        "No regression: "
    };
    format!("{lead}{}.", verdicts.collect::<Vec<_>>().join(", "))
}

fn as_table(comparison: &Comparison) -> String {
    let rows = comparison.commands.iter().map(|kernel| cells(kernel, kernel.name.clone()));
    let mut lines = Vec::new();
    if !comparison.broken_runs.is_empty() {
        lines.push(marked("!", &comparison.broken_runs) + "\n");
    }
    lines.push(table(&HEADER, 1, rows) + "\n");
    lines.push(conclusion(comparison));
    if !comparison.remarks.is_empty() {
        lines.push(marked("!", &comparison.remarks));
    }
    lines.join("\n")
}

fn as_markdown(comparison: &Comparison) -> String {
    let line = |cells: &[String]| format!("| {} |", cells.join(" | "));
    let mut lines = vec![format!("**{}**\n", conclusion(comparison))];
    lines.extend(comparison.broken_runs.iter().map(|run| format!("> {}\n", markdown_text(run))));
    lines.push(line(&HEADER.map(String::from)));
    lines.push("|:--|--:|--:|--:|--:|--:|:--|".into());
    for kernel in &comparison.commands {
        lines.push(line(&cells(kernel, format!("<code>{}</code>", markdown_text(&kernel.name)))));
    }
    lines.extend(comparison.remarks.iter().map(|remark| format!("\n> {}", markdown_text(remark))));
    lines.join("\n")
}

/// Markdown takes any punctuation literally after a backslash.
fn markdown_text(text: &str) -> String {
    let mut escaped = String::new();
    for character in printable(text).chars() {
        if character.is_ascii_punctuation() && character != ',' {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}
