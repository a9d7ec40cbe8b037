//! The options that choose what is read, and the progress bar while it is.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::{Duration, Instant};

use gpuscope::analysis::{Moment, Progress, Selection};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::output::wrong_call;

/// Which commands to read.
#[derive(clap::Args, Default)]
pub struct Choice {
    /// Keep only commands whose name matches, whole or short; may be repeated
    #[arg(long, value_name = "GLOB", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    filter: Vec<String>,
    /// Keep only commands launched in a range whose name or path matches; may be repeated
    #[arg(long, value_name = "GLOB", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    range: Vec<String>,
    /// Leave out what ends before this time since the first command, such as 1.5s or 200ms
    #[arg(long, value_name = "T")]
    from: Option<Moment>,
    /// Leave out what starts from this time on
    #[arg(long, value_name = "T")]
    to: Option<Moment>,
}

impl Choice {
    /// Exits as for any wrong call if the window is empty whatever the profile holds.
    pub fn selection(&self) -> Selection {
        use Moment::{Host, SinceStart};
        if let (Some(SinceStart(from)), Some(SinceStart(to))) | (Some(Host(from)), Some(Host(to))) =
            (self.from, self.to)
            && from >= to
        {
            wrong_call("--from must be earlier than --to");
        }
        Selection {
            names: self.filter.clone(),
            ranges: self.range.clone(),
            from: self.from,
            to: self.to,
        }
    }
}

/// Runs `work` under a progress bar, which appears on a terminal once the work has proved long.
pub fn with_progress<T>(work: impl FnOnce(Option<Progress>) -> T) -> T {
    const PATIENCE: Duration = Duration::from_millis(300);
    if !io::stderr().is_terminal() {
        return work(None);
    }
    let bar = ProgressBar::with_draw_target(None, ProgressDrawTarget::stderr());
    let style =
        ProgressStyle::with_template("reading {wide_bar} {percent:>3}% of {decimal_total_bytes}");
    bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let (began, shown) = (Instant::now(), bar.clone());
    let value = work(Some(Arc::new(move |position, total| {
        if began.elapsed() > PATIENCE {
            if shown.length() != Some(total) {
                shown.set_length(total);
            }
            shown.set_position(position);
        }
    })));
    bar.finish_and_clear();
    value
}
