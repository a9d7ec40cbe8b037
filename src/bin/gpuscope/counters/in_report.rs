//! The counters of profiles, as a section of `gpuscope report`.

use std::borrow::Borrow;

use gpuscope::analysis::{Profile, Selection};
use gpuscope::counters::{Catalog, Evaluator, Registry, Results, Visibility};
use gpuscope::text::printable;
use gpuscope::{Error, ErrorKind, Result};

use super::options::{NO_GPU, Source};
use super::values::Values;
use crate::output::tell;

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
    pub counters: bool,
}

/// The counter samples of some profiles, and the catalog that explains them.
pub struct CounterSection<'a> {
    options: &'a CounterOptions,
    results: Results,
    catalog: Catalog,
    notes: Vec<String>,
}

impl CounterOptions {
    /// The section for the selected commands of some profiles, unless they have no counter sample.
    /// Each profile, with its name, is one run.
    pub fn section<P: Borrow<Profile>>(
        &self,
        profiles: impl IntoIterator<Item = Result<(String, P)>>,
        selection: &Selection,
    ) -> Result<Option<CounterSection<'_>>> {
        let mut results = Results::default();
        for named in profiles {
            let (name, profile) = named?;
            results.add_profile(&name, profile.borrow(), selection)?;
        }
        if results.is_empty() {
            return match self.counters || !self.metrics.is_empty() {
                true => Err(Error::unavailable("there is no counter sample to evaluate")),
                false => Ok(None),
            };
        }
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
        Ok(Some(CounterSection { options: self, results, catalog, notes }))
    }
}

impl CounterSection<'_> {
    /// The tables for people.
    pub fn text(&self) -> Result<String> {
        let mut text = Vec::new();
        self.with_values(|values| values.write_text(&mut text))?;
        Ok(String::from_utf8_lossy(&text).trim_end().into())
    }

    /// The same document as `counters eval --format json`.
    pub fn json(&self) -> Result<Box<serde_json::value::RawValue>> {
        self.with_values(|values| {
            Ok(serde_json::value::to_raw_value(values).map_err(std::io::Error::from)?)
        })
    }

    /// Prints the same rows as `counters eval --format csv`.
    pub fn print_csv(&self) -> Result<()> {
        self.with_values(|values| {
            values.write_csv(&mut std::io::stdout().lock())?;
            values.remarks().iter().for_each(|remark| tell(printable(remark)));
            Ok(())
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
