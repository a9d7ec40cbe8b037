//! The file of a recording, which can be read while it grows.

use std::fs::File;
use std::io::Seek;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, mpsc};

use super::spool::{Job, Spool, Target};
use crate::profile::{Batch, Chunk, Ending, SessionInfo};
use crate::store::FileSink;
use crate::store::block::renumber;
use crate::store::snapshot::Snapshot;
use crate::{At, Error, ProfileSink, Result, lock};

/// A sink that writes a plain file through a [`Spool`]. Clones share it: one is the recorder's sink,
/// and one goes into its options.
#[derive(Clone)]
pub struct LiveFile {
    path: PathBuf,
    sink: Arc<Mutex<FileSink<Spool>>>,
}

/// The file at one moment.
pub(super) struct Checkpoint {
    pub snapshot: Snapshot,
}

/// Gives its checkpoint once the disk has caught up.
pub(super) struct PendingCheckpoint(mpsc::Receiver<Result<Checkpoint>>);

impl LiveFile {
    /// Writes to `file`, which is at `path`. See [`FileSink::writing_every`].
    pub fn new(path: &Path, file: File, flushes_per_write: u32) -> Self {
        let sink = FileSink::new(&path.display().to_string(), Spool::replacing(file));
        let sink = Arc::new(Mutex::new(sink.writing_every(flushes_per_write)));
        Self { path: path.into(), sink }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// The records so far, and then `in_flight`. It does not wait for the disk.
    pub(super) fn checkpoint(&self, in_flight: &Batch) -> Result<PendingCheckpoint> {
        let mut sink = lock(&self.sink);
        sink.catch_up()?;
        let mut ending = sink.ending_after(in_flight)?;
        let (sender, receiver) = mpsc::channel();
        let name = self.path.display().to_string();
        let take = move |target: &mut Target| {
            renumber(&mut ending, target.shift);
            let length = target.file.stream_position();
            let snapshot =
                length.and_then(|it| Ok(Snapshot::new(target.file.try_clone()?, it, ending)));
            // No one may be waiting any more.
            let _ = sender.send(snapshot.map(|snapshot| Checkpoint { snapshot }).at(name));
        };
        if let Some(jobs) = sink.output().jobs() {
            // A failure shows when the checkpoint is awaited.
            let _ = jobs.send(Job::Run(Box::new(take)));
        }
        Ok(PendingCheckpoint(receiver))
    }
}

impl PendingCheckpoint {
    pub fn wait(self) -> Result<Checkpoint> {
        self.0.recv().map_err(|_| Error::unavailable("the profile can no longer be written"))?
    }
}

impl ProfileSink for LiveFile {
    fn begin(&mut self, info: &SessionInfo) -> Result<()> {
        lock(&self.sink).begin(info)
    }

    fn write(&mut self, chunk: Chunk<'_>) -> Result<()> {
        lock(&self.sink).write(chunk)
    }

    fn flush(&mut self) -> Result<()> {
        lock(&self.sink).flush()
    }

    fn end(&mut self, ending: &Ending) -> Result<()> {
        lock(&self.sink).end(ending)
    }
}
