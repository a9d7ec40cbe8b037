//! CUPTI's entry points.

use std::ffi::{CStr, c_char, c_void};
use std::ptr;

use super::driver::{Driver, STREAM_OF_THREAD};
use super::entry_points::{SUCCESS, Status, entry_points};
use super::locate;
use super::protocol::layout::{RUNTIME, is_accepted};
use crate::os::{self, Library};

pub const DEVICE_RECORDS: u64 = 8;
pub const STREAM_RECORDS: u64 = 37;
const ALREADY_SUBSCRIBED: Status = 39;

type RequestBuffer = unsafe extern "C" fn(*mut *mut u8, *mut usize, *mut usize);
type CompleteBuffer = unsafe extern "C" fn(*mut c_void, u32, *mut u8, usize, usize);

entry_points!(Cupti {
    get_version c"cuptiGetVersion" (*mut u32);
    get_result_string c"cuptiGetResultString" (Status, *mut *const c_char);
    get_callback_name c"cuptiGetCallbackName" (u32, u32, *mut *const c_char);
    subscribe c"cuptiSubscribe" (*mut *mut c_void, extern "C" fn(*mut c_void, u32, u32, *const c_void), *mut c_void);
    unsubscribe c"cuptiUnsubscribe" (*mut c_void);
    set_thread_id_type c"cuptiSetThreadIdType" (u32);
    set_attribute c"cuptiActivitySetAttribute" (u32, *mut usize, *mut c_void);
    register_clock c"cuptiActivityRegisterTimestampCallback" (extern "C" fn() -> u64);
    register_buffers c"cuptiActivityRegisterCallbacks" (RequestBuffer, CompleteBuffer);
    enable c"cuptiActivityEnable" (u32);
    disable c"cuptiActivityDisable" (u32);
    enable_and_dump c"cuptiActivityEnableAndDump" (u32);
    stream_id c"cuptiGetStreamIdEx" (u64, u64, u8, *mut u32);
    finalize c"cuptiFinalize" ();
    flush_all c"cuptiActivityFlushAll" (u32);
    next_record c"cuptiActivityGetNextRecord" (*mut u8, usize, *mut *mut u8);
    dropped_records c"cuptiActivityGetNumDroppedRecords" (*mut c_void, u32, *mut usize);
} optional {
    enable_driver_call c"cuptiActivityEnableDriverApi" (u32, u8);
});

impl Cupti {
    /// The first libcupti whose records we can read, and its version.
    pub fn load(driver: &Driver) -> Result<(Self, u64), String> {
        let mut refusal = "no libcupti was found".to_owned();
        let candidates = match locate::required() {
            Some(path) => {
                refusal = format!("{} does not load", path.display());
                vec![path]
            }
            None => locate::search(driver.version() / 1000),
        };
        for library in candidates.iter().filter_map(|path| Library::load(path)) {
            let Some(cupti) = Self::of(library) else {
                refusal = "its libcupti is older than CUDA 12".into();
                continue;
            };
            let mut version = 0;
            // SAFETY: the call writes one number.
            unsafe { (cupti.get_version)(&mut version) };
            if is_accepted(version.into()) {
                return Ok((cupti, version.into()));
            }
            refusal = format!("the records of CUPTI version {version} are unknown to this build");
        }
        Err(format!(
            "{refusal}. Install CUPTI from CUDA 12.0 to 13.5, or name it in {}",
            locate::OVERRIDE_VARIABLE
        ))
    }

    pub fn check(&self, call: &str, status: Status) -> Result<(), String> {
        if status == SUCCESS {
            return Ok(());
        }
        // SAFETY: the call gives a static string.
        let name = unsafe { text_from(|text| (self.get_result_string)(status, text)) };
        Err(format!("{call} fails with {}", name.unwrap_or_else(|| status.to_string())))
    }

    /// It subscribes for a moment, since nothing else tells.
    pub fn has_subscriber(&self) -> bool {
        self.try_subscription() == ALREADY_SUBSCRIBED
    }

    fn try_subscription(&self) -> Status {
        extern "C" fn ignore(_: *mut c_void, _: u32, _: u32, _: *const c_void) {}
        let mut subscriber = ptr::null_mut();
        // SAFETY: the arguments have the types in CUPTI's header, and the agent is never unloaded.
        unsafe {
            let status = (self.subscribe)(&mut subscriber, ignore, ptr::null_mut());
            if status == SUCCESS {
                (self.unsubscribe)(subscriber);
            }
            status
        }
    }

    pub fn require_no_client(&self) -> Result<(), String> {
        const NOT_COMPATIBLE: Status = 14;
        const SERIAL_KERNEL: u32 = 3;
        let status = self.try_subscription();
        if status == ALREADY_SUBSCRIBED {
            return Err("the program, or another tool, already holds the CUPTI subscription".into());
        }
        self.check("cuptiSubscribe", status)?;
        // SAFETY: any kind can be asked for.
        unsafe {
            // A client need not subscribe. CUPTI refuses serial kernel records while it has concurrent ones.
            if (self.enable)(SERIAL_KERNEL) == NOT_COMPATIBLE {
                return Err("the program, or another tool, already collects CUPTI's records".into());
            }
            (self.disable)(SERIAL_KERNEL);
        }
        Ok(())
    }

    pub fn use_host_clock_and_thread_ids(&self) -> Result<(), String> {
        const SYSTEM_THREAD_IDS: u32 = 1;
        extern "C" fn host_clock() -> u64 {
            os::now_ns()
        }
        // SAFETY: the arguments have the types in CUPTI's header, and the agent is never unloaded.
        unsafe {
            self.check("cuptiSetThreadIdType", (self.set_thread_id_type)(SYSTEM_THREAD_IDS))?;
            self.check("cuptiActivityRegisterTimestampCallback", (self.register_clock)(host_clock))
        }
    }

    /// With a buffer for each thread, a flush does not look beyond a thread's first unfinished
    /// command. A CUPTI that refuses the setting has no other way.
    pub fn share_buffers_between_threads(&self) {
        const BUFFER_FOR_EACH_THREAD: u32 = 9;
        let mut value = 0u8;
        let mut size = size_of_val(&value);
        // SAFETY: the attribute is one byte.
        unsafe { (self.set_attribute)(BUFFER_FOR_EACH_THREAD, &mut size, (&raw mut value).cast()) };
    }

    pub fn switch(&self, kind: u64, is_on: bool) -> Result<(), String> {
        let switch = if is_on { self.enable } else { self.disable };
        // SAFETY: any kind can be asked for.
        self.check("switching an activity", unsafe { switch(kind as u32) })
    }

    /// Switches a kind on, and writes a record of each such thing that there is.
    pub fn dump(&self, kind: u64) {
        // SAFETY: any kind can be asked for.
        unsafe { (self.enable_and_dump)(kind as u32) };
    }

    /// Gives back the buffers whose commands have all finished.
    pub fn flush_finished(&self) -> Result<(), String> {
        // SAFETY: the call takes a flag.
        self.check("cuptiActivityFlushAll", unsafe { (self.flush_all)(0) })
    }

    /// Gives back all buffers. Unfinished commands never get their times.
    pub fn flush_forced(&self) -> Result<(), String> {
        const FORCED: u32 = 1;
        // SAFETY: the call takes a flag.
        self.check("cuptiActivityFlushAll", unsafe { (self.flush_all)(FORCED) })
    }

    /// # Safety
    /// The stream is in the context.
    pub unsafe fn id_of_stream(&self, context: u64, stream: u64) -> Option<u64> {
        let is_per_thread = stream == STREAM_OF_THREAD;
        let handle = if stream <= STREAM_OF_THREAD { 0 } else { stream };
        let mut id = 0;
        // SAFETY: the caller vouches for the handles, and the call writes one number.
        if unsafe { (self.stream_id)(context, handle, is_per_thread.into(), &mut id) } != SUCCESS {
            return None;
        }
        Some(id.into())
    }

    pub fn detach(&self) -> Result<(), String> {
        // SAFETY: the collector calls it with the GPU idle, the buffers flushed, and no other
        // thread of the agent in CUPTI.
        self.check("cuptiFinalize", unsafe { (self.finalize)() })
    }

    /// The number and the name of each function whose calls give records of this kind.
    pub fn functions(&self, kind: u64) -> impl Iterator<Item = (u32, String)> {
        const MOST_FUNCTIONS: u32 = 2048;
        const DRIVER_DOMAIN: u32 = 1;
        const RUNTIME_DOMAIN: u32 = 2;
        let domain = if kind == RUNTIME { RUNTIME_DOMAIN } else { DRIVER_DOMAIN };
        (1..MOST_FUNCTIONS).filter_map(move |number| {
            // SAFETY: the call gives a static string.
            let name = unsafe { text_from(|text| (self.get_callback_name)(domain, number, text)) }?;
            Some((number, name))
        })
    }
}

/// # Safety
/// On success `call` writes a C string.
unsafe fn text_from(call: impl FnOnce(*mut *const c_char) -> Status) -> Option<String> {
    let mut text = ptr::null();
    if call(&mut text) != SUCCESS || text.is_null() {
        return None;
    }
    // SAFETY: the caller vouches for the string.
    Some(unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}
