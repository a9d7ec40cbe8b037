//! Tells the recorder of each launch, before the driver is called and when it returns.

use std::sync::atomic::Ordering::Relaxed;

use super::state::{Arguments, Begun, Function, OpenLaunch, Reports, Tracer};
use crate::cuda::collector::Level;
use crate::cuda::counting::Turn;
use crate::cuda::entry_points::{SUCCESS, Status};
use crate::cuda::functions::{Direction, Work};
use crate::cuda::kernels::Shape;
use crate::cuda::protocol::launches::{flag, kind};
use crate::cuda::protocol::messages::{CuLaunch, CuReturn};
use crate::{os, python};

/// `CUlaunchConfig`, as far as it is read.
#[repr(C)]
struct LaunchConfig {
    shape: Shape,
    stream: u64,
}

impl Tracer {
    /// `None` if the call will run nothing.
    ///
    /// # Safety
    /// The arguments are fit for the function.
    #[inline]
    pub(super) unsafe fn before_launch(
        &'static self,
        function: &Function,
        work: Work,
        stream_place: Option<usize>,
        arguments: &Arguments,
    ) -> Option<Begun> {
        let mut handle = stream_place.map_or(0, |place| arguments[place]);
        if let Work::ConfiguredKernel = work {
            // SAFETY: the caller vouches for the configuration.
            handle = unsafe { (arguments[0] as *const LaunchConfig).as_ref() }?.stream;
        }
        let handle = function.stream(handle);
        // SAFETY: the caller vouches for the stream.
        let Some(stream) = (unsafe { self.streams.begin_launch(handle) }) else {
            return Some(Begun::Capture { stream: handle });
        };

        let mut turn = None;
        if let Some(counting) = self.counting.get().filter(|it| !it.is_over()) {
            // SAFETY: the caller vouches for the arguments.
            turn = unsafe {
                self.take_turn(counting, work, kernel_in(work, arguments), (stream, handle))
            };
        }
        let is_counted = matches!(turn.as_deref(), Some(Turn::Counted { .. }));

        let is_recording = is_counted || self.process.is_recording();
        if !is_recording {
            self.collector.aim_for(Level::Nothing);
            let (gate, is_traced) = self.collector.hold_level();
            if !is_traced {
                let reports = Reports::Nothing;
                let launch = OpenLaunch { reports, is_traced, raises: 0, _gate: gate, turn };
                return Some(Begun::Launch(launch));
            }
        }
        // SAFETY: the caller vouches for the arguments.
        let (mut launch, must_be_timed) = unsafe { self.describe(work, arguments) }?;
        launch.function = function.number as u64;
        launch.stream = stream;
        launch.thread = os::thread_id();
        launch.begin_ns = os::now_ns();
        launch.stack = python::stack_of_call(launch.begin_ns);

        let mut has_waited = if is_counted {
            self.collector.stop_timing()
        } else {
            is_recording && self.aim_for_launch(launch.begin_ns, must_be_timed)
        };
        let raises = self.collector.raises();
        let (gate, is_traced) = self.collector.hold_level();
        if is_traced {
            self.streams.name_as_cupti_does(self.collector);
        }
        has_waited |= is_traced && self.separate_from_other_streams(stream);
        if has_waited {
            launch.begin_ns = os::now_ns();
        }
        launch.flags =
            self.flags(launch.begin_ns, is_recording, is_traced, must_be_timed || is_counted);
        if is_counted {
            launch.flags |= flag::COUNTED;
        }
        self.channel.send_from(launch.stack, &launch);
        let needs_end = is_traced || is_counted || function.call.can_block();
        let reports = if needs_end { Reports::Return } else { Reports::Failure };
        Some(Begun::Launch(OpenLaunch { reports, is_traced, raises, _gate: gate, turn }))
    }

    #[inline]
    pub(super) fn after_launch(&self, launch: OpenLaunch, status: Status) {
        let has_raced = !launch.is_traced && self.collector.has_raised_since(launch.raises);
        let is_told = match launch.reports {
            Reports::Nothing => false,
            Reports::Failure => status != SUCCESS || has_raced,
            Reports::Return => true,
        };
        if is_told {
            self.channel.send(&CuReturn {
                thread: os::thread_id(),
                end_ns: os::now_ns(),
                status: status as u64,
                has_raced: has_raced.into(),
            });
        }
        self.streams.end_launch();
        drop(launch._gate);
        if let (Some(turn), Some(counting)) = (launch.turn, self.counting.get()) {
            counting.after_launch(*turn, status == SUCCESS);
        }
    }

    /// The launch, and whether it must be timed because the recorder could not count it otherwise.
    /// `None` if it runs nothing.
    ///
    /// # Safety
    /// The arguments are fit for the work.
    #[inline]
    unsafe fn describe(&self, work: Work, arguments: &Arguments) -> Option<(CuLaunch, bool)> {
        let plain = |kind, object| CuLaunch { kind, object, ..CuLaunch::default() };
        match work {
            Work::Kernel | Work::ConfiguredKernel => {
                // SAFETY: the caller vouches for the arguments.
                let (handle, shape) = unsafe { kernel_in(work, arguments) }?;
                // SAFETY: as above.
                let (id, is_first) = unsafe { self.kernels.launch(handle, &shape) };
                let (grid, block) = (shape.grid.map(u64::from), shape.block.map(u64::from));
                Some((CuLaunch { grid, block, ..plain(kind::KERNEL, id) }, is_first))
            }
            Work::Graph => {
                let (id, must_be_timed) = self.graphs.launch(arguments[0]);
                Some((plain(kind::GRAPH, id), must_be_timed))
            }
            Work::Copy(_) | Work::Fill(_) if arguments[2] == 0 => None,
            Work::Copy(direction) => {
                let kind = match direction {
                    Direction::ToDevice => kind::COPY_TO_DEVICE,
                    Direction::ToHost => kind::COPY_TO_HOST,
                    Direction::OnDevice => kind::COPY_ON_DEVICE,
                };
                Some((plain(kind, arguments[2]), false))
            }
            Work::Fill(size) => Some((plain(kind::FILL, arguments[2].saturating_mul(size)), false)),
            Work::OtherCopy => Some((plain(kind::OTHER_COPY, 0), true)),
            Work::OtherFill => Some((plain(kind::FILL, 0), true)),
            // SAFETY: the caller vouches for the list.
            Work::Batch => Some((plain(kind::BATCH, unsafe { bytes_of_batch(arguments) }), true)),
            Work::OtherBatch => Some((plain(kind::BATCH, 0), true)),
        }
    }

    /// Keeps a kernel that may be stuck on the last stream from holding up the records of this one.
    /// Returns whether that took any time.
    #[inline]
    fn separate_from_other_streams(&self, stream: u64) -> bool {
        let previous = self.timed_stream.load(Relaxed);
        if previous == stream {
            return false;
        }
        self.timed_stream.store(stream, Relaxed);
        previous != 0 && !self.streams.is_idle(previous) && self.collector.begin_new_buffer()
    }
}

/// The function and the shape, if the work is a kernel.
///
/// # Safety
/// The arguments are fit for the work.
#[inline]
unsafe fn kernel_in(work: Work, arguments: &Arguments) -> Option<(u64, Shape)> {
    let (handle, shape) = match work {
        Work::Kernel => {
            let [handle, x, y, z, width, height, depth, shared_bytes, ..] = *arguments;
            let grid = [x, y, z].map(|size| size as u32);
            let block = [width, height, depth].map(|size| size as u32);
            (handle, Shape { grid, block, shared_bytes: shared_bytes as u32 })
        }
        // SAFETY: the caller vouches for the configuration.
        Work::ConfiguredKernel => (arguments[1], unsafe { *(arguments[0] as *const Shape) }),
        _ => return None,
    };
    if handle == 0 { None } else { Some((handle, shape)) }
}

/// # Safety
/// The arguments are fit for [`Work::Batch`].
unsafe fn bytes_of_batch(arguments: &Arguments) -> u64 {
    let (sizes, count) = (arguments[2] as *const u64, arguments[3] as usize);
    if sizes.is_null() {
        return 0;
    }
    // SAFETY: the caller vouches for the list.
    let sizes = unsafe { std::slice::from_raw_parts(sizes, count) };
    sizes.iter().fold(0, |sum, &size| sum.saturating_add(size))
}
