//! Where a recording goes. A file is written in place, so that it survives the recorder.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Seek};
use std::path::{Path, PathBuf};

use gpuscope::backends::record::rank;
use gpuscope::internals::is_same;
use gpuscope::{At, Error, Result};

use crate::files::{is_stream, refuse_to_overwrite, with_infix};

pub struct ProfileFile {
    pub path: PathBuf,
    pub file: File,
    /// It cannot be emptied or read again: a pipe, a device or standard output.
    pub is_stream: bool,
    pub is_stdout: bool,
    is_new: bool,
}

/// `app.gscope` becomes `app.rank3.gscope` in the fourth of several ranks.
pub fn with_rank(path: &Path) -> PathBuf {
    match rank() {
        Some(rank) if !is_stream(path) && !is_stdout(path) => {
            with_infix(path, &format!("rank{rank}"))
        }
        _ => path.into(),
    }
}

impl ProfileFile {
    /// Opens the `chosen` file, or else a new one that is named after the program.
    pub fn open(chosen: Option<&Path>, program: &Path, inputs: &[PathBuf]) -> Result<Self> {
        let Some(chosen) = chosen else {
            let name = Path::new(program.file_name().unwrap_or("profile".as_ref()));
            let created = Self::create_numbered(&name.with_added_extension("gscope"), with_rank);
            return created.map_err(|error| error.with_remedy("choose another place with -o"));
        };
        let path = with_rank(chosen);
        let opened = if is_stream(&path) || is_stdout(&path) {
            Self::open_stream(&path)
        } else {
            refuse_to_overwrite(&path, inputs)?;
            match Self::open_file(&path, true) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    Self::open_file(&path, false)
                }
                opened => opened,
            }
        };
        let opened = opened.at(path.display())?;
        opened.claim().at(path.display())?;
        Ok(opened)
    }

    /// Creates `first`, or if that exists the same with a 2 in its name, and so on.
    fn create_numbered(first: &Path, adjust: fn(&Path) -> PathBuf) -> Result<Self> {
        let mut path = adjust(first);
        let mut number = 1;
        loop {
            match Self::open_file(&path, true) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
                created => {
                    let created = created.at(path.display())?;
                    created.claim().at(path.display())?;
                    return Ok(created);
                }
            }
            path = adjust(&with_infix(first, &number.to_string()));
        }
    }

    fn open_file(path: &Path, is_new: bool) -> io::Result<Self> {
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(false).create_new(is_new);
        let file = options.open(path)?;
        Ok(Self { path: path.into(), file, is_stream: false, is_stdout: false, is_new })
    }

    fn open_stream(path: &Path) -> io::Result<Self> {
        let is_stdout = is_stdout(path);
        // Opening /dev/stdout would fail on a socket, and lose the position in a file.
        let file = if is_stdout {
            standard(io::stdout())?
        } else {
            File::options().append(true).open(path)?
        };
        Ok(Self { path: path.into(), file, is_stream: true, is_stdout, is_new: false })
    }

    /// Makes sure that no one else's bytes get among the profile's. The lock lasts until we exit.
    fn claim(&self) -> Result<()> {
        if is_null_device(&self.file) {
            return Ok(());
        }
        if standard(io::stderr())
            .is_ok_and(|stderr| is_same(stderr.metadata(), self.file.metadata()))
        {
            return Err(Error::invalid_argument(
                "standard error goes there too, and would spoil the profile",
            ));
        }
        // Some network file systems have no locks, which is no reason to refuse.
        if let Err(TryLockError::WouldBlock) = self.file.try_lock() {
            return Err(Error::failed_precondition("another recorder is writing this file").with_remedy(
                "give each recorder its own -o, or leave it out. Ranks get their own files only if the launcher's variables tell them apart",
            ));
        }
        Ok(())
    }

    /// Removes the file if it was made for a program that did not start.
    pub fn discard(&self) {
        if self.is_new {
            let _ = fs::remove_file(&self.path);
        }
    }

    /// Makes sure that the finished profile has a name, which it returns. The program may have
    /// moved the file, or cleared its folder.
    pub fn keep(mut self) -> Result<PathBuf> {
        if self.is_stream || is_same(fs::metadata(&self.path), self.file.metadata()) {
            return Ok(self.path);
        }
        if let Some(folder) = self.path.parent() {
            // If this fails, so does creating the file, with the better message.
            let _ = fs::create_dir_all(folder);
        }
        let mut copy = Self::create_numbered(&self.path, Path::to_owned)?;
        self.file.rewind().at(self.path.display())?;
        let copied = io::copy(&mut self.file, &mut copy.file).and_then(|_| copy.file.sync_data());
        copied.inspect_err(|_| copy.discard()).at(copy.path.display())?;
        Ok(copy.path)
    }
}

/// Whether `path` is standard output, by any name. Nothing is spoilt in `/dev/null`.
pub fn is_stdout(path: &Path) -> bool {
    if path == "-" {
        return true;
    }
    let Ok(stdout) = standard(io::stdout()) else { return false };
    !is_null_device(&stdout) && is_same(fs::metadata(path), stdout.metadata())
}

fn is_null_device(file: &File) -> bool {
    is_same(fs::metadata("/dev/null"), file.metadata())
}

#[cfg(unix)]
fn standard(stream: impl std::os::fd::AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}

#[cfg(not(unix))]
fn standard<T>(_: T) -> io::Result<File> {
    Err(ErrorKind::Unsupported.into())
}
