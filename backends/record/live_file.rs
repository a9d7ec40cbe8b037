//! The file of a recording, which can be read, and folded, while it grows.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::checkpoint::PendingCheckpoint;
use super::flight::{Flight, Progress};
use super::spool::Spool;
use crate::backends::host;
use crate::backends::privacy::Scrubber;
use crate::profile::{Batch, Chunk, Ending, Notice, SessionInfo};
use crate::store::FileSink;
use crate::{At, ProfileSink, Result, lock};

/// A sink that writes a plain file through a [`Spool`]. Clones share it: one is the recorder's sink,
/// and one goes into its options.
#[derive(Clone)]
pub struct LiveFile {
    path: PathBuf,
    state: Arc<Mutex<State>>,
}

struct State {
    sink: FileSink<Spool>,
    flight: Option<Flight>,
    /// How many commands the sink has taken.
    commands: u64,
    /// A fold has begun since the last provisional records, and its file will lack them.
    has_folded: bool,
}

impl LiveFile {
    /// Writes to `file`, which is at `path`. With `last` it is a flight recorder, which keeps that
    /// much in full. See also [`FileSink::writing_every`].
    pub fn new(
        path: &Path,
        file: File,
        flushes_per_write: u32,
        last: Option<Duration>,
    ) -> Result<Self> {
        let name = path.display().to_string();
        let mut flight = None;
        if let Some(last) = last {
            let made = Flight::new(path, file.try_clone().at(&name)?, last);
            flight = Some(made.at(format_args!("{name}: --last has to make files beside it"))?);
        }
        let sink = FileSink::new(&name, Spool::replacing(file)).writing_every(flushes_per_write);
        let state = State { sink, flight, commands: 0, has_folded: false };
        Ok(Self { path: path.into(), state: Arc::new(Mutex::new(state)) })
    }

    /// The file that a flight recorder has put in the place of the first. `None` for any other.
    pub fn replacement(&self) -> Result<Option<File>> {
        lock(&self.state).flight.as_ref().map(Flight::file).transpose().at(self.path.display())
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// The records so far, and then `in_flight`.
    pub(super) fn checkpoint(&self, in_flight: &Batch) -> Result<PendingCheckpoint> {
        PendingCheckpoint::of(&mut lock(&self.state).sink, in_flight)
    }

    /// Writes the records so far, and then `in_flight`, which counts only if no more follows.
    pub(super) fn write_provisional(&self, in_flight: &Batch) -> Result<()> {
        let mut state = lock(&self.state);
        state.has_folded = false;
        state.sink.write_provisional(in_flight)
    }

    /// Whether the file would have its last provisional records if the recorder died now.
    pub(super) fn has_provisional(&self) -> bool {
        let state = lock(&self.state);
        state.sink.has_provisional() && !state.has_folded
    }

    /// How many commands it has taken.
    pub(super) fn commands(&self) -> u64 {
        lock(&self.state).commands
    }

    pub(super) fn is_flight_recorder(&self) -> bool {
        lock(&self.state).flight.is_some()
    }

    pub(super) fn is_fold_due(&self) -> bool {
        lock(&self.state).flight.as_ref().is_some_and(Flight::is_due)
    }

    /// Starts a fold, on a thread of its own.
    pub(super) fn fold(&self, progress: Progress) {
        lock(&self.state).fold(progress);
    }
}

impl State {
    fn fold(&mut self, progress: Progress) {
        self.wait_for_fold();
        let Some(flight) = &mut self.flight else { return };
        self.has_folded = true;
        let started = flight.start(&mut self.sink, progress);
        self.note_failure(started);
    }

    fn wait_for_fold(&mut self) {
        let outcome = self.flight.as_mut().map_or(Ok(()), Flight::wait);
        self.note_failure(outcome);
    }

    /// Nothing is lost, and the next fold makes up for it.
    fn note_failure(&mut self, folded: Result<()>) {
        let Err(error) = folded else { return };
        let mut text =
            format!("for a time older work could not be folded, and the file grew: {error}");
        Scrubber::of_this_user().scrub_paths(&mut text);
        // A sink that fails tells so at the next flush.
        let _ = self.sink.write(Chunk::Notices(&[Notice::Note { text }]));
    }
}

impl ProfileSink for LiveFile {
    fn begin(&mut self, info: &SessionInfo) -> Result<()> {
        lock(&self.state).sink.begin(info)
    }

    fn write(&mut self, chunk: Chunk<'_>) -> Result<()> {
        let mut state = lock(&self.state);
        if let Chunk::Commands(commands) = chunk {
            state.commands += commands.len() as u64;
        }
        state.sink.write(chunk)
    }

    fn flush(&mut self) -> Result<()> {
        lock(&self.state).sink.flush()
    }

    fn end(&mut self, ending: &Ending) -> Result<()> {
        let mut state = lock(&self.state);
        // A fold waits for the disk, which must not wait for room any more.
        state.sink.output().stop_retrying();
        if state.flight.as_ref().is_some_and(Flight::has_older_work) {
            state.fold(Progress { caught_up_ns: host::now_ns(), ..Progress::default() });
            state.wait_for_fold();
        }
        state.sink.end(ending)
    }
}
