//! Turns what is in a profiler's rings into the records of a profile.

use std::mem::take;

use super::Profiler;
use super::commands::Commands;
use super::event::{Event, Origin, Slot};
use super::lanes::Lane;
use super::profiler::ProfileState;
use super::profiling::already_running;
use super::spans::{Spans, Thread};
use super::unread::TicketKey;
use crate::profile::{Batch, Command, Definition, Notice, Process, ProcessId, Span, StackId, Work};
use crate::{ActivitySource, Error, Families, Result};

/// A profiler sees one process: its own.
pub(super) const PROCESS: ProcessId = ProcessId(1);

pub(super) struct Source {
    profiler: Profiler,
    /// The running profile is this source's.
    is_claimed: bool,
    spans: Spans,
    commands: Commands,
}

impl Profiler {
    /// What this profiler records, for a [`Session`](crate::Session) that the caller drives.
    pub fn source(&self) -> Box<dyn ActivitySource> {
        Box::new(Source::new(self.clone()))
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
        self.commands = Commands::default();
        self.commands.choice.add_definitions(&batch.definitions);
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
        let started_ns = self.profiler.now_ns();
        self.commands.choice.start(started_ns);
        self.spans = Spans::since(started_ns);
        self.profiler.change_profile(|profile| profile.get_or_insert_default().families = families);
        Ok(())
    }

    fn collect(&mut self, batch: &mut Batch) -> Result<()> {
        if self.is_claimed {
            self.drain(batch, false);
        }
        Ok(())
    }

    fn stop(&mut self, batch: &mut Batch) -> Result<()> {
        if !self.is_claimed {
            return Ok(());
        }
        self.profiler.change_profile(|it| it.get_or_insert_default().families = Families::empty());
        self.drain(batch, true);
        self.profiler.change_profile(|profile| {
            let profile = profile.get_or_insert_default();
            profile.resume(self.profiler.now_ns());
            batch.notices.extend(profile.pauses.drain(..).map(Notice::Paused));
        });
        self.commands.unread.finish(batch);
        self.release();
        self.profiler.0.host.check()
    }
}

impl Source {
    pub fn new(profiler: Profiler) -> Self {
        Self { profiler, is_claimed: false, spans: Spans::default(), commands: Commands::default() }
    }

    /// The submissions that have not been read back, oldest first.
    pub fn unread(&self) -> impl Iterator<Item = Command> {
        self.commands.unread.commands()
    }

    fn drain(&mut self, batch: &mut Batch, is_last: bool) {
        self.profiler.0.lanes.joint.split();
        let first_reading = batch.clocks.len();
        let Self { spans, commands, .. } = self;
        let mut dropped = 0;
        self.profiler.0.lanes.retain(|Lane { reader, thread }| {
            let drained =
                reader.drain(|Slot(event)| convert(event, thread, spans, commands, batch));
            dropped += drained.dropped;
            spans.after_ring(thread, drained.dropped > 0);
            if is_last || drained.is_finished {
                spans.finish_thread(thread);
            }
            !drained.is_finished
        });
        // These are taken after the rings, so they cover every record that was in them.
        let now_ns = self.profiler.now_ns();
        let mut definitions = self.profiler.definitions().take_unsent();
        let (pauses, paused_since_ns, readings) = self.profiler.change_profile(|profile| {
            let profile = profile.get_or_insert_default();
            (take(&mut profile.pauses), profile.paused_since_ns, take(&mut profile.readings))
        });

        let choice = &mut self.commands.choice;
        choice.add_definitions(&definitions);
        choice.add_readings(&readings);
        choice.add_readings(&batch.clocks[first_reading..]);
        choice.add_pauses(&pauses, paused_since_ns);
        batch.definitions.append(&mut definitions);
        self.commands.after_drain(now_ns, batch);
        // Once for a pause, and not in each of its drains.
        if is_last || paused_since_ns.is_none() {
            self.commands.choice.add_notices(&mut batch.notices);
        }
        self.spans.after_drain(now_ns, batch);
        if dropped > 0 {
            let cause = "a thread's ring was full".into();
            batch.notices.push(Notice::Dropped { count: dropped, cause });
        }
        batch.notices.extend(pauses.into_iter().map(Notice::Paused));
    }

    fn release(&mut self) {
        if take(&mut self.is_claimed) {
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
fn convert(
    event: &Event,
    thread: &mut Thread,
    spans: &mut Spans,
    commands: &mut Commands,
    batch: &mut Batch,
) {
    match *event {
        Event::Command {
            kind,
            outcome,
            origin,
            queue,
            kernel,
            local,
            thread: ticket_thread,
            zone,
            ticks,
            size,
            host,
            id,
            launch,
        } => {
            let work = if kind.has_kernel() {
                Work { kind, ..Work::kernel(kernel, size, local) }
            } else {
                Work::transfer(kind, size[0])
            };
            let command = Command {
                id,
                queue,
                thread: if origin == Origin::Ticket { ticket_thread } else { thread.id },
                launch,
                work,
                outcome,
                ticks,
                host,
                stack: StackId(0),
                zone,
            };
            commands.add(command, origin, &mut thread.numbers, batch);
        }
        Event::Numbers(ref numbers) => thread.numbers.extend(numbers.iter()),
        Event::Ticket { queue, host_ns } => {
            commands.unread.expect(TicketKey { host_ns, thread: thread.id }, queue);
        }
        Event::Discarded(ticket) => commands.unread.discard(ticket),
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
