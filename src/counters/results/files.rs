//! Finds the files of results, and gives each to its reader.

use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::{Results, collection, machine, workload};
use crate::analysis::input::is_profile;
use crate::analysis::{Profile, Selection};
use crate::counters::input::{file_name, list};
use crate::{At, Error, Result};

/// How deep a folder is searched. rocprofv3 writes `pmc_1/HOST/PID_counter_collection.csv`.
const MAX_DEPTH: usize = 4;

impl Results {
    /// Reads each of `paths`: see [`add_path`](Self::add_path).
    pub fn read(paths: &[impl AsRef<Path>]) -> Result<Self> {
        let mut results = Self::default();
        paths.iter().try_for_each(|path| results.add_path(path.as_ref()))?;
        Ok(results)
    }

    /// Adds a profile, a CSV file of counters, a workload of rocprofiler-compute, or a folder that
    /// has any of these in it. A file that was added before is not added again.
    pub fn add_path(&mut self, path: &Path) -> Result<()> {
        if !path.is_dir() {
            return self.add_file(path);
        }
        match self.add_folder(path, 0, &mut HashSet::default())? {
            true => Ok(()),
            false => Err(Error::invalid_argument(
                "it holds no counter_collection.csv, pmc_perf.csv or profile",
            )
            .at(path.display())),
        }
    }

    fn add_file(&mut self, path: &Path) -> Result<()> {
        let folder = path.parent().filter(|folder| folder.is_dir()).unwrap_or(Path::new("."));
        path.metadata().at(path.display())?;
        if file_name(path) == workload::JOINED {
            return workload::read(self, folder);
        }
        if !self.is_new(path) {
            return Ok(());
        }
        if is_profile(path) {
            return self.add_profile(
                &path.display().to_string(),
                &Profile::open(path)?,
                &Selection::default(),
            );
        }
        machine::read_beside(self, path)?;
        collection::read(self, path, None)
    }

    /// Returns whether it found anything. Links can lead to one folder in very many ways.
    fn add_folder(
        &mut self,
        folder: &Path,
        depth: usize,
        seen: &mut HashSet<PathBuf>,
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
            let name = file_name(&path);
            if name.ends_with(".gscope")
                || (name.contains("counter_collection") && name.ends_with(".csv"))
            {
                self.add_file(&path)?;
                found = true;
            } else if depth < MAX_DEPTH && path.is_dir() {
                found |= self.add_folder(&path, depth + 1, seen)?;
            }
        }
        Ok(found)
    }

    pub(super) fn is_new(&mut self, path: &Path) -> bool {
        self.files.insert(path.canonicalize().unwrap_or_else(|_| path.into()))
    }
}
