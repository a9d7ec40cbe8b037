//! Decides whose ranges each thread works for, and flattens the threads' spans accordingly.

use foldhash::HashSet;

use super::collect::{Stretch, ThreadSpans};
use super::flatten::Flattener;
use super::locator::Cursor;
use super::{Join, Layer, ROOT, Thread};
use crate::Result;
use crate::analysis::ProfileCatalog;
use crate::analysis::window::Window;
use crate::store::scratch::Page;

/// With more independent threads than this, only the main thread lends its ranges.
const MAX_LENDERS: usize = 64;

/// The threads of a process that have ranges.
#[derive(Default)]
pub struct Lenders {
    /// Zero if it is not known.
    main: u32,
    /// The leader first.
    independent: Vec<u32>,
    followers: HashSet<u32>,
    /// A runtime that names a thread also states its ranges, so nothing is guessed for it.
    named: HashSet<u32>,
}

impl Lenders {
    /// The threads whose ranges count where `thread` has none open, and whether the first of them
    /// decides if several have.
    pub fn of(&self, thread: u32, has_ranges: bool) -> (&[u32], bool) {
        if self.followers.contains(&thread) {
            return (&self.independent[..1], true);
        }
        // The main thread does not work for a helper that happens to be in a range.
        if has_ranges || thread == self.main || self.named.contains(&thread) {
            return (&[], false);
        }
        let main_leads = self.independent[0] == self.main;
        if self.independent.len() > MAX_LENDERS {
            return (&self.independent[..usize::from(main_leads)], true);
        }
        (&self.independent, main_leads)
    }
}

pub fn flatten_all(
    mut lists: Vec<ThreadSpans>,
    catalog: &ProfileCatalog,
    window: Window,
    join: &mut Join,
) -> Result<()> {
    let main_of = |thread: Thread| catalog.processes.get(&thread.process).map_or(0, |it| it.pid);
    // A process's leader comes first: its main thread, or else the one with ranges for longest.
    lists.sort_by_key(|list| {
        let is_main = list.thread.id == main_of(list.thread);
        (list.thread.process, !is_main, !(list.last_ns - list.first_ns), list.thread, list.layer)
    });
    for mut list in lists {
        let mut leader = None;
        if list.layer == Layer::Range {
            leader = leader_followed_by(&mut list, join)?;
            let lenders = join.lenders.entry(list.thread.process).or_insert_with(|| {
                let names = catalog.threads.get(&list.thread.process).into_iter().flatten();
                let named = names.map(|(&thread, _)| thread).collect();
                Lenders { main: main_of(list.thread), named, ..Lenders::default() }
            });
            if leader.is_some() {
                lenders.followers.insert(list.thread.id);
            } else {
                lenders.independent.push(list.thread.id);
            }
        }
        if list.layer == Layer::Line {
            join.main_threads.insert(list.thread.process, main_of(list.thread));
        }
        let track = flatten(&mut list, leader, window, join)?;
        join.tracks.insert((list.layer, list.thread), track);
    }
    Ok(())
}

fn flatten(
    list: &mut ThreadSpans,
    leader: Option<Thread>,
    window: Window,
    join: &mut Join,
) -> Result<Vec<Page>> {
    let Join { scratch, trees, tracks, too_deep, .. } = join;
    let mut leader = leader.map(|leader| Cursor::new(&tracks[&(Layer::Range, leader)]));
    let mut flattener =
        Flattener::new(list.layer, window, scratch, &mut trees[list.layer as usize]);
    list.sorter.for_each(scratch, |row| {
        let span = Stretch::from_row(row);
        flattener.begin(span, || match &mut leader {
            Some(leader) => Ok(leader.at(span.begin_ns, scratch)?.node),
            None => Ok(ROOT),
        })
    })?;
    *too_deep += flattener.too_deep;
    flattener.finish()
}

/// The leader of the list's process, if nearly all of the list's outermost ranges come while the
/// leader stands still in a range of another name.
fn leader_followed_by(list: &mut ThreadSpans, join: &Join) -> Result<Option<Thread>> {
    let Some(lenders) = join.lenders.get(&list.thread.process) else { return Ok(None) };
    if lenders.named.contains(&list.thread.id) {
        return Ok(None);
    }
    let leader = Thread { id: lenders.independent[0], ..list.thread };
    let tree = join.tree(Layer::Range);
    let mut cursor = Cursor::new(&join.tracks[&(Layer::Range, leader)]);
    let (mut inside, mut across) = (0u64, 0u64);
    let mut last_end_ns = 0;
    list.sorter.for_each(&join.scratch, |row| {
        let span = Stretch::from_row(row);
        if span.begin_ns < last_end_ns {
            return Ok(());
        }
        last_end_ns = span.end_ns;
        let around = cursor.at(span.begin_ns, &join.scratch)?;
        let is_peer = tree.lineage(around.node).any(|node| tree.node(node).name == span.name);
        if around.end_ns < span.end_ns || is_peer {
            across += 1;
        } else if around.node != ROOT {
            inside += 1;
        }
        Ok(())
    })?;
    Ok((inside > 20 * across).then_some(leader))
}
