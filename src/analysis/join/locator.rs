//! Looks times up in tracks.

use foldhash::HashMap;

use super::{Join, Layer, NodeId, ROOT, Thread, launch_ns};
use crate::Result;
use crate::profile::{Command, Span};
use crate::store::scratch::{Page, Scratch};

/// Each holds a page. Past this many they are all dropped.
const MAX_CURSORS: usize = 1 << 9;

/// A time in which a thread's path did not change.
#[derive(Clone, Copy, Debug, Default)]
pub struct Segment {
    pub node: NodeId,
    pub begin_ns: u64,
    pub end_ns: u64,
    /// How many levels of the path are the same spans as just before it.
    pub kept_depth: u32,
}

impl Segment {
    const ALWAYS_OUTSIDE: Self = Self { node: ROOT, begin_ns: 0, end_ns: u64::MAX, kept_depth: 0 };

    /// Cuts it down to the time in which `other` holds too.
    fn narrow_to(&mut self, other: Self) {
        if other.begin_ns > self.begin_ns {
            self.begin_ns = other.begin_ns;
            self.kept_depth = u32::MAX;
        }
        self.end_ns = self.end_ns.min(other.end_ns);
    }
}

/// The paths of ranges that a span has.
#[derive(Clone, Copy)]
pub struct SpanPlace {
    /// The ranges in which it began.
    pub around: NodeId,
    /// If it is a range, the same with itself.
    pub own: Option<NodeId>,
}

/// A place in one track.
pub struct Cursor<'a> {
    pages: &'a [Page],
    rows: Vec<[u64; 3]>,
    /// When the page after `rows` begins.
    rows_end_ns: u64,
    place: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(pages: &'a [Page]) -> Self {
        Self { pages, rows: Vec::new(), rows_end_ns: 0, place: 0 }
    }

    #[inline]
    pub fn at(&mut self, ns: u64, scratch: &Scratch) -> Result<Segment> {
        if ns >= self.rows_end_ns || ns < self.rows[0][0] {
            let next = self.pages.partition_point(|page| page.first <= ns);
            let end_ns = self.pages.get(next).map_or(u64::MAX, |page| page.first);
            if next == 0 {
                return Ok(Segment { end_ns, ..Segment::ALWAYS_OUTSIDE });
            }
            scratch.read(self.pages[next - 1], &mut self.rows)?;
            self.rows_end_ns = end_ns;
            self.place = 0;
        }
        let is_at = |place: usize| {
            let has_begun = self.rows.get(place).is_some_and(|row| row[0] <= ns);
            has_begun && self.rows.get(place + 1).is_none_or(|next| ns < next[0])
        };
        let near = (self.place..self.place + 3).find(|&place| is_at(place));
        self.place = near.unwrap_or_else(|| self.rows.partition_point(|row| row[0] <= ns) - 1);
        let [begin_ns, node, kept_depth] = self.rows[self.place];
        let end_ns = self.rows.get(self.place + 1).map_or(self.rows_end_ns, |next| next[0]);
        Ok(Segment { node: node as NodeId, begin_ns, end_ns, kept_depth: kept_depth as u32 })
    }
}

/// Tells the path of any thread at any time, in one layer.
pub struct Locator<'a> {
    join: &'a Join,
    layer: Layer,
    is_empty: bool,
    cursors: HashMap<Thread, Cursor<'a>>,
    last: (Thread, Segment),
}

impl<'a> Locator<'a> {
    pub(super) fn new(join: &'a Join, layer: Layer) -> Self {
        let is_empty = !join.tracks.keys().any(|key| key.0 == layer);
        Self { join, layer, is_empty, cursors: HashMap::default(), last: Default::default() }
    }

    /// The segment that holds `ns`.
    #[inline]
    pub fn at(&mut self, thread: Thread, ns: u64) -> Result<Segment> {
        if self.is_empty {
            return Ok(Segment::ALWAYS_OUTSIDE);
        }
        let (last_thread, last) = self.last;
        if thread == last_thread && last.begin_ns <= ns && ns < last.end_ns {
            return Ok(last);
        }
        let segment = self.own_or_borrowed(thread, ns)?;
        self.last = (thread, segment);
        Ok(segment)
    }

    /// The path in which a command was launched, or for a graph's node captured.
    #[inline]
    pub fn node_of(&mut self, command: &Command, thread: Thread) -> Result<NodeId> {
        if let Some(captured) = self.join.origin_of(command).and_then(|it| it.node(self.layer)) {
            return Ok(captured);
        }
        let Some(ns) = launch_ns(command) else { return Ok(ROOT) };
        Ok(self.at(thread, ns)?.node)
    }

    /// Gives `visit` each path from `from_ns` to `to_ns`, and how long it held.
    #[inline]
    pub fn cover(
        &mut self,
        thread: Thread,
        mut from_ns: u64,
        to_ns: u64,
        mut visit: impl FnMut(NodeId, u64, u64) -> Result<()>,
    ) -> Result<()> {
        while from_ns < to_ns {
            let segment = self.at(thread, from_ns)?;
            let end_ns = segment.end_ns.min(to_ns);
            visit(segment.node, from_ns, end_ns)?;
            from_ns = end_ns;
        }
        Ok(())
    }

    /// The innermost path that holds for most of the time from `from_ns` to `to_ns`.
    pub fn covering_most(&mut self, thread: Thread, from_ns: u64, to_ns: u64) -> Result<NodeId> {
        let tree = self.join.tree(self.layer);
        let mut own: HashMap<NodeId, u64> = HashMap::default();
        self.cover(thread, from_ns, to_ns, |node, begin_ns, end_ns| {
            *own.entry(node).or_default() += end_ns - begin_ns;
            Ok(())
        })?;
        Ok(tree.covering_most(own, to_ns - from_ns))
    }

    /// How many of the first `depth` levels of a thread's path are the same spans at both times.
    #[cfg(feature = "interchange")]
    pub fn kept_depth(
        &mut self,
        thread: Thread,
        from_ns: u64,
        to_ns: u64,
        mut depth: u32,
    ) -> Result<u32> {
        let mut segment = self.at(thread, from_ns)?;
        while depth > 0 && segment.end_ns <= to_ns && segment.end_ns < u64::MAX {
            segment = self.at(thread, segment.end_ns)?;
            depth = depth.min(segment.kept_depth);
        }
        Ok(depth)
    }

    /// Where a span lies among the ranges. A range gives its `name`.
    pub fn place_of(&mut self, span: &Span, name: Option<&str>) -> Result<SpanPlace> {
        let tree = self.join.tree(self.layer);
        let segment = self.at(Thread { process: span.process, id: span.thread }, span.begin_ns)?;
        let mut lineage = tree.lineage(segment.node);
        // Ranges inside it may begin at the same moment. One of no length has no path.
        let own = name.filter(|_| span.end_ns > span.begin_ns);
        let Some(own) = own.and_then(|name| lineage.find(|&it| tree.name(it) == Some(name))) else {
            return Ok(SpanPlace { around: segment.node, own: None });
        };
        let is_recursive = segment.kept_depth >= tree.node(own).depth;
        Ok(SpanPlace {
            around: if is_recursive { own } else { tree.node(own).parent },
            own: Some(own),
        })
    }

    fn own_or_borrowed(&mut self, thread: Thread, ns: u64) -> Result<Segment> {
        let own = self.own(thread, ns)?;
        // A thread that runs no Python, as in the backward pass, works for the main thread's line.
        if own.is_none()
            && self.layer == Layer::Line
            && let Some(main) = self.join.main_thread(thread.process)
        {
            return Ok(self.own(main, ns)?.unwrap_or(Segment::ALWAYS_OUTSIDE));
        }
        let mut outside = own.unwrap_or(Segment::ALWAYS_OUTSIDE);
        if outside.node != ROOT || self.layer != Layer::Range {
            return Ok(outside);
        }
        let Some(lenders) = self.join.lenders.get(&thread.process) else { return Ok(outside) };
        let (lenders, first_decides) = lenders.of(thread.id, own.is_some());
        let mut lent = None;
        for (place, &id) in lenders.iter().enumerate() {
            let Some(segment) = self.own(Thread { id, ..thread }, ns)? else { continue };
            outside.narrow_to(segment);
            if segment.node == ROOT {
                continue;
            }
            // With two threads in ranges, nothing says for which the work is.
            if lent.replace(segment).is_some() {
                lent = None;
                break;
            }
            if place == 0 && first_decides {
                break;
            }
        }
        let Some(mut lent) = lent else { return Ok(Segment { kept_depth: 0, ..outside }) };
        lent.narrow_to(outside);
        Ok(lent)
    }

    /// `None` if the thread has no span in this layer.
    #[inline]
    fn own(&mut self, thread: Thread, ns: u64) -> Result<Option<Segment>> {
        if let Some(cursor) = self.cursors.get_mut(&thread) {
            return cursor.at(ns, &self.join.scratch).map(Some);
        }
        let Some(pages) = self.join.tracks.get(&(self.layer, thread)) else { return Ok(None) };
        if self.cursors.len() == MAX_CURSORS {
            self.cursors.clear();
        }
        let cursor = self.cursors.entry(thread).or_insert(Cursor::new(pages));
        cursor.at(ns, &self.join.scratch).map(Some)
    }
}
