//! Named stretches of time on host threads.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::event::Event;
use super::{Numbering, Profiler, Registration, Value};
use crate::Families;
use crate::profile::{self, Definition, LabelId, SpanKind};

/// The name of a range or of an argument. It is registered once, so that recording it copies no text.
#[derive(Clone)]
pub struct Label {
    id: LabelId,
    registration: Arc<Registration>,
}

impl Profiler {
    /// Registers a name for ranges or arguments.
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
    /// Its parent is the innermost range that the thread is in. One that outlasts its profile is cut at the profile's end.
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

    /// Gives an argument to the range that began at `begin_ns`. Like its end, even during a pause.
    #[inline]
    pub(crate) fn argument(&self, begin_ns: u64, name: &Label, value: Value<'_>) {
        if begin_ns == 0 {
            return;
        }
        let profiler = &self.registration.profiler;
        // Another profiler's id would name some other label.
        let is_own = name.registration.profiler.key() == profiler.key();
        let name = if is_own { name.id } else { LabelId(0) };
        value.for_each_piece(|piece| {
            profiler.push(|| Event::Argument { label: self.id, name, begin_ns, piece });
        });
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

impl Range<'_> {
    /// Adds a number or a text that tells this range from others of its name.
    ///
    /// A number takes one record of the ring, and a text one for each 96 bytes.
    ///
    /// ```
    /// let profiler = gpuscope::Profiler::new();
    /// let [step, number, phase] = ["step", "number", "phase"].map(|text| profiler.label(text));
    /// let range = step.enter();
    /// range.argument(&number, 7).argument(&phase, "warm-up");
    /// ```
    #[inline]
    pub fn argument<'v>(&self, name: &Label, value: impl Into<Value<'v>>) -> &Self {
        self.label.argument(self.begin_ns, name, value.into());
        self
    }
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
