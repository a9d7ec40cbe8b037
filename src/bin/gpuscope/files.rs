//! Output files, which appear whole or not at all and never replace an input or a live profile.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use gpuscope::internals::{Draft, refuse_live_profile};
use gpuscope::{At, Error, Result};

/// Whether `path` is standard output, or exists and is no plain file, as a pipe or a device.
pub fn is_stream(path: &Path) -> bool {
    path == "-" || fs::metadata(path).is_ok_and(|existing| !existing.is_file())
}

/// Fills `path` through `write`. `-` is standard output.
///
/// A regular file appears whole or not at all, and never replaces one of `inputs`.
pub fn write_file<T>(
    path: &Path,
    inputs: &[PathBuf],
    write: impl FnOnce(&mut (dyn Write + Send)) -> Result<T>,
) -> Result<T> {
    let pending = PendingFile::create(path, inputs)?;
    let mut output = BufWriter::with_capacity(1 << 18, pending.writer()?);
    let value = write(&mut output)?;
    output.flush().at(path.display())?;
    pending.commit()?;
    Ok(value)
}

/// An output that takes its name only once it is complete.
pub struct PendingFile {
    path: PathBuf,
    /// `None` for what cannot be replaced: standard output, a pipe or a device.
    draft: Option<Draft>,
    /// When the file that it is to replace was written.
    replaces: Option<SystemTime>,
}

impl PendingFile {
    pub fn create(path: &Path, inputs: &[PathBuf]) -> Result<Self> {
        if is_stream(path) {
            return Ok(Self { path: path.into(), draft: None, replaces: None });
        }
        refuse_to_overwrite(path, inputs)?;
        refuse_live_profile(path)?;
        // A link is written through, not replaced.
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        let draft = Draft::beside(&target).at(path.display())?;
        Ok(Self { replaces: modified(&target), path: target, draft: Some(draft) })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether someone else has written a file of its name since it was created.
    pub fn has_been_taken(&self) -> bool {
        self.draft.is_some() && modified(&self.path).is_some_and(|now| Some(now) != self.replaces)
    }

    /// Gives it another name in the same folder.
    pub fn rename(&mut self, path: PathBuf) {
        self.path = path;
    }

    pub fn writer(&self) -> Result<Box<dyn Write + Send>> {
        Ok(match &self.draft {
            Some(draft) => Box::new(draft.writer().at(self.path.display())?),
            None if self.path == Path::new("-") => Box::new(io::stdout()),
            None => Box::new(File::create(&self.path).at(self.path.display())?),
        })
    }

    pub fn commit(self) -> Result<()> {
        let Some(draft) = self.draft else { return Ok(()) };
        // A recorder may have taken the name while the draft was being written.
        refuse_live_profile(&self.path)?;
        draft.publish(&self.path).at(self.path.display())
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|file| file.modified()).ok()
}

pub fn refuse_to_overwrite(path: &Path, inputs: &[PathBuf]) -> Result<()> {
    let Ok(target) = fs::canonicalize(path) else { return Ok(()) };
    if inputs.iter().any(|input| fs::canonicalize(input).is_ok_and(|input| input == target)) {
        return Err(Error::invalid_argument("the output would replace an input").at(path.display()));
    }
    Ok(())
}

/// `app.gscope` becomes `app.INFIX.gscope`.
pub fn with_infix(path: &Path, infix: &str) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!(".{infix}"));
    if let Some(extension) = path.extension() {
        name.push(".");
        name.push(extension);
    }
    path.with_file_name(name)
}
