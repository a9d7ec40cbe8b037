//! A profile that has been read once, so that its names and clocks are known.

use std::cell::{RefCell, RefMut};
use std::path::Path;

use super::caveats::Shortfalls;
use super::input::Input;
use super::step_finder::StepMarker;
use super::survey::Survey;
use super::{Caveats, Merged, ProfileCatalog, Progress, SessionOrigin, TimedCommand, Timeline};
use crate::profile::{Chunk, Ending, Exit, Notice, Recording, SessionInfo, Span};
use crate::{ProfileSink, Result};

/// A stored profile. Its events stay in the recording, and are streamed on each visit.
pub struct Profile {
    /// What was known when the session began.
    pub info: SessionInfo,
    /// Its definitions.
    pub catalog: ProfileCatalog,
    /// The mapping of each of its clocks.
    pub timeline: Timeline,
    /// What it lacks, and what else its readers must be told.
    pub notices: Vec<Notice>,
    /// The sessions that it holds: one, unless it was merged.
    pub origins: Vec<SessionOrigin>,
    /// The host time of its first command, from which outputs count time.
    pub start_ns: u64,
    /// How its program ended, if that is known. Of several, an abnormal end is the one given.
    pub exit: Option<Exit>,
    /// The notices about missing and foreign ranks. They take nothing from the ranks that are here.
    pub(crate) rank_faults: Vec<Notice>,
    pub(super) has_spans: bool,
    pub(super) step_markers: Vec<StepMarker>,
    recording: RefCell<Box<dyn Recording>>,
}

impl Profile {
    /// Reads the file at `path`: a `.gscope`, or with the `interchange` feature an `.ireeprof` or
    /// a trace of torch.profiler or rocprofv3.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_all(&[path], None)
    }

    /// Reads files of any format as one profile. See [`Merged`].
    pub fn open_all(paths: &[impl AsRef<Path>], progress: Option<Progress>) -> Result<Self> {
        Self::of_inputs(Input::all(paths, progress)?)
    }

    pub(super) fn of_inputs(inputs: Vec<Input>) -> Result<Self> {
        match <[Input; 1]>::try_from(inputs) {
            Ok([input]) => match super::summary::stored_survey(&input) {
                Some(survey) => Ok(Self::surveyed(survey, input)),
                None => Self::read(input),
            },
            Err(inputs) => {
                Self::read(Merged::new(inputs.into_iter().map(|it| Box::new(it) as _).collect())?)
            }
        }
    }

    /// Reads any recording.
    pub fn read(mut recording: impl Recording + 'static) -> Result<Self> {
        Ok(Self::surveyed(Survey::of(&mut recording)?, recording))
    }

    pub(super) fn surveyed(survey: Survey, recording: impl Recording + 'static) -> Self {
        let Survey {
            info,
            catalog,
            timeline,
            mut notices,
            start_ns,
            exit,
            has_spans,
            step_markers,
        } = survey;
        let origins = SessionOrigin::all(&info, &catalog, exit);
        let rank_faults = super::ranks::faults(&origins, &catalog);
        notices.extend_from_slice(&rank_faults);
        let recording = RefCell::new(Box::new(recording) as _);
        Self {
            info,
            catalog,
            timeline,
            notices,
            origins,
            start_ns,
            exit,
            has_spans,
            step_markers,
            rank_faults,
            recording,
        }
    }

    /// One line for each program that was killed or exited with a code other than zero.
    pub fn abnormal_ends(&self) -> Vec<String> {
        self.origins.iter().filter_map(SessionOrigin::abnormal_end).collect()
    }

    /// How far a host time may lie from the profile's one clock. `None` if a session is unaligned.
    pub fn alignment_error_ns(&self) -> Option<u64> {
        self.origins
            .iter()
            .try_fold(0, |widest, origin| Some(origin.alignment_error_ns?.max(widest)))
    }

    /// Whether nothing that was asked for is missing.
    pub fn is_complete(&self) -> bool {
        !self.notices.iter().any(Notice::is_loss)
    }

    /// How many records are known to be lost.
    pub fn dropped(&self) -> u64 {
        super::caveats::dropped(&self.notices)
    }

    /// What the readers of an output must be told, once its commands have been counted.
    pub(super) fn caveats(&self, shortfalls: &Shortfalls) -> Caveats {
        let mut notices = [self.notices.clone(), super::caveats::clock_notices(self)].concat();
        notices.extend(super::caveats::depth_notice(self));
        Caveats {
            exit: self.exit,
            abnormal_ends: self.abnormal_ends(),
            ..shortfalls.caveats(notices)
        }
    }

    /// Streams every chunk to `visit`.
    pub fn for_each_chunk(&self, visit: impl FnMut(Chunk<'_>) -> Result<()> + Send) -> Result<()> {
        self.recording()?.play(&mut Visitor(visit))
    }

    /// The same, for a `visit` that needs no spans. Operators can make those most of a profile.
    pub(super) fn for_each_chunk_but_spans(
        &self,
        visit: impl FnMut(Chunk<'_>) -> Result<()> + Send,
    ) -> Result<()> {
        self.recording()?.play_without_spans(&mut Visitor(visit))
    }

    /// Streams every span to `visit`.
    pub fn for_each_span(&self, mut visit: impl FnMut(&Span) -> Result<()> + Send) -> Result<()> {
        self.recording()?.play_spans(&mut Visitor(|chunk: Chunk<'_>| match chunk {
            Chunk::Spans(spans) => spans.iter().try_for_each(&mut visit),
            _ => Ok(()),
        }))
    }

    fn recording(&self) -> Result<RefMut<'_, Box<dyn Recording>>> {
        let recording = self.recording.try_borrow_mut();
        recording
            .map_err(|_| crate::Error::failed_precondition("the profile is already being read"))
    }

    /// Streams every command to `visit`, with its times on the host clock.
    pub fn for_each_command(
        &self,
        mut visit: impl FnMut(TimedCommand<'_>) -> Result<()> + Send,
    ) -> Result<()> {
        let timeline = &self.timeline;
        self.for_each_chunk_but_spans(|chunk| match chunk {
            Chunk::Commands(commands) => timeline.time(commands).try_for_each(&mut visit),
            _ => Ok(()),
        })
    }
}

/// A sink that gives each chunk to a function.
pub(super) struct Visitor<F>(pub F);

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
