//! Rewrites a growing profile so that it holds its recent past in full, and totals for the rest.
//!
//! The input is a snapshot: the records so far, and then what is in flight. The output lacks the
//! latter and has no end, so that the recorder can go on appending to it. Its size depends on the
//! rate of events and on the number of kernels, and not on the age of the job:
//!
//! - `keeping` decides which events stay.
//! - `commands` and `ranges` add up those that go.
//! - `stand_ins` gives the totals of ended processes and queues a few owners in common.
//! - `output` leaves out the definitions that nothing needs any more.
//! - `notices` bounds those.

mod commands;
mod keeping;
mod notices;
mod output;
mod ranges;
mod stand_ins;

use std::time::Duration;

use foldhash::HashSet;

use self::commands::CommandTotals;
use self::keeping::Keeping;
use self::output::Output;
use self::ranges::RangeTotals;
pub(crate) use self::ranges::{OTHER_RANGES, pattern_of};
use super::Profile;
use crate::analysis::nesting::Nesting;
use crate::analysis::sampling::Chosen;
use crate::analysis::timeline::host_times_around;
use crate::profile::{AnyId, Batch, Chunk, CommandKind, Definition, Notice};
use crate::{ProfileSink, Result, text};

/// What to fold.
pub(crate) struct Folding<'a> {
    /// How much to keep in full.
    pub last: Duration,
    /// The snapshot holds all that was sent before this host time. Of what came later it may have
    /// a command and lack its range, so none of that is folded.
    pub now_ns: u64,
    /// The ids that no record after the snapshot will use, unless it is in flight in it.
    pub retired: &'a HashSet<AnyId>,
}

/// Begins `sink` and writes the folded profile to it. Returns the retired ids that it has left out.
pub(crate) fn fold(
    profile: &Profile,
    folding: &Folding<'_>,
    sink: &mut dyn ProfileSink,
) -> Result<HashSet<AnyId>> {
    let last_ns = folding.last.as_nanos().try_into().unwrap_or(u64::MAX);
    let keeping = Keeping::of(profile, last_ns, folding.now_ns, folding.retired)?;
    let join = ranges::join(profile, &keeping)?;
    let mut ranges = RangeTotals::new(&join, &profile.catalog);
    let mut commands = CommandTotals::new(&profile.catalog, folding.retired);
    let nesting = Nesting::of(profile)?;
    let mut zone_runs = nesting.runs();
    sink.begin(&profile.info)?;
    let mut output = Output::new(sink, folding.retired);
    let mut notices = Vec::new();
    let mut is_in_flight = false;
    let timeline = &profile.timeline;

    let catalog = &profile.catalog;
    profile.for_each_chunk(|chunk| {
        is_in_flight |= begins_in_flight(chunk);
        let mut records = Batch::default();
        records.push(chunk);
        if is_in_flight {
            return output.define_for(&mut records);
        }
        notices.append(&mut records.notices);
        for run in records.commands.chunk_by(|a, b| a.queue == b.queue) {
            let map = timeline.map_of(run[0].queue);
            for command in run {
                let holds_work =
                    command.work.kind == CommandKind::Zone && zone_runs.next()?.holds_work;
                if keeping.keeps(command) {
                    continue;
                }
                let phases =
                    map.measure(&command.ticks, &host_times_around(command, map.timebase()));
                let total = commands.add(command, &phases, Chosen::of(command, catalog));
                ranges.add(command, total, phases.execute_ns.filter(|_| !holds_work))?;
            }
        }
        keeping.apply(&mut records, catalog);
        output.write(records)
    })?;

    let ranges = ranges.finish(|total| commands.unsampled_ns(total));
    let mut totals = Batch { definitions: commands.finish(), ..Batch::default() };
    totals.definitions.extend(ranges.into_iter().map(Definition::RangeTotal));
    totals.notices = notices::bounded(notices, &keeping);
    if !totals.definitions.is_empty() {
        totals.notices.push(explanation(last_ns));
    }
    output.write(totals)?;
    Ok(output.into_left_out())
}

/// What is in flight begins with the sight of a process that has not ended.
fn begins_in_flight(chunk: Chunk<'_>) -> bool {
    matches!(chunk, Chunk::Definitions([Definition::InFlight(sight), ..]) if !sight.has_ended)
}

/// Every output tells this. Each fold writes the same words, so they stand once.
fn explanation(last_ns: u64) -> Notice {
    let last = text::duration(last_ns);
    let text = format!(
        "work before the last {last} is folded into totals. The tables of kernels and ranges count it, \
         with percentiles within 1%. Timelines, exported rows, busy time, memory, steps and time windows leave it out"
    );
    Notice::Note { text }
}
