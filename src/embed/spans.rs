//! Turns the range events of each thread into spans with ids, parents and arguments.

use super::argument::Piece;
use super::source::PROCESS;
use crate::profile::{
    Argument, ArgumentValue, Batch, LabelId, Notice, OpenRange, OpenRanges, RangeKey, SeriesId,
    Span, SpanKind,
};
use crate::text;

/// What is known of the thread behind one ring.
pub(super) struct Thread {
    pub id: u32,
    /// Its own for each ring: a simulated host gives all threads one id.
    key: RangeKey,
    /// The pieces so far of a text argument.
    text: Vec<u8>,
    /// The numbers of its next command.
    pub numbers: Vec<(SeriesId, f64)>,
    /// Its ring dropped records before the last drain ended.
    has_dropped: bool,
}

impl Thread {
    pub fn new(id: u32, ring_number: u64) -> Self {
        let key = RangeKey::Pushed { thread: id, domain: ring_number };
        Self { id, key, text: Vec::new(), numbers: Vec::new(), has_dropped: false }
    }

    /// Forgets what an earlier profile has left.
    pub fn reset(&mut self) {
        self.text.clear();
        self.numbers.clear();
        self.has_dropped = false;
    }
}

/// The spans of one profile. A runtime names a range by its label and the time of its beginning.
#[derive(Default)]
pub(super) struct Spans {
    started_ns: u64,
    open: OpenRanges<LabelId>,
    /// Those of threads that have exited, to be cut at the end of this drain.
    unended: Vec<OpenRange<LabelId>>,
    lost_arguments: u64,
    has_cut_text: bool,
}

impl Spans {
    pub fn since(started_ns: u64) -> Self {
        Self { started_ns, ..Self::default() }
    }

    pub fn enter(&mut self, thread: &Thread, label: LabelId, begin_ns: u64) {
        self.open.begin(thread.key, label, thread.id, begin_ns);
    }

    pub fn add_argument(
        &mut self,
        thread: &mut Thread,
        (label, begin_ns): (LabelId, u64),
        name: LabelId,
        piece: &Piece,
    ) {
        let value: ArgumentValue = match piece {
            Piece::Signed(number) => (*number).into(),
            Piece::Unsigned(number) => (*number).into(),
            Piece::Float(number) => (*number).into(),
            Piece::Text(piece) => {
                if !piece.append_to(&mut thread.text) {
                    return;
                }
                self.has_cut_text |= piece.was_cut;
                String::from_utf8_lossy(&thread.text).as_ref().into()
            }
        };
        match self.open.find_mut(thread.key, is_range(label, begin_ns)) {
            Some(range) => range.arguments.push(Argument { name, value }),
            None => self.lost_arguments += 1,
        }
    }

    /// Ends a range that was entered, or adds a span that is reported once it is over.
    pub fn end(&mut self, thread: &Thread, mut span: Span) -> Span {
        let Span { kind, label, begin_ns, end_ns, .. } = span;
        if kind == SpanKind::Range {
            if let Some(range) = self.open.end_where(thread.key, is_range(label, begin_ns)) {
                return range.into_span(PROCESS, label, end_ns);
            }
            span.id = self.open.new_id();
        }
        if let Some(outer) = self.open.find_mut(thread.key, |outer| outer.begin_ns <= begin_ns) {
            span.parent = outer.id;
        }
        // It began in an earlier profile, which has that part of it.
        if (begin_ns..end_ns).contains(&self.started_ns) {
            span.begin_ns = self.started_ns;
        }
        Span { process: PROCESS, thread: thread.id, ..span }
    }

    /// Forgets a thread's open ranges if their ends may be among what its ring dropped.
    ///
    /// A ring that fills during one drain gives the records from before the drop to the next.
    pub fn after_ring(&mut self, thread: &mut Thread, has_dropped: bool) {
        if has_dropped || thread.has_dropped {
            thread.text.clear();
            while let Some(range) = self.open.end(thread.key) {
                self.lost_arguments += range.arguments.len() as u64;
            }
        }
        thread.has_dropped = has_dropped;
    }

    /// The thread will end no more ranges in this profile.
    pub fn finish_thread(&mut self, thread: &Thread) {
        let first = self.unended.len();
        while let Some(range) = self.open.end(thread.key) {
            self.unended.push(range);
        }
        self.unended[first..].reverse();
    }

    /// Cuts the ranges of finished threads at `now_ns`, and tells what this drain has lost.
    pub fn after_drain(&mut self, now_ns: u64, batch: &mut Batch) {
        if !self.unended.is_empty() {
            let count = text::count(self.unended.len() as u64);
            let text = format!("{count} ranges had not ended, and are cut short");
            batch.notices.push(Notice::Note { text });
        }
        for range in self.unended.drain(..) {
            let label = range.name;
            batch.spans.push(range.into_span(PROCESS, label, now_ns));
        }
        if std::mem::take(&mut self.has_cut_text) {
            let text = "some arguments of ranges are cut to 4,096 bytes".into();
            batch.notices.push(Notice::Note { text });
        }
        let count = std::mem::take(&mut self.lost_arguments);
        if count > 0 {
            let cause = "they are arguments of ranges that this profile has only in part".into();
            batch.notices.push(Notice::Dropped { count, cause });
        }
    }
}

fn is_range(label: LabelId, begin_ns: u64) -> impl Fn(&OpenRange<LabelId>) -> bool {
    move |range| range.name == label && range.begin_ns == begin_ns
}
