//! A workload folder of rocprofiler-compute.
//!
//! Since 2026 each run has its own files: `results_NAME.csv`, or those of the [`native`] collector.
//! Before, `perfmon/NAME.txt` or `.yaml` lists the counters of a run. Its values are in `NAME.csv`
//! or, failing that, among the columns of `pmc_perf.csv`, which joins the runs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use serde::Deserialize;

use super::collection::{self, Share};
use super::machine::Machines;
use super::{Results, RunKind, native};
use crate::Result;
use crate::counters::definitions::yaml;
use crate::counters::input::{csv_stem, file_name, list, read_text, too_many};
use crate::counters::symbols::split_instance;

pub(super) const JOINED: &str = "pmc_perf";

#[derive(Deserialize)]
struct Jobs {
    #[serde(default)]
    jobs: Vec<Job>,
}

#[derive(Deserialize)]
struct Job {
    pmc: Option<Vec<String>>,
}

/// The name of its pass, if this is a `results_NAME.csv`.
pub(super) fn pass_of(path: &Path) -> Option<String> {
    let stem = csv_stem(path)?;
    let pass = stem.strip_prefix("results_")?;
    // `rocprofv3 -o results` begins its files' names in the same way.
    (pass.starts_with("pmc_") || pass.starts_with("sq")).then(|| pass.into())
}

/// `pmc_perf_3`, or `pmc_perf_sq_level_waves_accum`.
fn is_stem_of_pass(stem: &str) -> bool {
    let pass = stem.strip_prefix("pmc_perf_");
    pass.is_some_and(|pass| pass.parse::<u32>().is_ok() || pass.ends_with("_accum"))
}

pub(super) fn is_pass_file(path: &Path) -> bool {
    csv_stem(path).is_some_and(|stem| stem == JOINED || is_stem_of_pass(&stem))
        || pass_of(path).or_else(|| native::pass_of(path)).is_some()
}

pub(super) fn read(results: &mut Results, folder: &Path) -> Result<()> {
    // A file that is there both plain and gzipped counts once.
    let by_stem = list(folder)?.into_iter().filter_map(|path| Some((csv_stem(&path)?, path)));
    let files: BTreeMap<String, PathBuf> = by_stem.collect();
    let machines = Machines::beside(&folder.join(JOINED))?;
    // Analysis joins these into a `pmc_perf.csv`, which adds nothing to them.
    if read_own_runs(results, &files, &machines)? {
        return Ok(());
    }

    let is_own =
        |stem: &str| is_stem_of_pass(stem) || (stem.starts_with("sq") && stem.contains("level"));
    let mut own_files: Vec<_> =
        files.iter().filter(|(stem, _)| is_own(stem)).map(|it| it.1).collect();
    let mut shares: Vec<Share> = Vec::new();
    let perfmon = folder.join("perfmon");
    for path in if perfmon.is_dir() { list(&perfmon)? } else { Vec::new() } {
        let name = file_name(&path);
        let stem = name.rsplit_once('.').map_or("", |(stem, _)| stem);
        let own_file = files.get(stem).filter(|_| stem != JOINED);
        for (name, counters) in read_passes(&path)? {
            let counters = counters.iter().map(|name| split_instance(name).0.to_ascii_uppercase());
            shares.push((own_file.is_none().then_some(name), counters.collect()));
            own_files.extend(own_file);
        }
        if shares.len() > super::MAX_RUNS {
            return Err(too_many("passes", super::MAX_RUNS).at(path.display()));
        }
    }
    // Where a counter is in both, the joined file has it from a run with no file of its own.
    shares.sort_by_key(|(name, _)| name.is_none());

    if let Some(joined) = files.get(JOINED).filter(|joined| results.is_new(joined)) {
        collection::read(results, joined, &machines, RunKind::Joined, &shares)?;
    }
    for path in own_files {
        if results.is_new(path) {
            collection::read(results, path, &machines, RunKind::Unknown, &[])?;
        }
    }
    Ok(())
}

/// Returns whether the workload has the files of 2026.
fn read_own_runs(
    results: &mut Results,
    files: &BTreeMap<String, PathBuf>,
    machines: &Machines,
) -> Result<bool> {
    let mut passes = HashSet::default();
    for path in files.values() {
        let Some(pass) = native::pass_of(path) else {
            if native::pass_in_name(path).is_some() {
                results.note(format!(
                    "{} is left out: its file of dispatches is absent",
                    path.display()
                ));
            }
            continue;
        };
        passes.insert(pass);
        if results.is_new(path) {
            native::read(results, path, machines)?;
        }
    }
    for path in files.values() {
        if pass_of(path).is_some_and(|pass| passes.insert(pass)) && results.is_new(path) {
            collection::read(results, path, machines, RunKind::Single, &[])?;
        }
    }
    Ok(!passes.is_empty())
}

/// The name and the counters of each pass in a file of `perfmon`.
fn read_passes(path: &Path) -> Result<Vec<(String, Vec<String>)>> {
    let mut passes: Vec<(usize, Vec<String>)> = Vec::new();
    if yaml::is_yaml(path) {
        let Jobs { jobs } = yaml::read(path)?;
        passes.extend((1..).zip(jobs).filter_map(|(number, job)| Some((number, job.pmc?))));
    } else if file_name(path).ends_with(".txt") {
        for (number, line) in (1..).zip(read_text(path)?.lines()) {
            let line = line.split('#').next().unwrap_or_default().trim();
            if let Some(counters) = line.strip_prefix("pmc:") {
                passes.push((number, counters.split_whitespace().map(String::from).collect()));
            }
        }
    }
    let (path, is_alone) = (path.display(), passes.len() == 1);
    let name = |number| if is_alone { path.to_string() } else { format!("{path}:{number}") };
    passes.retain(|(_, counters)| !counters.is_empty());
    Ok(passes.into_iter().map(|(number, counters)| (name(number), counters)).collect())
}
