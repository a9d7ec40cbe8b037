//! Opens profile files of any format.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Take};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashSet;

use crate::profile::Recording;
use crate::store::{self, ProfileFile};
use crate::{At, Error, ProfileSink, Result};

/// Is told how many bytes of its files a pass has read, and how many there are.
/// Each pass starts again from zero.
pub type Progress = Arc<dyn Fn(u64, u64) + Send + Sync>;

/// A profile file. It is open only while it plays, so any number of them can be merged.
pub(super) struct Input {
    path: PathBuf,
    name: String,
    /// Fixed at the start, so that every pass over a growing file sees the same records.
    length: u64,
    progress: Option<Arc<dyn Fn(u64) + Send + Sync>>,
    #[cfg(feature = "interchange")]
    spool: crate::import::spool::Spool,
    #[cfg(feature = "interchange")]
    spooled: Option<crate::import::spool::Spooled>,
}

impl Input {
    pub fn all(paths: &[impl AsRef<Path>], progress: Option<Progress>) -> Result<Vec<Self>> {
        refuse_repeats(paths)?;
        let inputs = paths.iter().map(|path| Self::new(path.as_ref()));
        let mut inputs = inputs.collect::<Result<Vec<_>>>()?;
        let (mut before, total) = (0, inputs.iter().map(|input| input.length).sum());
        #[cfg(feature = "interchange")]
        let spool = crate::import::spool::Spool::default();
        for input in &mut inputs {
            #[cfg(feature = "interchange")]
            input.spool.clone_from(&spool);
            if let Some(progress) = progress.clone() {
                input.progress = Some(Arc::new(move |position| progress(before + position, total)));
            }
            before += input.length;
        }
        Ok(inputs)
    }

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
        Ok(Self {
            path: path.into(),
            name,
            length: metadata.len(),
            progress: None,
            #[cfg(feature = "interchange")]
            spool: Default::default(),
            #[cfg(feature = "interchange")]
            spooled: None,
        })
    }

    pub fn reader(&self) -> Result<BufReader<Watched>> {
        let file = File::open(&self.path).at(&self.name)?.take(self.length);
        Ok(BufReader::new(Watched { file, progress: self.progress.clone(), position: 0 }))
    }
}

/// Whether `path` is a file that begins as a profile does. A pipe is not looked into, since that
/// would consume its start.
pub fn is_profile(path: &Path) -> bool {
    let mut start = store::MAGIC;
    let is_read =
        path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok();
    #[cfg(feature = "interchange")]
    if is_read && start.starts_with(crate::import::ireeprof::MAGIC) {
        return true;
    }
    is_read && start == store::MAGIC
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
        &self.name
    }

    fn play(&mut self, sink: &mut dyn ProfileSink) -> Result<()> {
        #[cfg(feature = "interchange")]
        {
            use crate::import::files;
            if self.spooled.is_none() && files::recognise(self.reader()?)?.is_some() {
                self.spooled = Some(files::read_json(self.reader()?, &self.spool).at(&self.name)?);
            }
            if let Some(spooled) = &self.spooled {
                return spooled.play(sink);
            }
        }
        let mut reader = self.reader()?;
        match reader.fill_buf().at(&self.name)? {
            #[cfg(feature = "interchange")]
            start if start.starts_with(crate::import::ireeprof::MAGIC) => {
                crate::import::IreeFile::new(&self.name, reader)?.play(sink)
            }
            _ => ProfileFile::new(&self.name, reader)?.play(sink),
        }
    }
}

/// A file that tells how far it has been read.
pub(super) struct Watched {
    file: Take<File>,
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
