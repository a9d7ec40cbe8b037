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
use std::{env, fs, ptr};

use opencl_sys::cl_icd::cl_icd_dispatch;
use opencl_sys::{CL_PLATFORM_NOT_FOUND_KHR, CL_SUCCESS, cl_int, cl_platform_id, cl_uint};

use super::route::Route;
use super::table::{hook, is_of_icd2};
use crate::opencl::shielded;
use crate::os::{self, Library, lock};
use crate::process::Process;

type FindExtension = unsafe extern "C" fn(*const c_char) -> *mut c_void;
type ListPlatforms = unsafe extern "C" fn(cl_uint, *mut cl_platform_id, *mut cl_uint) -> cl_int;

const LIST_PLATFORMS: &CStr = c"clIcdGetPlatformIDsKHR";

static LOADER_KNOWS_ICD2: AtomicBool = AtomicBool::new(false);
/// The drivers that the loader calls through a table of its own.
static BYPASSED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

#[unsafe(no_mangle)]
unsafe extern "C" fn clGetExtensionFunctionAddress(name: *const c_char) -> *mut c_void {
    // SAFETY: the loader passes a C string.
    let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) });
    LOADER_KNOWS_ICD2.fetch_or(name == Some(c"clIcdSetPlatformDispatchDataKHR"), Relaxed);
    if name == Some(LIST_PLATFORMS) { list_no_platforms as *mut c_void } else { ptr::null_mut() }
}

unsafe extern "C" fn list_no_platforms(
    _: cl_uint,
    _: *mut cl_platform_id,
    count: *mut cl_uint,
) -> cl_int {
    static HOOKED_TABLES: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    shielded(|process| {
        process.link.announce("OpenCL");
        // Another agent's turn, under nested recorders, comes back here while the lock is held.
        let mut hooked = HOOKED_TABLES.try_lock().ok()?;
        for driver in drivers() {
            for platform in platforms_of(&driver).unwrap_or_default() {
                // SAFETY: every object of an installable driver begins with the address of its table.
                let table = unsafe { platform.cast::<*mut cl_icd_dispatch>().read() };
                if !table.is_null() && !hooked.contains(&table.addr()) {
                    hooked.push(table.addr());
                    // SAFETY: the table is this platform's, and its driver is never unloaded.
                    let (is_hooked, is_of_icd2) =
                        unsafe { (hook(table, platform).is_some(), is_of_icd2(table)) };
                    if !is_hooked {
                        tell_of_unreached(process, &driver);
                    } else if is_of_icd2 && LOADER_KNOWS_ICD2.load(Relaxed) {
                        lock(&BYPASSED).push(driver.clone());
                        os::at_exit(tell_of_bypassed);
                    }
                }
            }
        }
        Some(())
    });
    if !count.is_null() {
        // SAFETY: the loader passes a valid pointer or none.
        unsafe { count.write(0) };
    }
    CL_PLATFORM_NOT_FOUND_KHR
}

/// A loader takes its layers after its drivers, so only later is it known that it took none.
extern "C" fn tell_of_bypassed() {
    let Some(process) = Process::existing().filter(|_| !Route::is_any_a_layer()) else { return };
    if let Ok(mut drivers) = BYPASSED.try_lock() {
        drivers.drain(..).for_each(|driver| tell_of_unreached(process, &driver));
    }
}

fn tell_of_unreached(process: &'static Process, driver: &Path) {
    let name = driver.file_name().unwrap_or_default().display();
    process.note(format!("{name} can be traced only through a loader that supports layers"));
}

/// The drivers that the loader is about to load, by the rules of `cl_khr_icd`.
fn drivers() -> Vec<PathBuf> {
    let mut drivers = listed_drivers();
    let folder = env::var_os("OCL_ICD_VENDORS").unwrap_or_else(|| "/etc/OpenCL/vendors".into());
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.path().extension().is_some_and(|extension| extension == "icd") {
            drivers.extend(
                fs::read_to_string(entry.path())
                    .map(|line| line.strip_suffix('\n').unwrap_or(&line).into()),
            );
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
    const NAME: &CStr = c"OCL_ICD_FILENAMES";
    let visible = env::var_os(OsStr::from_bytes(NAME.to_bytes())).unwrap_or_default();
    let whole = fs::read("/proc/self/environ").unwrap_or_default();
    let assignment = [NAME.to_bytes(), b"=", visible.as_bytes()].concat();
    let pieces = whole.split(|&byte| byte == 0).skip_while(|piece| *piece != assignment).skip(1);
    let cut_off: Vec<_> = pieces
        .take_while(|piece| !piece.is_empty() && !piece.contains(&b'='))
        .map(OsStr::from_bytes)
        .collect();
    // The recorder lists the agent second. Joining those two again leaves children the driver that
    // they would have had, and the agent.
    if cut_off.first().is_some_and(|next| {
        Some(Path::new(next)) == os::library_of(listed_drivers as *const _).as_deref()
    }) {
        // SAFETY: the loader has passed this byte, and the rest of the original value follows it.
        unsafe {
            libc::getenv(NAME.as_ptr())
                .as_mut()
                .map(|value| ptr::from_mut(value).add(visible.len()).write(b':' as c_char))
        };
    }
    std::iter::once(&*visible).chain(cut_off).flat_map(env::split_paths).collect()
}

fn platforms_of(driver: &Path) -> Option<Vec<cl_platform_id>> {
    // SAFETY: these are the calls, with the types, that `cl_khr_icd` has a loader make.
    unsafe {
        let find: FindExtension =
            Library::load(driver)?.function(c"clGetExtensionFunctionAddress")?;
        let list = std::mem::transmute::<*mut c_void, Option<ListPlatforms>>(find(
            LIST_PLATFORMS.as_ptr(),
        ))?;
        let mut count = 0;
        (list(0, ptr::null_mut(), &mut count) == CL_SUCCESS).then_some(())?;
        let mut platforms = vec![ptr::null_mut(); count as usize];
        (list(count, platforms.as_mut_ptr(), ptr::null_mut()) == CL_SUCCESS).then_some(())?;
        platforms.retain(|platform| !platform.is_null());
        Some(platforms)
    }
}
