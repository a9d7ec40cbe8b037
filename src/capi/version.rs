//! The release of the header, and that of the library.

use std::ffi::c_char;

/// The first part of this header's release.
pub const GPUSCOPE_VERSION_MAJOR: u32 = 0;
/// The second part.
pub const GPUSCOPE_VERSION_MINOR: u32 = 3;
/// The third part.
pub const GPUSCOPE_VERSION_PATCH: u32 = 0;
/// All three in one number that grows with each release, for `#if`. Release 1.2.3 is 1002003.
pub const GPUSCOPE_VERSION_NUMBER: u32 =
    GPUSCOPE_VERSION_MAJOR * 1_000_000 + GPUSCOPE_VERSION_MINOR * 1000 + GPUSCOPE_VERSION_PATCH;

// cbindgen copies only literals, so the parts are written out, and checked here.
const _: () = {
    let number = u32::from_str_radix;
    assert!(matches!(number(env!("CARGO_PKG_VERSION_MAJOR"), 10), Ok(GPUSCOPE_VERSION_MAJOR)));
    assert!(matches!(number(env!("CARGO_PKG_VERSION_MINOR"), 10), Ok(GPUSCOPE_VERSION_MINOR)));
    assert!(matches!(number(env!("CARGO_PKG_VERSION_PATCH"), 10), Ok(GPUSCOPE_VERSION_PATCH)));
};

/// The release of the library that is running, such as `0.1.0`.
#[unsafe(no_mangle)]
pub extern "C" fn gpuscope_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// The `GPUSCOPE_VERSION_NUMBER` of the library that is running.
#[unsafe(no_mangle)]
pub extern "C" fn gpuscope_version_number() -> u32 {
    GPUSCOPE_VERSION_NUMBER
}
