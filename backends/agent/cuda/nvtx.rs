//! NVTX ranges and marks.
//!
//! The agent answers NVTX itself. Going through CUPTI would start it in processes that have not
//! touched CUDA, which then could not fork and use it.

use std::collections::BTreeSet;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr;
use std::sync::Mutex;

use crate::os;
use crate::process::{note, shielded};
use crate::shared::message::{NvtxBegin, NvtxEnd};

/// What push and pop return with no tool attached.
const NO_DEPTH: c_int = -2;
const CALLBACKS_TABLE: u32 = 1;
const CORE_MODULE: c_uint = 1;
const DOMAIN_MODULE: c_uint = 5;

/// The handle of a domain or of a registered string.
type Interned = *const String;
type Wide = *const libc::wchar_t;

#[repr(C)]
struct Callbacks {
    size: usize,
    functions_of: Option<unsafe extern "C" fn(c_uint, *mut *mut *mut usize, *mut c_uint) -> c_int>,
}

/// `nvtxEventAttributes_t`.
#[repr(C)]
struct Attributes {
    version: u16,
    size: u16,
    unread: [u32; 7],
    message_type: i32,
    message: *const c_void,
}

/// NVTX calls this in each library that uses it, because `NVTX_INJECTION64_PATH` names the agent.
#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtx2(
    tables: Option<unsafe extern "C" fn(u32) -> *const Callbacks>,
) -> c_int {
    macro_rules! slots {
        ($($slot:literal $hook:expr),*) => { &[$(($slot, $hook as *const () as usize)),*][..] };
    }
    let core = slots![1 mark::<Described>, 2 mark::<Narrow>, 3 mark::<Wide>, 4 start::<Described>, 5 start::<Narrow>, 6 start::<Wide>,
        7 end, 8 push::<Described>, 9 push::<Narrow>, 10 push::<Wide>, 11 pop];
    let domains = slots![1 mark_in, 2 start_in, 3 end_in, 4 push_in, 5 pop_in, 10 register::<Narrow>, 11 register::<Wide>,
        12 intern::<Narrow>, 13 intern::<Wide>];
    // SAFETY: the tables are as NVTX's headers declare them, and a slot is written only if the table has it.
    let installed = shielded(|_| unsafe {
        let functions_of = tables?(CALLBACKS_TABLE).as_ref()?.functions_of?;
        for (module, hooks) in [(CORE_MODULE, core), (DOMAIN_MODULE, domains)] {
            let (mut table, mut length) = (ptr::null_mut(), 0);
            if functions_of(module, &mut table, &mut length) != 0 {
                for &(slot, hook) in hooks.iter().filter(|(slot, _)| *slot < length as usize) {
                    *table.add(slot).read().as_mut()? = hook;
                }
            }
        }
        Some(())
    });
    installed.is_some().into()
}

type Narrow = *const c_char;
type Described = *const Attributes;

/// The three ways in which NVTX takes a name.
trait Name {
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

impl Name for Described {
    unsafe fn text(self) -> String {
        // SAFETY: the caller vouches for the attributes, which say how long they are and what their message is.
        unsafe {
            let is_whole = !self.is_null() && usize::from((*self).size) >= size_of::<Attributes>();
            match is_whole.then(|| ((*self).message_type, (*self).message)) {
                Some((1, message)) => (message as Narrow).text(),
                Some((2, message)) => (message as Wide).text(),
                Some((3, message)) => (message as Interned).as_ref().cloned().unwrap_or_default(),
                _ => String::new(),
            }
        }
    }
}

unsafe extern "C" fn intern<N: Name>(name: N) -> Interned {
    static TEXTS: Mutex<BTreeSet<&'static String>> = Mutex::new(BTreeSet::new());
    // SAFETY: the name is the program's own argument.
    let text = unsafe { name.text() };
    // A fork can leave the lock held for ever, so a busy one only costs a second copy.
    let Ok(mut texts) = TEXTS.try_lock() else { return Box::leak(Box::new(text)) };
    let interned = texts.get(&text).copied().unwrap_or_else(|| Box::leak(Box::new(text)));
    texts.insert(interned);
    interned
}

unsafe extern "C" fn register<N: Name>(_: Interned, name: N) -> Interned {
    // SAFETY: the name is the program's own argument.
    unsafe { intern(name) }
}

/// Begins a range, and returns its id. A nested one, which the next pop on its thread ends, has none.
///
/// # Safety
/// The arguments are the program's own.
unsafe fn begin(domain: Interned, name: impl Name, is_nested: bool) -> u64 {
    let id = shielded(|process| {
        // SAFETY: the caller vouches for both, and a domain's handle is one that we gave.
        let (domain_name, name) = unsafe { (domain.as_ref(), name.text()) };
        let id = if is_nested { 0 } else { process.new_id() };
        let text = domain_name.map_or_else(|| name.clone(), |domain| format!("{domain}: {name}"));
        // It is sent during a pause too, so that every pop finds its own push.
        let (thread, is_paused) = (os::thread_id(), (!process.is_recording()).into());
        process.send(&NvtxBegin {
            thread,
            domain: domain.addr() as u64,
            id,
            is_paused,
            text,
            host_ns: os::now_ns(),
        });
        Some(id)
    });
    id.unwrap_or(0)
}

extern "C" fn end_in(domain: Interned, id: u64) {
    let host_ns = os::now_ns();
    note(|process| {
        process.send(&NvtxEnd {
            thread: os::thread_id(),
            domain: domain.addr() as u64,
            id,
            host_ns,
        })
    });
}

extern "C" fn end(id: u64) {
    if id != 0 {
        end_in(ptr::null(), id);
    }
}

extern "C" fn pop_in(domain: Interned) -> c_int {
    end_in(domain, 0);
    NO_DEPTH
}

extern "C" fn pop() -> c_int {
    pop_in(ptr::null())
}

/// Declares a hook for the default domain and its twin that takes a domain.
macro_rules! beginnings {
    ($($plain:ident $in_domain:ident -> $result:ty, $is_nested:literal, |$domain:ident, $id:ident| $then:expr;)*) => {$(
        unsafe extern "C" fn $plain<N: Name>(name: N) -> $result {
            let $domain: Interned = ptr::null();
            // SAFETY: the name is the program's own argument.
            let $id = unsafe { begin($domain, name, $is_nested) };
            $then
        }

        unsafe extern "C" fn $in_domain($domain: Interned, name: Described) -> $result {
            // SAFETY: the arguments are the program's own.
            let $id = unsafe { begin($domain, name, $is_nested) };
            $then
        }
    )*};
}

beginnings! {
    mark mark_in -> (), false, |domain, id| end_in(domain, id);
    start start_in -> u64, false, |domain, id| id;
    push push_in -> c_int, true, |domain, _id| NO_DEPTH;
}
