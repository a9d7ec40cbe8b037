//! The flight recorder: now and then it puts a folded copy in the place of the profile.
//!
//! The profile stays an ordinary file that is appended to, so it is whole at every moment, whatever
//! kills the recorder. A thread folds a checkpoint of it into a draft. The writer then adds what it
//! has written since, gives the draft the profile's name, and goes on there.

use std::fs::{self, File};
use std::io::{self, BufReader, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use foldhash::HashSet;

use super::checkpoint::{self, PendingCheckpoint};
use super::spool::{Job, Spool, Target};
use crate::analysis::Profile;
use crate::analysis::fold::{Folding, fold};
use crate::profile::{AnyId, Batch};
use crate::store::block::renumber;
use crate::store::draft::Draft;
use crate::store::live::is_same;
use crate::store::snapshot::read_exact_at;
use crate::store::{FileSink, ProfileFile};
use crate::{Error, Result, lock};

const SHORTEST_PERIOD: Duration = Duration::from_secs(1);

/// What a fold has to know beyond the file.
#[derive(Default)]
pub(super) struct Progress {
    pub in_flight: Batch,
    /// No new record uses these, unless it is in flight.
    pub retired: Vec<AnyId>,
    /// The file has all that was sent before this host time.
    pub caught_up_ns: u64,
}

pub(super) struct Flight {
    /// With its links followed.
    path: PathBuf,
    last: Duration,
    /// The file that is the profile at present.
    file: Arc<Mutex<File>>,
    began_at: Instant,
    folded_at: Instant,
    /// The retired ids whose definitions are still in the file.
    retired: Arc<Mutex<HashSet<AnyId>>>,
    folding: Option<JoinHandle<Result<()>>>,
}

impl Flight {
    /// An error if no file can be made beside the profile.
    pub fn new(path: &Path, file: File, last: Duration) -> io::Result<Self> {
        let path = fs::canonicalize(path)?;
        Draft::beside(&path)?;
        let file = Arc::new(Mutex::new(file));
        let now = Instant::now();
        let retired = Arc::default();
        Ok(Self { path, last, file, began_at: now, folded_at: now, retired, folding: None })
    }

    pub fn file(&self) -> io::Result<File> {
        lock(&self.file).try_clone()
    }

    pub fn has_older_work(&self) -> bool {
        self.began_at.elapsed() > self.last
    }

    pub fn is_due(&self) -> bool {
        self.has_older_work()
            && self.folded_at.elapsed() >= self.last.max(SHORTEST_PERIOD)
            && self.folding.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// Waits for the fold that is under way. After an error the file is as it was.
    pub fn wait(&mut self) -> Result<()> {
        let Some(folding) = self.folding.take() else { return Ok(()) };
        folding.join().unwrap_or_else(|_| Err(Error::internal("folding panicked")))
    }

    /// Starts a fold of what `sink` has taken. No other is under way.
    pub fn start(&mut self, sink: &mut FileSink<Spool>, progress: Progress) -> Result<()> {
        self.folded_at = Instant::now();
        lock(&self.retired).extend(progress.retired);
        let fold = Fold {
            path: self.path.clone(),
            last: self.last,
            now_ns: progress.caught_up_ns,
            file: self.file.clone(),
            retired: self.retired.clone(),
            jobs: sink.output().jobs().ok_or_else(checkpoint::not_written)?,
        };
        let pending = PendingCheckpoint::of(sink, &progress.in_flight)?;
        self.folding = Some(thread::Builder::new().spawn(move || fold.run(pending))?);
        Ok(())
    }
}

/// What the folding thread needs.
struct Fold {
    path: PathBuf,
    last: Duration,
    now_ns: u64,
    file: Arc<Mutex<File>>,
    retired: Arc<Mutex<HashSet<AnyId>>>,
    jobs: mpsc::Sender<Job>,
}

impl Fold {
    fn run(self, pending: PendingCheckpoint) -> Result<()> {
        const NAME: &str = "the profile";
        let checkpoint = pending.wait()?;
        let folded_bytes = checkpoint.snapshot.length;
        let profile = Profile::read(ProfileFile::new(NAME, BufReader::new(checkpoint.snapshot))?)?;
        // The program may have removed the folder. The profile then gets a name again at the end.
        let draft = Draft::beside(&self.path).or_else(|error| match error.kind() {
            io::ErrorKind::NotFound => Draft::beside(&std::env::temp_dir().join("draft")),
            _ => Err(error),
        })?;
        let mut sink = FileSink::new(NAME, draft.writer()?);
        let mut retired = lock(&self.retired);
        let folding = Folding { last: self.last, now_ns: self.now_ns, retired: &retired };
        let left_out = fold(&profile, &folding, &mut sink)?;
        let shift = sink.catch_up()?.wrapping_sub(checkpoint.next_block);
        // Or a crash of the machine could leave the profile's name to an empty file.
        sink.output().sync_data()?;

        let Self { path, file, .. } = self;
        let replace = move |target: &mut Target| {
            let mut newer =
                vec![0; target.file.stream_position()?.saturating_sub(folded_bytes) as usize];
            read_exact_at(&target.file, &mut newer, folded_bytes)?;
            renumber(&mut newer, shift);
            draft.writer()?.write_all(&newer)?;
            let folded = publish(draft, &path, &target.file)?;
            target.shift = target.shift.wrapping_add(shift);
            target.file = folded;
            *lock(&file) = target.file.try_clone()?;
            Ok(())
        };
        checkpoint::outcome_of(&checkpoint::run(&self.jobs, replace))?;
        retired.retain(|id| !left_out.contains(id));
        Ok(())
    }
}

/// Gives `draft` the name `path`, if that is still the name of `old`. Returns the file, locked, to
/// go on writing to.
fn publish(draft: Draft, path: &Path, old: &File) -> io::Result<File> {
    let mut file = draft.writer()?;
    // Some network file systems have no locks.
    let _ = file.try_lock();
    if !is_same(fs::metadata(path), old.metadata()) {
        return Ok(file);
    }
    draft.publish(path)?;
    // Where a draft cannot be linked, it is copied.
    if !is_same(fs::metadata(path), file.metadata()) {
        file = File::options().read(true).write(true).open(path)?;
        let _ = file.try_lock();
        file.seek(io::SeekFrom::End(0))?;
    }
    Ok(file)
}
