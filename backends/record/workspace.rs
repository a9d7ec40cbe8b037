//! The private folder of one recording: the agent, the witness, the control page and the socket.
//! It holds no recorded data, which lives in memory that has no name.

use std::fs::{self, File, Permissions};
use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::{env, io};

use memmap2::MmapRaw;
use nix::sys::statvfs::{FsFlags, statvfs};
use tempfile::TempDir;

use super::listener::Listener;
use super::protocol::control::{CONTROL_FILE, Control, SOCKET_FILE, Switch};
use super::protocol::counters::{self, Request};
use crate::{At, Error, Result};

pub(super) const AGENT_FILE: &str = "libgpuscope_agent.so";
const WITNESS: &[u8] = include_bytes!(env!("GPUSCOPE_WITNESS"));
const WITNESS_FILE: &str = "signal-witness";
const PREFIX: &str = "gpuscope-agent-";

pub(super) struct Workspace {
    folder: TempDir,
    control: MmapRaw,
    /// Locked for as long as the recorder lives, which tells this folder from an abandoned one.
    _lock: File,
}

impl Workspace {
    /// Tries the usual places in turn, since any of them can be full or forbid execution.
    pub fn create(agent: &[u8]) -> Result<(Self, Listener)> {
        let mut places = vec![env::temp_dir(), "/tmp".into(), "/dev/shm".into()];
        for variable in ["XDG_RUNTIME_DIR", "HOME"] {
            if let Some(place) = env::var_os(variable) {
                places.push(place.into());
            }
        }
        let mut refusals = String::new();
        for place in places {
            match Self::create_in(&place, agent).at(place.display()) {
                Ok(created) => return Ok(created),
                Err(error) => refusals += &format!("\n  {error}"),
            }
        }
        let remedy = format!(
            "set TMPDIR to a short path that is writable and not mounted noexec, and allow files \
             of {} MiB (ulimit -f)",
            agent.len().div_ceil(1 << 20)
        );
        Err(Error::unavailable(format!("no folder can hold the agent library{refusals}"))
            .with_remedy(remedy))
    }

    fn create_in(place: &Path, agent: &[u8]) -> io::Result<(Self, Listener)> {
        let place = fs::canonicalize(place)?;
        if statvfs(&place)?.flags().contains(FsFlags::ST_NOEXEC) {
            return Err(io::Error::other("it is mounted noexec"));
        }
        if place.to_string_lossy().contains([':', '$']) {
            return Err(io::Error::other("loaders give `:` and `$` in a path other meanings"));
        }
        remove_abandoned(&place);
        let folder = tempfile::Builder::new()
            .prefix(PREFIX)
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(place)?;
        let control_path = folder.path().join(CONTROL_FILE);
        fs::write(&control_path, [0; size_of::<Control>()])?;
        let lock = File::options().read(true).write(true).open(&control_path)?;
        // Where files cannot be locked, no one can take the folder for abandoned either.
        let _ = lock.lock();
        fs::write(folder.path().join(AGENT_FILE), agent)?;
        let witness = folder.path().join(WITNESS_FILE);
        File::options()
            .write(true)
            .create_new(true)
            .mode(0o700)
            .open(witness)?
            .write_all(WITNESS)?;

        let workspace = Self { control: MmapRaw::map_raw(&lock)?, _lock: lock, folder };
        let control = workspace.control();
        // The standard library seeds its hashers from the system's random numbers.
        let random = RandomState::new();
        control.socket_number.store(random.hash_one("socket"), Relaxed);
        control.password.store(random.hash_one("password"), Relaxed);
        let listener = Listener::bind(&workspace.folder.path().join(SOCKET_FILE), control)?;
        Ok((workspace, listener))
    }

    pub fn control(&self) -> &Control {
        // SAFETY: the page is aligned, is this long, and every process uses it only through atomics.
        unsafe { &*self.control.as_ptr().cast() }
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The path of the agent library.
    pub fn agent(&self) -> PathBuf {
        self.folder.path().join(AGENT_FILE)
    }

    pub fn witness(&self) -> PathBuf {
        self.folder.path().join(WITNESS_FILE)
    }

    /// Leaves the request where the agents look for it.
    pub fn request_counters(&self, request: &Request) -> Result<()> {
        if request.sets.is_empty() {
            return Ok(());
        }
        let path = self.folder.path().join(counters::FILE);
        fs::write(&path, request.print()).at(path.display())
    }

    pub fn switch(&self) -> Switch {
        Switch(self.control().switch.load(Relaxed))
    }

    pub fn set_switch(&self, switch: Switch) {
        // Every launch reads this cache line, so it is written only when it changes.
        if self.switch() != switch {
            self.control().switch.store(switch.0, SeqCst);
        }
    }

    /// Tells the agents that nothing more will be read.
    pub fn close(&self) {
        self.control().closed.store(1, SeqCst);
        self.set_switch(self.switch().next(true));
    }
}

/// The folder of a recording, if `path` is that of its control page.
pub(super) fn folder_of_control_page(path: &Path) -> Option<&Path> {
    let folder = path.parent()?;
    let is_ours = path.ends_with(CONTROL_FILE) && folder.file_name()?.to_str()?.starts_with(PREFIX);
    if is_ours { Some(folder) } else { None }
}

/// Removes this user's folders whose recorders were killed.
fn remove_abandoned(place: &Path) {
    let Ok(entries) = fs::read_dir(place) else { return };
    for entry in entries.flatten() {
        if entry.file_name().to_string_lossy().starts_with(PREFIX) && is_abandoned(&entry.path()) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

fn is_abandoned(folder: &Path) -> bool {
    let Ok(metadata) = fs::symlink_metadata(folder) else { return false };
    if !metadata.is_dir() || metadata.uid() != nix::unistd::geteuid().as_raw() {
        return false;
    }
    // The agent is written after the lock is taken, so a folder without it may still be filling.
    if !folder.join(AGENT_FILE).exists() {
        return false;
    }
    File::open(folder.join(CONTROL_FILE)).is_ok_and(|control| control.try_lock().is_ok())
}
