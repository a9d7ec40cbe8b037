//! Named stretches of time on host threads.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::event::Event;
use super::{Numbering, Profiler, Registration};
use crate::Families;
use crate::profile::{self, Definition, LabelId, SpanKind};

/// The name of a range. It is registered once, so that recording it copies no text.
#[derive(Clone)]
pub struct Label {
    id: LabelId,
    registration: Arc<Registration>,
}

impl Profiler {
    /// Registers a name for ranges.
    pub fn label(&self, text: &str) -> Label {
        let (id, registration) = self.register(|numbering| {
            let id = LabelId(Numbering::next(&mut numbering.labels));
            (id, vec![Definition::Label(profile::LabelInfo { id, text: text.into() })])
        });
        Label { id, registration: registration.into() }
    }
}

impl Label {
    /// Begins a range on this thread, which lasts until the result is dropped.
    ///
    /// A range that outlasts its profile is cut at the profile's end.
    #[inline]
    pub fn enter(&self) -> Range<'_> {
        Range { label: self, begin_ns: self.begin(), _same_thread: PhantomData }
    }

    /// Records a range, a wait or a call of this thread, from host times that the caller has read.
    #[inline]
    pub fn record(&self, kind: SpanKind, begin_ns: u64, end_ns: u64) {
        let profiler = &self.registration.profiler;
        if profiler.records(Families::QUEUE_EVENTS) {
            profiler.push(|| Event::Span { kind, label: self.id, begin_ns, end_ns });
        }
    }

    /// The time at which a range begins, or zero if it is not recorded.
    #[inline]
    pub(crate) fn begin(&self) -> u64 {
        let profiler = &self.registration.profiler;
        if !profiler.records(Families::QUEUE_EVENTS) {
            return 0;
        }
        let begin_ns = profiler.now_ns();
        profiler.push(|| Event::Entered { label: self.id, begin_ns });
        begin_ns
    }

    /// Ends a range even during a pause, since the profile holds its beginning.
    #[inline]
    pub(crate) fn end(&self, begin_ns: u64) {
        if begin_ns != 0 {
            let profiler = &self.registration.profiler;
            let (kind, end_ns) = (SpanKind::Range, profiler.now_ns());
            profiler.push(|| Event::Span { kind, label: self.id, begin_ns, end_ns });
        }
    }
}

/// A range that has begun. Dropping it ends the range.
#[derive(Debug)]
#[must_use = "the range ends when this is dropped"]
pub struct Range<'a> {
    label: &'a Label,
    begin_ns: u64,
    _same_thread: PhantomData<*const ()>,
}

impl Drop for Range<'_> {
    #[inline]
    fn drop(&mut self) {
        self.label.end(self.begin_ns);
    }
}

impl fmt::Debug for Label {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id.fmt(formatter)
    }
}
