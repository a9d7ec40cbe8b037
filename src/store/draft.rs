//! A file that has no name until it is whole, so that no signal can leave a part of it behind.
//!
//! Linux can give a name to a file that was opened with `O_TMPFILE`. Where that fails, as on NFS,
//! the draft is a file that was deleted once it was open, and is copied at the end. Either way the
//! content passes through a hidden name, because only a rename replaces a file in one step.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::Path;
use std::time::Duration;

use tempfile::NamedTempFile;

const PREFIX: &str = ".gpuscope-draft-";
/// A hidden copy that nothing has written to for this long belongs to a process that was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);

/// A file that is still being written.
pub struct Draft(File);

impl Draft {
    /// An empty draft on the file system of `target`.
    pub fn beside(target: &Path) -> io::Result<Self> {
        let folder = folder_of(target);
        os::create_unnamed(folder).or_else(|_| tempfile::tempfile_in(folder)).map(Self)
    }

    /// Another handle to it, which can also read.
    pub fn writer(&self) -> io::Result<File> {
        self.0.try_clone()
    }

    /// Replaces `target`, and keeps its permissions.
    pub fn publish(self, target: &Path) -> io::Result<()> {
        let _deferred = os::DeferredSignals::new();
        if let Ok(existing) = fs::metadata(target) {
            self.0.set_permissions(existing.permissions())?;
        } else if os::link(&self.0, target).is_ok() {
            return Ok(());
        }
        let linked = hidden_beside(target, |path| os::link(&self.0, path));
        let hidden = match linked {
            Ok(linked) => linked.into_temp_path(),
            Err(_) => self.copy_beside(target)?.into_temp_path(),
        };
        Ok(hidden.persist(target)?)
    }

    fn copy_beside(mut self, target: &Path) -> io::Result<NamedTempFile> {
        remove_abandoned(folder_of(target));
        // Opened by hand so that it gets the permissions of any new file, not a temporary one's.
        let mut copy = hidden_beside(target, |path| File::create_new(path))?;
        if let Ok(existing) = fs::metadata(target) {
            copy.as_file().set_permissions(existing.permissions())?;
        }
        self.0.rewind()?;
        io::copy(&mut self.0, copy.as_file_mut())?;
        // NFS tells of a full disk only now.
        copy.as_file().sync_all()?;
        Ok(copy)
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."))
}

fn hidden_beside<T>(
    target: &Path,
    create: impl FnMut(&Path) -> io::Result<T>,
) -> io::Result<NamedTempFile<T>> {
    tempfile::Builder::new().prefix(PREFIX).make_in(folder_of(target), create)
}

/// SIGKILL during the copy is the one thing that can leave a hidden file.
fn remove_abandoned(folder: &Path) {
    let Ok(entries) = fs::read_dir(folder) else { return };
    for entry in entries.flatten() {
        if !entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes()) {
            continue;
        }
        let Ok(modified) = entry.metadata().and_then(|it| it.modified()) else { continue };
        if modified.elapsed().is_ok_and(|age| age > ABANDONED_AFTER) {
            // It may be another user's, and is no reason to lose this output.
            let _ = fs::remove_file(entry.path());
        }
    }
}

#[cfg(target_os = "linux")]
mod os {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::OpenOptionsExt;
    use std::path::Path;

    use nix::fcntl::{AT_FDCWD, AtFlags};
    use nix::sys::signal::{SigSet, SigmaskHow};

    pub fn create_unnamed(folder: &Path) -> io::Result<File> {
        File::options().read(true).write(true).custom_flags(libc::O_TMPFILE).open(folder)
    }

    pub fn link(file: &File, path: &Path) -> io::Result<()> {
        let source = format!("/proc/self/fd/{}", file.as_raw_fd());
        Ok(nix::unistd::linkat(
            AT_FDCWD,
            source.as_str(),
            AT_FDCWD,
            path,
            AtFlags::AT_SYMLINK_FOLLOW,
        )?)
    }

    /// While it lives, signals to this thread wait.
    pub struct DeferredSignals(Option<SigSet>);

    impl DeferredSignals {
        pub fn new() -> Self {
            Self(SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK).ok())
        }
    }

    impl Drop for DeferredSignals {
        fn drop(&mut self) {
            if let Some(earlier) = &self.0 {
                // A mask that was in force cannot be refused.
                let _ = earlier.thread_set_mask();
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod os {
    use std::fs::File;
    use std::io;
    use std::path::Path;

    pub fn create_unnamed(_folder: &Path) -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn link(_file: &File, _path: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub struct DeferredSignals;

    impl DeferredSignals {
        pub fn new() -> Self {
            Self
        }
    }
}
