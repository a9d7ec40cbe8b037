//! What the host did: the calls that launched commands, and the waits that saw them finished.

use foldhash::HashMap;

use crate::backends::record::ledger::Ledger;
use crate::backends::record::shared::cupti::call;
use crate::backends::record::shared::message::CuCallName;
use crate::profile::{Batch, ProcessId, Span, SpanKind};

/// At least this many of the latest calls are kept, which is more than any stream holds.
const CALLS_KEPT: usize = 1 << 16;
const ROUNDS_OF_WAITS_KEPT: u64 = 3;

#[derive(Clone, Copy, Default)]
pub(super) struct Call {
    pub thread: u32,
    pub is_blocking: bool,
    pub begin_ns: u64,
    pub end_ns: u64,
}

/// What a wait is for. Its record does not say which one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Scope {
    Stream,
    Context,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Wait {
    scope: Scope,
    begin_ns: u64,
    end_ns: u64,
    round: u64,
}

struct Function {
    name: String,
    is_blocking: bool,
    waits_for: Option<Scope>,
}

#[derive(Default)]
pub(super) struct Calls {
    functions: HashMap<u64, Function>,
    /// By correlation id.
    recent: HashMap<u64, Call>,
    older: HashMap<u64, Call>,
    waits: Vec<Wait>,
}

impl Calls {
    pub fn name(&mut self, CuCallName { function, name }: CuCallName) {
        // What follows an underscore is a version, or a variant for default streams.
        let name = name.split('_').next().unwrap_or_default();
        let is_blocking =
            name.contains("Synchronize") || name.contains("Memcpy") && !name.contains("Async");
        let waits_for = match name {
            "cuStreamSynchronize" => Some(Scope::Stream),
            "cuCtxSynchronize" => Some(Scope::Context),
            _ => None,
        };
        self.functions.insert(function, Function { name: name.into(), is_blocking, waits_for });
    }

    #[inline]
    pub fn add(
        &mut self,
        record: &[u8],
        round: u64,
        process: ProcessId,
        ledger: &mut Ledger,
        batch: &mut Batch,
    ) {
        let Some(function) = self.functions.get(&call::FUNCTION.of(record)) else { return };
        let (thread, begin_ns, end_ns) =
            (call::THREAD.of(record) as u32, call::START.of(record), call::END.of(record));
        let is_blocking = function.is_blocking && end_ns != 0;
        self.recent
            .insert(call::CORRELATION.of(record), Call { thread, is_blocking, begin_ns, end_ns });
        if is_blocking {
            let label = ledger.label(&function.name, batch);
            batch.spans.push(Span {
                kind: SpanKind::Wait,
                label,
                process,
                thread,
                begin_ns,
                end_ns,
            });
            let succeeded = function.waits_for.filter(|_| call::RESULT.of(record) == 0);
            self.waits.extend(succeeded.map(|scope| Wait { scope, begin_ns, end_ns, round }));
        }
    }

    #[inline]
    pub fn get(&self, correlation: u64) -> Option<Call> {
        self.recent.get(&correlation).or_else(|| self.older.get(&correlation)).copied()
    }

    pub fn sort_waits(&mut self) {
        self.waits.sort();
    }

    /// When the first wait of this scope returned that began after `launched_ns`.
    #[inline]
    pub fn first_wait_after(&self, launched_ns: u64, scope: Scope) -> Option<u64> {
        let index =
            self.waits.partition_point(|wait| (wait.scope, wait.begin_ns) < (scope, launched_ns));
        self.waits.get(index).filter(|wait| wait.scope == scope).map(|wait| wait.end_ns)
    }

    pub fn forget_old(&mut self, round: u64) {
        self.waits.retain(|wait| round - wait.round < ROUNDS_OF_WAITS_KEPT);
        if self.recent.len() >= CALLS_KEPT {
            std::mem::swap(&mut self.recent, &mut self.older);
            self.recent.clear();
        }
    }
}
