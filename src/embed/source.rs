//! Turns what is in a profiler's rings into the records of a profile.

use foldhash::HashMap;

use super::Profiler;
use super::event::{Event, Slot};
use super::lanes::Lane;
use super::profiler::ProfileState;
use super::profiling::already_running;
use super::spans::{Spans, Thread};
use crate::profile::{
    Batch, Command, Definition, Notice, Outcome, Process, ProcessId, QueueId, Span, Work,
};
use crate::{ActivitySource, Error, Families, Result};

/// A profiler sees one process: its own.
pub(super) const PROCESS: ProcessId = ProcessId(1);

struct Source {
    profiler: Profiler,
    /// The running profile is this source's.
    is_claimed: bool,
    spans: Spans,
    last_ids: HashMap<QueueId, u64>,
}

impl Profiler {
    /// What this profiler records, for a [`Session`](crate::Session) that the caller drives.
    pub fn source(&self) -> Box<dyn ActivitySource> {
        let (profiler, last_ids) = (self.clone(), HashMap::default());
        Box::new(Source { profiler, is_claimed: false, spans: Spans::default(), last_ids })
    }
}

impl ActivitySource for Source {
    fn families(&self) -> Families {
        Families::TIMELINE
    }

    fn describe(&mut self, batch: &mut Batch) -> Result<()> {
        self.profiler.change_profile(|profile| {
            if profile.is_some() && !self.is_claimed {
                return Err(already_running());
            }
            *profile = Some(ProfileState::default());
            Ok(())
        })?;
        self.is_claimed = true;
        let process = Process { id: PROCESS, ..self.profiler.0.host.process() };
        batch.definitions.push(Definition::Process(process));
        let mut definitions = self.profiler.definitions();
        definitions.begin_profile();
        batch.definitions.append(&mut definitions.take_unsent());
        Ok(())
    }

    fn start(&mut self, families: Families) -> Result<()> {
        if !self.is_claimed {
            return Err(Error::failed_precondition("a source is described before it is started"));
        }
        // What is in the rings now was recorded after the last profile ended.
        self.profiler.0.lanes.retain(|lane| {
            lane.thread.reset();
            !lane.reader.drain(|_| {}).is_finished
        });
        self.last_ids.clear();
        self.spans = Spans::since(self.profiler.now_ns());
        self.profiler.change_profile(|profile| profile.get_or_insert_default().families = families);
        Ok(())
    }

    fn collect(&mut self, batch: &mut Batch) -> Result<()> {
        if self.is_claimed {
            self.drain(batch, false);
            self.profiler.change_profile(|profile| {
                batch.notices.append(&mut profile.get_or_insert_default().pauses);
            });
        }
        Ok(())
    }

    fn stop(&mut self, batch: &mut Batch) -> Result<()> {
        if !self.is_claimed {
            return Ok(());
        }
        let mut state =
            self.profiler.change_profile(|it| std::mem::take(it.get_or_insert_default()));
        self.drain(batch, true);
        state.resume(self.profiler.now_ns());
        batch.notices.append(&mut state.pauses);
        self.release();
        self.profiler.0.host.check()
    }
}

impl Source {
    fn drain(&mut self, batch: &mut Batch, is_last: bool) {
        let first_command = batch.commands.len();
        let spans = &mut self.spans;
        let mut dropped = 0;
        self.profiler.0.lanes.retain(|Lane { reader, thread }| {
            let drained = reader.drain(|Slot(event)| convert(event, thread, spans, batch));
            dropped += drained.dropped;
            spans.after_ring(thread, drained.dropped > 0);
            if is_last || drained.is_finished {
                spans.finish_thread(thread);
            }
            !drained.is_finished
        });
        // Both are taken after the rings, so they cover every record that was in them.
        let now_ns = self.profiler.now_ns();
        batch.definitions.append(&mut self.profiler.definitions().take_unsent());

        self.complete(&mut batch.commands[first_command..], now_ns);
        self.spans.after_drain(now_ns, batch);
        if dropped > 0 {
            let cause = "a thread's ring was full".into();
            batch.notices.push(Notice::Dropped { count: dropped, cause });
        }
    }

    /// Fills in what the runtime left out.
    fn complete(&mut self, commands: &mut [Command], now_ns: u64) {
        for run in commands.chunk_by_mut(|a, b| a.queue == b.queue) {
            let last_id = self.last_ids.entry(run[0].queue).or_default();
            for command in run {
                if command.id == 0 {
                    command.id = last_id.saturating_add(1);
                }
                *last_id = command.id.max(*last_id);
                let has_finished = matches!(command.outcome, Outcome::Finished | Outcome::Sampled);
                if has_finished && command.host.seen_done_ns == 0 {
                    command.host.seen_done_ns = now_ns;
                }
            }
        }
    }

    fn release(&mut self) {
        if std::mem::take(&mut self.is_claimed) {
            self.profiler.definitions().end_profile();
            self.profiler.change_profile(|profile| *profile = None);
        }
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        self.release();
    }
}

#[inline]
fn convert(event: &Event, thread: &mut Thread, spans: &mut Spans, batch: &mut Batch) {
    match *event {
        Event::Command {
            kind,
            outcome,
            queue,
            kernel,
            local,
            bytes,
            ticks,
            global,
            host,
            id,
            launch,
        } => {
            let work = Work { kind, kernel, bytes, global, local };
            batch.commands.push(Command {
                id,
                queue,
                thread: thread.id,
                launch,
                work,
                outcome,
                ticks,
                host,
                ..Command::default()
            });
        }
        Event::Entered { label, begin_ns } => spans.enter(thread, label, begin_ns),
        Event::Argument { label, name, begin_ns, ref piece } => {
            spans.add_argument(thread, (label, begin_ns), name, piece);
        }
        Event::Span { kind, label, begin_ns, end_ns } => {
            let span = Span { kind, label, begin_ns, end_ns, ..Span::default() };
            batch.spans.push(spans.end(thread, span));
        }
        Event::Memory(event) => batch.memory.push(event),
        Event::Clock(reading) => batch.clocks.push(reading),
    }
}
