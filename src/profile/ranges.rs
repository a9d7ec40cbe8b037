//! Pairs the two ends of each range, for every API that has ranges.

use foldhash::HashMap;

use super::{Argument, LabelId, ProcessId, Span, SpanId, SpanKind, StackId};

/// What the name of a range ends with if its process ended first.
pub(crate) const NEVER_ENDED: &str = " (never ended)";

/// How the end of a range finds its beginning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RangeKey {
    /// Pushed and popped. Such ranges nest within one thread and one domain.
    Pushed {
        /// The thread that pushes and pops.
        thread: u32,
        /// Any number that keeps one library's ranges from nesting in another's.
        domain: u64,
    },
    /// Started and ended by the API's own id, perhaps on two threads. It has no parent.
    Started {
        /// The API's id for the range.
        id: u64,
    },
}

/// A range that has begun. `N` is its name in the caller's own form, such as a text or a label.
#[derive(Clone, Debug, PartialEq)]
pub struct OpenRange<N> {
    /// Its name.
    pub name: N,
    /// Its id, which ranges inside it have as their parent.
    pub id: SpanId,
    /// The innermost recorded range that was open around its beginning.
    pub parent: SpanId,
    /// The thread on which it began.
    pub thread: u32,
    /// When it began.
    pub begin_ns: u64,
    /// The stack from which it began.
    pub stack: StackId,
    /// Its arguments.
    pub arguments: Vec<Argument>,
}

impl<N> OpenRange<N> {
    /// The record of the range, once it is over.
    pub fn into_span(self, process: ProcessId, label: LabelId, end_ns: u64) -> Span {
        let Self { name: _, id, parent, thread, begin_ns, stack, arguments } = self;
        let kind = SpanKind::Range;
        Span { kind, label, process, thread, begin_ns, end_ns, id, parent, stack, arguments }
    }
}

/// The ranges of one process that have begun and not ended. It gives each its id and its parent.
///
/// ```
/// use gpuscope::profile::{LabelId, OpenRanges, ProcessId, RangeKey};
///
/// let mut ranges = OpenRanges::default();
/// let key = RangeKey::Pushed { thread: 7, domain: 0 };
/// let step = ranges.begin(key, LabelId(1), 7, 100).id;
/// ranges.begin(key, LabelId(2), 7, 110);
///
/// let inner = ranges.end(key).unwrap();
/// let label = inner.name;
/// assert_eq!(inner.into_span(ProcessId(1), label, 150).parent, step);
/// assert_eq!(ranges.take_unended()[0].id, step);
/// ```
#[derive(Debug)]
pub struct OpenRanges<N> {
    /// Outermost first. No list is empty, so ended threads and ids take no memory.
    open: HashMap<RangeKey, Vec<Level<N>>>,
    /// The last list that was emptied, kept so that the next range need not allocate.
    spare: Vec<Level<N>>,
    last_id: u64,
}

/// One recorded range, and the unrecorded ones that are open inside it.
#[derive(Debug)]
struct Level<N> {
    /// `None` only at the bottom of a list, under unrecorded ranges that have no parent.
    range: Option<OpenRange<N>>,
    unrecorded: u64,
}

impl<N> Default for OpenRanges<N> {
    fn default() -> Self {
        Self { open: HashMap::default(), spare: Vec::new(), last_id: 0 }
    }
}

impl<N> OpenRanges<N> {
    /// Begins a range. The caller can add its arguments and its stack to the result.
    pub fn begin(
        &mut self,
        key: RangeKey,
        name: N,
        thread: u32,
        begin_ns: u64,
    ) -> &mut OpenRange<N> {
        let parent = match key {
            RangeKey::Pushed { .. } => self.innermost(key).map_or(SpanId(0), |outer| outer.id),
            RangeKey::Started { .. } => SpanId(0),
        };
        let id = self.new_id();
        let range = OpenRange {
            name,
            id,
            parent,
            thread,
            begin_ns,
            stack: StackId(0),
            arguments: Vec::new(),
        };
        self.levels(key).push_mut(Level { range: None, unrecorded: 0 }).range.insert(range)
    }

    /// Begins a range that is left out, as during a pause. Its end still has to find it, or that
    /// would end the range around it.
    pub fn begin_unrecorded(&mut self, key: RangeKey) {
        let levels = self.levels(key);
        match levels.last_mut() {
            Some(level) => level.unrecorded += 1,
            None => levels.push(Level { range: None, unrecorded: 1 }),
        }
    }

    /// Ends the innermost range of `key`. `None` if that is unrecorded, or if there is none.
    pub fn end(&mut self, key: RangeKey) -> Option<OpenRange<N>> {
        let levels = self.open.get_mut(&key)?;
        let level = levels.last_mut()?;
        if level.unrecorded > 0 {
            level.unrecorded -= 1;
            if level.unrecorded > 0 || level.range.is_some() {
                return None;
            }
        }
        let range = levels.pop()?.range;
        self.forget_if_empty(key);
        range
    }

    /// Ends the innermost range of `key` that `is_wanted`, for an API whose ends name their range
    /// and so can come out of order. The ranges inside it stay open.
    pub fn end_where(
        &mut self,
        key: RangeKey,
        is_wanted: impl Fn(&OpenRange<N>) -> bool,
    ) -> Option<OpenRange<N>> {
        let levels = self.open.get_mut(&key)?;
        let place =
            levels.iter().rposition(|level| level.range.as_ref().is_some_and(&is_wanted))?;
        let Level { range, unrecorded } = levels.remove(place);
        if place > 0 {
            levels[place - 1].unrecorded += unrecorded;
        } else if unrecorded > 0 {
            levels.insert(0, Level { range: None, unrecorded });
        }
        self.forget_if_empty(key);
        range
    }

    /// Whether `key` has a range that has not ended, recorded or not.
    pub fn is_open(&self, key: RangeKey) -> bool {
        self.open.contains_key(&key)
    }

    /// The innermost recorded range of `key`.
    pub fn innermost(&self, key: RangeKey) -> Option<&OpenRange<N>> {
        self.open.get(&key)?.last()?.range.as_ref()
    }

    /// The innermost recorded range of `key` that `is_wanted`.
    pub fn find_mut(
        &mut self,
        key: RangeKey,
        is_wanted: impl Fn(&OpenRange<N>) -> bool,
    ) -> Option<&mut OpenRange<N>> {
        let levels = self.open.get_mut(&key)?.iter_mut().rev();
        levels.filter_map(|level| level.range.as_mut()).find(|range| is_wanted(range))
    }

    /// The recorded ranges that are open, in the order of their beginnings.
    pub fn unended(&self) -> Vec<&OpenRange<N>> {
        let mut unended: Vec<_> = self.recorded().collect();
        unended.sort_by_key(|range| (range.begin_ns, range.thread, range.id));
        unended
    }

    /// The same, in no order.
    pub(crate) fn recorded(&self) -> impl Iterator<Item = &OpenRange<N>> {
        self.open.values().flatten().filter_map(|level| level.range.as_ref())
    }

    /// Removes every open range, and returns the recorded ones in the order of their beginnings.
    pub fn take_unended(&mut self) -> Vec<OpenRange<N>> {
        let unended = self.take_unended_on(|_| true);
        self.open.clear();
        unended
    }

    /// The same, for the ranges that began on some threads. Their ends will find nothing.
    pub(crate) fn take_unended_on(&mut self, is_chosen: impl Fn(u32) -> bool) -> Vec<OpenRange<N>> {
        let lists = self.open.extract_if(|_, levels| {
            levels.iter().filter_map(|it| it.range.as_ref()).any(|range| is_chosen(range.thread))
        });
        let levels = lists.flat_map(|(_, levels)| levels);
        let mut unended: Vec<_> = levels.filter_map(|level| level.range).collect();
        unended.sort_by_key(|range| (range.begin_ns, range.thread, range.id));
        unended
    }

    /// An id that no other range of the process has, for one that is reported when it is over.
    pub fn new_id(&mut self) -> SpanId {
        self.last_id += 1;
        SpanId(self.last_id)
    }

    fn levels(&mut self, key: RangeKey) -> &mut Vec<Level<N>> {
        self.open.entry(key).or_insert_with(|| std::mem::take(&mut self.spare))
    }

    fn forget_if_empty(&mut self, key: RangeKey) {
        if self.open.get(&key).is_some_and(Vec::is_empty) {
            self.spare = self.open.remove(&key).unwrap_or_default();
        }
    }
}
