//! The counters of profiles, as a section of `gpuscope report`.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use gpuscope::analysis::{Moment, Profile, Report, Selection};
use gpuscope::counters::{Catalog, Evaluator, Registry, Results, Visibility};
use gpuscope::text::printable;
use gpuscope::{Error, ErrorKind, Result};
use serde::Serialize;

use super::options::{NO_GPU, Source};
use super::values::Values;
use crate::output::{print_json, tell};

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

/// The counter samples of some profiles, and the catalog that explains them.
pub struct CounterSection<'a> {
    options: &'a CounterOptions,
    results: Results,
    catalog: Catalog,
    notes: Vec<String>,
}

impl CounterOptions {
    /// The section for the files of a report, unless they have no counter sample. Each is one run.
    pub fn of_files(
        &self,
        files: &[PathBuf],
        report: &Report,
        selection: &Selection,
    ) -> Result<Option<CounterSection<'_>>> {
        // In a merged report, times count from the first command of any file.
        let absolute = |moment| match moment {
            Moment::SinceStart(ns) => Moment::Host(report.start_ns.saturating_add(ns)),
            host => host,
        };
        let selection = Selection {
            from: selection.from.map(absolute),
            to: selection.to.map(absolute),
            ..selection.clone()
        };
        self.section(report, |results| {
            files.iter().try_for_each(|path| {
                results.add_profile(&path.display().to_string(), &Profile::open(path)?, &selection)
            })
        })
    }

    /// The section for the report of a profile that is already open.
    pub fn of_profile(
        &self,
        profile: &Profile,
        report: &Report,
        selection: &Selection,
    ) -> Result<Option<CounterSection<'_>>> {
        self.section(report, |results| results.add_profile("the profile", profile, selection))
    }

    fn section(
        &self,
        report: &Report,
        read: impl FnOnce(&mut Results) -> Result<()>,
    ) -> Result<Option<CounterSection<'_>>> {
        let is_asked_for = self.counters || !self.metrics.is_empty();
        let mut results = Results::default();
        let outcome = if report.counter_samples > 0 { read(&mut results) } else { Ok(()) };
        let section = outcome.and_then(|()| match results.is_empty() {
            true if is_asked_for => {
                Err(Error::unavailable("there is no counter sample to evaluate"))
            }
            true => Ok(None),
            false => self.with_catalog(results).map(Some),
        });
        match section {
            // The times are worth having, whatever is wrong with counters that no one asked about.
            Err(error) if !is_asked_for && !self.source.is_given() => {
                tell(format_args!("the counters are left out: {}", printable(&error.to_string())));
                Ok(None)
            }
            other => other,
        }
    }

    fn with_catalog(&self, results: Results) -> Result<CounterSection<'_>> {
        let request = self.source.request(results.architecture())?;
        let opened = request.ok_or_else(|| Error::unavailable(NO_GPU)).and_then(|mut request| {
            request.visibility = Visibility::SHOW_HARDWARE;
            Registry::builtin().open(&request)
        });
        let mut notes = results.notes().to_vec();
        let catalog = match opened {
            Err(error) if error.kind() == ErrorKind::Unavailable && !self.source.is_given() => {
                let remedy = error.remedy().map(|remedy| format!("; {remedy}")).unwrap_or_default();
                notes.push(format!("only the recorded counters are shown: {error}{remedy}"));
                results.raw_catalog()?
            }
            other => other?,
        };
        Ok(CounterSection { options: self, results, catalog, notes })
    }
}

impl CounterSection<'_> {
    /// Prints the tables for people.
    pub fn print_text(&self) -> Result<()> {
        self.with_values(|values| {
            let mut stdout = BufWriter::new(io::stdout().lock());
            write!(stdout, "\nCounters\n\n")?;
            values.write_text(&mut stdout)?;
            Ok(stdout.flush()?)
        })
    }

    /// Prints the report with one more key, `counters`, that has the document of `counters eval`.
    pub fn print_json(&self, report: &Report) -> Result<()> {
        #[derive(Serialize)]
        struct Both<'a, T> {
            #[serde(flatten)]
            report: &'a Report,
            counters: T,
        }
        self.with_values(|counters| print_json(&Both { report, counters }))
    }

    /// A CSV file holds one table. If the user chose the metrics, this prints them and returns true.
    pub fn print_csv_if_chosen(&self) -> Result<bool> {
        if !self.options.counters {
            tell("there are counter samples too: add --counters for their metrics");
            return Ok(false);
        }
        self.with_values(|values| {
            values.write_csv(&mut io::stdout().lock())?;
            values.remarks().iter().for_each(|remark| tell(printable(remark)));
            Ok(true)
        })
    }

    fn with_values<T>(&self, write: impl FnOnce(&Values<'_>) -> Result<T>) -> Result<T> {
        let (names, constants) = (&self.options.metrics, self.options.source.constants());
        let mut notes = self.notes.clone();
        let mut metrics = self.catalog.select(names)?;
        if names.is_empty() {
            metrics = self.catalog.metrics().filter(|metric| !metric.is_constant()).collect();
            let all = Evaluator::new(&self.catalog, &self.results, &metrics, &constants)?;
            if let unknown @ [_, ..] = &all.unknown_counters()[..] {
                notes.push(format!(
                    "the definitions lack the recorded counters {}",
                    unknown.join(", ")
                ));
            }
            metrics = all.collected();
        }
        write(&Values::new(
            &Evaluator::new(&self.catalog, &self.results, &metrics, &constants)?,
            notes,
        ))
    }
}
