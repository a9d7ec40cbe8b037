//! The private folder of one recording: the agent, its control page and its socket. It holds no
//! recorded data, which lives in memory that has no name.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::{env, io};

use memmap2::MmapRaw;
use nix::sys::statvfs::{FsFlags, statvfs};
use tempfile::TempDir;

use super::shared::control::{CONTROL_FILE, Control, SOCKET_FILE};
use crate::profile::Notice;
use crate::{At, Error, Result};

const AGENT: &[u8] = include_bytes!(env!("GPUSCOPE_AGENT"));
const AGENT_FILE: &str = "libgpuscope_agent.so";
const SINGLE_TOOL_VARIABLES: [&str; 2] = ["CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH"];
const PREFIX: &str = "gpuscope-agent-";

pub(super) struct Workspace {
    folder: TempDir,
    control: MmapRaw,
    /// Locked for as long as the recorder lives, which tells this folder from an abandoned one.
    _lock: File,
    pub listener: UnixListener,
}

impl Workspace {
    /// Tries the usual places in turn, since any of them can be full or forbid execution.
    pub fn create() -> Result<Self> {
        let from_variables =
            ["XDG_RUNTIME_DIR", "HOME"].map(|name| env::var_os(name).map(PathBuf::from));
        let places = [env::temp_dir(), "/tmp".into(), "/dev/shm".into()]
            .into_iter()
            .chain(from_variables.into_iter().flatten());
        let mut refusals = String::new();
        for place in places {
            match Self::create_in(&place).at(place.display()) {
                Ok(workspace) => return Ok(workspace),
                Err(error) => refusals += &format!("\n  {error}"),
            }
        }
        Err(Error::unavailable(format!("no folder can hold the agent library{refusals}"))
            .with_remedy("set TMPDIR to a short path that is writable and not mounted noexec"))
    }

    fn create_in(place: &Path) -> io::Result<Self> {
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
        fs::write(folder.path().join(AGENT_FILE), AGENT)?;
        let listener = UnixListener::bind(folder.path().join(SOCKET_FILE))?;
        listener.set_nonblocking(true)?;
        Ok(Self { control: MmapRaw::map_raw(&lock)?, _lock: lock, listener, folder })
    }

    pub fn control(&self) -> &Control {
        // SAFETY: the page is aligned, is this long, and every process uses it only through atomics.
        unsafe { &*self.control.as_ptr().cast() }
    }

    /// The variables that make GPU runtimes load the agent. The user's own entries are kept.
    pub fn environment(&self) -> Vec<(&'static str, OsString)> {
        let agent = self.folder.path().join(AGENT_FILE);
        let listed_at = |name: &'static str, place: usize| {
            let mut entries: Vec<_> = users_own(name).iter().flat_map(env::split_paths).collect();
            entries.insert(place.min(entries.len()), agent.clone());
            Some((name, env::join_paths(entries).ok()?))
        };
        // The first layer is the one nearest the driver, so the user's see what the program sees.
        // Among drivers the agent is second, for a reason that its `listed_drivers` gives.
        let lists = [listed_at("OPENCL_LAYERS", 0), listed_at("OCL_ICD_FILENAMES", 1)];
        let single = SINGLE_TOOL_VARIABLES.into_iter().filter(|name| users_own(name).is_none());
        lists.into_iter().flatten().chain(single.map(|name| (name, agent.clone().into()))).collect()
    }
}

fn users_own(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

/// What goes untraced because another tool has taken a variable that holds only one.
pub(super) fn conflicts() -> impl Iterator<Item = Notice> {
    let taken = SINGLE_TOOL_VARIABLES.into_iter().filter(|name| users_own(name).is_some());
    taken.map(|name| Notice::Note {
        text: format!("{name} already names another tool, so {} is not traced", &name[..4]),
    })
}

/// Removes this user's folders whose recorders were killed.
fn remove_abandoned(place: &Path) {
    for entry in fs::read_dir(place).into_iter().flatten().flatten() {
        let is_ours = entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.metadata().is_ok_and(|folder| {
                folder.is_dir() && folder.uid() == nix::unistd::geteuid().as_raw()
            });
        // The agent is written after the lock is taken, so a folder without it may still be filling.
        if is_ours
            && entry.path().join(AGENT_FILE).exists()
            && File::open(entry.path().join(CONTROL_FILE))
                .is_ok_and(|control| control.try_lock().is_ok())
        {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
