//! Keeps other writers off a profile that is being recorded. A recorder locks its file.

use std::fs::{File, TryLockError};
use std::path::Path;

use crate::{Error, Result};

/// An error if a recorder is writing the file at `path`.
pub fn refuse_live_profile(path: &Path) -> Result<()> {
    // Opening a pipe would wait for its other end.
    if !path.is_file() {
        return Ok(());
    }
    let Ok(file) = File::open(path) else { return Ok(()) };
    if let Err(TryLockError::WouldBlock) = file.try_lock_shared() {
        let error = Error::failed_precondition("a recorder is writing this file");
        return Err(error.with_remedy("choose another output").at(path.display()));
    }
    // A child that another thread is starting shares the lock, so closing would not free it.
    let _ = file.unlock();
    Ok(())
}
