//! The few facts that the recorder reads from `/proc`.
//!
//! They are read for every process of a job, many times a second, so only what is used is parsed.
//! Any process can end between two reads.

use std::fs;
use std::io;
use std::sync::LazyLock;

use nix::errno::Errno;
use nix::unistd::Pid;

/// `PF_FORKNOEXEC` in the kernel's flags of a task.
const FORKED_WITHOUT_EXEC: u64 = 0x40;

/// From `/proc/PID/stat`.
pub(super) struct Stat {
    pub name: String,
    pub parent: Pid,
    pub group: Pid,
    pub is_stopped: bool,
    /// It has ended, and waits to be reaped.
    pub is_zombie: bool,
    /// It still runs its parent's executable, and has its parent's libraries.
    pub is_only_forked: bool,
    /// The size of its address space, which a new library changes.
    pub virtual_bytes: u64,
}

fn read(pid: Pid, file: &str) -> io::Result<String> {
    if !is_ours() {
        return Err(io::ErrorKind::NotFound.into());
    }
    Ok(String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}"))?).into_owned())
}

pub(super) fn stat(pid: Pid) -> Option<Stat> {
    let text = read(pid, "stat").ok()?;
    // The name can hold spaces and brackets.
    let (start, rest) = text.rsplit_once(") ")?;
    let fields: Vec<&str> = rest.split(' ').take(21).collect();
    // proc_pid_stat(5) numbers the fields from 1, and the state is the third.
    let number = |field: usize| fields.get(field - 3)?.parse::<u64>().ok();
    Some(Stat {
        name: start.split_once('(')?.1.into(),
        parent: Pid::from_raw(number(4)? as i32),
        group: Pid::from_raw(number(5)? as i32),
        is_stopped: fields[0] == "T",
        // A leader that has left its other threads running looks like a zombie too.
        is_zombie: fields[0] == "Z" && number(20)? <= 1,
        is_only_forked: number(9)? & FORKED_WITHOUT_EXEC != 0,
        virtual_bytes: number(23)?,
    })
}

pub(super) fn is_stopped(pid: Pid) -> bool {
    stat(pid).is_some_and(|stat| stat.is_stopped)
}

pub(super) fn has_exited(pid: Pid) -> bool {
    // A process that cannot be seen from here has a pid of zero, and is taken to be alive.
    if pid.as_raw() <= 0 {
        return false;
    }
    nix::sys::signal::kill(pid, None) == Err(Errno::ESRCH)
        || stat(pid).is_some_and(|stat| stat.is_zombie)
}

/// The status that the parent of a zombie will get.
pub(super) fn status_of_zombie(pid: Pid) -> Option<i32> {
    const EXIT_CODE: usize = 52;
    let text = read(pid, "stat").ok()?;
    let rest = text.rsplit_once(") ")?.1;
    if !rest.starts_with('Z') {
        return None;
    }
    rest.split_whitespace().nth(EXIT_CODE - 3)?.parse().ok()
}

fn numbered_entries(folder: &str) -> Vec<i32> {
    let Ok(entries) = fs::read_dir(folder) else { return Vec::new() };
    entries.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub(super) fn pids() -> Vec<Pid> {
    numbered_entries("/proc").into_iter().map(Pid::from_raw).collect()
}

pub(super) fn own_descriptors() -> Vec<i32> {
    numbered_entries("/proc/self/fd")
}

/// Whether `/proc` is mounted, and numbers processes as this one does.
pub(super) fn is_ours() -> bool {
    static IS_OURS: LazyLock<bool> = LazyLock::new(|| {
        fs::read_link("/proc/self").is_ok_and(|own| own.as_os_str() == &*Pid::this().to_string())
    });
    *IS_OURS
}

/// The pid that was last given out. Some sandboxes do not say.
pub(super) fn last_pid() -> Option<u64> {
    let text = fs::read_to_string("/proc/loadavg").ok()?;
    text.split_whitespace().nth(4)?.parse().ok().filter(|&pid| pid > 0)
}

/// The kilobytes of code that the process has from libraries.
pub(super) fn library_kilobytes(pid: Pid) -> Option<u64> {
    let status = read(pid, "status").ok()?;
    status.split_once("\nVmLib:")?.1.split_whitespace().next()?.parse().ok()
}

/// The user whose rights the process has.
pub(super) fn user(pid: Pid) -> Option<u32> {
    let status = read(pid, "status").ok()?;
    status.split_once("\nUid:")?.1.split_whitespace().nth(1)?.parse().ok()
}

/// The paths of the files that the process has mapped.
pub(super) fn mapped_files(pid: Pid) -> io::Result<Vec<String>> {
    let maps = read(pid, "maps")?;
    let mut paths: Vec<&str> =
        maps.lines().filter_map(|line| Some(&line[line.find('/')?..])).collect();
    paths.dedup();
    Ok(paths.into_iter().map(|path| path.trim_end_matches(" (deleted)").into()).collect())
}

/// The variables that the process was started with, each as `NAME=VALUE`.
pub(super) fn environment(pid: Pid) -> io::Result<Vec<String>> {
    Ok(read(pid, "environ")?.split('\0').map(String::from).collect())
}

/// The process's command line.
pub(super) fn arguments(pid: Pid) -> io::Result<Vec<String>> {
    Ok(read(pid, "cmdline")?.split_terminator('\0').map(String::from).collect())
}
