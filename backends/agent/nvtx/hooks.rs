//! The functions that begin and end ranges.
//!
//! A pushed range ends at the next pop of its thread and domain. A started one has an id, and any
//! thread can end it. Each function has a twin, with `_in`, that takes a domain.
//!
//! # Safety
//! The arguments of each are the program's own, so a domain is null or a handle that we gave.

use std::ffi::c_int;
use std::ptr;

use super::messages::{NvtxBegin, NvtxEnd};
use super::names::{Handle, Name};
use crate::os;
use crate::process::{Process, with_process};

/// What push and pop return with no tool attached.
const NO_DEPTH: c_int = -2;
/// The id of a pushed range, and of no range at all.
const NO_ID: u64 = 0;
const DEFAULT_DOMAIN: u64 = 0;

pub unsafe extern "C" fn push<N: Name>(name: N) -> c_int {
    // SAFETY: see the module.
    unsafe { push_in(ptr::null(), name) }
}

pub unsafe extern "C" fn push_in<N: Name>(domain: Handle, name: N) -> c_int {
    // SAFETY: see the module.
    with_process(|process| unsafe { send_begin(process, domain, name, NO_ID) });
    NO_DEPTH
}

pub extern "C" fn pop() -> c_int {
    send_end(DEFAULT_DOMAIN, NO_ID);
    NO_DEPTH
}

pub unsafe extern "C" fn pop_in(domain: Handle) -> c_int {
    // SAFETY: see the module.
    let domain = unsafe { domain.as_ref() };
    send_end(domain.map_or(DEFAULT_DOMAIN, |domain| domain.key), NO_ID);
    NO_DEPTH
}

pub unsafe extern "C" fn start<N: Name>(name: N) -> u64 {
    // SAFETY: see the module.
    unsafe { start_in(ptr::null(), name) }
}

pub unsafe extern "C" fn start_in<N: Name>(domain: Handle, name: N) -> u64 {
    let id = with_process(|process| {
        let id = process.new_id();
        // SAFETY: see the module.
        unsafe { send_begin(process, domain, name, id) };
        id
    });
    id.unwrap_or(NO_ID)
}

pub extern "C" fn end(id: u64) {
    if id != NO_ID {
        send_end(DEFAULT_DOMAIN, id);
    }
}

pub extern "C" fn end_in(_: Handle, id: u64) {
    end(id);
}

pub unsafe extern "C" fn mark<N: Name>(name: N) {
    // SAFETY: see the module.
    unsafe { mark_in(ptr::null(), name) }
}

/// A mark is a range that ends at once.
pub unsafe extern "C" fn mark_in<N: Name>(domain: Handle, name: N) {
    // SAFETY: see the module.
    end(unsafe { start_in(domain, name) });
}

unsafe fn send_begin(process: &Process, domain: Handle, name: impl Name, id: u64) {
    // SAFETY: see the module.
    let domain = unsafe { domain.as_ref() };
    // SAFETY: see the module.
    let mut text = unsafe { name.text() };
    if text.is_empty() {
        text = "unnamed".into();
    }
    if let Some(domain) = domain {
        text = format!("{}: {text}", domain.text);
    }
    // It is sent during a pause too, so that every pop finds its own push.
    process.send(&NvtxBegin {
        thread: os::thread_id(),
        domain: domain.map_or(DEFAULT_DOMAIN, |domain| domain.key),
        id,
        is_paused: (!process.is_recording()).into(),
        text,
        host_ns: os::now_ns(),
    });
}

fn send_end(domain: u64, id: u64) {
    let host_ns = os::now_ns();
    with_process(|process| process.send(&NvtxEnd { thread: os::thread_id(), domain, id, host_ns }));
}
