//! What the agent needs from Linux and the C library.

use std::cell::Cell;
use std::ffi::{CStr, CString, OsStr, c_void};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

#[inline(always)]
fn read_clock(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the call to write.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

#[inline(always)]
pub fn now_ns() -> u64 {
    read_clock(libc::CLOCK_MONOTONIC_RAW)
}

#[inline(always)]
pub fn prefetch_for_writing<T>(place: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the instruction is only a hint, and every x86-64 processor accepts it.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) place, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = place;
}

/// The processor time of the calling thread.
pub fn thread_cpu_ns() -> u64 {
    read_clock(libc::CLOCK_THREAD_CPUTIME_ID)
}

pub fn boottime_ns() -> u64 {
    read_clock(libc::CLOCK_BOOTTIME)
}

thread_local! {
    // It has no destructor, so it still works in exit handlers.
    static THREAD_ID: Cell<u64> = const { Cell::new(0) };
}

#[inline(always)]
pub fn thread_id() -> u64 {
    THREAD_ID.with(|id| {
        if id.get() == 0 {
            // SAFETY: the call takes no argument and cannot fail.
            id.set(unsafe { libc::syscall(libc::SYS_gettid) } as u64);
        }
        id.get()
    })
}

/// The one thread of a forked child has a new id.
pub fn forget_thread_id() {
    THREAD_ID.set(0);
}

#[inline(always)]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn check(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Starts a thread that takes none of the program's signals.
///
/// The C library ends the process if a new thread finds no memory for its thread-local storage. So
/// the program is held until the thread has it, but not for ever: the caller may hold a lock of the
/// dynamic linker's that the thread needs.
pub fn spawn(body: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let (started, has_started) = mpsc::sync_channel(1);
    spawn_with_signals_blocked(move || {
        let _ = started.send(thread_id());
        body();
    })?;
    let _ = has_started.recv_timeout(Duration::from_millis(200));
    Ok(())
}

fn spawn_with_signals_blocked(body: impl FnOnce() + Send + 'static) -> io::Result<()> {
    // SAFETY: the sets are plain data, and the caller's mask is put back.
    unsafe {
        let mut all = std::mem::zeroed();
        let mut before = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let spawned = std::thread::Builder::new().name("gpuscope".into()).spawn(body);
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        spawned.map(drop)
    }
}

pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the agent is never unloaded, so the handler stays valid.
    unsafe { libc::atexit(handler) };
}

pub fn executable_name() -> String {
    let path = std::env::current_exe().unwrap_or_default();
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The most bytes that a file of this process may have.
pub fn file_size_limit() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is valid for the call to write.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur as _
}

/// Copies memory of this process that may have been unmapped. The copy ends where reading fails.
pub fn read_own_memory(address: usize, length: usize) -> Vec<u8> {
    let mut bytes: Vec<u8> = Vec::with_capacity(length);
    let to = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: length };
    let from = libc::iovec { iov_base: address as *mut c_void, iov_len: length };
    // SAFETY: the kernel checks the source, and says how much of the vector it has filled.
    unsafe {
        let read = libc::process_vm_readv(libc::getpid(), &to, 1, &from, 1, 0);
        bytes.set_len(usize::try_from(read).unwrap_or(0));
    }
    bytes
}

/// A sandbox can forbid [`read_own_memory`].
pub fn can_read_own_memory() -> bool {
    static PROBE: u8 = 0;
    !read_own_memory((&raw const PROBE).addr(), 1).is_empty()
}

/// The file of the library that holds `address`.
pub fn library_of(address: *const c_void) -> Option<PathBuf> {
    // SAFETY: `info` is plain data, and its name is a C string when the call succeeds.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(address, &mut info) == 0 || info.dli_fname.is_null() {
            return None;
        }
        Some(OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes()).into())
    }
}

/// The nearest library on the stack that is not the agent.
pub fn calling_library() -> Option<PathBuf> {
    let agent = library_of(calling_library as *const _)?;
    libraries_on_stack().find(|library| *library != agent)
}

/// The library of each of the nearest frames.
pub fn libraries_on_stack() -> impl Iterator<Item = PathBuf> {
    let mut frames = [ptr::null_mut(); 16];
    // SAFETY: the array has the length that is passed.
    let count = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as libc::c_int) };
    frames.into_iter().take(count as usize).filter_map(|frame| library_of(frame))
}

/// Whether the last part of `path` begins with `prefix`.
pub fn is_named(path: &Path, prefix: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_bytes().starts_with(prefix.as_bytes()))
}

/// A loaded library whose file name begins with `prefix`. Python's wheels change the rest.
pub fn loaded_library(prefix: &str) -> Option<PathBuf> {
    type Search<'a> = (&'a str, Option<PathBuf>);

    unsafe extern "C" fn visit(
        library: *mut libc::dl_phdr_info,
        _: usize,
        search: *mut c_void,
    ) -> libc::c_int {
        // SAFETY: `search` is the one below, and the dynamic linker names every library.
        let ((prefix, found), name) =
            unsafe { (&mut *search.cast::<Search>(), CStr::from_ptr((*library).dlpi_name)) };
        let path = Path::new(OsStr::from_bytes(name.to_bytes()));
        if is_named(path, prefix) {
            *found = Some(path.into());
        }
        found.is_some().into()
    }

    let mut search: Search = (prefix, None);
    // SAFETY: the search outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.1
}

/// A library that stays loaded for the rest of the process.
#[derive(Clone, Copy)]
pub struct Library(*mut c_void);

// SAFETY: the dynamic linker's calls take a handle from any thread.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}

impl Library {
    /// The program and every library whose symbols are global.
    pub const GLOBAL: Self = Self(libc::RTLD_DEFAULT);

    pub fn load(path: &Path) -> Option<Self> {
        Self::open(path, libc::RTLD_NOW)
    }

    /// Keeps a library from being unloaded, if it is loaded.
    pub fn pin(path: &Path) -> Option<Self> {
        Self::open(path, libc::RTLD_LAZY | libc::RTLD_NOLOAD)
    }

    fn open(path: &Path, flags: libc::c_int) -> Option<Self> {
        let path = CString::new(path.as_os_str().as_bytes()).ok()?;
        // SAFETY: callers load only what the program's own runtime loads.
        let handle = unsafe { libc::dlopen(path.as_ptr(), flags) };
        if handle.is_null() {
            forget_loader_error();
            return None;
        }
        Some(Self(handle))
    }

    /// # Safety
    /// `F` is the function pointer type of `name`.
    pub unsafe fn function<F: Copy>(self, name: &CStr) -> Option<F> {
        // SAFETY: the handle is never closed.
        let address = unsafe { libc::dlsym(self.0, name.as_ptr()) };
        if address.is_null() {
            forget_loader_error();
            return None;
        }
        // SAFETY: the caller vouches for the type.
        Some(unsafe { std::mem::transmute_copy(&address) })
    }
}

/// The program's next `dlerror` must not report our failure.
fn forget_loader_error() {
    // SAFETY: the call takes no argument.
    unsafe { libc::dlerror() };
}

/// Bytes that are not UTF-8 become `\xff`, so that different names stay different.
pub fn escaped(bytes: &[u8]) -> String {
    bytes
        .utf8_chunks()
        .map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii()))
        .collect()
}
