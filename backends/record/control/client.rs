//! The command's end of `gpuscope control`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::sys::socket::{MsgFlags, getsockopt, sockopt};
use nix::unistd::Pid;

use super::messages::{Answer, Request, SOCKET_FILE, State, abstract_address};
use crate::backends::record::listener::receive_with_file;
use crate::backends::record::procfs;
use crate::backends::record::workspace::folder_of_control_page;
use crate::store::snapshot::Snapshot;
use crate::{Error, Result};

/// Longer than the recorder waits for the program's processes, so that its own message comes first.
const PATIENCE: Duration = Duration::from_secs(15);
/// How long a process may take to become a recorder that listens.
const STARTING: Duration = Duration::from_secs(5);
const GIVE_RECORDERS_PID: &str = "give the process id of `gpuscope record`";

/// A recorder in another process. It takes one request.
pub struct RemoteRecorder {
    pid: Pid,
    connection: UnixStream,
}

impl RemoteRecorder {
    /// Connects to the recorder whose process id is `pid`. It waits for one that is starting.
    pub fn connect(pid: i32) -> Result<Self> {
        let pid = Pid::from_raw(pid);
        let began = Instant::now();
        loop {
            // Asked first, so that an `exec` between the two cannot end the wait.
            let is_worth_waiting = may_be_starting(pid) && began.elapsed() < STARTING;
            let connected = Self::connect_now(pid);
            if connected.is_ok() || !is_worth_waiting {
                return connected;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    fn connect_now(pid: Pid) -> Result<Self> {
        let folder = find_folder(pid)?;
        if procfs::is_stopped(pid) {
            return Err(Error::failed_precondition(format!("process {pid} is stopped"))
                .with_remedy("continue the job first, with fg, bg or SIGCONT"));
        }
        let connection = open(pid, &folder).map_err(|error| {
            Error::unavailable(format!(
                "process {pid} is not recording, or is out of reach: {error}"
            ))
        })?;
        let peer = getsockopt(&connection, sockopt::PeerCredentials).map_err(io::Error::from)?;
        if peer.pid() != pid.as_raw() {
            let recorder = peer.pid();
            return Err(Error::invalid_argument(format!("process {pid} is not a recorder"))
                .with_remedy(format!("it is being recorded by process {recorder}: give that")));
        }
        connection.set_read_timeout(Some(PATIENCE))?;
        Ok(Self { pid, connection })
    }

    /// Returns once no process records any more.
    pub fn pause(self) -> Result<()> {
        self.ask(Request::Pause).map(drop)
    }

    /// Returns once every process records.
    pub fn resume(self) -> Result<()> {
        self.ask(Request::Resume).map(drop)
    }

    /// What the recorder is doing, and its profile so far unless that goes to a stream.
    pub fn snapshot(self) -> Result<(State, Option<Snapshot>)> {
        self.ask(Request::Snapshot)
    }

    fn ask(mut self, request: Request) -> Result<(State, Option<Snapshot>)> {
        let place = format!("recorder {}", self.pid);
        // A recorder that refuses us may have closed its end already, and its answer says why.
        let _ = self.connection.write_all(&[request as u8]);
        let (answer, file, ending) = self.read_answer().map_err(|error| {
            let what = match error.kind() {
                ErrorKind::WouldBlock | ErrorKind::TimedOut => "did not answer within 15 s",
                _ => "ended its recording before it answered",
            };
            Error::unavailable(format!("{place} {what}"))
        })?;
        let answer = answer.map_err(|error| error.at(&place))?;
        Ok((answer.state, file.map(|file| Snapshot::new(file, answer.file_bytes, ending))))
    }

    fn read_answer(&self) -> io::Result<(Result<Answer>, Option<File>, Vec<u8>)> {
        let file = receive_with_file(&self.connection, &mut [0], MsgFlags::empty())?;
        let mut reader = BufReader::new(&self.connection);
        let mut line = String::new();
        reader.read_line(&mut line)?;
        let answer: Result<Answer> = serde_json::from_str(&line)?;
        let ending_bytes = answer.as_ref().map_or(0, |answer| answer.ending_bytes);
        let mut ending = Vec::new();
        if (reader.take(ending_bytes).read_to_end(&mut ending)? as u64) < ending_bytes {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        Ok((answer, file, ending))
    }
}

/// Whether it is a shell's new child, a wrapper such as `env` or `numactl`, or `record` itself.
fn may_be_starting(pid: Pid) -> bool {
    let Some(stat) = procfs::stat(pid) else { return false };
    if stat.is_zombie || stat.is_stopped || !is_own_users(pid) {
        return false;
    }
    // During an `exec` there are no arguments.
    let arguments = procfs::arguments(pid).unwrap_or_default();
    stat.is_only_forked || arguments.is_empty() || arguments.iter().any(|it| it == "record")
}

fn is_own_users(pid: Pid) -> bool {
    procfs::user(pid) == Some(nix::unistd::geteuid().as_raw())
}

fn find_folder(pid: Pid) -> Result<PathBuf> {
    if !procfs::is_ours() {
        return Err(Error::unavailable("/proc does not show this machine's processes"));
    }
    let Some(stat) = procfs::stat(pid).filter(|stat| !stat.is_zombie) else {
        return Err(Error::invalid_argument(format!("there is no process {pid}, or it has ended")));
    };
    if !is_own_users(pid) {
        return Err(Error::failed_precondition(format!("process {pid} is another user's"))
            .with_remedy("only a recorder's own user can control it"));
    }
    let paths = procfs::mapped_files(pid)
        .map_err(|error| Error::from(error).at(format_args!("process {pid}")))?;
    let folder = paths.iter().find_map(|path| folder_of_control_page(Path::new(path)));
    folder.map(Path::to_owned).ok_or_else(|| {
        Error::invalid_argument(format!("process {pid} ({}) is not a recorder", stat.name))
            .with_remedy(GIVE_RECORDERS_PID)
    })
}

/// A recorder in a container has its own network, and its folder lies under its own root.
fn open(pid: Pid, folder: &Path) -> io::Result<UnixStream> {
    let by_name = abstract_address(folder).and_then(|address| UnixStream::connect_addr(&address));
    let path = folder.join(SOCKET_FILE);
    by_name
        .or_else(|_| UnixStream::connect(&path))
        .or_else(|_| UnixStream::connect(format!("/proc/{pid}/root{}", path.display())))
}
