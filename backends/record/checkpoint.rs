//! A moment in the writing of a profile, from which it can be read as if it had ended.

use std::io::Seek;
use std::sync::mpsc;

use super::spool::{Job, Spool, Target};
use crate::profile::Batch;
use crate::store::FileSink;
use crate::store::block::renumber;
use crate::store::snapshot::Snapshot;
use crate::{Error, Result};

pub(super) struct Checkpoint {
    pub snapshot: Snapshot,
    /// The number that the file's next block has.
    pub next_block: u32,
}

/// Gives its checkpoint once the disk has caught up.
pub(super) struct PendingCheckpoint(mpsc::Receiver<Result<Checkpoint>>);

impl PendingCheckpoint {
    /// The records that `sink` has taken, and then `in_flight`. It does not wait for the disk.
    pub fn of(sink: &mut FileSink<Spool>, in_flight: &Batch) -> Result<Self> {
        let next_block = sink.catch_up()?;
        let mut ending = sink.ending_after(in_flight)?;
        let take = move |target: &mut Target| {
            renumber(&mut ending, target.shift);
            let length = target.file.stream_position()?;
            let snapshot = Snapshot::new(target.file.try_clone()?, length, ending);
            Ok(Checkpoint { snapshot, next_block: next_block.wrapping_add(target.shift) })
        };
        let jobs = sink.output().jobs().ok_or_else(not_written)?;
        Ok(Self(run(&jobs, take)))
    }

    pub fn wait(self) -> Result<Checkpoint> {
        outcome_of(&self.0)
    }
}

/// Has the writer do `work` once it has written all that it has been given.
pub(super) fn run<T: Send + 'static>(
    jobs: &mpsc::Sender<Job>,
    work: impl FnOnce(&mut Target) -> Result<T> + Send + 'static,
) -> mpsc::Receiver<Result<T>> {
    let (sender, receiver) = mpsc::channel();
    // If the writer has failed the receiver says so. And no one may be waiting any more.
    let _ = jobs.send(Job::Run(Box::new(move |target| drop(sender.send(work(target))))));
    receiver
}

pub(super) fn outcome_of<T>(work: &mpsc::Receiver<Result<T>>) -> Result<T> {
    work.recv().map_err(|_| not_written())?
}

pub(super) fn not_written() -> Error {
    Error::unavailable("the profile can no longer be written")
}
