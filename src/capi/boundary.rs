//! What crosses between C and Rust: errors, pointers and text.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char};
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;

use super::gpuscope_status;
use crate::Error;
use crate::backends::plugin::abi::gpuscope_text;

/// An error with the status that C gets. It is boxed to keep the path of success short.
pub(super) struct Failure(Box<(gpuscope_status, Error)>);

pub(super) type Fallible<T = ()> = Result<T, Failure>;

impl Failure {
    #[cold]
    pub fn new(status: gpuscope_status, message: std::fmt::Arguments) -> Self {
        Self(Box::new((status, Error::invalid_argument(message.to_string()))))
    }

    #[cold]
    fn report(self) -> gpuscope_status {
        let (status, error) = *self.0;
        let texts = [c_string(&error.to_string()), c_string(error.remedy().unwrap_or_default())];
        // A thread that is exiting gets the status alone.
        let _ = LAST_ERROR.try_with(|last| last.replace(texts));
        status
    }
}

impl From<Error> for Failure {
    #[cold]
    fn from(error: Error) -> Self {
        Self(Box::new((error.kind().into(), error)))
    }
}

thread_local! {
    /// The cause and the remedy.
    static LAST_ERROR: RefCell<[CString; 2]> = RefCell::default();
}

/// Runs the body of a C function. Nothing unwinds out of it.
#[inline(always)]
pub(super) fn call(body: impl FnOnce() -> Fallible) -> gpuscope_status {
    match panic::catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => gpuscope_status::Ok,
        Ok(Err(failure)) => failure.report(),
        Err(_) => Failure::from(Error::internal("gpuscope panicked")).report(),
    }
}

/// Runs the body of a C function that has one output. A null `output` is refused first.
///
/// # Safety
/// `output` is null or valid for a write.
#[inline(always)]
pub(super) unsafe fn answer<T>(
    output: *mut T,
    body: impl FnOnce() -> Fallible<T>,
) -> gpuscope_status {
    call(|| {
        let output = non_null(output, "the output")?;
        // SAFETY: the caller's promise.
        body().map(|value| unsafe { output.write(value) })
    })
}

/// Like [`answer`], for a list that a handle owns.
///
/// # Safety
/// Each output is null or valid for a write.
pub(super) unsafe fn answer_list<'a, T: 'a>(
    items: *mut *const T,
    count: *mut usize,
    body: impl FnOnce() -> Fallible<&'a [T]>,
) -> gpuscope_status {
    // SAFETY: the caller's promise.
    unsafe {
        answer(items, || {
            let (count, list) = (non_null(count, "the count")?, body()?);
            count.write(list.len());
            Ok(list.as_ptr())
        })
    }
}

#[inline(always)]
pub(super) fn non_null<T>(pointer: *mut T, what: &str) -> Fallible<*mut T> {
    if pointer.is_null() { Err(null(what)) } else { Ok(pointer) }
}

#[cold]
pub(super) fn no_such(code: u32, what: &str) -> Failure {
    Failure::new(gpuscope_status::OutOfRange, format_args!("{code} is no {what}"))
}

#[cold]
pub(super) fn null(what: &str) -> Failure {
    Failure::new(gpuscope_status::NullPointer, format_args!("{what} is null"))
}

/// # Safety
/// `pointer` is null, or valid for `'a`.
#[inline(always)]
pub(super) unsafe fn required<'a, T>(pointer: *const T, what: &str) -> Fallible<&'a T> {
    // SAFETY: the caller's promise.
    non_null(pointer.cast_mut(), what).map(|pointer| unsafe { &*pointer })
}

/// Bytes that are not UTF-8 become U+FFFD.
///
/// # Safety
/// `text` is null, or ends at a NUL.
pub(super) unsafe fn optional_text(text: *const c_char) -> Option<String> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}

/// # Safety
/// As [`optional_text`].
pub(super) unsafe fn text(text: *const c_char, what: &str) -> Fallible<String> {
    // SAFETY: the caller's promise.
    non_null(text.cast_mut(), what).map(|text| unsafe { optional_text(text) }.unwrap_or_default())
}

/// # Safety
/// As [`optional_text`].
pub(super) unsafe fn path(path: *const c_char) -> Fallible<PathBuf> {
    // SAFETY: the caller's promise.
    let path = unsafe { CStr::from_ptr(non_null(path.cast_mut(), "the path")?) };
    #[cfg(unix)]
    return Ok(
        <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(path.to_bytes()).into()
    );
    #[cfg(not(unix))]
    Ok(path.to_str().map_err(|_| Error::invalid_argument("the path is not UTF-8"))?.into())
}

/// # Safety
/// As [`optional_text`].
pub(super) unsafe fn optional_path(text: *const c_char) -> Fallible<Option<PathBuf>> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| unsafe { path(text) }).transpose()
}

pub(super) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{fffd}")).unwrap_or_default()
}

/// Cuts text between characters, to fit a field.
pub(super) fn fixed_text(text: &str) -> gpuscope_text {
    let bytes = &text.as_bytes()[..text.floor_char_boundary(size_of::<gpuscope_text>() - 1)];
    std::array::from_fn(|index| bytes.get(index).map_or(0, |&byte| byte as c_char))
}

fn last_error_text(index: usize) -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow()[index].as_ptr()).unwrap_or(c"".as_ptr())
}

/// Why this thread's last failed call failed. The text lasts until its next failure.
#[unsafe(no_mangle)]
pub extern "C" fn gpuscope_last_error() -> *const c_char {
    last_error_text(0)
}

/// What the user can do about `gpuscope_last_error()`. It may be empty.
#[unsafe(no_mangle)]
pub extern "C" fn gpuscope_last_remedy() -> *const c_char {
    last_error_text(1)
}
