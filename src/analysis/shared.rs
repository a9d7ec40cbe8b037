//! Finds recordings that hold the same command, where they cannot be compared by their processes.
//!
//! A window or a filter keeps an unbroken run of each kernel's calls on each queue. If two such runs
//! overlap, the first call of one is also in the other. So one pass notes only those first calls,
//! and a second looks for them.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::ProfileCatalog;
use super::profile::Visitor;
use crate::Result;
use crate::profile::{Chunk, Command, Recording, Work};

/// The first call of one kernel on one queue.
struct FirstCall {
    recording: usize,
    name: String,
}

/// The pairs of recordings that have a command in common, by their places in the list.
pub(super) fn pairs(recordings: &mut [&mut dyn Recording]) -> Result<BTreeSet<[usize; 2]>> {
    let mut first_calls: HashMap<u64, Vec<FirstCall>> = HashMap::default();
    for (place, recording) in recordings.iter_mut().enumerate() {
        let mut firsts = HashMap::default();
        let catalog = for_each_command(*recording, |command, time| {
            let key = (command.queue, command.work.kind, command.work.kernel);
            let (first_time, _) = firsts.entry(key).or_insert((time, command.work));
            *first_time = time.min(*first_time);
        })?;
        for (time, work) in firsts.into_values() {
            let call = FirstCall { recording: place, name: name_of(&work, &catalog) };
            first_calls.entry(time).or_default().push(call);
        }
    }

    let mut pairs = BTreeSet::new();
    for (place, recording) in recordings.iter_mut().enumerate() {
        // A kernel can be named after its calls, so names are compared at the end.
        let mut matches = BTreeSet::new();
        let catalog = for_each_command(*recording, |command, time| {
            if first_calls.contains_key(&time) {
                matches.insert((time, command.work));
            }
        })?;
        for (time, work) in matches {
            let name = name_of(&work, &catalog);
            for call in first_calls.get(&time).into_iter().flatten() {
                if call.recording != place && call.name == name {
                    pairs.insert([call.recording.min(place), call.recording.max(place)]);
                }
            }
        }
    }
    Ok(pairs)
}

/// Visits each command with a time that a change of format keeps, and returns the definitions.
fn for_each_command(
    recording: &mut dyn Recording,
    mut visit: impl FnMut(&Command, u64) + Send,
) -> Result<ProfileCatalog> {
    let mut catalog = ProfileCatalog::default();
    recording.play(&mut Visitor(|chunk: Chunk<'_>| {
        if let Chunk::Definitions(definitions) = chunk {
            definitions.iter().for_each(|definition| catalog.add(definition.clone()));
        }
        let Chunk::Commands(commands) = chunk else { return Ok(()) };
        for command in commands {
            if command.host.enqueue_begin_ns != 0 {
                visit(command, command.host.enqueue_begin_ns);
            } else if command.ticks.started != 0 {
                visit(command, command.ticks.started);
            }
        }
        Ok(())
    }))?;
    Ok(catalog)
}

/// Formats name transfers differently, so those are all alike here.
fn name_of(work: &Work, catalog: &ProfileCatalog) -> String {
    if work.kind.has_kernel() { catalog.name_of(work).into() } else { String::new() }
}
