//! Keeps other writers off a profile that is being recorded. A recorder locks its file.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;

use crate::{Error, Result};

/// An error if a recorder is writing the file at `path`.
pub fn refuse_live_profile(path: &Path) -> Result<()> {
    // Opening a pipe would wait for its other end.
    if !path.is_file() {
        return Ok(());
    }
    let Ok(file) = File::open(path) else { return Ok(()) };
    if is_live(&file) {
        let error = Error::failed_precondition("a recorder is writing this file");
        return Err(error.with_remedy("choose another output").at(path.display()));
    }
    Ok(())
}

fn is_live(file: &File) -> bool {
    if let Err(TryLockError::WouldBlock) = file.try_lock_shared() {
        return true;
    }
    // A child that another thread is starting shares the lock, so closing would not free it.
    let _ = file.unlock();
    false
}

/// Whether a flight recorder may give the name `path` to another file than `file`, or just has.
pub fn may_be_replaced(path: &Path, file: &File) -> bool {
    cfg!(unix) && (is_live(file) || !is_same(fs::metadata(path), file.metadata()))
}

/// Whether both are known, and are of one file.
#[cfg(unix)]
pub fn is_same(one: io::Result<fs::Metadata>, other: io::Result<fs::Metadata>) -> bool {
    use std::os::unix::fs::MetadataExt;
    let (Ok(one), Ok(other)) = (one, other) else { return false };
    one.dev() == other.dev() && one.ino() == other.ino()
}

/// Only Unix tells.
#[cfg(not(unix))]
pub fn is_same(_: io::Result<fs::Metadata>, _: io::Result<fs::Metadata>) -> bool {
    false
}
