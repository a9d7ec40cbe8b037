//! Streams the selected part of a profile. Every export reads through it.

use foldhash::HashSet;

use super::caveats::Shortfalls;
use super::numbers::Numbers;
use super::selection::{Choice, Exclusion};
use super::{Caveats, Moments, Profile, ProfileCatalog, Selection, TimedCommand, folded};
use crate::Result;
use crate::profile::{Chunk, Command, CommandKind, Definition, MemoryEvent, Notice, ZoneId};

/// A run of selected records.
pub enum Part<'a> {
    /// Commands of one queue, roughly in order.
    Commands(&'a [TimedCommand<'a>]),
    /// Memory events from before the time window, which decide what is in use within it.
    EarlierMemory(&'a [MemoryEvent]),
    /// Records of any other type but notices. Those with a host time lie in the window.
    /// The numbers of commands come as the counters just before those commands.
    Other(Chunk<'a>),
}

impl Profile {
    /// Streams what `selection` keeps to `visit`, and returns what that lacks.
    pub fn for_each_part(
        &self,
        selection: &Selection,
        visit: impl FnMut(Part<'_>) -> Result<()> + Send,
    ) -> Result<Caveats> {
        self.for_each_part_placing(selection, Moments::All, visit)
    }

    /// Like [`for_each_part`](Self::for_each_part), for a visitor that needs fewer moments.
    pub fn for_each_part_placing(
        &self,
        selection: &Selection,
        moments: Moments,
        visit: impl FnMut(Part<'_>) -> Result<()> + Send,
    ) -> Result<Caveats> {
        self.stream_parts(selection, moments, u64::MAX, visit)
    }

    /// Like [`for_each_part`](Self::for_each_part), with the spans from the first selected launch
    /// on. A host runs ahead, so it can have left a command's range before the window begins.
    #[cfg(feature = "interchange")]
    pub(crate) fn for_each_part_since_launch(
        &self,
        selection: &Selection,
        visit: impl FnMut(Part<'_>) -> Result<()> + Send,
    ) -> Result<Caveats> {
        let mut first_ns = u64::MAX;
        if selection.from.is_some() && self.has_spans {
            self.for_each_part_placing(selection, Moments::StartAndEnd, |part| {
                if let Part::Commands(commands) = part {
                    let launches = commands.iter().map(|it| it.command.host.enqueue_begin_ns);
                    first_ns = launches.filter(|&ns| ns != 0).fold(first_ns, u64::min);
                }
                Ok(())
            })?;
        }
        self.stream_parts(selection, Moments::StartAndEnd, first_ns, visit)
    }

    /// Spans count from `spans_from_ns`, if that is before the window.
    fn stream_parts(
        &self,
        selection: &Selection,
        moments: Moments,
        spans_from_ns: u64,
        mut visit: impl FnMut(Part<'_>) -> Result<()> + Send,
    ) -> Result<Caveats> {
        let choice = Choice::of(self, selection)?;
        let mut selector = choice.selector();
        let mut span_selector = choice.span_selector(spans_from_ns);
        let mut shortfalls = Shortfalls::default();
        for total in &self.catalog.command_totals {
            folded::select(total, &mut selector, &mut shortfalls);
        }
        let numbers = Numbers::of(self)?;
        let mut numbers = numbers.as_ref().map(Numbers::reader);
        let mut kept_numbers = Vec::new();
        let mut zones = EmptiedZones::default();
        let (window, timeline, catalog) = (choice.window, &self.timeline, &self.catalog);
        let queues = &catalog.queues;
        self.for_each_chunk(|chunk| match chunk {
            Chunk::Commands(commands) => {
                let mut kept = Vec::with_capacity(commands.len());
                for run in commands.chunk_by(|a, b| a.queue == b.queue) {
                    kept.clear();
                    kept_numbers.clear();
                    let process =
                        queues.get(&run[0].queue).map(|it| it.process).unwrap_or_default();
                    for timed in timeline.time_moments(run, moments) {
                        let (TimedCommand { command, phases, .. }, ran) = (timed, timed.ran());
                        let own = numbers.as_mut().map(|it| it.next(command)).transpose()?;
                        if let Some(why) = selector.exclusion(command, process, ran)? {
                            shortfalls.exclude(why);
                            if why == Exclusion::Name && phases.execute_ns.is_some() {
                                zones.lose(command, catalog);
                            }
                            continue;
                        }
                        if command.work.kind == CommandKind::Zone {
                            zones.kept.insert(command.zone);
                        }
                        let is_unplaced = phases.execute_ns.is_some() && ran.is_none();
                        shortfalls.keep(command.outcome, phases.faults, is_unplaced);
                        kept.push(timed);
                        if let Some(own) = own {
                            kept_numbers.extend_from_slice(own);
                        }
                    }
                    if !kept_numbers.is_empty() {
                        visit(Part::Other(Chunk::Counters(&kept_numbers)))?;
                    }
                    if !kept.is_empty() {
                        visit(Part::Commands(&kept))?;
                    }
                }
                Ok(())
            }
            Chunk::Spans(spans) => {
                let mut kept = Vec::with_capacity(spans.len());
                for span in spans {
                    if span_selector.keeps(span)? {
                        kept.push(span.clone());
                    }
                }
                visit(Part::Other(Chunk::Spans(&kept)))
            }
            Chunk::Memory(events) => {
                visit(Part::EarlierMemory(&those(events, |it| it.host_ns < window.from_ns)))?;
                let events = those(events, |event| window.meets(event.host_ns, event.host_ns));
                visit(Part::Other(Chunk::Memory(&events)))
            }
            Chunk::Counters(samples) if numbers.is_some() => {
                let samples = those(samples, |it| catalog.number_of(it).is_none());
                visit(Part::Other(Chunk::Counters(&samples)))
            }
            Chunk::Metrics(samples) => {
                let samples = those(samples, |it| window.meets(it.host_ns, it.host_ns));
                visit(Part::Other(Chunk::Metrics(&samples)))
            }
            Chunk::Definitions(definitions) => {
                let definitions = those(definitions, |definition| match definition {
                    Definition::CommandTotal(total) => {
                        selector.exclusion_of_folded(&folded::example_of(total)).is_none()
                    }
                    Definition::RangeTotal(_) => *selection == Selection::default(),
                    _ => true,
                });
                visit(Part::Other(Chunk::Definitions(&definitions)))
            }
            Chunk::Notices(_) => Ok(()),
            other => visit(Part::Other(other)),
        })?;
        let mut caveats = self.caveats(&shortfalls);
        if zones.are_any() && !caveats.notices.iter().any(Notice::is_of_filtered_contents) {
            caveats.notices.push(Notice::of_filtered_contents());
        }
        Ok(caveats)
    }
}

/// Finds zones that a choice of names keeps without their timed contents.
#[derive(Default)]
struct EmptiedZones {
    kept: HashSet<ZoneId>,
    emptied: HashSet<ZoneId>,
    /// A kernel that names no zone can lie in any.
    has_lost_loose_kernel: bool,
}

impl EmptiedZones {
    fn lose(&mut self, command: &Command, catalog: &ProfileCatalog) {
        self.emptied.extend(catalog.zones_around(command).map(|zone| zone.id));
        self.has_lost_loose_kernel |= command.zone == ZoneId(0) && command.work.kind.has_kernel();
    }

    fn are_any(&self) -> bool {
        self.kept.iter().any(|zone| self.has_lost_loose_kernel || self.emptied.contains(zone))
    }
}

fn those<T: Clone>(records: &[T], mut keep: impl FnMut(&T) -> bool) -> Vec<T> {
    records.iter().filter(|record| keep(record)).cloned().collect()
}
