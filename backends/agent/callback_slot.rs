//! The one callback that HIP, and ROCTX, each offer to a tracer.
//!
//! Registering replaces whatever is there, and the program's own roctracer wants the same slot. So
//! the agent takes it only while it is empty. No call reads the slot, but the function that fills
//! it does nothing else, and its code says where the slot is. Where it is anything else, the agent
//! registers only in a process that has no roctracer.

use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::os::{self, Library};

/// It takes a domain, an operation and that operation's data.
pub type Callback = unsafe extern "C" fn(u32, u32, *mut c_void) -> c_int;
type Register = unsafe extern "C" fn(Callback);

pub struct CallbackSlot {
    callback: Callback,
    place: Place,
}

enum Place {
    Known(&'static AtomicUsize),
    Hidden { is_ours: bool },
}

impl CallbackSlot {
    /// `None` if the library is too old to have the function `register`.
    ///
    /// # Safety
    /// That function takes a [`Callback`].
    pub unsafe fn find(library: Library, register: &CStr, callback: Callback) -> Option<Self> {
        // SAFETY: the caller vouches for the type.
        let register: Register = unsafe { library.function(register) }?;
        if let Some(slot) = operand_of(register) {
            return Some(Self { callback, place: Place::Known(slot) });
        }
        let is_ours = os::loaded_library("libroctracer64").is_none();
        if is_ours {
            // SAFETY: the agent is never unloaded.
            unsafe { register(callback) };
        }
        Some(Self { callback, place: Place::Hidden { is_ours } })
    }

    /// Takes the slot if it is empty. Returns whether it is the agent's now.
    pub fn claim(&self) -> bool {
        let ours = self.callback as usize;
        match self.place {
            Place::Hidden { is_ours } => is_ours,
            Place::Known(slot) => match slot.compare_exchange(0, ours, Relaxed, Relaxed) {
                Ok(_) => true,
                Err(holder) => holder == ours,
            },
        }
    }
}

/// Where the function stores its argument, if that is all that it does.
fn operand_of(register: Register) -> Option<&'static AtomicUsize> {
    const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
    const FIRST_INSTRUCTION_BYTES: usize = 7;
    if !cfg!(target_arch = "x86_64") {
        return None;
    }
    let mut code = register as *const u8;
    // SAFETY: code is readable, and no function that stores its argument is shorter than this.
    if unsafe { code.cast::<[u8; 4]>().read() } == ENDBR64 {
        code = code.wrapping_add(ENDBR64.len());
    }
    // SAFETY: as above. Functions are aligned to 16 bytes, and other code or padding follows.
    let offset = match unsafe { code.cast::<[u8; 11]>().read() } {
        // mov %rdi, offset(%rip); ret
        [0x48, 0x89, 0x3d, offset @ .., 0xc3, _, _, _] => offset,
        // lea offset(%rip), %rax; mov %rdi, (%rax); ret
        [0x48, 0x8d, 0x05, offset @ .., 0x48, 0x89, 0x38, 0xc3] => offset,
        _ => return None,
    };
    let next_instruction = code.wrapping_add(FIRST_INSTRUCTION_BYTES);
    let slot = next_instruction.wrapping_offset(i32::from_le_bytes(offset) as isize);
    // SAFETY: the library, which is pinned, keeps an atomic pointer there.
    Some(unsafe { &*slot.cast() })
}
