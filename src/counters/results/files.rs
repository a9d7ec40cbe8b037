//! Finds the files of results, and gives each to its reader.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::machine::Machines;
#[cfg(feature = "rocpd")]
use super::rocpd::read as read_database;
use super::{Results, RunKind, collection, json, native, workload};
use crate::analysis::input::is_profile;
use crate::analysis::{Profile, Selection};
use crate::counters::input::{csv_stem, file_name, list};
use crate::{At, Error, ErrorKind, Result, rocpd};

/// How deep a folder is searched. rocprofv3 writes `pmc_1/HOST/PID_counter_collection.csv`.
const MAX_DEPTH: usize = 4;

const STREAMED: &str = "it holds streamed (SPM) samples, which gpuscope does not read";

fn is_streamed(path: &Path) -> bool {
    csv_stem(path).is_some_and(|stem| stem.contains("spm_counter_collection"))
}

fn is_result(path: &Path) -> bool {
    file_name(path).ends_with(".gscope")
        || csv_stem(path).is_some_and(|stem| stem.contains("counter_collection"))
}

fn is_database(path: &Path) -> bool {
    let mut start = [0; 16];
    // Reading from a pipe would take the bytes away.
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *rocpd::MAGIC
}

#[cfg(not(feature = "rocpd"))]
fn read_database(_: &mut Results, _: &Path) -> Result<()> {
    Err(rocpd::needs_feature())
}

/// Whether it is a database or a JSON document of rocprofv3, which may repeat a CSV file.
fn is_document(path: &Path) -> bool {
    let name = file_name(path);
    let name = name.trim_end_matches(".gz");
    (name.ends_with(".db") && is_database(path))
        || (name.ends_with(".json") && json::is_rocprof(path))
}

/// rocprofv3 can write one run in several formats: `7_results.db` and `7_counter_collection.csv`.
fn has_csv_beside(document: &Path) -> bool {
    let name = document.file_name().unwrap_or_default().to_string_lossy();
    let Some((prefix, _)) = name.rsplit_once("results.") else { return false };
    let csv = |ending| document.with_file_name(format!("{prefix}counter_collection.{ending}"));
    csv("csv").is_file() || csv("csv.gz").is_file()
}

impl Results {
    /// Reads each of `paths`: see [`add_path`](Self::add_path).
    pub fn read(paths: &[impl AsRef<Path>]) -> Result<Self> {
        let mut results = Self::default();
        paths.iter().try_for_each(|path| results.add_path(path.as_ref()))?;
        Ok(results)
    }

    /// Adds a profile, an output of rocprofv3, a CSV file of counters, a workload of
    /// rocprofiler-compute, or a folder that has any of these in it. A file that was added before
    /// is not added again.
    pub fn add_path(&mut self, path: &Path) -> Result<()> {
        if !path.is_dir() {
            return self.add_file(path);
        }
        let mut documents = Vec::new();
        let found = self.add_folder(path, 0, &mut HashSet::default(), &mut documents)?;
        if !found && documents.is_empty() {
            let nothing =
                "it holds no counters of rocprofv3, workload of rocprofiler-compute or profile";
            return Err(Error::invalid_argument(nothing).at(path.display()));
        }
        let mut refusals = Vec::new();
        for document in documents {
            match self.add_file(&document) {
                Err(error) if error.kind() == ErrorKind::Unimplemented => refusals.push(error),
                other => other?,
            }
        }
        if self.is_empty() && !refusals.is_empty() {
            return Err(refusals.swap_remove(0));
        }
        refusals.iter().for_each(|refusal| self.note(refusal.to_string()));
        Ok(())
    }

    fn add_file(&mut self, path: &Path) -> Result<()> {
        let folder = path.parent().filter(|folder| folder.is_dir()).unwrap_or(Path::new("."));
        path.metadata().at(path.display())?;
        if csv_stem(path).is_some_and(|stem| stem == workload::JOINED) {
            return workload::read(self, folder);
        }
        if !self.is_new(path) {
            return Ok(());
        }
        if json::is_rocprof(path) {
            return json::read(self, path).at(path.display());
        }
        if is_database(path) {
            return read_database(self, path).at(path.display());
        }
        if is_profile(path) {
            return self.add_profile(
                &path.display().to_string(),
                &Profile::open(path)?,
                &Selection::default(),
            );
        }
        if is_streamed(path) {
            return Err(Error::unimplemented(STREAMED).at(path.display()));
        }
        let machines = Machines::beside(path)?;
        if native::pass_of(path).is_some() {
            return native::read(self, path, &machines);
        }
        let kind =
            if workload::pass_of(path).is_some() { RunKind::Single } else { RunKind::Unknown };
        collection::read(self, path, &machines, kind, &[])
    }

    /// Returns whether it found anything. `documents` gets the files that are to be read last.
    /// Links can lead to one folder in very many ways.
    fn add_folder(
        &mut self,
        folder: &Path,
        depth: usize,
        seen: &mut HashSet<PathBuf>,
        documents: &mut Vec<PathBuf>,
    ) -> Result<bool> {
        if !seen.insert(folder.canonicalize().at(folder.display())?) {
            return Ok(false);
        }
        let paths = list(folder)?;
        if paths.iter().any(|path| workload::is_pass_file(path)) {
            return workload::read(self, folder).map(|()| true);
        }
        let mut found = false;
        for path in paths {
            if is_streamed(&path) || (is_document(&path) && !has_csv_beside(&path)) {
                documents.push(path);
            } else if is_result(&path) {
                self.add_file(&path)?;
                found = true;
            } else if depth < MAX_DEPTH && path.is_dir() {
                found |= self.add_folder(&path, depth + 1, seen, documents)?;
            }
        }
        Ok(found)
    }

    pub(super) fn is_new(&mut self, path: &Path) -> bool {
        self.files.insert(path.canonicalize().unwrap_or_else(|_| path.into()))
    }
}
