//! The entry points through which a program that embeds the library joins the recording.
//!
//! The library loads the agent itself, and its release can differ from the recorder's: keep the
//! names and the types of these functions. The agent passes the records on without reading them.

#[allow(dead_code, reason = "the recorder uses the other half")]
mod messages;

use std::ffi::c_void;
use std::slice;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;

use crate::follower::Follower;
use crate::os::{self, lock};
use crate::per_process::{ApiState, PerProcess};
use crate::process::{Process, with_process};
use crate::protocol::control::REPORTS_ITSELF;
use crate::protocol::wire::{self, Bytes};
use crate::stream::Stream;
use messages::EmbeddedRecords;

/// A host clock that is further than this from ours is another clock.
const CLOCK_TOLERANCE_NS: u64 = 10_000_000_000;

struct Profilers {
    stream: Mutex<Stream>,
    /// By the profiler's number.
    followers: Mutex<HashMap<u64, Follower>>,
}

static PROFILERS: PerProcess<Profilers> = PerProcess::new();

impl ApiState for Profilers {
    fn new(process: &'static Process, _: Option<&Self>) -> Self {
        Self { stream: Mutex::new(process.new_stream()), followers: Mutex::default() }
    }
}

/// Returns the number of a profiler whose host clock has just read `host_ns`, or zero to refuse it.
#[unsafe(no_mangle)]
extern "C" fn gpuscope_embedded_join(host_ns: u64) -> u64 {
    let join = |process: &'static Process| {
        if process.link.is_closed() {
            return 0;
        }
        if host_ns.abs_diff(os::now_ns()) > CLOCK_TOLERANCE_NS {
            process.report_loss("a profiler of the program is left out, since it has a tape or a host clock of its own");
            return 0;
        }
        let number = process.new_id();
        let follower = Follower::new(process);
        lock(&PROFILERS.get(process).followers).insert(number, follower);
        number
    };
    with_process(join).unwrap_or(0)
}

/// Calls `apply` with whether to record, at first and after each order. `gpuscope control` waits
/// for that call to return.
///
/// # Safety
/// `apply` can be called with `context`.
#[unsafe(no_mangle)]
unsafe extern "C" fn gpuscope_embedded_follow(
    profiler: u64,
    apply: unsafe extern "C" fn(*mut c_void, bool),
    context: *mut c_void,
) {
    with_process(|process| {
        // It is taken out, so that `apply` runs under no lock of the agent's.
        let followers = &PROFILERS.get(process).followers;
        let Some(mut follower) = lock(followers).remove(&profiler) else { return };
        // SAFETY: the caller vouches for both.
        follower.follow(|is_recording| unsafe { apply(context, is_recording) });
        lock(followers).insert(profiler, follower);
    });
}

/// Returns false once nothing more will be read.
///
/// # Safety
/// Each pointer leads to as many bytes as its length says.
#[unsafe(no_mangle)]
unsafe extern "C" fn gpuscope_embedded_send(
    profiler: u64,
    records: *const u8,
    records_length: usize,
    in_flight: *const u8,
    in_flight_length: usize,
    is_last: bool,
) -> bool {
    // SAFETY: the caller vouches for them.
    let copy = |start, length| Bytes(unsafe { slice::from_raw_parts(start, length) }.to_vec());
    let send = |process: &'static Process| {
        let profilers = PROFILERS.get(process);
        let message = EmbeddedRecords {
            profiler,
            host_ns: os::now_ns(),
            is_traced: process.may_launch.load(Relaxed).into(),
            is_last: is_last.into(),
            records: copy(records, records_length),
            in_flight: copy(in_flight, in_flight_length),
        };
        let mut stream = lock(&profilers.stream);
        stream.send(&message);
        stream.flush();
        if is_last {
            lock(&profilers.followers).remove(&profiler);
        }
        !process.link.is_closed()
    };
    with_process(send).unwrap_or(false)
}

/// A profiler has had its first command, so the process accounts for APIs that are not traced.
#[unsafe(no_mangle)]
extern "C" fn gpuscope_embedded_announce_work() {
    with_process(|process| process.link.announce(REPORTS_ITSELF));
}

/// While it is on, the calling thread's OpenCL calls are the library's own, and are not traced.
#[unsafe(no_mangle)]
extern "C" fn gpuscope_embedded_hide_calls(is_hidden: bool) {
    crate::opencl::hide_calls(is_hidden);
}
