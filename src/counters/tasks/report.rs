//! The counters that a report shows beside its times.

use std::path::PathBuf;

use wildmatch::WildMatch;

use super::{CatalogOptions, Evaluation, NO_GPU};
use crate::analysis::{Moment, Profile, Report, Selection};
use crate::counters::{Catalog, Evaluator, Registry, Results, Visibility};
use crate::{Error, ErrorKind, Result};

/// How a report evaluates counter samples.
pub struct ReportCounterOptions {
    /// The catalog.
    pub catalog: CatalogOptions,
    /// Names or patterns. With none, every metric that the samples allow.
    pub metrics: Vec<String>,
    /// Whether a report without counters is an error. It also is if `metrics` names any.
    pub required: bool,
}

/// What a report has of counters.
pub enum InReport {
    /// Its profiles have no counter sample.
    Absent,
    /// They cannot be read, and no one asked about them.
    LeftOut(Error),
    /// They can be evaluated.
    Present(Box<ReportCounters>),
}

/// The counter samples of some profiles, and the catalog that explains them.
pub struct ReportCounters {
    options: ReportCounterOptions,
    results: Results,
    catalog: Catalog,
    notes: Vec<String>,
}

impl ReportCounterOptions {
    /// The counters for the report of `files`. Each file is one run.
    pub fn of_files(
        self,
        files: &[PathBuf],
        report: &Report,
        selection: &Selection,
    ) -> Result<InReport> {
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
        self.read_or_leave_out(report, |results| {
            for path in files {
                let profile = Profile::open(path)?;
                results.add_profile(&path.display().to_string(), &profile, &selection)?;
            }
            Ok(())
        })
    }

    /// The counters for the report of a profile that is already open.
    pub fn of_profile(
        self,
        profile: &Profile,
        report: &Report,
        selection: &Selection,
    ) -> Result<InReport> {
        self.read_or_leave_out(report, |results| {
            results.add_profile("the profile", profile, selection)
        })
    }

    /// Has the rows and groups of `report` show the metrics that are named, if `record --counters`
    /// has read any.
    pub fn choose_readings(&self, report: &mut Report) -> Result<()> {
        let Some(first) = report.commands.iter().find_map(|row| row.counters.as_ref()) else {
            return Ok(());
        };
        let globs: Vec<_> = self.metrics.iter().map(|glob| WildMatch::new(glob)).collect();
        let names: Vec<_> = first.metrics.iter().map(|metric| metric.name.as_str()).collect();
        if let Some(glob) = globs.iter().find(|glob| !names.iter().any(|it| glob.matches(it))) {
            let error = Error::invalid_argument(format!("no metric like `{glob}` was read"));
            return Err(error.with_remedy(format!("choose from {}", names.join(", "))));
        }
        if globs.is_empty() {
            return Ok(());
        }
        let groups = report.groups.iter_mut().chain(&mut report.tree).chain(&mut report.ungrouped);
        let rows = report.commands.iter_mut().map(|row| &mut row.counters);
        for readings in rows.chain(groups.map(|group| &mut group.counters)).flatten() {
            for metric in &mut readings.metrics {
                metric.named = globs.iter().any(|glob| glob.matches(&metric.name));
            }
        }
        Ok(())
    }

    fn is_required(&self) -> bool {
        self.required || !self.metrics.is_empty()
    }

    fn read_or_leave_out(
        self,
        report: &Report,
        add_samples: impl FnOnce(&mut Results) -> Result<()>,
    ) -> Result<InReport> {
        let is_asked_about = self.is_required() || self.catalog.is_given();
        // The rows already show what `record --counters` has read.
        if !self.catalog.is_given() && report.commands.iter().any(|row| row.counters.is_some()) {
            return Ok(InReport::Absent);
        }
        match self.read(report, add_samples) {
            // The times are worth having, whatever is wrong with counters that no one asked about.
            Err(error) if !is_asked_about => Ok(InReport::LeftOut(error)),
            other => other,
        }
    }

    fn read(
        self,
        report: &Report,
        add_samples: impl FnOnce(&mut Results) -> Result<()>,
    ) -> Result<InReport> {
        let mut results = Results::default();
        if report.counter_samples > 0 {
            add_samples(&mut results)?;
        }
        if results.is_empty() && self.is_required() {
            return Err(Error::unavailable("there is no counter sample to evaluate").with_remedy(
                "`record --counters` reads NVIDIA's; for the counters in rocprofv3's files, use `gpuscope counters eval`",
            ));
        }
        if results.is_empty() {
            return Ok(InReport::Absent);
        }
        let mut notes = results.notes().to_vec();
        let catalog = match self.open_catalog(&results) {
            Err(error) if error.kind() == ErrorKind::Unavailable && !self.catalog.is_given() => {
                let remedy = error.remedy().map(|remedy| format!("; {remedy}")).unwrap_or_default();
                notes.push(format!("only the recorded counters are shown: {error}{remedy}"));
                results.raw_catalog()?
            }
            other => other?,
        };
        Ok(InReport::Present(Box::new(ReportCounters { options: self, results, catalog, notes })))
    }

    fn open_catalog(&self, results: &Results) -> Result<Catalog> {
        let Some(mut request) = self.catalog.request(results.architecture())? else {
            return Err(Error::unavailable(NO_GPU));
        };
        request.visibility = Visibility::SHOW_HARDWARE;
        Registry::builtin().open(&request)
    }
}

impl ReportCounters {
    /// The values of the metrics that were named, or else of all that the samples allow.
    pub fn evaluate(&self) -> Result<Evaluation<'_>> {
        let constants = &self.options.catalog.constants;
        let mut notes = self.notes.clone();
        let mut metrics = self.catalog.select_or_all(&self.options.metrics)?;
        if self.options.metrics.is_empty() {
            metrics.retain(|metric| !metric.is_constant());
            let all = Evaluator::new(&self.catalog, &self.results, &metrics, constants)?;
            let unknown = all.unknown_counters();
            if !unknown.is_empty() {
                let unknown = unknown.join(", ");
                notes.push(format!("the definitions lack the recorded counters {unknown}"));
            }
            metrics = all.collected();
        }
        let evaluator = Evaluator::new(&self.catalog, &self.results, &metrics, constants)?;
        Ok(Evaluation::with_notes(evaluator, notes))
    }
}
