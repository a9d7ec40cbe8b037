//! What the host did: the calls that launched commands, and the waits that saw them finished.

use foldhash::HashMap;

use crate::backends::record::ledger::Ledger;
use crate::backends::record::shared::cupti::{KIND, call, wait};
use crate::backends::record::shared::message::CuCallName;
use crate::profile::{Batch, ProcessId, Span, SpanKind};

/// At least this many of the latest calls are kept, which is more than any stream holds.
const CALLS_KEPT: usize = 1 << 16;
const ROUNDS_OF_WAITS_KEPT: u64 = 3;
/// From `CUpti_ActivitySynchronizationType`.
const FOR_STREAM: u64 = 3;
const FOR_CONTEXT: u64 = 4;

#[derive(Clone, Copy, Default)]
pub(super) struct Call {
    pub thread: u32,
    pub begin_ns: u64,
    pub end_ns: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Wait {
    context: u64,
    /// `None` for all the streams of the context.
    stream: Option<u64>,
    begin_ns: u64,
    end_ns: u64,
    round: u64,
}

#[derive(Default)]
pub(super) struct Calls {
    /// For each traced function, its name if it blocks.
    functions: HashMap<(u64, u64), Option<String>>,
    /// By correlation id.
    recent: HashMap<u64, Call>,
    older: HashMap<u64, Call>,
    waits: Vec<Wait>,
}

impl Calls {
    pub fn name(&mut self, CuCallName { kind, function, name }: CuCallName) {
        let blocks =
            name.contains("Synchronize") || name.contains("Memcpy") && !name.contains("Async");
        // What follows an underscore is a version, or a variant for default streams.
        let plain = name.trim_start_matches('_').split('_').next().unwrap_or_default();
        self.functions.insert((kind, function), blocks.then(|| plain.into()));
    }

    #[inline]
    pub fn add(
        &mut self,
        record: &[u8],
        process: ProcessId,
        ledger: &mut Ledger,
        batch: &mut Batch,
    ) {
        let Some(blocking_name) = self.functions.get(&(KIND.of(record), call::FUNCTION.of(record)))
        else {
            return;
        };
        let (thread, begin_ns, end_ns) =
            (call::THREAD.of(record) as u32, call::START.of(record), call::END.of(record));
        self.recent.insert(call::CORRELATION.of(record), Call { thread, begin_ns, end_ns });
        if let Some(name) = blocking_name.as_ref().filter(|_| end_ns != 0) {
            let label = ledger.label(name, batch);
            batch.spans.push(Span {
                kind: SpanKind::Wait,
                label,
                process,
                thread,
                begin_ns,
                end_ns,
            });
        }
    }

    pub fn add_wait(&mut self, record: &[u8], round: u64) {
        let [what, context, stream, begin_ns, end_ns] =
            [wait::TYPE, wait::CONTEXT, wait::STREAM, wait::START, wait::END]
                .map(|field| field.of(record));
        if matches!(what, FOR_STREAM | FOR_CONTEXT) && end_ns != 0 {
            self.waits.push(Wait {
                context,
                stream: (what == FOR_STREAM).then_some(stream),
                begin_ns,
                end_ns,
                round,
            });
        }
    }

    #[inline]
    pub fn get(&self, correlation: u64) -> Option<Call> {
        self.recent.get(&correlation).or_else(|| self.older.get(&correlation)).copied()
    }

    pub fn sort_waits(&mut self) {
        self.waits.sort();
    }

    /// When the first wait returned that began after `launched_ns` and covers the stream.
    #[inline]
    pub fn first_wait_after(&self, launched_ns: u64, context: u64, stream: u64) -> Option<u64> {
        let first = |stream: Option<u64>| {
            let index = self.waits.partition_point(|wait| {
                (wait.context, wait.stream, wait.begin_ns) < (context, stream, launched_ns)
            });
            self.waits
                .get(index)
                .filter(|wait| (wait.context, wait.stream) == (context, stream))
                .map(|wait| wait.end_ns)
        };
        first(Some(stream)).into_iter().chain(first(None)).min()
    }

    pub fn forget_old(&mut self, round: u64) {
        self.waits.retain(|wait| round - wait.round < ROUNDS_OF_WAITS_KEPT);
        if self.recent.len() >= CALLS_KEPT {
            std::mem::swap(&mut self.recent, &mut self.older);
            self.recent.clear();
        }
    }
}
