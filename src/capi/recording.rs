//! Recording memory, clocks and ranges. None of it locks or allocates, and with no session running it does nothing.

use std::ffi::{CStr, c_char, c_void};

use super::boundary::{Fallible, answer, call, no_such, non_null, null};
use super::{gpuscope_device, gpuscope_label, gpuscope_status, handles};
pub use crate::backends::plugin::abi::{gpuscope_command_kind, gpuscope_outcome};
use crate::embed::Value;
use crate::profile::{CommandKind, Outcome, SpanKind};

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

/// Reads a device's counter. Zero means that it could not.
pub type gpuscope_read_ticks = Option<unsafe extern "C" fn(user: *mut c_void) -> u64>;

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
