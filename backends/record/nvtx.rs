//! Pairs the two ends of each NVTX range.

use foldhash::HashMap;

use super::ledger::Ledger;
use super::shared::message::{NvtxBegin, NvtxEnd};
use crate::profile::{Batch, Notice, ProcessId, Span, SpanKind};

#[derive(Default)]
pub(super) struct Ranges {
    /// Pushed ranges nest within a thread and a domain. The others go by their id.
    open: HashMap<[u64; 3], Vec<NvtxBegin>>,
}

fn key(thread: u64, domain: u64, id: u64) -> [u64; 3] {
    if id == 0 { [thread, domain, 0] } else { [0, 0, id] }
}

impl Ranges {
    pub fn begin(&mut self, begin: NvtxBegin) {
        self.open.entry(key(begin.thread, begin.domain, begin.id)).or_default().push(begin);
    }

    pub fn end(
        &mut self,
        end: &NvtxEnd,
        process: ProcessId,
        ledger: &mut Ledger,
        batch: &mut Batch,
    ) {
        let key = key(end.thread, end.domain, end.id);
        let begin = if end.id == 0 {
            self.open.get_mut(&key).and_then(Vec::pop)
        } else {
            self.open.remove(&key).and_then(|mut one| one.pop())
        };
        if let Some(begin) = begin.filter(|begin| begin.is_paused == 0) {
            let label = ledger.label(&begin.text, batch);
            let (thread, begin_ns, end_ns) = (begin.thread as u32, begin.host_ns, end.host_ns);
            batch.spans.push(Span {
                kind: SpanKind::Range,
                label,
                process,
                thread,
                begin_ns,
                end_ns,
            });
        }
    }

    pub fn finish(self, batch: &mut Batch) {
        let count = self.open.values().flatten().filter(|begin| begin.is_paused == 0).count();
        if count > 0 {
            batch.notices.push(Notice::Note {
                text: format!("{count} NVTX ranges never ended, and are left out"),
            });
        }
    }
}
