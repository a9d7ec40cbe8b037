//! The first pass over a recording, which learns its names, its clocks, its start and its steps.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::period::Periods;
use super::step_finder::StepMarker;
use super::{LiveTimeline, ProfileCatalog, Timeline};
use crate::profile::{Chunk, Command, Ending, Exit, Notice, QueueId, Recording, SessionInfo};
use crate::{ProfileSink, Result};

/// What a first pass learns.
#[derive(Serialize, Deserialize)]
pub(super) struct Survey {
    pub info: SessionInfo,
    pub catalog: ProfileCatalog,
    pub timeline: Timeline,
    pub notices: Vec<Notice>,
    pub start_ns: u64,
    pub exit: Option<Exit>,
    pub has_spans: bool,
    pub step_markers: Vec<StepMarker>,
}

impl Survey {
    pub fn of(recording: &mut dyn Recording) -> Result<Self> {
        let mut pass = Pass::default();
        recording.play(&mut pass)?;
        if let Some(timeline) = pass.timeline.with_measured_rates() {
            pass = Pass { timeline, ..Pass::default() };
            recording.play(&mut pass)?;
        }
        pass.timeline.settle_wraps(recording)?;
        let timeline = pass.timeline.timeline_since(0);
        let (mut catalog, clock_notices) = pass.timeline.into_parts();
        catalog.join_apis();
        pass.notices.extend(clock_notices);
        pass.notices.extend(super::folded::drop_unsound(&mut catalog));
        Notice::merge(&mut pass.notices);
        let firsts: Vec<_> = pass.firsts.into_values().flatten().collect();
        let starts = timeline.time(&firsts).filter_map(|timed| Some(timed.ran()?.0));
        let start_ns =
            starts.chain(pass.first_enqueue_ns).min().or(pass.first_other_ns).unwrap_or(0);
        Ok(Self {
            step_markers: pass.periods.markers(&catalog),
            has_spans: pass.has_spans,
            info: pass.info,
            catalog,
            timeline,
            notices: pass.notices,
            start_ns,
            exit: pass.exit,
        })
    }
}

#[derive(Default)]
struct Pass {
    info: SessionInfo,
    timeline: LiveTimeline,
    notices: Vec<Notice>,
    merged_notices: usize,
    exit: Option<Exit>,
    periods: Periods,
    has_spans: bool,
    first_enqueue_ns: Option<u64>,
    first_other_ns: Option<u64>,
    /// For commands with no enqueue time: each queue's first, and the one with its lowest tick.
    firsts: HashMap<QueueId, [Command; 2]>,
}

impl Pass {
    fn find_first(&mut self, commands: &[Command]) {
        let mut first_ns = u64::MAX;
        for command in commands {
            let ticks = command.ticks;
            if command.host.enqueue_begin_ns != 0 {
                first_ns = first_ns.min(command.host.enqueue_begin_ns);
            } else if ticks.started != 0 && ticks.ended >= ticks.started {
                let [_, lowest] = self.firsts.entry(command.queue).or_insert([*command; 2]);
                if ticks.started < lowest.ticks.started {
                    *lowest = *command;
                }
            }
        }
        lower(&mut self.first_enqueue_ns, (first_ns != u64::MAX).then_some(first_ns));
    }
}

fn lower(least: &mut Option<u64>, times: impl IntoIterator<Item = u64>) {
    *least = times.into_iter().chain(*least).min();
}

impl ProfileSink for Pass {
    fn begin(&mut self, info: &SessionInfo) -> Result<()> {
        self.info = info.clone();
        self.timeline.begin(info);
        Ok(())
    }

    fn write(&mut self, chunk: Chunk<'_>) -> Result<()> {
        self.timeline.add(chunk);
        let other = &mut self.first_other_ns;
        match chunk {
            Chunk::Commands(commands) => {
                self.find_first(commands);
                self.periods.add_commands(commands);
            }
            Chunk::Spans(spans) => {
                lower(other, spans.iter().map(|span| span.begin_ns));
                self.has_spans = true;
                self.periods.add_spans(spans);
            }
            Chunk::Definitions(definitions) => self.periods.add_definitions(definitions),
            Chunk::Memory(events) => lower(other, events.iter().map(|event| event.host_ns)),
            Chunk::Metrics(samples) => lower(other, samples.iter().map(|sample| sample.host_ns)),
            Chunk::Notices(notices) => {
                self.notices.extend_from_slice(notices);
                if self.notices.len() > 2 * self.merged_notices + 1000 {
                    Notice::merge(&mut self.notices);
                    self.merged_notices = self.notices.len();
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn end(&mut self, ending: &Ending) -> Result<()> {
        if let Some(notice) = ending.notice() {
            self.notices.push(notice);
        }
        self.exit = ending.exit;
        Ok(())
    }
}
