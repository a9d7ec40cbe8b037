//! Writes the profile from a thread of its own, so that a slow or briefly full disk never keeps
//! the recorder from its rings. What waits here is compressed, at about a twentieth of their size.

use std::fs::File;
use std::io::{self, Write};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

const MAX_BACKLOG_BYTES: usize = 1 << 30;

/// Its `flush` waits for everything, and is final.
pub(super) struct Spool {
    sender: Option<mpsc::Sender<Vec<u8>>>,
    writer: Option<JoinHandle<io::Result<()>>>,
    progress: Arc<Progress>,
}

#[derive(Default)]
struct Progress {
    backlog: AtomicUsize,
    is_closing: AtomicBool,
}

impl Spool {
    /// Every file gets the same bytes.
    pub fn new(mut files: Vec<File>) -> io::Result<Self> {
        let (sender, receiver) = mpsc::channel::<Vec<u8>>();
        let progress = Arc::new(Progress::default());
        let shared = progress.clone();
        let writer = thread::Builder::new().spawn(move || {
            receiver.into_iter().try_for_each(|bytes| {
                files.iter_mut().try_for_each(|file| write_patiently(file, &bytes, &shared))?;
                shared.backlog.fetch_sub(bytes.len(), Relaxed);
                Ok(())
            })
        })?;
        Ok(Self { sender: Some(sender), writer: Some(writer), progress })
    }
}

/// Waits for room on a full disk until the recording ends.
fn write_patiently(file: &mut File, mut bytes: &[u8], progress: &Progress) -> io::Result<()> {
    while !bytes.is_empty() {
        let is_last_try = progress.is_closing.load(Relaxed);
        match file.write(bytes) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(written) => bytes = &bytes[written..],
            Err(error) => match error.kind() {
                io::ErrorKind::Interrupted => {}
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded if !is_last_try => {
                    thread::sleep(Duration::from_millis(100))
                }
                _ => return Err(error),
            },
        }
    }
    Ok(())
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let has_room = self.progress.backlog.fetch_add(bytes.len(), Relaxed) < MAX_BACKLOG_BYTES;
        match has_room
            && self.sender.as_ref().is_some_and(|sender| sender.send(bytes.to_vec()).is_ok())
        {
            true => Ok(bytes.len()),
            false => self
                .flush()
                .and(Err(io::Error::other("the output fell 1 GiB behind, or has failed"))),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sender = None;
        self.progress.is_closing.store(true, Relaxed);
        self.writer.take().map_or(Ok(()), |writer| {
            writer.join().unwrap_or_else(|_| Err(io::Error::other("the writer failed")))
        })
    }
}
