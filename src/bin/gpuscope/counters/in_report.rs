//! The counters of profiles, as a section of `gpuscope report`.

use std::path::PathBuf;

use gpuscope::Result;
use gpuscope::analysis::{Profile, Report, Selection};
use gpuscope::internals::{InReport, ReportCounterOptions, ReportCounters};
use gpuscope::text::printable;
use serde::Serialize;

use super::options::Source;
use super::values::{Json, print_csv, print_text};
use crate::output::{print, print_json, tell};

/// How a report evaluates counter samples.
#[derive(clap::Args, Default)]
#[command(next_help_heading = "Counters")]
pub struct CounterOptions {
    #[command(flatten)]
    source: Source,
    /// A metric or pattern to show [default: all that the samples allow]
    #[arg(long = "metric", value_name = "NAME")]
    metrics: Vec<String>,
    /// With --format csv, print the metrics in place of the kernel table
    #[arg(long)]
    counters: bool,
}

/// The counters of a report, ready to print.
pub struct CounterSection<'a> {
    options: &'a CounterOptions,
    counters: Box<ReportCounters>,
}

impl CounterOptions {
    /// The section for the files of a report, if it has one.
    pub fn of_files(
        &self,
        files: &[PathBuf],
        report: &Report,
        selection: &Selection,
    ) -> Result<Option<CounterSection<'_>>> {
        Ok(self.section(self.parsed().of_files(files, report, selection)?))
    }

    /// The section for the report of a profile that is already open, if it has one.
    pub fn of_profile(
        &self,
        profile: &Profile,
        report: &Report,
        selection: &Selection,
    ) -> Result<Option<CounterSection<'_>>> {
        Ok(self.section(self.parsed().of_profile(profile, report, selection)?))
    }

    pub fn parsed(&self) -> ReportCounterOptions {
        ReportCounterOptions {
            catalog: self.source.options(),
            metrics: self.metrics.clone(),
            required: self.counters,
        }
    }

    fn section(&self, found: InReport) -> Option<CounterSection<'_>> {
        match found {
            InReport::Absent => None,
            InReport::LeftOut(error) => {
                tell(format_args!("the counters are left out: {}", printable(&error.to_string())));
                None
            }
            InReport::Present(counters) => Some(CounterSection { options: self, counters }),
        }
    }
}

impl CounterSection<'_> {
    /// Prints the tables for people.
    pub fn print_text(&self) -> Result<()> {
        let evaluation = self.counters.evaluate()?;
        print("\nCounters\n")?;
        print_text(&evaluation)
    }

    /// Prints the report with one more key, `counters`, that has the document of `counters eval`.
    pub fn print_json(&self, report: &Report) -> Result<()> {
        #[derive(Serialize)]
        struct Both<'a, T> {
            #[serde(flatten)]
            report: &'a Report,
            counters: T,
        }
        print_json(&Both { report, counters: Json(&self.counters.evaluate()?) })
    }

    /// A CSV file holds one table. If the user chose the metrics, this prints them and returns true.
    pub fn print_csv_if_chosen(&self) -> Result<bool> {
        if !self.options.counters {
            tell("there are counter samples too: add --counters for their metrics");
            return Ok(false);
        }
        print_csv(&self.counters.evaluate()?)?;
        Ok(true)
    }
}
