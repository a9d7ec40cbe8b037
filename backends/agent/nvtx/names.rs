//! The names that a program gives to NVTX.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_void};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Mutex;

use crate::os;

pub type Narrow = *const c_char;
pub type Wide = *const libc::wchar_t;
pub type Described = *const Attributes;
/// Data that only its schema explains, which is not read.
pub type Payloads = *const c_void;
/// A domain or a registered string.
pub type Handle = *const Interned;

pub struct Interned {
    pub text: String,
    /// The same for equal texts, though their handles can differ.
    pub key: u64,
}

// From `nvtxMessageType_t`.
const NARROW_MESSAGE: i32 = 1;
const WIDE_MESSAGE: i32 = 2;
const REGISTERED_MESSAGE: i32 = 3;

/// `nvtxEventAttributes_t`.
#[repr(C)]
pub struct Attributes {
    version: u16,
    size: u16,
    unread: [u32; 7],
    message_type: i32,
    message: *const c_void,
}

/// The ways in which NVTX takes a name.
pub trait Name {
    /// # Safety
    /// It is null, or is what the program gave to NVTX.
    unsafe fn text(self) -> String;
}

impl Name for Narrow {
    unsafe fn text(self) -> String {
        if self.is_null() {
            return String::new();
        }
        // SAFETY: the caller vouches for the string.
        os::escaped(unsafe { CStr::from_ptr(self) }.to_bytes())
    }
}

impl Name for Wide {
    unsafe fn text(self) -> String {
        if self.is_null() {
            return String::new();
        }
        // SAFETY: the caller vouches for the string.
        let units = unsafe { std::slice::from_raw_parts(self, libc::wcslen(self)) };
        units
            .iter()
            .map(|&unit| char::from_u32(unit as u32).unwrap_or(char::REPLACEMENT_CHARACTER))
            .collect()
    }
}

impl Name for Payloads {
    unsafe fn text(self) -> String {
        String::new()
    }
}

impl Name for Described {
    unsafe fn text(self) -> String {
        // SAFETY: the caller vouches for the attributes, which say how long they are and what their message is.
        unsafe {
            if self.is_null() || usize::from((*self).size) < size_of::<Attributes>() {
                return String::new();
            }
            let message = (*self).message;
            match (*self).message_type {
                NARROW_MESSAGE => (message as Narrow).text(),
                WIDE_MESSAGE => (message as Wide).text(),
                REGISTERED_MESSAGE if !message.is_null() => (*(message as Handle)).text.clone(),
                _ => String::new(),
            }
        }
    }
}

pub unsafe extern "C" fn intern<N: Name>(name: N) -> Handle {
    static KNOWN: Mutex<BTreeMap<&str, &Interned>> = Mutex::new(BTreeMap::new());
    // SAFETY: the name is the program's own argument.
    let text = unsafe { name.text() };
    // A fork can leave the lock held for ever, so a busy one only costs a second copy.
    let known = KNOWN.try_lock();
    if let Ok(known) = &known
        && let Some(&interned) = known.get(text.as_str())
    {
        return interned;
    }
    let key = BuildHasherDefault::<DefaultHasher>::default().hash_one(&text);
    let interned = &*Box::leak(Box::new(Interned { text, key }));
    if let Ok(mut known) = known {
        known.insert(&interned.text, interned);
    }
    interned
}

pub unsafe extern "C" fn register<N: Name>(_: Handle, name: N) -> Handle {
    // SAFETY: the name is the program's own argument.
    unsafe { intern(name) }
}
