//! A profile that has been read once, so that its names and clocks are known.

use std::path::Path;

use super::{Catalog, LiveTimeline, TimedCommand, Timeline};
use crate::profile::{Chunk, Ending, Notice, Recording, SessionInfo};
use crate::store::ProfileFile;
use crate::{ProfileSink, Result};

/// A stored profile. Its events stay in the recording, and are streamed on each visit.
pub struct Profile {
    /// What was known when the session began.
    pub info: SessionInfo,
    /// Its definitions.
    pub catalog: Catalog,
    /// The mapping of each of its clocks.
    pub timeline: Timeline,
    /// What it lacks, and what else its readers must be told.
    pub notices: Vec<Notice>,
    recording: std::cell::RefCell<Box<dyn Recording>>,
}

impl Profile {
    /// Reads the `.gscope` file at `path`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(ProfileFile::open(path)?)
    }

    /// Reads any recording.
    pub fn read(mut recording: impl Recording + 'static) -> Result<Self> {
        let mut survey = Survey::default();
        recording.play(&mut survey)?;
        if let Some(timeline) = survey.timeline.with_measured_rates() {
            survey = Survey { timeline, ..Survey::default() };
            recording.play(&mut survey)?;
        }
        let Survey { info, timeline: mut live, mut notices, .. } = survey;
        let timeline = live.timeline_since(0);
        let (catalog, clock_notices) = live.into_parts();
        notices.extend(clock_notices);
        Notice::merge(&mut notices);
        Ok(Self {
            info,
            catalog,
            timeline,
            notices,
            recording: std::cell::RefCell::new(Box::new(recording)),
        })
    }

    /// Whether nothing that was asked for is missing.
    pub fn is_complete(&self) -> bool {
        !self.notices.iter().any(Notice::is_loss)
    }

    /// How many records are known to be lost.
    pub fn dropped(&self) -> u64 {
        let count =
            |notice: &Notice| if let Notice::Dropped { count, .. } = notice { *count } else { 0 };
        self.notices.iter().map(count).fold(0, u64::saturating_add)
    }

    /// Streams every chunk to `visit`.
    pub fn for_each_chunk(&self, visit: impl FnMut(Chunk<'_>) -> Result<()> + Send) -> Result<()> {
        let mut recording = self.recording.try_borrow_mut();
        let recording = recording
            .as_mut()
            .map_err(|_| crate::Error::failed_precondition("the profile is already being read"))?;
        recording.play(&mut Visitor(visit))
    }

    /// Streams every command to `visit`, with its times on the host clock.
    pub fn for_each_command(
        &self,
        mut visit: impl FnMut(TimedCommand<'_>) -> Result<()> + Send,
    ) -> Result<()> {
        let timeline = &self.timeline;
        self.for_each_chunk(|chunk| match chunk {
            Chunk::Commands(commands) => timeline.time(commands).try_for_each(&mut visit),
            _ => Ok(()),
        })
    }
}

/// The first pass over a recording.
#[derive(Default)]
struct Survey {
    info: SessionInfo,
    timeline: LiveTimeline,
    notices: Vec<Notice>,
    merged_notices: usize,
}

impl ProfileSink for Survey {
    fn begin(&mut self, info: &SessionInfo) -> Result<()> {
        self.info = info.clone();
        Ok(())
    }

    fn write(&mut self, chunk: Chunk<'_>) -> Result<()> {
        self.timeline.add(chunk);
        if let Chunk::Notices(notices) = chunk {
            self.notices.extend_from_slice(notices);
            if self.notices.len() > 2 * self.merged_notices + 1000 {
                Notice::merge(&mut self.notices);
                self.merged_notices = self.notices.len();
            }
        }
        Ok(())
    }

    fn end(&mut self, ending: &Ending) -> Result<()> {
        let cut_short = |error| Notice::Incomplete {
            cause: format!("the session ended with an error: {error}"),
        };
        self.notices.extend(ending.error.as_ref().map(cut_short));
        Ok(())
    }
}

struct Visitor<F>(F);

impl<F: FnMut(Chunk<'_>) -> Result<()> + Send> ProfileSink for Visitor<F> {
    fn begin(&mut self, _: &SessionInfo) -> Result<()> {
        Ok(())
    }

    fn write(&mut self, chunk: Chunk<'_>) -> Result<()> {
        (self.0)(chunk)
    }

    fn end(&mut self, _: &Ending) -> Result<()> {
        Ok(())
    }
}
