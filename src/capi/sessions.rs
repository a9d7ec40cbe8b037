//! Starting, pausing and stopping profiles.

use std::ffi::{c_char, c_void};
use std::sync::Mutex;

use super::boundary::{self, Fallible, answer, c_string, call};
use super::late_file::LateFile;
use super::{gpuscope_backends, gpuscope_profiler, gpuscope_status, gpuscope_time, handles, sized};
use crate::embed::{Draining, Profiling, ProfilingOptions};
use crate::profile::Filter;
use crate::sinks::{FileSink, FinishedCommand, Tee, on_command, on_zone};
use crate::{Error, Families, Result, Session, lock};

/// One profile, from its start to its stop.
pub struct gpuscope_session(Mutex<Option<Profiling>>);

/// The kinds of data that a session can collect, as bits.
#[repr(u32)]
pub enum gpuscope_family {
    /// What the host did: each enqueue, and ranges.
    QueueEvents = 1,
    /// Device times of commands that are not kernels.
    DeviceQueueEvents = 2,
    /// Device times of kernels.
    DispatchEvents = 4,
    /// Allocations and releases.
    MemoryEvents = 8,
    /// The build of each program and the resources of each kernel.
    ExecutableMetadata = 16,
    /// Clocks, power, temperature and the like.
    DeviceMetrics = 32,
}

const _: () = {
    use gpuscope_family::*;
    assert!(QueueEvents as u32 == Families::QUEUE_EVENTS.bits());
    assert!(DeviceQueueEvents as u32 == Families::DEVICE_QUEUE_EVENTS.bits());
    assert!(DispatchEvents as u32 == Families::DISPATCH_EVENTS.bits());
    assert!(MemoryEvents as u32 == Families::MEMORY_EVENTS.bits());
    assert!(ExecutableMetadata as u32 == Families::EXECUTABLE_METADATA.bits());
    assert!(DeviceMetrics as u32 == Families::DEVICE_METRICS.bits());
};

/// A command that has finished or failed. Its text lasts only during the callback.
#[repr(C)]
pub struct gpuscope_finished_command {
    /// Its queue's `gpuscope_queue_id`.
    pub queue: u32,
    /// A `gpuscope_outcome`.
    pub outcome: u32,
    /// Its number on that queue.
    pub id: u64,
    /// Its queue's name.
    pub queue_name: *const c_char,
    /// The name of its kernel or its zone, or the kind of transfer.
    pub name: *const c_char,
    /// When the host put it on the queue.
    pub queued: gpuscope_time,
    /// When the runtime handed it to the device.
    pub submitted: gpuscope_time,
    /// When the device began it.
    pub started: gpuscope_time,
    /// When the device finished it.
    pub ended: gpuscope_time,
    /// How long it ran, or -1. It can be known where the four times are not.
    pub duration_ns: i64,
    /// The size of this struct in the library. A field that lies beyond it must not be read.
    pub size: u64,
}

/// Gets each finished command, on whichever thread drains. It must not use or release the session.
pub type gpuscope_command_callback =
    Option<unsafe extern "C" fn(user: *mut c_void, command: *const gpuscope_finished_command)>;

/// Where a profile goes, and what it holds. It needs a path or a callback. Unset fields are zero.
#[repr(C)]
pub struct gpuscope_session_options {
    /// The `.gscope` file to write, replacing any that is there once the session has started.
    pub path: *const c_char,
    /// A function to call with each finished command.
    pub on_command: gpuscope_command_callback,
    /// What `on_command` gets first.
    pub user: *mut c_void,
    /// The backends whose device clocks and metrics are sampled.
    pub backends: *const gpuscope_backends,
    /// What is profiled. The default is the name of the process.
    pub name: *const c_char,
    /// A glob. Kernels whose names do not match it are counted, and left out.
    pub kernel_filter: *const c_char,
    /// Bits of `gpuscope_family`. Zero collects all that the profiler and the backends supply.
    pub families: u32,
    /// Start no thread: only `gpuscope_session_flush` and `gpuscope_session_stop` empty the rings.
    pub manual_draining: bool,
    /// Like `on_command`, for each run of a zone. It gets the same `user`.
    pub on_zone: gpuscope_command_callback,
}

struct Callback {
    function: unsafe extern "C" fn(*mut c_void, *const gpuscope_finished_command),
    user: *mut c_void,
}

// SAFETY: the callback's documentation says that any thread may call it.
unsafe impl Send for Callback {}

impl Callback {
    fn call(&self, command: &FinishedCommand) {
        let (queue_name, name, times) =
            (c_string(&command.queue.name), c_string(command.name), command.times);
        let command = gpuscope_finished_command {
            queue: command.queue.id.0,
            outcome: command.record.outcome as u32,
            id: command.id,
            queue_name: queue_name.as_ptr(),
            name: name.as_ptr(),
            queued: times.queued.into(),
            submitted: times.submitted.into(),
            started: times.started.into(),
            ended: times.ended.into(),
            duration_ns: command.phases.execute_ns.map_or(-1, |ns| ns as i64),
            size: size_of::<gpuscope_finished_command>() as u64,
        };
        // SAFETY: the caller gave this function and its pointer for the length of the session.
        unsafe { (self.function)(self.user, &command) }
    }
}

fn session_on(backends: &gpuscope_backends) -> Session {
    lock(&backends.probe).supply(Session::new())
}

/// # Safety
/// The API's contract holds for the pointers in `options`.
unsafe fn start(
    profiler: &gpuscope_profiler,
    options: &gpuscope_session_options,
) -> Fallible<Profiling> {
    // SAFETY: the caller's promise.
    let (path, backends, name, glob) = unsafe {
        (
            boundary::optional_path(options.path)?,
            handles::get_optional(options.backends)?,
            boundary::optional_text(options.name),
            boundary::optional_text(options.kernel_filter),
        )
    };
    let output = LateFile::default();
    let file = path.as_ref().map(|path| FileSink::new(&path.display().to_string(), output.clone()));
    let callback = options.on_command.map(|function| {
        let callback = Callback { function, user: options.user };
        on_command(move |command| callback.call(command))
    });
    let zone_callback = options.on_zone.map(|function| {
        let callback = Callback { function, user: options.user };
        on_zone(move |zone| callback.call(zone))
    });
    let filter = Filter { kernels: glob.into_iter().collect(), devices: Vec::new() };
    let options = ProfilingOptions {
        session: backends.map(session_on).unwrap_or_default().with_filter(filter),
        families: (options.families != 0).then(|| Families::from_bits_retain(options.families)),
        name,
        rank: None,
        draining: if options.manual_draining { Draining::Manual } else { Draining::default() },
    };
    let profiling = match (file, callback, zone_callback) {
        (None, None, None) => Err(Error::invalid_argument("a session needs a path or a callback")),
        (Some(file), None, None) => profiler.0.start_with(options, file),
        (None, Some(callback), None) => profiler.0.start_with(options, callback),
        (file, callback, zone_callback) => {
            let tee = file.into_iter().fold(Tee::new(), Tee::and);
            let tee = callback.into_iter().fold(tee, Tee::and);
            profiler.0.start_with(options, zone_callback.into_iter().fold(tee, Tee::and))
        }
    }?;
    if let Some(path) = path {
        output.create(&path)?;
    }
    Ok(profiling)
}

/// Begins a profile. A profiler runs one at a time, and another can follow it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_session_start_sized(
    profiler: *const gpuscope_profiler,
    options: *const gpuscope_session_options,
    session: *mut *mut gpuscope_session,
    options_size: usize,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    unsafe {
        answer(session, || {
            let profiler = handles::get(profiler)?;
            let profiling = start(profiler, &sized::read(options, options_size, "the options")?)?;
            handles::create(gpuscope_session(Mutex::new(Some(profiling))))
        })
    }
}

/// Joins the recording, if this process runs under `gpuscope record`. Otherwise it does nothing.
///
/// The recorder then gets all that is recorded, with or without a session, until the process exits.
/// `backends` samples the devices that have a `sampled_clock`. It and `has_joined` can be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_profiler_join_recording(
    profiler: *const gpuscope_profiler,
    backends: *const gpuscope_backends,
    has_joined: *mut bool,
) -> gpuscope_status {
    call(|| {
        // SAFETY: the API's contract.
        let (profiler, backends) =
            unsafe { (handles::get(profiler)?, handles::get_optional(backends)?) };
        let is_joined = profiler.0.join(|| {
            let probe = lock(&backends?.probe);
            let clock = probe.first(|backend| backend.clock());
            // With no clock source, the profile says which clock lacked one.
            Some(clock.map_or_else(|_| Session::new(), |(_, it)| Session::new().with_clock(it)))
        });
        if !has_joined.is_null() {
            // SAFETY: the API's contract.
            unsafe { has_joined.write(is_joined) };
        }
        Ok(())
    })
}

fn stopped() -> Error {
    Error::failed_precondition("the session has stopped")
}

/// # Safety
/// The API's contract.
unsafe fn while_running(
    session: *const gpuscope_session,
    action: impl FnOnce(&Profiling) -> Result<()>,
) -> gpuscope_status {
    // SAFETY: the caller's promise.
    call(|| Ok(action(lock(&unsafe { handles::get(session) }?.0).as_ref().ok_or_else(stopped)?)?))
}

/// Stops recording until `gpuscope_session_resume`. The profile says that it was paused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_session_pause(
    session: *const gpuscope_session,
) -> gpuscope_status {
    let pause = |profiling: &Profiling| {
        profiling.pause();
        Ok(())
    };
    // SAFETY: the API's contract.
    unsafe { while_running(session, pause) }
}

/// Goes on recording after a pause.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_session_resume(
    session: *const gpuscope_session,
) -> gpuscope_status {
    let resume = |profiling: &Profiling| {
        profiling.resume();
        Ok(())
    };
    // SAFETY: the API's contract.
    unsafe { while_running(session, resume) }
}

/// Hands on all that has been recorded so far, and samples the clocks and the metrics.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_session_flush(
    session: *const gpuscope_session,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    unsafe { while_running(session, Profiling::flush) }
}

/// Ends the profile, and returns the error that cut it short, if any. Release the handle after.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_session_stop(
    session: *const gpuscope_session,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    call(|| Ok(lock(&unsafe { handles::get(session) }?.0).take().ok_or_else(stopped)?.stop()?))
}
