//! Groups trace files into runs, and reads each run once.

use std::io::BufRead;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use foldhash::HashMap;

use super::content::Content;
#[cfg(feature = "rocpd")]
use super::rocprof::read_database;
use super::rocprof::{CsvReader, Table};
use super::spool::{Spool, Spooled};
use super::trace::Trace;
use super::{document, unread};
use crate::profile::Recording;
use crate::sheet::text_of;
use crate::{At, Result};

/// What follows the run's own prefix in the names of rocprofv3's files.
const TABLE_NAMES: [&str; 15] = [
    "agent_info",
    "domain_stats",
    "graph_launch",
    "hip_api",
    "hip_event",
    "hsa_api",
    "kernel_",
    "marker_api",
    "memory_allocation",
    "memory_copy",
    "rccl_api",
    "regions_trace",
    "rocdecode_api",
    "rocjpeg_api",
    "scratch_memory",
];

pub(crate) trait TraceFile {
    fn path(&self) -> &Path;
    fn open(&self) -> Result<impl BufRead>;
}

/// One database or JSON file, or the CSV files of one process.
pub(crate) struct Run<F> {
    files: Vec<(F, Content)>,
    spool: Spool,
    records: OnceLock<Spooled>,
}

/// The places of the files of each run. Files that are no traces stand alone.
///
/// rocprofv3 gives a run's files one folder and one prefix. Files that were renamed are one run
/// with the others in their folder that were, unless that would give it two tables of kernels.
pub(crate) fn group(files: &[(&Path, Option<Content>)]) -> Vec<Vec<usize>> {
    let mut runs: Vec<Vec<usize>> = Vec::new();
    let mut open_runs: HashMap<(PathBuf, Option<String>), usize> = HashMap::default();
    let mut counters = Vec::new();
    for (index, &(path, content)) in files.iter().enumerate() {
        if content == Some(Content::COUNTERS) {
            counters.push(index);
            continue;
        }
        let Some(Content::Table(table)) = content else {
            runs.push(vec![index]);
            continue;
        };
        let folder = std::path::absolute(path).ok().and_then(|it| Some(it.parent()?.to_owned()));
        let run = open_runs.entry((folder.unwrap_or_default(), prefix(path))).or_insert(runs.len());
        let is_repeat = |run: &Vec<usize>| {
            table.has_commands() && run.iter().any(|&other| files[other].1 == content)
        };
        if runs.get(*run).is_none_or(is_repeat) {
            *run = runs.len();
            runs.push(Vec::new());
        }
        runs[*run].push(index);
    }
    if is_one_run(&runs, files) {
        runs = vec![runs.concat()];
    }
    // Their rows are only counted, so any run of tables can take them.
    match runs.iter_mut().find(|run| matches!(files[run[0]].1, Some(Content::Table(_)))) {
        Some(run) => run.extend(counters),
        None => runs.extend(counters.into_iter().map(|index| vec![index])),
    }
    runs
}

/// Tables that can make only one run are one run, unless their prefixes say otherwise.
fn is_one_run(runs: &[Vec<usize>], files: &[(&Path, Option<Content>)]) -> bool {
    let count = |table| files.iter().filter(|(_, it)| *it == Some(Content::Table(table))).count();
    files.iter().all(|(_, content)| matches!(content, Some(Content::Table(_))))
        && count(Table::Kernels) == 1
        && count(Table::Copies) <= 1
        && runs.iter().filter(|run| prefix(files[run[0]].0).is_some()).count() <= 1
}

fn prefix(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_string_lossy().to_lowercase();
    let start = TABLE_NAMES.iter().filter_map(|table| name.rfind(table)).max()?;
    Some(name[..start].into())
}

impl<F: TraceFile> Run<F> {
    pub fn new(files: Vec<(F, Content)>, spool: &Spool) -> Self {
        Self { files, spool: spool.clone(), records: OnceLock::new() }
    }

    /// The file that stands for the run.
    pub fn main_file(&self) -> &F {
        let kernels = self.files.iter().find(|(_, it)| *it == Content::Table(Table::Kernels));
        &kernels.unwrap_or(&self.files[0]).0
    }

    /// The first call parses the files.
    pub fn records(&self) -> Result<impl Recording> {
        if let Some(records) = self.records.get() {
            return records.open();
        }
        let trace = self.read()?;
        let records =
            self.spool.add(|sink| trace.write(sink)).at(self.main_file().path().display())?;
        self.records.get_or_init(|| records).open()
    }

    fn read(&self) -> Result<Trace> {
        if self.files[0].1 == Content::COUNTERS {
            return Err(unread::counters().at(self.main_file().path().display()));
        }
        let mut tables = CsvReader::default();
        for (file, content) in &self.files {
            let path = file.path();
            let mut text = text_of(file.open()?).at(path.display())?;
            match content {
                Content::Json => return document::read(&mut text).at(path.display()),
                Content::Table(table) => tables.read(path, *table, text)?,
                Content::Database => {
                    return read_database(path).and_then(with_commands).at(path.display());
                }
            }
        }
        tables.finish().and_then(with_commands).at(self.main_file().path().display())
    }
}

fn with_commands(trace: Trace) -> Result<Trace> {
    if !trace.has_commands() && !trace.is_incomplete() {
        return Err(unread::rocprof_without_commands());
    }
    Ok(trace)
}

#[cfg(not(feature = "rocpd"))]
fn read_database(_: &Path) -> Result<Trace> {
    Err(crate::rocpd::needs_feature())
}
