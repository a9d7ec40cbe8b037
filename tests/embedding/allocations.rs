//! What recording, and the readers of files, take from the heap.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use gpuscope::ProfileSink;
use gpuscope::analysis::Profile;
use gpuscope::embed::Run;
use gpuscope::profile::{Argument, Chunk, CommandKind, LabelId, Span, SpanId};
use gpuscope::store::FileSink;

use crate::runtime::{Runtime, report};

/// What the calling thread has done since it last looked.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub allocations: usize,
    pub held_bytes: isize,
    pub peak_bytes: isize,
}

const NONE: Usage = Usage { allocations: 0, held_bytes: 0, peak_bytes: 0 };

thread_local!(static USAGE: Cell<Usage> = const { Cell::new(NONE) });

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: each call is passed on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Usage { allocations, held_bytes, peak_bytes } = USAGE.get();
        let held_bytes = held_bytes + layout.size() as isize;
        let peak_bytes = peak_bytes.max(held_bytes);
        USAGE.set(Usage { allocations: allocations + 1, held_bytes, peak_bytes });
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        USAGE.set(Usage {
            held_bytes: USAGE.get().held_bytes - layout.size() as isize,
            ..USAGE.get()
        });
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

pub fn usage_of(work: impl FnOnce()) -> Usage {
    USAGE.set(NONE);
    work();
    USAGE.get()
}

#[test]
fn recording_allocates_nothing_even_into_a_full_ring() {
    let (runtime, other) = (Runtime::new(), Runtime::new());
    let label = runtime.profiler.label("step");
    let (zone, number) = (runtime.profiler.zone("frame"), runtime.profiler.number("lights", ""));
    runtime.profiler.attach_thread();
    other.profiler.attach_thread();
    let _other_profile = other.start(gpuscope::sinks::MemorySink::new());
    let memory = runtime.profile(|_| {
        let usage = usage_of(|| {
            for index in 0..1000 {
                let _range = label.enter();
                runtime.launch(5);
                other.launch(5);
                runtime.queue.transfer(CommandKind::CopyPeer, 64, Run::ticks(1, 2));
                runtime.device.allocated(index, 64);
                runtime.device.sample_clock(|| runtime.clock.ticks());
            }
        });
        assert_eq!(usage.allocations, 0);
    });
    assert_eq!(report(&memory).dropped, 6000 - 1024);

    let memory = runtime.profile(|_| {
        let usage = usage_of(|| {
            let run = Run::ticks(1, 2).with_ticket(runtime.queue.ticket());
            runtime.queue.with_numbers(&[(number, 1.0); 20]).zone(&zone, run);
        });
        assert_eq!(usage.allocations, 0);
    });
    assert_eq!(memory.records().counters.len(), 20);
}

#[test]
fn with_profiling_off_a_thread_gets_no_ring() {
    let runtime = Runtime::new();
    assert_eq!(usage_of(|| runtime.launch(5)).allocations, 0);
}

#[test]
fn dropped_handles_are_forgotten() {
    let runtime = Runtime::new();
    let usage = usage_of(|| {
        for _ in 0..5000 {
            runtime.profiler.program("jit").kernel("fused").unwrap();
            runtime.device.queue("short-lived");
        }
    });
    assert!(usage.held_bytes < 4096, "{usage:?}");
}

#[test]
fn arguments_allocate_nothing_where_they_are_recorded() {
    let runtime = Runtime::new();
    let label = runtime.profiler.label("step");
    let text = "x".repeat(300);
    runtime.profiler.attach_thread();
    let memory = runtime.profile(|_| {
        let usage = usage_of(|| _ = label.enter().argument(&label, 1).argument(&label, &*text));
        assert_eq!(usage.allocations, 0);
    });
    assert_eq!(memory.records().spans[0].arguments.len(), 2);
}

#[test]
fn ranges_that_differ_in_their_arguments_are_written_and_read_in_flat_memory() {
    // Kept whole, these would take over 60 MB.
    const RANGES: u64 = 300_000;
    const MAX_BYTES: isize = 16 << 20;
    let file = tempfile::NamedTempFile::new().unwrap();
    let writing = usage_of(|| {
        let mut sink = FileSink::create(file.path()).unwrap();
        sink.begin(&Default::default()).unwrap();
        for number in 0..RANGES {
            let arguments = vec![
                Argument::new(LabelId(2), number),
                Argument::new(LabelId(3), number * 3),
                Argument::new(LabelId(4), format!("[[{number}, 768], [768]]")),
            ];
            let span =
                Span { label: LabelId(1), id: SpanId(number + 1), arguments, ..Span::default() };
            sink.write(Chunk::Spans(&[span])).unwrap();
        }
        sink.end(&Default::default()).unwrap();
    });
    let mut arguments = 0;
    let reading = usage_of(|| {
        let count = |chunk: Chunk<'_>| {
            if let Chunk::Spans(spans) = chunk {
                arguments += spans.iter().map(|span| span.arguments.len() as u64).sum::<u64>();
            }
            Ok(())
        };
        Profile::open(file.path()).unwrap().for_each_chunk(count).unwrap();
    });
    assert_eq!(arguments, 3 * RANGES);
    assert!(writing.peak_bytes.max(reading.peak_bytes) < MAX_BYTES, "{writing:?} {reading:?}");
}
