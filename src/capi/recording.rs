//! Recording. None of it locks or allocates, and with no session running it does nothing.

use std::ffi::{CStr, c_char, c_void};

use super::boundary::{Failure, Fallible, answer, call, non_null, null, required};
use super::{
    gpuscope_device, gpuscope_kernel, gpuscope_label, gpuscope_queue, gpuscope_status, handles,
    sized,
};
pub use crate::backends::plugin::abi::{gpuscope_command_kind, gpuscope_outcome};
use crate::embed::{Grid, Run, Ticket, Value};
use crate::profile::{CommandKind, HostTimestamps, Outcome, SpanKind, Ticks};

/// What a host thread was doing.
#[repr(u32)]
pub enum gpuscope_span_kind {
    /// A named range.
    Range = 0,
    /// A blocking wait.
    Wait = 1,
    /// Any other call.
    Call = 2,
}

macro_rules! same_codes {
    ($($ours:ident $theirs:ident: $($variant:ident)*;)*) => {
        $($(const _: () = assert!($ours::$variant as u32 == $theirs::$variant as u32);)*)*
    };
}

same_codes! {
    gpuscope_outcome Outcome: Finished Failed Unfinished;
    gpuscope_span_kind SpanKind: Range Wait Call;
    gpuscope_command_kind CommandKind: Kernel ReadBuffer WriteBuffer CopyBuffer FillBuffer CopyHostToDevice
        CopyDeviceToHost CopyPeer HostFunction Barrier CommandBuffer Other Zone Draw;
}

/// The shape of a launch. Unused dimensions are zero.
#[repr(C)]
pub struct gpuscope_grid {
    /// Work-items in each dimension.
    pub global: [u64; 3],
    /// The work-group size. All zero if the driver chose it.
    pub local: [u32; 3],
}

/// How and when a command ran. Zero means unknown in every field.
///
/// Its start and end give it a duration. It gets a place on the host clock too if its device's
/// clock is sampled, or if it has `enqueue_begin_ns`.
#[repr(C)]
pub struct gpuscope_run {
    /// The raw tick at which the host put it on the queue.
    pub queued: u64,
    /// The raw tick at which the runtime handed it to the device.
    pub submitted: u64,
    /// The raw tick at which the device began it.
    pub started: u64,
    /// The raw tick at which the device finished it.
    pub ended: u64,
    /// `gpuscope_now_ns()` just before the enqueue call.
    pub enqueue_begin_ns: u64,
    /// `gpuscope_now_ns()` just after it. The `queued` tick must lie between the two.
    pub enqueue_end_ns: u64,
    /// A host time at which it was known to have finished. With zero, its drain's time serves.
    pub seen_done_ns: u64,
    /// The runtime's own number for it. If a queue's commands have none, they count from 1.
    pub id: u64,
    /// Shared by the commands of one call, such as a graph launch.
    pub launch: u64,
    /// A `gpuscope_outcome`.
    pub outcome: u32,
}

/// Reads a device's counter. Zero means that it could not.
pub type gpuscope_read_ticks = Option<unsafe extern "C" fn(user: *mut c_void) -> u64>;

#[cold]
fn no_such(code: u32, what: &str) -> Failure {
    Failure::new(gpuscope_status::OutOfRange, format_args!("{code} is no {what}"))
}

impl gpuscope_run {
    #[inline(always)]
    fn checked_outcome(&self) -> Fallible<Outcome> {
        Outcome::from_code(self.outcome.into()).ok_or_else(|| no_such(self.outcome, "outcome"))
    }

    #[inline(always)]
    fn to_run(&self, outcome: Outcome) -> Run {
        Run {
            id: wide(&self.id),
            launch: wide(&self.launch),
            outcome,
            ticks: Ticks {
                queued: wide(&self.queued),
                submitted: wide(&self.submitted),
                started: wide(&self.started),
                ended: wide(&self.ended),
            },
            host: HostTimestamps {
                enqueue_begin_ns: wide(&self.enqueue_begin_ns),
                enqueue_end_ns: wide(&self.enqueue_end_ns),
                seen_done_ns: wide(&self.seen_done_ns),
            },
            ..Run::untimed(outcome)
        }
    }
}

impl gpuscope_grid {
    #[inline(always)]
    fn to_grid(&self) -> Grid {
        let Self { global: [x, y, z], local: [a, b, c] } = self;
        Grid { global: [wide(x), wide(y), wide(z)], local: [alone(a), alone(b), alone(c)] }
    }
}

/// Reads one field by itself. The caller has just written it, and a load that spanned two of its
/// stores would stall until both had reached the cache.
#[inline(always)]
fn alone<T: Copy>(field: &T) -> T {
    // SAFETY: it is a reference.
    unsafe { std::ptr::read_volatile(field) }
}

/// Like [`alone`], by way of a vector register: a record has more fields than x86 has others.
#[inline(always)]
fn wide(field: &u64) -> u64 {
    // SAFETY: `f64` has the layout of `u64`, and any bits are a valid one.
    alone(unsafe { &*std::ptr::from_ref(field).cast::<f64>() }).to_bits()
}

/// Records a kernel launch that has finished. `grid` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_record_dispatch_sized(
    queue: *const gpuscope_queue,
    kernel: *const gpuscope_kernel,
    grid: *const gpuscope_grid,
    run: *const gpuscope_run,
    grid_size: usize,
    run_size: usize,
) -> gpuscope_status {
    if grid_size != size_of::<gpuscope_grid>() || run_size != size_of::<gpuscope_run>() {
        // SAFETY: the API's contract.
        return unsafe { dispatch_copies(queue, kernel, grid, run, grid_size, run_size) };
    }
    const UNKNOWN: &gpuscope_grid = &gpuscope_grid { global: [0; 3], local: [0; 3] };
    // SAFETY: the API's contract.
    call(|| unsafe {
        let (queue, kernel) = (&handles::get(queue)?.0, &handles::get(kernel)?.kernel);
        let (grid, run) = (grid.as_ref().unwrap_or(UNKNOWN), required(run, "the run")?);
        let outcome = run.checked_outcome()?;
        queue.with_numbers(&[]).record(
            CommandKind::Kernel,
            Some(kernel),
            Ticket::default(),
            #[inline(always)]
            || (grid.to_grid(), run.to_run(outcome)),
        );
        Ok(())
    })
}

/// For a caller of another release. It is apart so that the usual dispatch copies nothing.
///
/// # Safety
/// The API's contract.
#[cold]
#[inline(never)]
unsafe extern "C" fn dispatch_copies(
    queue: *const gpuscope_queue,
    kernel: *const gpuscope_kernel,
    grid: *const gpuscope_grid,
    run: *const gpuscope_run,
    grid_size: usize,
    run_size: usize,
) -> gpuscope_status {
    // SAFETY: the caller's promise.
    call(|| unsafe {
        let queue = &handles::get(queue)?.0;
        let kernel = &handles::get(kernel)?.kernel;
        let grid = sized::read_optional(grid, grid_size)?.map(|grid| grid.to_grid());
        let run = sized::read(run, run_size, "the run")?;
        queue.dispatch(kernel, grid.unwrap_or_default(), run.to_run(run.checked_outcome()?));
        Ok(())
    })
}

/// Records a finished command of any `gpuscope_command_kind` but a kernel, a zone or a draw.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_record_transfer_sized(
    queue: *const gpuscope_queue,
    kind: u32,
    bytes: u64,
    run: *const gpuscope_run,
    run_size: usize,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    call(|| unsafe {
        let queue = &handles::get(queue)?.0;
        let is_transfer = |kind: &CommandKind| !kind.has_kernel() && *kind != CommandKind::Zone;
        let known = CommandKind::from_code(kind.into()).filter(is_transfer);
        let kind = known.ok_or_else(|| no_such(kind, "kind of transfer"))?;
        let copy;
        let run = if run_size == size_of::<gpuscope_run>() {
            required(run, "the run")?
        } else {
            copy = sized::read(run, run_size, "the run")?;
            &copy
        };
        queue.transfer(kind, bytes, run.to_run(run.checked_outcome()?));
        Ok(())
    })
}

/// Records an allocation, at this moment. `allocation` pairs it with its release.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_record_allocation(
    device: *const gpuscope_device,
    allocation: u64,
    bytes: u64,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    call(|| unsafe { handles::get(device) }.map(|device| device.0.allocated(allocation, bytes)))
}

/// Records the release of an allocation, at this moment.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_record_free(
    device: *const gpuscope_device,
    allocation: u64,
    bytes: u64,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    call(|| unsafe { handles::get(device) }.map(|device| device.0.freed(allocation, bytes)))
}

/// Records a reading of a device's counter, for a runtime whose clock no backend samples.
/// `read_ticks` is called only while a session runs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_record_clock(
    device: *const gpuscope_device,
    read_ticks: gpuscope_read_ticks,
    user: *mut c_void,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    call(|| unsafe {
        let device = &handles::get(device)?.0;
        read_ticks.map(|read| device.sample_clock(|| read(user))).ok_or_else(|| null("read_ticks"))
    })
}

/// Records a `gpuscope_span_kind` of this thread, from host times that the caller has read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_record_span(
    label: *const gpuscope_label,
    kind: u32,
    begin_ns: u64,
    end_ns: u64,
) -> gpuscope_status {
    call(|| {
        // SAFETY: the API's contract.
        let label = &unsafe { handles::get(label) }?.0;
        let kind = SpanKind::from_code(kind.into()).ok_or_else(|| no_such(kind, "kind of span"))?;
        label.record(kind, begin_ns, end_ns);
        Ok(())
    })
}

/// Begins a range on this thread. Pass `token` to `gpuscope_range_end`, on the same thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_range_begin(
    label: *const gpuscope_label,
    token: *mut u64,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    unsafe { answer(token, || Ok(handles::get(label)?.0.begin())) }
}

/// # Safety
/// The API's contract.
unsafe fn add_argument(
    label: *const gpuscope_label,
    token: u64,
    name: *const gpuscope_label,
    value: Value<'_>,
) -> Fallible {
    // SAFETY: the caller's promise.
    unsafe { handles::get(label)?.0.argument(token, &handles::get(name)?.0, value) };
    Ok(())
}

/// Gives a signed number, as the argument `name`, to a range that this thread has begun and not ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_range_argument_int(
    label: *const gpuscope_label,
    token: u64,
    name: *const gpuscope_label,
    value: i64,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    call(|| unsafe { add_argument(label, token, name, value.into()) })
}

/// Gives an unsigned number, as the argument `name`, to a range that this thread has begun and not ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_range_argument_uint(
    label: *const gpuscope_label,
    token: u64,
    name: *const gpuscope_label,
    value: u64,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    call(|| unsafe { add_argument(label, token, name, value.into()) })
}

/// Gives a floating-point number, as the argument `name`, to a range that this thread has begun and not ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_range_argument_double(
    label: *const gpuscope_label,
    token: u64,
    name: *const gpuscope_label,
    value: f64,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    call(|| unsafe { add_argument(label, token, name, value.into()) })
}

/// Gives a text, as the argument `name`, to a range that this thread has begun and not ended.
/// Up to 4,096 bytes are copied. Mending a text that is not UTF-8 allocates.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_range_argument_text(
    label: *const gpuscope_label,
    token: u64,
    name: *const gpuscope_label,
    value: *const c_char,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    call(|| unsafe {
        let text = CStr::from_ptr(non_null(value.cast_mut(), "the text")?).to_string_lossy();
        add_argument(label, token, name, Value::Text(&text))
    })
}

/// Ends a range.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_range_end(
    label: *const gpuscope_label,
    token: u64,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    call(|| unsafe { handles::get(label) }.map(|label| label.0.end(token)))
}
