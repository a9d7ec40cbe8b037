//! CUPTI's entry points.

use std::ffi::{CStr, c_char, c_void};
use std::ptr;

use super::driver::Driver;
use super::entry_points::{SUCCESS, Status, entry_points};
use super::locate;
use super::protocol::layout::{RUNTIME, is_accepted};
use crate::os::Library;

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
