//! Opens profile files of any format.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashSet;

#[cfg(feature = "interchange")]
use crate::import::{
    IreeFile,
    content::Content,
    ireeprof,
    runs::{self, Run, TraceFile},
    spool::Spool,
};
use crate::profile::Recording;
use crate::store::live::may_be_replaced;
use crate::store::snapshot::Snapshot;
use crate::store::{self, ProfileFile};
use crate::{At, Error, ProfileSink, Result};

/// Is told how many bytes of its files a pass has read, and how many there are.
/// Each pass starts again from zero.
pub type Progress = Arc<dyn Fn(u64, u64) + Send + Sync>;

/// One recording: a file, or the CSV files of one run of rocprofv3. Files are open only while they
/// are read, so any number of them can be merged.
#[derive(Clone)]
pub(super) struct Input {
    file: InputFile,
    /// Clones share it, so its text is parsed once.
    #[cfg(feature = "interchange")]
    trace: Option<Arc<Run<InputFile>>>,
    /// What the first pass over an `.ireeprof` has found out for the later ones.
    #[cfg(feature = "interchange")]
    iree_plan: Option<Arc<ireeprof::Plan>>,
}

#[derive(Clone)]
struct InputFile {
    path: PathBuf,
    name: String,
    /// Fixed at the start, so that every pass over a growing file sees the same records.
    length: u64,
    /// A recorder's file stays open, since the next pass could find another under its name.
    live: Option<Arc<File>>,
    progress: Option<Arc<dyn Fn(u64) + Send + Sync>>,
}

impl Input {
    pub fn all(paths: &[impl AsRef<Path>], progress: Option<Progress>) -> Result<Vec<Self>> {
        refuse_repeats(paths)?;
        let files = paths.iter().map(|path| InputFile::new(path.as_ref()));
        let mut files = files.collect::<Result<Vec<_>>>()?;
        let (mut before, total) = (0, files.iter().map(|file| file.length).sum());
        for file in &mut files {
            if let Some(progress) = progress.clone() {
                file.progress = Some(Arc::new(move |position| progress(before + position, total)));
            }
            before += file.length;
        }
        Self::of_files(files)
    }

    #[cfg(not(feature = "interchange"))]
    fn of_files(files: Vec<InputFile>) -> Result<Vec<Self>> {
        Ok(files.into_iter().map(|file| Self { file }).collect())
    }

    #[cfg(feature = "interchange")]
    fn of_files(files: Vec<InputFile>) -> Result<Vec<Self>> {
        let mut contents = Vec::new();
        for file in &files {
            let start = BufReader::new(File::open(&file.path).at(&file.name)?);
            contents.push((file.path(), Content::of(start).at(&file.name)?));
        }
        let spool = Spool::default();
        let input = |members: Vec<usize>| {
            let trace_file = |&index: &usize| Some((files[index].clone(), contents[index].1?));
            let Some(trace_files) = members.iter().map(trace_file).collect() else {
                return Self { file: files[members[0]].clone(), trace: None, iree_plan: None };
            };
            let run = Run::new(trace_files, &spool);
            Self { file: run.main_file().clone(), trace: Some(Arc::new(run)), iree_plan: None }
        };
        Ok(runs::group(&contents).into_iter().map(input).collect())
    }

    pub fn reader(&self) -> Result<BufReader<Watched>> {
        self.file.reader()
    }
}

impl InputFile {
    fn new(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let metadata = fs::metadata(path).at(&name)?;
        if metadata.is_dir() {
            return Err(Error::invalid_argument("this is a folder, not a profile").at(name));
        }
        if !metadata.is_file() {
            let error = Error::invalid_argument(
                "a profile is read more than once, and this is not a regular file",
            );
            return Err(error.with_remedy("save it to a file first").at(name));
        }
        let file = File::open(path).at(&name)?;
        let length = file.metadata().at(&name)?.len();
        let live = may_be_replaced(path, &file).then(|| Arc::new(file));
        Ok(Self { path: path.into(), name, length, live, progress: None })
    }

    fn reader(&self) -> Result<BufReader<Watched>> {
        let file: Box<dyn Bytes> = match &self.live {
            Some(file) => {
                Box::new(Snapshot::new(file.try_clone().at(&self.name)?, self.length, Vec::new()))
            }
            None => Box::new(File::open(&self.path).at(&self.name)?.take(self.length)),
        };
        Ok(BufReader::new(Watched { file, progress: self.progress.clone(), position: 0 }))
    }
}

#[cfg(feature = "interchange")]
impl TraceFile for InputFile {
    fn path(&self) -> &Path {
        &self.path
    }

    fn open(&self) -> Result<impl BufRead> {
        self.reader()
    }
}

/// Whether `path` is a file that begins as a profile or a trace does. A pipe is not looked into,
/// since that would consume its start.
pub fn is_profile(path: &Path) -> bool {
    let Some(Ok(file)) = path.is_file().then(|| File::open(path)) else { return false };
    let mut file = BufReader::new(file);
    let Ok(start) = file.fill_buf() else { return false };
    if start.starts_with(&store::MAGIC) {
        return true;
    }
    #[cfg(feature = "interchange")]
    if start.starts_with(ireeprof::MAGIC)
        || matches!(Content::of(file), Ok(Some(content)) if content != Content::COUNTERS)
    {
        return true;
    }
    false
}

/// A file that is given twice would be counted twice.
fn refuse_repeats(paths: &[impl AsRef<Path>]) -> Result<()> {
    let mut seen = HashSet::default();
    for path in paths.iter().map(AsRef::as_ref) {
        if fs::canonicalize(path).is_ok_and(|path| !seen.insert(path)) {
            return Err(Error::invalid_argument("this file is given twice").at(path.display()));
        }
    }
    Ok(())
}

impl Recording for Input {
    fn name(&self) -> &str {
        &self.file.name
    }

    fn play(&mut self, sink: &mut dyn ProfileSink) -> Result<()> {
        #[cfg(feature = "interchange")]
        if let Some(trace) = &self.trace {
            return trace.records()?.play(sink);
        }
        let (name, mut reader) = (&self.file.name, self.reader()?);
        match reader.fill_buf().at(name)? {
            #[cfg(feature = "interchange")]
            start if start.starts_with(ireeprof::MAGIC) => {
                let mut file =
                    IreeFile::with_plan(name, reader.into_inner(), self.iree_plan.take())?;
                self.iree_plan = Some(file.plan.clone());
                file.play(sink)
            }
            _ => ProfileFile::new(name, reader)?.play(sink),
        }
    }

    fn play_spans(&mut self, sink: &mut dyn ProfileSink) -> Result<()> {
        self.play_part(sink, |file, sink| file.play_spans(sink))
    }

    fn play_without_spans(&mut self, sink: &mut dyn ProfileSink) -> Result<()> {
        self.play_part(sink, |file, sink| file.play_without_spans(sink))
    }
}

impl Input {
    /// Uses `play` on a format that can pass over blocks, and plays any other whole.
    fn play_part(
        &mut self,
        sink: &mut dyn ProfileSink,
        play: fn(&mut dyn Recording, &mut dyn ProfileSink) -> Result<()>,
    ) -> Result<()> {
        #[cfg(feature = "interchange")]
        if let Some(trace) = &self.trace {
            return play(&mut trace.records()?, sink);
        }
        let mut reader = self.reader()?;
        if reader.fill_buf().at(self.name())?.starts_with(&store::MAGIC) {
            return play(&mut ProfileFile::new(self.name(), reader)?, sink);
        }
        self.play(sink)
    }
}

trait Bytes: Read + Seek + Send {}

impl<T: Read + Seek + Send> Bytes for T {}

/// A file that tells how far it has been read.
pub(super) struct Watched {
    file: Box<dyn Bytes>,
    position: u64,
    progress: Option<Arc<dyn Fn(u64) + Send + Sync>>,
}

impl Read for Watched {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(bytes)?;
        self.position += count as u64;
        if let Some(progress) = &self.progress {
            progress(self.position);
        }
        Ok(count)
    }
}

impl Seek for Watched {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = self.file.seek(to)?;
        Ok(self.position)
    }
}
