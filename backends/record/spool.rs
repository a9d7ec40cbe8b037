//! Writes the profile from a thread of its own, so that a slow or briefly full disk never keeps
//! the recorder from its rings. What waits here is compressed, at about a twentieth of their size.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::store::block::renumber;

const MAX_BACKLOG_BYTES: usize = 1 << 30;
const RETRY_FULL_DISK_EVERY: Duration = Duration::from_millis(100);

/// A writer that never blocks. Its `flush` waits for everything, and is final.
pub struct Spool {
    state: State,
    progress: Arc<Progress>,
}

enum State {
    /// Until the first write the file keeps what it holds. There is no thread either, since one
    /// that began before the recorder blocked its signals would take them.
    Unused {
        file: File,
        replaces: bool,
    },
    Writing {
        sender: mpsc::Sender<Job>,
        writer: JoinHandle<io::Result<()>>,
    },
    Closed,
}

pub(super) enum Job {
    Write(Vec<u8>),
    /// It runs once all that came before it is in the file.
    Run(Box<dyn FnOnce(&mut Target) + Send>),
}

/// The file that is being written, which a [`Job`] may replace.
pub(super) struct Target {
    pub file: File,
    /// What to add to the numbers of blocks, so that they follow those of a file that was replaced.
    pub shift: u32,
}

#[derive(Default)]
struct Progress {
    backlog: AtomicUsize,
    is_closing: AtomicBool,
}

impl Spool {
    /// It empties the file at the first write.
    pub fn replacing(file: File) -> Self {
        Self { state: State::Unused { file, replaces: true }, progress: Arc::default() }
    }

    /// It writes on from the file's position.
    pub fn appending(file: File) -> Self {
        Self { state: State::Unused { file, replaces: false }, progress: Arc::default() }
    }

    /// The way to the writer, once it has started. It ends only when every such way is dropped.
    pub(super) fn jobs(&self) -> Option<mpsc::Sender<Job>> {
        let State::Writing { sender, .. } = &self.state else { return None };
        Some(sender.clone())
    }

    /// From now on a full disk is an error.
    pub(super) fn stop_retrying(&self) {
        self.progress.is_closing.store(true, Relaxed);
    }

    fn start(&self, file: File, replaces: bool) -> io::Result<State> {
        if replaces {
            file.set_len(0)?;
        }
        let (sender, receiver) = mpsc::channel();
        let progress = self.progress.clone();
        let writer = thread::Builder::new().spawn(move || write_all(file, receiver, &progress))?;
        Ok(State::Writing { sender, writer })
    }
}

fn write_all(file: File, jobs: mpsc::Receiver<Job>, progress: &Progress) -> io::Result<()> {
    let mut target = Target { file, shift: 0 };
    for job in jobs {
        match job {
            Job::Write(mut bytes) => {
                if target.shift != 0 {
                    renumber(&mut bytes, target.shift);
                }
                write_patiently(&mut target.file, &bytes, progress)?;
                progress.backlog.fetch_sub(bytes.len(), Relaxed);
            }
            Job::Run(run) => run(&mut target),
        }
    }
    // A network file system tells of a full disk or quota only now.
    #[cfg(target_os = "linux")]
    nix::unistd::close(target.file)?;
    Ok(())
}

/// Waits for room on a full disk until the recording ends.
fn write_patiently(file: &mut File, mut bytes: &[u8], progress: &Progress) -> io::Result<()> {
    while !bytes.is_empty() {
        let is_last_try = progress.is_closing.load(Relaxed);
        match file.write(bytes) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(written) => bytes = &bytes[written..],
            Err(error) => match error.kind() {
                ErrorKind::Interrupted => {}
                // Someone who shares the pipe has made it non-blocking.
                ErrorKind::WouldBlock => thread::sleep(Duration::from_millis(1)),
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded if !is_last_try => {
                    thread::sleep(RETRY_FULL_DISK_EVERY);
                }
                _ => return Err(error),
            },
        }
    }
    Ok(())
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.state = match std::mem::replace(&mut self.state, State::Closed) {
            State::Unused { file, replaces } => self.start(file, replaces)?,
            state => state,
        };
        let backlog = self.progress.backlog.fetch_add(bytes.len(), Relaxed);
        if let State::Writing { sender, .. } = &self.state
            && backlog < MAX_BACKLOG_BYTES
            && sender.send(Job::Write(bytes.to_vec())).is_ok()
        {
            return Ok(bytes.len());
        }
        // The writer's own error, if it has one, says more.
        self.flush()?;
        Err(io::Error::other("the output fell 1 GiB behind, or has failed"))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stop_retrying();
        let State::Writing { sender, writer } = std::mem::replace(&mut self.state, State::Closed)
        else {
            return Ok(());
        };
        drop(sender);
        writer.join().unwrap_or_else(|_| Err(io::Error::other("the writer failed")))
    }
}
