//! The runs of a comparison: reading them, and what makes one unfit.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;

use foldhash::HashMap;

use crate::analysis::caveats::process_end;
use crate::analysis::input::Input;
use crate::analysis::{
    Moment, Profile, Progress, Report, ReportOptions, Selection, Steps, ranks, summary,
};
use crate::profile::Recording;
use crate::{Error, Result};

/// One run of a program.
#[derive(Clone)]
pub struct ComparedRun {
    /// What remarks call it.
    pub name: String,
    /// Its report, not split by shape or group.
    pub report: Report,
    pub(super) selection: Selection,
    pub(super) has_spans: bool,
    pub(super) has_stacks: bool,
    /// Its file, which is read again for ranges, operators and shapes.
    input: Option<Input>,
}

impl fmt::Debug for ComparedRun {
    fn fmt(&self, output: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = output.debug_struct("ComparedRun");
        fields.field("name", &self.name).field("report", &self.report).finish_non_exhaustive()
    }
}

impl ComparedRun {
    /// A run of which only the report is known, and so neither operators nor launch shapes.
    pub fn new(name: impl Into<String>, report: Report) -> Self {
        Self {
            name: name.into(),
            report,
            selection: Selection::default(),
            has_spans: false,
            has_stacks: false,
            input: None,
        }
    }

    /// Reads each file as one run.
    ///
    /// It is an error if two files are of the same run, as copies or as its ranks. They would hide
    /// the variation between runs, and make noise look like a change.
    pub fn open_all(
        paths: &[impl AsRef<Path>],
        selection: &Selection,
        progress: Option<Progress>,
    ) -> Result<Vec<Self>> {
        let options = ReportOptions { selection: selection.clone(), ..ReportOptions::default() };
        let mut seen = SeenRuns::default();
        let mut runs = Vec::new();
        for input in Input::all(paths, progress)? {
            let profile = Profile::of_inputs(vec![input.clone()])?;
            let report = match summary::stored_report(&input) {
                Some(report) if options == ReportOptions::default() => report,
                _ => Report::of(&profile, &options)?,
            };
            let run = Self {
                name: input.name().to_owned(),
                report,
                selection: selection.clone(),
                has_spans: profile.has_spans,
                has_stacks: profile.catalog.frames.values().any(|frame| frame.line != 0),
                input: Some(input),
            };
            if profile.info.host.is_some() {
                seen.add_session(&run.name, &profile)?;
            }
            seen.add_times(&run)?;
            runs.push(run);
        }
        Ok(runs)
    }

    /// `None` if the run has no file.
    pub(super) fn profile(&self) -> Result<Option<Profile>> {
        self.input.clone().map(|input| Profile::of_inputs(vec![input])).transpose()
    }

    /// Its selection, cut down to the timed steps. What comes before or after them is no part of a step.
    pub(super) fn steady_selection(&self, steps: &Steps) -> Selection {
        let mut selection = self.selection.clone();
        // Other devices can lead or lag, so nothing is cut where the timed one has nothing to cut.
        let device = self.report.devices.iter().find(|it| it.device == steps.device);
        if device.is_none_or(|it| it.from_ns < steps.from_ns) {
            selection.from = Some(Moment::Host(steps.from_ns));
        }
        // Sampled steps are timed by their launches, and their commands can run long after.
        if device.is_none_or(|it| it.to_ns > steps.to_ns) && !self.is_sampled() {
            selection.to = Some(Moment::Host(steps.to_ns));
        }
        selection
    }

    pub(super) fn is_sampled(&self) -> bool {
        self.report.commands.iter().any(|row| row.estimated)
    }

    /// Why it cannot stand for its program: a run that stops early looks faster.
    pub(super) fn breaks(&self, other_side: &[Self]) -> Vec<String> {
        let mut reasons = self.report.abnormal_ends.clone();
        for notice in &self.report.notices {
            let Some(end) = process_end(notice) else { continue };
            // A pool ends its healthy workers with a signal, and then both sides show it.
            let alike = other_side.iter().filter(|run| run.has_process_end(end)).count();
            if 2 * alike <= other_side.len() {
                reasons.push(notice.to_string());
            }
        }
        if !self.report.complete {
            reasons.push("the profile is incomplete".into());
        }
        reasons.iter().map(|reason| format!("{}: {reason}", self.name)).collect()
    }

    /// Names are not compared, since the two sides often run programs of different names.
    fn has_process_end(&self, end: &str) -> bool {
        self.report.notices.iter().any(|notice| process_end(notice) == Some(end))
    }
}

/// What tells the runs of one side apart, each with the name of its file.
#[derive(Default)]
struct SeenRuns {
    /// A host's name, and when a session began on it.
    beginnings: HashMap<(String, u64), String>,
    /// When the first command was enqueued, and how long all of them took.
    times: HashMap<(u64, u64), String>,
    /// The ranks of the first file that holds any.
    first_ranks: Option<(BTreeSet<u32>, String)>,
}

impl SeenRuns {
    fn add_session(&mut self, name: &str, profile: &Profile) -> Result<()> {
        let ranks = ranks::numbers(&profile.origins, &profile.catalog);
        if !ranks.is_empty() {
            let (first_ranks, first) = self.first_ranks.get_or_insert((ranks.clone(), name.into()));
            if first_ranks.is_disjoint(&ranks) {
                let why = format!("{first} and {name} hold different ranks, and a rank is no run");
                return Err(Error::invalid_argument(why).with_remedy(
                    "merge each run's ranks first: gpuscope export run.rank*.gscope -o run.gscope",
                ));
            }
        }
        if let Some(host) = &profile.info.host
            && host.unix_ns != 0
            && let Some(first) =
                self.beginnings.insert((host.name.clone(), host.unix_ns), name.into())
        {
            return Err(same_run(&first, name));
        }
        Ok(())
    }

    /// This also knows a copy in a format that names no host.
    fn add_times(&mut self, run: &ComparedRun) -> Result<()> {
        let total_ns = run.report.gpu_ns();
        if total_ns != 0
            && let Some(first) =
                self.times.insert((run.report.start_ns, total_ns), run.name.clone())
        {
            return Err(same_run(&first, &run.name));
        }
        Ok(())
    }
}

fn same_run(first: &str, second: &str) -> Error {
    Error::invalid_argument(format!("{second} is the same run as {first}"))
        .with_remedy("give each run once")
}
