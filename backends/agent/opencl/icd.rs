//! The way in under loaders that ignore layers, such as the CUDA toolkit's.
//!
//! They honour `OCL_ICD_FILENAMES`, so the agent poses as a driver with no platform. When it is
//! asked for its platforms it hooks the real drivers' dispatch tables, which every loader calls
//! through. Unlike a preloaded library, this also reaches a loader that the program opens itself.

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{env, fs, mem, ptr};

use opencl_sys::cl_icd::cl_icd_dispatch;
use opencl_sys::{CL_PLATFORM_NOT_FOUND_KHR, CL_SUCCESS, cl_int, cl_platform_id, cl_uint};

use super::dispatch::Dispatch;
use super::driver_table;
use super::query::c_string;
use crate::os::{self, Library, lock};
use crate::process::{Process, with_process};

type FindExtension = unsafe extern "C" fn(*const c_char) -> *mut c_void;
type ListPlatforms = unsafe extern "C" fn(cl_uint, *mut cl_platform_id, *mut cl_uint) -> cl_int;

const LIST_PLATFORMS: &CStr = c"clIcdGetPlatformIDsKHR";
const DRIVER_LIST: &CStr = c"OCL_ICD_FILENAMES";

static LOADER_KNOWS_ICD2: AtomicBool = AtomicBool::new(false);
/// The drivers that the loader calls through a table of its own.
static BYPASSED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

#[unsafe(no_mangle)]
unsafe extern "C" fn clGetExtensionFunctionAddress(name: *const c_char) -> *mut c_void {
    // SAFETY: the loader passes a C string.
    let name = unsafe { c_string(name) };
    if name == b"clIcdSetPlatformDispatchDataKHR" {
        LOADER_KNOWS_ICD2.store(true, Relaxed);
    }
    if name == LIST_PLATFORMS.to_bytes() {
        return list_no_platforms as *mut c_void;
    }
    ptr::null_mut()
}

unsafe extern "C" fn list_no_platforms(
    _: cl_uint,
    _: *mut cl_platform_id,
    count: *mut cl_uint,
) -> cl_int {
    with_process(hook_drivers);
    if !count.is_null() {
        // SAFETY: the loader passes a valid pointer or none.
        unsafe { count.write(0) };
    }
    CL_PLATFORM_NOT_FOUND_KHR
}

fn hook_drivers(process: &'static Process) {
    static HOOKED_TABLES: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    process.announce_gpu_api("OpenCL");
    crate::python::attach(process);
    crate::torch::start::trace_if_wanted(process);
    // Under nested recorders one of the drivers is another agent, which calls back here.
    let Ok(mut hooked) = HOOKED_TABLES.try_lock() else { return };
    for driver in drivers() {
        for platform in platforms_of(&driver).unwrap_or_default() {
            // SAFETY: every object of an installable driver begins with the address of its table.
            let table = unsafe { platform.cast::<*mut cl_icd_dispatch>().read() };
            if table.is_null() || hooked.contains(&table.addr()) {
                continue;
            }
            hooked.push(table.addr());
            // SAFETY: the table is this platform's, and its driver is never unloaded.
            let is_hooked = unsafe { driver_table::hook(table, platform) };
            // SAFETY: as above.
            let is_icd2 = unsafe { driver_table::is_icd2(table) };
            if !is_hooked || (is_icd2 && LOADER_KNOWS_ICD2.load(Relaxed)) {
                lock(&BYPASSED).push(driver.clone());
                os::at_exit(report_bypassed);
            }
        }
    }
}

/// A loader takes its layers after its drivers, so only later is it known that it took none.
extern "C" fn report_bypassed() {
    let Some(process) = Process::existing() else { return };
    if Dispatch::is_any_a_layer() {
        return;
    }
    let Ok(mut drivers) = BYPASSED.try_lock() else { return };
    for driver in drivers.drain(..) {
        let name = driver.file_name().unwrap_or_default().display();
        process.report_loss(format!(
            "any work on {name} is missing: it can be traced only through a loader that supports layers"
        ));
    }
}

/// The drivers that the loader is about to load, by the rules of `cl_khr_icd`.
fn drivers() -> Vec<PathBuf> {
    let mut drivers = listed_drivers();
    let folder = env::var_os("OCL_ICD_VENDORS").unwrap_or_else(|| "/etc/OpenCL/vendors".into());
    if let Ok(entries) = fs::read_dir(folder) {
        for entry in entries.flatten() {
            if entry.path().extension() == Some(OsStr::new("icd"))
                && let Ok(line) = fs::read_to_string(entry.path())
            {
                drivers.push(line.strip_suffix('\n').unwrap_or(&line).into());
            }
        }
    }
    drivers.retain(|driver| driver != Path::new(""));
    drivers
}

/// The entries of `OCL_ICD_FILENAMES`.
///
/// The toolkit's loader splits the variable in place, so by now it seems to end at its first entry,
/// also to the program's children. The kernel's view of the environment still shows the rest.
fn listed_drivers() -> Vec<PathBuf> {
    let visible = env::var_os(OsStr::from_bytes(DRIVER_LIST.to_bytes())).unwrap_or_default();
    let assignment = [DRIVER_LIST.to_bytes(), b"=", visible.as_bytes()].concat();
    let environment = fs::read("/proc/self/environ").unwrap_or_default();
    let cut_off: Vec<&OsStr> = environment
        .split(|&byte| byte == 0)
        .skip_while(|piece| *piece != assignment)
        .skip(1)
        .take_while(|piece| !piece.is_empty() && !piece.contains(&b'='))
        .map(OsStr::from_bytes)
        .collect();
    // The recorder lists the agent second. Joining those two again leaves children the driver that
    // they would have had, and the agent.
    if let Some(&second) = cut_off.first()
        && os::library_of(listed_drivers as *const _).is_some_and(|agent| agent == second)
    {
        // SAFETY: the name is a C string.
        let value = unsafe { libc::getenv(DRIVER_LIST.as_ptr()) };
        if !value.is_null() {
            // SAFETY: the loader has passed this byte, and the rest of the original value follows.
            unsafe { value.add(visible.len()).write(b':' as c_char) };
        }
    }
    std::iter::once(&*visible).chain(cut_off).flat_map(env::split_paths).collect()
}

/// Asks a driver as `cl_khr_icd` has a loader do.
fn platforms_of(driver: &Path) -> Option<Vec<cl_platform_id>> {
    let library = Library::load(driver)?;
    // SAFETY: the types are those that the extension gives these functions.
    let list = unsafe {
        let find: FindExtension = library.function(c"clGetExtensionFunctionAddress")?;
        mem::transmute::<*mut c_void, Option<ListPlatforms>>(find(LIST_PLATFORMS.as_ptr()))?
    };
    let mut count = 0;
    // SAFETY: only the count is asked for.
    if unsafe { list(0, ptr::null_mut(), &mut count) } != CL_SUCCESS {
        return None;
    }
    let mut platforms = vec![ptr::null_mut(); count as usize];
    // SAFETY: the array has the length that is passed.
    if unsafe { list(count, platforms.as_mut_ptr(), ptr::null_mut()) } != CL_SUCCESS {
        return None;
    }
    platforms.retain(|platform| !platform.is_null());
    Some(platforms)
}
