//! Finished profiles, which can be played into any sink.

use std::sync::{Arc, Mutex, MutexGuard};

use super::{Batch, Chunk, Ending, Notice, ProfileSink, SessionInfo};
use crate::Result;

/// A stored profile, in any format.
pub trait Recording {
    /// What errors and reports call it.
    fn name(&self) -> &str;

    /// Gives `sink` the calls that the session made. Every pass gives the same.
    ///
    /// Damage and truncation are [`Notice`]s, not errors.
    fn play(&mut self, sink: &mut dyn ProfileSink) -> Result<()>;

    /// Like [`play`](Self::play), for a sink that wants only spans. Other records may be left out.
    fn play_spans(&mut self, sink: &mut dyn ProfileSink) -> Result<()> {
        self.play(sink)
    }

    /// Like [`play`](Self::play), for a sink that wants no spans. They may be left out.
    fn play_without_spans(&mut self, sink: &mut dyn ProfileSink) -> Result<()> {
        self.play(sink)
    }
}

/// A sink that keeps a profile in memory. Clones share it, so keep one and give the session another.
#[derive(Clone, Debug, Default)]
pub struct MemorySink(Arc<Mutex<Kept>>);

#[derive(Debug, Default)]
struct Kept {
    info: SessionInfo,
    records: Batch,
    ending: Option<Ending>,
}

impl MemorySink {
    /// An empty sink.
    pub fn new() -> Self {
        Self::default()
    }

    /// A copy of the records so far.
    pub fn records(&self) -> Batch {
        self.kept().records.clone()
    }

    /// How the session ended, once it has.
    pub fn ending(&self) -> Option<Ending> {
        self.kept().ending.clone()
    }

    fn kept(&self) -> MutexGuard<'_, Kept> {
        crate::lock(&self.0)
    }
}

impl ProfileSink for MemorySink {
    fn begin(&mut self, info: &SessionInfo) -> Result<()> {
        *self.kept() = Kept { info: info.clone(), ..Kept::default() };
        Ok(())
    }

    fn write(&mut self, chunk: Chunk<'_>) -> Result<()> {
        self.kept().records.push(chunk);
        Ok(())
    }

    fn end(&mut self, ending: &Ending) -> Result<()> {
        self.kept().ending = Some(ending.clone());
        Ok(())
    }
}

impl Recording for MemorySink {
    fn name(&self) -> &str {
        "memory"
    }

    fn play(&mut self, sink: &mut dyn ProfileSink) -> Result<()> {
        let kept = self.kept();
        sink.begin(&kept.info)?;
        kept.records.chunks().try_for_each(|chunk| sink.write(chunk))?;
        if kept.ending.is_none() {
            sink.write(Chunk::Notices(&[Notice::Incomplete {
                cause: "the session has not ended".into(),
            }]))?;
        }
        sink.end(&kept.ending.clone().unwrap_or_default())
    }
}
