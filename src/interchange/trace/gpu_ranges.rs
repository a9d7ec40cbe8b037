//! Where each range lies on a queue: from the first command that was launched in it to the last.
//!
//! A queue's commands can be stored far from the order of their launches, as when two threads
//! feed it. So they are gathered into stretches, in each of which a thread's ranges stayed the
//! same, and those are sorted.

use std::collections::BTreeMap;

use super::MAX_NS;
use super::nested::NestedSlices;
use crate::Result;
use crate::analysis::TimedCommand;
use crate::analysis::join::{Join, Layer, Locator, NodeId, ROOT, Thread, Tree, launch_ns};
use crate::profile::{ProcessId, QueueId};
use crate::store::scratch::{Scratch, Sorter};

pub struct GpuRanges<'a> {
    tree: &'a Tree,
    locator: Locator<'a>,
    scratch: Scratch,
    /// The first launch, the queue, the process, the thread, and the times on the queue.
    stretches: Sorter<6>,
}

/// The ranges around a queue's latest stretch.
#[derive(Default)]
struct OpenRanges {
    launch_ns: u64,
    /// Outermost first. Each holds the times of those inside it only once they have closed.
    levels: Vec<Level>,
}

struct Level {
    node: NodeId,
    begin_ns: u64,
    end_ns: u64,
}

impl Level {
    fn widen(&mut self, begin_ns: u64, end_ns: u64) {
        self.begin_ns = self.begin_ns.min(begin_ns);
        self.end_ns = self.end_ns.max(end_ns);
    }
}

impl<'a> GpuRanges<'a> {
    pub fn new(join: &'a Join) -> Self {
        let (tree, locator) = (join.tree(Layer::Range), join.locator(Layer::Range));
        Self { tree, locator, scratch: Scratch::default(), stretches: Sorter::default() }
    }

    /// Takes commands of one queue, in the order of their launches.
    pub fn add<'b>(
        &mut self,
        process: ProcessId,
        commands: impl Iterator<Item = &'b TimedCommand<'b>>,
    ) -> Result<()> {
        if self.tree.nodes().len() == 1 {
            return Ok(());
        }
        let mut stretch: Option<[u64; 6]> = None;
        let mut last_segment = None;
        for timed in commands {
            let Some((begin_ns, end_ns)) = timed.ran().filter(|ran| ran.1 < MAX_NS) else {
                continue;
            };
            let Some(launch_ns) = launch_ns(timed.command) else { continue };
            let thread = Thread { process, id: timed.command.thread };
            let segment = Some((thread, self.locator.at(thread, launch_ns)?.begin_ns));
            if segment == last_segment
                && let Some([.., first_ns, last_ns]) = &mut stretch
            {
                *first_ns = begin_ns.min(*first_ns);
                *last_ns = end_ns.max(*last_ns);
                continue;
            }
            last_segment = segment;
            let [queue, process, thread] =
                [timed.command.queue.0, process.0, thread.id].map(u64::from);
            if let Some(last) =
                stretch.replace([launch_ns, queue, process, thread, begin_ns, end_ns])
            {
                self.stretches.add(last, &self.scratch)?;
            }
        }
        stretch.map_or(Ok(()), |last| self.stretches.add(last, &self.scratch))
    }

    /// Adds a slice for each call of a range on each queue.
    pub fn finish(&mut self, slices: &mut NestedSlices) -> Result<()> {
        let tree = self.tree;
        let mut queues: BTreeMap<QueueId, OpenRanges> = BTreeMap::new();
        self.stretches.for_each(&self.scratch, |row| {
            let [launch_ns, queue, process, thread, begin_ns, end_ns] = row;
            let queue = QueueId(queue as u32);
            let thread = Thread { process: ProcessId(process as u32), id: thread as u32 };
            let open = queues.entry(queue).or_default();
            let node = self.locator.at(thread, launch_ns)?.node;

            // The same path may be another call of its ranges.
            let last_node = open.levels.last().map_or(ROOT, |level| level.node);
            let mut depth = tree.node(tree.common(last_node, node)).depth;
            if depth > 0 {
                depth = self.locator.kept_depth(thread, open.launch_ns, launch_ns, depth)?;
            }
            open.close_down_to(depth as usize, queue, slices)?;

            let kept = open.levels.len();
            let begun = tree.lineage(node).take_while(|&it| tree.node(it).depth > depth);
            open.levels.extend(begun.map(|node| Level { node, begin_ns, end_ns }));
            open.levels[kept..].reverse();
            if let Some(innermost) = open.levels.last_mut() {
                innermost.widen(begin_ns, end_ns);
            }
            open.launch_ns = launch_ns;
            Ok(())
        })?;
        queues.iter_mut().try_for_each(|(&queue, open)| open.close_down_to(0, queue, slices))
    }
}

impl OpenRanges {
    fn close_down_to(
        &mut self,
        depth: usize,
        queue: QueueId,
        slices: &mut NestedSlices,
    ) -> Result<()> {
        while self.levels.len() > depth
            && let Some(Level { node, begin_ns, end_ns }) = self.levels.pop()
        {
            slices.add_gpu_range(queue, node, begin_ns, end_ns)?;
            if let Some(outer) = self.levels.last_mut() {
                outer.widen(begin_ns, end_ns);
            }
        }
        Ok(())
    }
}
