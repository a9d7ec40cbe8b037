//! Tells [`Counting`] of the calls that concern it.

use std::cell::Cell;

use super::state::{Arguments, Function, Tracer};
use crate::cuda::counting::{Counting, KernelLaunch, Turn};
use crate::cuda::functions::{Call, FUNCTIONS, Work};
use crate::cuda::kernels::Shape;

const GRAPH_NOTE: &str =
    "a kernel of a CUDA graph has hardware counters only if it is also launched outside graphs";

thread_local! {
    /// The id of the stream of this thread's latest kernel, and its context and device.
    static LATEST_PLACE: Cell<Option<(u64, (u64, u64))>> = const { Cell::new(None) };
}

impl Tracer {
    /// `kernel` has the function and the shape, if the work is a kernel. `stream` has the id and the handle.
    ///
    /// # Safety
    /// The program has passed the function and the stream to the driver.
    #[inline(never)]
    pub(super) unsafe fn take_turn(
        &self,
        counting: &'static Counting,
        work: Work,
        kernel: Option<(u64, Shape)>,
        stream: (u64, u64),
    ) -> Option<Box<Turn>> {
        if let Work::Graph = work {
            self.note_once(GRAPH_NOTE.into());
        } else if kernel.is_none() {
            return None;
        }
        // SAFETY: the caller vouches for the handles.
        let launch =
            kernel.filter(|_| self.process.is_recording()).map(|(function, shape)| unsafe {
                let id = self.kernels.id_of(function, &shape);
                KernelLaunch { id, function, shape, place: self.place_of(stream) }
            });
        Some(Box::new(counting.before_launch(launch)))
    }

    /// # Safety
    /// The program has passed the handle to the driver as a stream.
    unsafe fn place_of(&self, (id, handle): (u64, u64)) -> (u64, u64) {
        if let Some((_, place)) = LATEST_PLACE.get().filter(|&(latest, _)| latest == id) {
            return place;
        }
        // SAFETY: the caller vouches for the handle.
        let place = unsafe { self.driver.place_of(handle) };
        LATEST_PLACE.set(Some((id, place)));
        place
    }

    /// Before any call that is no launch.
    pub(super) fn prepare_counting(&self, counting: &'static Counting, function: &Function) {
        match function.call {
            Call::BeginCapture => counting.interrupt(),
            Call::DestroyStream => counting.look_at_streams(),
            Call::DropContext { .. } => counting.release(),
            _ if waiting_stream(function).is_some() => drop(counting.before_launch(None)),
            _ => {}
        }
    }

    /// A counted kernel behind a wait for the host would keep the host from doing its part. So the
    /// wait is taken as work on its stream, and nothing is counted until the stream has finished.
    ///
    /// # Safety
    /// The driver has been called with these arguments.
    pub(super) unsafe fn end_dependency(&self, function: &Function, arguments: &Arguments) {
        let Some(counting) = self.counting.get() else { return };
        let Some(place) = waiting_stream(function) else { return };
        // SAFETY: the caller vouches for the stream.
        if unsafe { self.streams.begin_launch(function.stream(arguments[place])) }.is_some() {
            self.streams.end_launch();
        }
        counting.after_launch(Turn::Passing, true);
    }

    /// See [`Counting::tend`].
    pub fn tend_counters(is_last: bool) {
        if let Some(counting) = Self::existing().and_then(|tracer| tracer.counting.get()) {
            counting.tend(is_last);
        }
    }
}

/// Which argument is the stream, if the call makes one wait for the host or for another program.
fn waiting_stream(function: &Function) -> Option<usize> {
    match FUNCTIONS[function.number] {
        ("cuWaitExternalSemaphoresAsync", _) => Some(3),
        ("cuLaunchHostFunc" | "cuLaunchHostFunc_v2", _) | (_, Call::Dependency) => Some(0),
        _ => None,
    }
}
