//! What recording, and the readers of files, take from the heap.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use gpuscope::embed::Run;
use gpuscope::profile::CommandKind;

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
