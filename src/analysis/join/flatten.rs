//! Turns one thread's spans, given in order, into its track.

use std::collections::VecDeque;

use super::collect::Stretch;
use super::{Layer, NodeId, ROOT, Tree};
use crate::Result;
use crate::analysis::window::Window;
use crate::store::scratch::{PAGE_ROWS, Page, Scratch};

/// Once twice as many spans are open, the older half is taken to have ended.
pub const MAX_OPEN: usize = 1 << 10;

struct Open {
    span: Stretch,
    node: NodeId,
    /// The earliest end of this span and those around it.
    first_end_ns: u64,
}

pub struct Flattener<'a> {
    layer: Layer,
    window: Window,
    scratch: &'a Scratch,
    tree: &'a mut Tree,
    /// Outermost first. They need not end in the reverse order: started ranges can overlap.
    open: VecDeque<Open>,
    /// The other thread's path in which the open spans nest.
    base: NodeId,
    rows: Vec<[u64; 3]>,
    pages: Vec<Page>,
    pub too_deep: u64,
}

impl<'a> Flattener<'a> {
    pub fn new(layer: Layer, window: Window, scratch: &'a Scratch, tree: &'a mut Tree) -> Self {
        let (open, rows, pages) = Default::default();
        Self { layer, window, scratch, tree, open, base: ROOT, rows, pages, too_deep: 0 }
    }

    /// `base` gives the path around a span that no other of this thread's is open around.
    pub fn begin(&mut self, span: Stretch, base: impl FnOnce() -> Result<NodeId>) -> Result<()> {
        self.end_until(span.begin_ns)?;
        // A product that calls another is none itself: under autocast it only converts the inputs.
        if self.layer == Layer::Product
            && self.open.pop_back().is_some()
            && let Some(begun) = self.rows.last_mut()
        {
            begun[1] = ROOT.into();
        }
        if self.open.is_empty() {
            self.base = base()?;
        } else if self.open.len() == 2 * MAX_OPEN {
            // Every open span gets a new path, so ending them one by one would make a thousand each.
            self.too_deep += MAX_OPEN as u64;
            self.open.drain(..MAX_OPEN);
            self.rebuild_from(0);
        }
        let outer = self.innermost();
        let is_inside = self.open.back().is_some_and(|outer| span.end_ns <= outer.span.end_ns);
        let node = self.push(span);
        if span.is_counted {
            let (from_ns, to_ns) = (self.window.from_ns, self.window.to_ns);
            let host_ns = span.end_ns.min(to_ns).saturating_sub(span.begin_ns.max(from_ns));
            // The time of a recursive call is already in its caller's.
            let is_recursive = node == outer || self.layer == Layer::Module && node < outer;
            let host_ns = if is_recursive && is_inside { 0 } else { host_ns };
            self.tree.count_calls(node, span.is_call.into(), host_ns);
        }
        self.write(span.begin_ns, node, self.tree.node(outer).depth)
    }

    pub fn finish(mut self) -> Result<Vec<Page>> {
        self.end_until(u64::MAX)?;
        self.scratch.write(&self.rows, &mut self.pages)?;
        Ok(self.pages)
    }

    fn innermost(&self) -> NodeId {
        self.open.back().map_or(self.base, |open| open.node)
    }

    fn push(&mut self, span: Stretch) -> NodeId {
        let node = match self.layer {
            Layer::Line | Layer::Shapes => span.name,
            Layer::Module => self.module_path(span.name),
            _ => self.tree.child(self.innermost(), span.name),
        };
        let outer_end_ns = self.open.back().map_or(u64::MAX, |outer| outer.first_end_ns);
        self.open.push_back(Open { span, node, first_end_ns: span.end_ns.min(outer_end_ns) });
        node
    }

    /// A checkpoint calls a module again from the backward pass of its own child.
    fn module_path(&mut self, name: u32) -> NodeId {
        let outer = self.innermost();
        let again = self.tree.lineage(outer).find(|&node| self.tree.node(node).name == name);
        again.unwrap_or_else(|| self.tree.child(outer, name))
    }

    /// Works out the paths from `place` on again, after a span around them has gone.
    fn rebuild_from(&mut self, place: usize) {
        if place < self.open.len() {
            self.open.split_off(place).into_iter().for_each(|open| _ = self.push(open.span));
        }
    }

    fn end_until(&mut self, ns: u64) -> Result<()> {
        while let Some(end_ns) = self.open.back().map(|open| open.first_end_ns)
            && end_ns <= ns
        {
            let place = self.open.iter().rposition(|open| open.span.end_ns == end_ns).unwrap_or(0);
            self.open.remove(place);
            let outer = place.checked_sub(1).map_or(self.base, |outer| self.open[outer].node);
            self.rebuild_from(place);
            let node = self.open.back().map_or(ROOT, |open| open.node);
            self.write(end_ns, node, self.tree.node(outer).depth)?;
        }
        Ok(())
    }

    /// From `ns` on the path is `node`. The spans of its first `kept_depth` levels go on.
    fn write(&mut self, ns: u64, node: NodeId, kept_depth: u32) -> Result<()> {
        if let Some(last) = self.rows.last_mut()
            && last[0] == ns
        {
            *last = [ns, node.into(), last[2].min(kept_depth.into())];
            return Ok(());
        }
        if self.rows.len() == PAGE_ROWS {
            self.scratch.write(&self.rows, &mut self.pages)?;
            self.rows.clear();
        }
        self.rows.push([ns, node.into(), kept_depth.into()]);
        Ok(())
    }
}
