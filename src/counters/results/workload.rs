//! A workload folder of rocprofiler-compute.
//!
//! `perfmon/NAME.txt` lists the counters of a run. Its values are in `NAME.csv` or, failing that,
//! among the columns of `pmc_perf.csv`, which joins the runs.

use std::path::Path;

use super::collection::{self, Share};
use super::{Results, machine};
use crate::Result;
use crate::counters::input::{file_name, list, read_text, too_many};
use crate::counters::symbols::split_instance;

pub(super) const JOINED: &str = "pmc_perf.csv";

pub(super) fn is_pass_file(path: &Path) -> bool {
    let name = file_name(path);
    name.starts_with("pmc_perf") && name.ends_with(".csv")
}

pub(super) fn read(results: &mut Results, folder: &Path) -> Result<()> {
    let paths = list(folder)?;
    let find = |name: &str| paths.iter().find(|path| file_name(path) == name);
    let is_level_file =
        |name: &str| name.starts_with("sq") && name.contains("level") && name.ends_with(".csv");
    let mut own_files: Vec<_> =
        paths.iter().filter(|path| is_pass_file(path) || is_level_file(&file_name(path))).collect();
    own_files.retain(|path| file_name(path) != JOINED);

    let mut shares: Vec<Share> = Vec::new();
    for path in find("perfmon").map(|perfmon| list(perfmon)).transpose()?.unwrap_or_default() {
        let Some(stem) = file_name(&path).strip_suffix(".txt").map(str::to_owned) else { continue };
        let own_file = find(&format!("{stem}.csv")).filter(|file| file_name(file) != JOINED);
        let text = read_text(&path)?;
        let lines = text.lines().map(|line| line.split('#').next().unwrap_or_default().trim());
        let passes: Vec<_> = lines
            .zip(1..)
            .filter_map(|(line, number)| Some((line.strip_prefix("pmc:")?, number)))
            .collect();
        for &(counters, number) in passes.iter().filter(|(counters, _)| !counters.trim().is_empty())
        {
            let name = if passes.len() > 1 {
                format!("{}:{number}", path.display())
            } else {
                path.display().to_string()
            };
            shares.push((
                own_file.is_none().then_some(name),
                counters
                    .split_whitespace()
                    .map(|name| split_instance(name).0.to_ascii_uppercase())
                    .collect(),
            ));
            own_files.extend(own_file);
        }
        if shares.len() > super::MAX_RUNS {
            return Err(too_many("passes", super::MAX_RUNS).at(path.display()));
        }
    }
    // Where a counter is in both, the joined file has it from a run with no file of its own.
    shares.sort_by_key(|(name, _)| name.is_none());

    machine::read_beside(results, &folder.join(JOINED))?;
    if let Some(joined) = find(JOINED).filter(|joined| results.is_new(joined)) {
        collection::read(results, joined, Some(&shares))?;
    }
    for path in own_files {
        if results.is_new(path) {
            collection::read(results, path, None)?;
        }
    }
    Ok(())
}
